"""A four-legged robot as such files come: with meshes, and no floor, free base or actuators."""

import itertools

LEGS = {"FL": (0.2, 0.15), "FR": (0.2, -0.15), "RL": (-0.2, 0.15), "RR": (-0.2, -0.15)}
MASS = 4 + 4 * (0.3 + 0.05)
SPLAY = 0.3


def write_box(file, half):
    corners = "".join(f"v {x} {y} {z}\n" for x, y, z in itertools.product(*((-h, h) for h in half)))
    quads = [(1, 2, 4, 3), (5, 7, 8, 6), (1, 5, 6, 2), (3, 4, 8, 7), (1, 3, 7, 5), (2, 6, 8, 4)]
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(corners + "".join(f"f {a} {b} {c}\nf {a} {c} {d}\n" for a, b, c, d in quads))


def urdf(meshes):
    def link(name, mass, mesh, z=0.0):
        shape = f'<origin xyz="0 0 {z}"/><geometry><mesh filename="{meshes}{mesh}.obj"/></geometry>'
        inertia = " ".join(
            f'i{a}{b}="{mass / 50 * (a == b)}"' for a, b in ["xx", "yy", "zz", "xy", "xz", "yz"]
        )
        return f"""<link name="{name}"><visual>{shape}</visual><collision>{shape}</collision>
          <inertial><origin xyz="0 0 {z}"/><mass value="{mass}"/><inertia {inertia}/></inertial>
        </link>"""

    legs = "".join(
        f"""{link(f"{leg}_leg", 0.3, "leg", -0.1)}{link(f"{leg}_foot", 0.05, "foot")}
        <joint name="{leg}_hip" type="revolute">
          <parent link="trunk"/><child link="{leg}_leg"/><origin xyz="{x} {y} 0"/>
          <axis xyz="0 1 0"/><limit lower="-1" upper="1" effort="20" velocity="10"/>
        </joint>
        <joint name="{leg}_ankle" type="fixed">
          <parent link="{leg}_leg"/><child link="{leg}_foot"/><origin xyz="0 0 -0.25"/>
        </joint>"""
        for leg, (x, y) in LEGS.items()
    )
    return f'<?xml version="1.0"?>\n<robot name="stool">{link("trunk", 4, "trunk")}{legs}</robot>'


def mjcf():
    legs = "".join(
        f"""<body name="{leg}_leg" pos="{x} {y} 0"><joint name="{leg}_hip" axis="0 1 0"/>
          <geom type="mesh" mesh="leg" pos="0 0 -0.1" mass="0.3"/>
          <body name="{leg}_foot" pos="0 0 -0.25"><geom type="mesh" mesh="foot" mass="0.05"/></body>
        </body>"""
        for leg, (x, y) in LEGS.items()
    )
    return f"""<mujoco><compiler meshdir="../meshes" fusestatic="true"/>
      <asset><mesh file="trunk.obj"/><mesh file="leg.obj"/><mesh file="foot.obj"/></asset>
      <worldbody>
        <body name="trunk"><geom type="mesh" mesh="trunk" mass="4"/>{legs}</body>
      </worldbody>
      <keyframe><key name="splayed" qpos="-{SPLAY} -{SPLAY} {SPLAY} {SPLAY}"/></keyframe>
    </mujoco>"""


FILES = {
    "relative.urdf": urdf("../meshes/"),
    "package.urdf": urdf("package://stool_description/meshes/"),
    "robot.xml": mjcf(),
}


def write_package(folder):
    """Write the meshes and `FILES`, and return the folder of those."""
    package = folder / "mes robots é" / "stool_description"
    for name, half in {
        "trunk": (0.25, 0.1, 0.04),
        "leg": (0.01, 0.01, 0.1),
        "foot": [0.02] * 3,
    }.items():
        write_box(package / "meshes" / f"{name}.obj", half)
    (package / "models").mkdir()
    for name, text in FILES.items():
        (package / "models" / name).write_text(text)
    return package / "models"
