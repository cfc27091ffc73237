"""From any mesh's file to files that MuJoCo reads. Importing this is slow, because of trimesh."""

import io
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import trimesh
from PIL import Image
from trimesh.visual import ColorVisuals, TextureVisuals
from trimesh.visual.material import PBRMaterial, SimpleMaterial

from haltere.physics.files.meshes.cache import Conversion, MeshPart
from haltere.physics.files.meshes.companions import Companions, to_png
from haltere.physics.files.meshes.dae import read_dae
from haltere.physics.files.meshes.triangles import TURNS, Triangles, joined, to_msh

FORMATS = ".dae", ".glb", ".gltf", ".obj", ".ply", ".stl"
_MAX_CUBE_SIDE = 1024  # pixels
_COMPRESSED = re.compile(rb"KHR_draco_mesh_compression|(?:EXT|KHR)_meshopt_compression")


def convert_mesh(file: Path, *, split: bool, upright: bool) -> Conversion:
    """One part, or with `split`, one for each look. `upright` follows COLLADA's up axis."""
    conversion = Conversion()
    companions = Companions(file, conversion)
    pieces, conversion.up = read_mesh(file, companions)
    if companions.lost_shapes and not split:
        raise ValueError(f"cannot read {companions.lost_shapes} of the shapes in the mesh {file}")
    points = joined(pieces).corners.reshape(-1, 3)
    conversion.bounds = [points.min(axis=0).tolist(), points.max(axis=0).tolist()]
    looks: dict[object, list[Triangles]] = {}
    for piece in pieces:
        piece = piece.moved(TURNS[conversion.up if upright else "z"])
        looks.setdefault((piece.rgba, piece.texture) if split else None, []).append(piece)
    for piece in map(joined, looks.values()):
        mesh = conversion.add_file(to_msh(piece), ".msh")
        if not split:
            conversion.parts.append(MeshPart(mesh))
            continue
        rgba = None if piece.rgba is None else [float(value) for value in piece.rgba]
        texture = conversion.add_file(piece.texture, ".png") if piece.texture else None
        conversion.parts.append(MeshPart(mesh, rgba, texture))
    return conversion


def convert_image(file: Path, *, square: bool) -> Conversion:
    """One part that has only a texture."""
    try:
        with Image.open(file) as image:
            side = min(max(image.size), _MAX_CUBE_SIDE)
            content = to_png(image.resize((side, side)) if square else image)
    except (OSError, Image.DecompressionBombError) as error:
        raise ValueError(f"cannot read the texture {file}: {error}") from None
    conversion = Conversion()
    conversion.parts.append(MeshPart("", texture=conversion.add_file(content, ".png")))
    return conversion


def read_mesh(file: Path, companions: Companions) -> tuple[list[Triangles], str]:
    """The pieces that have triangles, and the axis that is up in them."""
    kind = file.suffix.lower()
    try:
        if kind not in FORMATS:
            raise ValueError(f"its format is none of {', '.join(FORMATS)}")
        with file.open("rb") as stream:
            if stream.read(7) == b"version":
                raise ValueError("it is a Git LFS pointer: run `git lfs pull`")
        with np.errstate(all="ignore"):
            if kind == ".dae":
                read, up = read_dae(file, companions)
            else:
                read, up = list(_read(file, companions)), "y" if kind in (".glb", ".gltf") else "z"
            pieces = [piece for piece in read if len(piece.corners)]
        if not pieces:
            raise ValueError("it has no triangles, or is cut short")
        if not all(np.isfinite(piece.corners).all() for piece in pieces):
            raise ValueError("some of its vertices are not finite")
    except Exception as error:  # the readers raise anything at all on a broken file
        raise ValueError(f"cannot read the mesh {file}: {error}") from None
    return pieces, up


def _read(file: Path, companions: Companions) -> Iterator[Triangles]:
    kind = file.suffix.lower()
    content = file.read_bytes()
    if kind == ".obj":
        content = _counted_from_start(content.decode("utf-8-sig", "replace")).encode()
    elif kind == ".stl" and (faces := int.from_bytes(content[80:84], "little")):
        content = content[: 84 + 50 * faces]  # some programs pad a binary one
    elif kind in (".glb", ".gltf") and (method := _COMPRESSED.search(content)):
        raise ValueError(f"it is compressed with {method[0].decode()}: export it without that")
    scene = trimesh.load_scene(io.BytesIO(content), kind[1:], resolver=companions, process=False)
    for node in scene.graph.nodes_geometry:
        matrix, name = scene.graph[node]
        if isinstance(mesh := scene.geometry[name], trimesh.Trimesh) and len(mesh.faces):
            for piece in _pieces(mesh, kind):
                yield piece.moved(matrix)


def _counted_from_start(obj: str) -> str:
    """A negative index of an OBJ counts back from its face. trimesh would count from the end."""
    if not re.search(r"^\s*f\s.*-", obj, re.MULTILINE):
        return obj
    seen, lines = Counter[str](), []
    for line in obj.splitlines():
        key, *corners = line.partition("#")[0].split() or [""]
        seen[key] += 1
        if key == "f":
            indices = (zip(c.split("/"), ("v", "vt", "vn"), strict=False) for c in corners)
            line = "f " + " ".join(
                "/".join(str(seen[of] + 1 + int(i)) if "-" in i else i for i, of in corner)
                for corner in indices
            )
        lines.append(line)
    return "\n".join(lines)


def _pieces(mesh: trimesh.Trimesh, kind: str) -> Iterator[Triangles]:
    bare, look = Triangles(np.asarray(mesh.triangles)), mesh.visual
    if isinstance(look, ColorVisuals) and look.kind == "face" and kind != ".stl":
        yield from bare.by_colour(look.face_colors / 255)
    elif isinstance(look, ColorVisuals) and look.kind == "vertex":
        yield from bare.by_colour(look.vertex_colors[mesh.faces].mean(axis=1) / 255)
    elif isinstance(look, TextureVisuals):
        yield from _with_material(bare, look, mesh)
    else:
        yield bare


def _is_stand_in(material: SimpleMaterial) -> bool:
    """trimesh makes up a grey image for a mesh that has texture coordinates and no material."""
    return not material.kwargs and (material.image is None or material.image.format is None)


def _with_material(
    bare: Triangles, look: TextureVisuals, mesh: trimesh.Trimesh
) -> Iterator[Triangles]:
    material, colour, image = look.material, None, None
    if isinstance(material, PBRMaterial):
        colour, image = material.baseColorFactor, material.baseColorTexture
    elif isinstance(material, SimpleMaterial) and not _is_stand_in(material):
        colour, image = material.diffuse, material.image
    rgba = np.ones(4) if colour is None else colour / 255
    if isinstance(material, SimpleMaterial):
        rgba[3] = float(np.ravel(material.kwargs.get("d", 1))[0]) or 1
        if image is not None and "kd" not in material.kwargs:
            rgba[:3] = 1
    elif isinstance(material, PBRMaterial) and material.alphaMode in (None, "OPAQUE"):
        rgba[3] = 1
    uv = None if look.uv is None else np.asarray(look.uv)[mesh.faces][..., :2]
    if image is not None and uv is not None:
        yield replace(bare, uv=uv, rgba=tuple(rgba), texture=to_png(image))
    elif (painted := look.vertex_attributes.get("color")) is not None:
        colours = trimesh.visual.color.to_rgba(painted)[mesh.faces].mean(axis=1) / 255
        yield from bare.by_colour(colours * rgba)
    else:
        yield replace(bare, uv=uv, rgba=None if colour is None else tuple(rgba))
