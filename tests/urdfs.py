"""Small URDFs and meshes, written as text, and what a loaded model holds of them."""

import io

import mujoco
import numpy as np
from PIL import Image

BOX = '<box size="0.1 0.1 0.1"/>'
CORNERS = np.array([[0, 0, 0], [0.1, 0, 0], [0, 0.2, 0], [0, 0, 0.3]])
FACES = np.array([[0, 2, 1], [0, 1, 3], [0, 3, 2], [1, 2, 3]])


def inertial(mass=1, at="0 0 0", **tensor):
    entries = {"ixx": 0.01, "iyy": 0.01, "izz": 0.01, "ixy": 0, "ixz": 0, "iyz": 0} | tensor
    text = " ".join(f'{key}="{value}"' for key, value in entries.items())
    return f'<inertial><origin xyz="{at}"/><mass value="{mass}"/><inertia {text}/></inertial>'


def mesh(file, scale="1 1 1"):
    return f'<mesh filename="{file}" scale="{scale}"/>'


def visual(geometry=BOX, more=""):
    return f"<visual><geometry>{geometry}</geometry>{more}</visual>"


def collision(geometry=BOX):
    return f"<collision><geometry>{geometry}</geometry></collision>"


def colour(rgba, name="paint"):
    return f'<material name="{name}"><color rgba="{rgba}"/></material>'


def fixed(name, content="", parent="arm"):
    ends = f'<parent link="{parent}"/><child link="{name}"/>'
    return f'<link name="{name}">{content}</link><joint name="{name}" type="fixed">{ends}</joint>'


def robot(shapes="", *, mass=None, base=None, more=""):
    """A base and an arm on a hinge, of 1 kg each. Their frames coincide."""
    return f"""<robot name="r" xmlns:xacro="http://www.ros.org/wiki/xacro">{more}
      <link name="base">{inertial() if base is None else base}</link>
      <link name="arm">{inertial() if mass is None else mass}{shapes}</link>
      <joint name="hinge" type="continuous">
        <parent link="base"/><child link="arm"/><axis xyz="0 1 0"/>
      </joint>
    </robot>"""


def write(file, content):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(content if isinstance(content, bytes) else content.encode())
    return file


def obj(corners=CORNERS, faces=FACES):
    lines = [f"v {x} {y} {z}" for x, y, z in corners] + [f"f {a} {b} {c}" for a, b, c in faces + 1]
    return "\n".join(lines) + "\n"


def text_stl(corners=CORNERS, faces=FACES):
    loops = ("\n".join(f"vertex {x} {y} {z}" for x, y, z in corners[face]) for face in faces)
    facets = (f"facet normal 0 0 0\nouter loop\n{loop}\nendloop\nendfacet\n" for loop in loops)
    return f"solid s\n{''.join(facets)}endsolid s\n"


def dae(*, unit=1, up="Z_UP", node="", effects=(None,), image=""):
    """The tetrahedron, its faces shared out among `effects`, which are the insides of <phong>."""

    def source(name, values, columns):
        data = f'<float_array id="{name}a">{" ".join(map(str, values.ravel()))}</float_array>'
        params = "".join(f'<param name="{column}" type="float"/>' for column in columns)
        access = f'<accessor source="#{name}a" stride="{len(columns)}">{params}</accessor>'
        return f'<source id="{name}">{data}<technique_common>{access}</technique_common></source>'

    sampler = """<newparam sid="surface"><surface type="2D"><init_from>image</init_from></surface>
      </newparam><newparam sid="map"><sampler2D><source>surface</source></sampler2D></newparam>"""
    looks = materials = bindings = triangles = ""
    shares = np.array_split(FACES, len(effects))
    for i, (effect, faces) in enumerate(zip(effects, shares, strict=True)):
        triangles += f"""<triangles material="s{i}">
          <input semantic="VERTEX" source="#v" offset="0"/>
          <input semantic="TEXCOORD" source="#uv" offset="0"/>
          <p>{" ".join(map(str, faces.ravel()))}</p></triangles>"""
        if effect is not None:
            looks += f"""<effect id="e{i}"><profile_COMMON>{sampler if image else ""}
              <technique sid="t"><phong>{effect}</phong></technique></profile_COMMON></effect>"""
            materials += f'<material id="m{i}"><instance_effect url="#e{i}"/></material>'
            bindings += f'<instance_material symbol="s{i}" target="#m{i}"/>'
    return f"""<COLLADA xmlns="http://www.collada.org/2005/11/COLLADASchema" version="1.4.1">
      <asset><unit meter="{unit}"/><up_axis>{up}</up_axis></asset>
      <library_images>
        <image id="image"><init_from>{image or "-"}</init_from></image>
      </library_images>
      <library_effects>{looks}</library_effects><library_materials>{materials}</library_materials>
      <library_geometries><geometry id="g"><mesh>
        {source("p", CORNERS, "XYZ")}{source("uv", np.full((4, 2), 0.75), "ST")}
        <vertices id="v"><input semantic="POSITION" source="#p"/></vertices>{triangles}
      </mesh></geometry></library_geometries>
      <library_visual_scenes><visual_scene id="scene"><node>{node}<instance_geometry url="#g">
        <bind_material><technique_common>{bindings}</technique_common></bind_material>
      </instance_geometry></node></visual_scene></library_visual_scenes>
      <scene><instance_visual_scene url="#scene"/></scene>
    </COLLADA>"""


def diffuse(rgba):
    return f"<diffuse><color>{rgba}</color></diffuse>"


def image(top, bottom=(0, 0, 0), kind="PNG"):
    stream = io.BytesIO()
    Image.fromarray(np.array([[top] * 8] * 4 + [[bottom] * 8] * 4, "u1")).save(stream, kind)
    return stream.getvalue()


def triangles_of(model, geom=0):
    """`(n, 3, 3)` corners of a mesh geom in the world."""
    data = mujoco.MjData(model)
    mujoco.mj_kinematics(model, data)
    own = model.mesh(model.geom_dataid[geom])
    faces = model.mesh_face[own.faceadr[0] :][: own.facenum[0]]
    local = model.mesh_vert[own.vertadr[0] + faces]
    return local @ data.geom_xmat[geom].reshape(3, 3).T + data.geom_xpos[geom]


def assert_has_corners(model, corners, geom=0):
    found = np.unique(triangles_of(model, geom).reshape(-1, 3).round(5) + 0.0, axis=0)
    np.testing.assert_allclose(found, np.unique(corners.round(5) + 0.0, axis=0), atol=2e-5)
