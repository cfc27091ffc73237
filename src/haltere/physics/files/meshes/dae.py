"""COLLADA files, through pycollada.

trimesh reads them through it too, but drops their up axis, transparency and skinned meshes.
"""

import io
import re
from collections.abc import Iterator
from pathlib import Path

import collada
import numpy as np
from collada.material import OPAQUE_MODE, Effect, Map

from haltere.physics.files.meshes.companions import Companions
from haltere.physics.files.meshes.triangles import Triangles

# pycollada drops a whole shape that has these lines in it.
_UNREAD_LINES = re.compile(rb"<linestrips\b(?:[^>]*/>|.*?</linestrips>)", re.DOTALL)
# Some exporters write numbers with their country's decimal comma.
_NUMBERS = re.compile(
    rb'meter="[^"]*|<(?:float_array|float|color|matrix|translate|rotate|scale)\b[^>]*>[^<]*'
)


def read_dae(file: Path, companions: Companions) -> tuple[list[Triangles], str]:
    """The pieces in metres, where their nodes put them, and the up axis: "x", "y" or "z"."""
    content = _UNREAD_LINES.sub(b"", file.read_bytes())
    document = _parsed(_NUMBERS.sub(lambda found: found[0].replace(b",", b"."), content))
    if _unbind_broken_materials(document):
        companions.lose("cannot read some of its materials")
        document = _parsed(collada.xmlutil.etree.tostring(document.xmlnode.getroot()))
    if document.scene is None:
        raise ValueError(f"it has no scene{''.join(f'; {e}' for e in document.errors[:1])}")
    to_world = np.diag([document.assetInfo.unitmeter or 1.0] * 3 + [1.0])
    written = document.xmlnode.findall(f".//{document.tag('geometry')}/{document.tag('mesh')}")
    if lost := max(len(written) - len(document.geometries), 0):
        companions.lost_shapes = lost
        companions.lose(f"cannot read {lost} of its {len(written)} shapes")
    skins = document.scene.objects("controller")
    skinned = [skin.geometry for skin in skins if hasattr(skin, "geometry")]
    pieces: list[Triangles] = []
    for shape in (*document.scene.objects("geometry"), *skinned):
        for primitive in shape.original.primitives:
            bound = shape.materialnodebysymbol.get(primitive.material)
            if isinstance(primitive, collada.polylist.Polylist) and len(primitive):
                primitive = primitive.triangleset()
            if isinstance(primitive, collada.triangleset.TriangleSet) and len(primitive):
                own = _pieces(primitive, bound and bound.target.effect, companions)
                pieces += [piece.moved(to_world @ shape.matrix) for piece in own]
    # A file that names no axis is taken as it stands, although the standard's default is y.
    up = document.xmlnode.findtext(f"{document.tag('asset')}/{document.tag('up_axis')}", "")
    return pieces, {"X_UP": "x", "Y_UP": "y"}.get(up.strip(), "z")


def _parsed(content: bytes) -> collada.Collada:
    """Most files have some flaw, in a light or a camera that nobody needs."""
    return collada.Collada(io.BytesIO(content), ignore=[collada.DaeError])


def _unbind_broken_materials(document: collada.Collada) -> bool:
    """Whether there were any. pycollada would drop the shapes that have one."""
    broken = [
        (parent, binding)
        for parent in document.xmlnode.iter(document.tag("technique_common"))
        for binding in parent.findall(document.tag("instance_material"))
        if binding.get("target", "").removeprefix("#") not in document.materials
    ]
    for parent, binding in broken:
        parent.remove(binding)
    return bool(broken)


def _pieces(
    faces: collada.triangleset.TriangleSet, effect: Effect | None, companions: Companions
) -> Iterator[Triangles]:
    corners = faces.vertex[faces.vertex_index]
    uv = faces.texcoordset[0][faces.texcoord_indexset[0]][..., :2] if faces.texcoordset else None
    diffuse = None if effect is None else effect.diffuse or effect.emission
    if isinstance(diffuse, Map):
        texture = None if uv is None else companions.texture(diffuse.sampler.surface.image.path)
        yield Triangles(corners, uv, (1, 1, 1, _opacity(effect)) if texture else None, texture)
    elif painted := faces.sources.get("COLOR"):
        offset, *_, source = painted[0]
        colours = source.data[faces.index[:, :, offset]].mean(axis=1)[:, :3]
        tint = np.array(diffuse[:3]) if diffuse else 1
        yield from Triangles(corners).by_colour(np.insert(colours * tint, 3, 1, axis=1))
    else:
        yield Triangles(corners, uv, (*diffuse[:3], _opacity(effect)) if diffuse else None)


def _opacity(effect: Effect) -> float:
    if not isinstance(effect.transparent, tuple) or not isinstance(effect.transparency, float):
        return 1.0
    if effect.opaque_mode == OPAQUE_MODE.RGB_ZERO:
        opacity = 1 - effect.transparency * sum(effect.transparent[:3]) / 3
    else:
        opacity = effect.transparency * effect.transparent[3]
    # Many exporters write this the wrong way round, and nobody means a shape to be invisible.
    return opacity if 0 < opacity < 1 else 1.0
