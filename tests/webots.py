"""Webots projects of our own, written into a folder."""

from workshop import seated

HEADER = "#VRML_SIM R2025a utf8\n"
WATCHER = 'Robot { name "watcher" supervisor TRUE }\n'
GROUND = 'Solid { name "ground" boundingObject Plane {} }\n'


def project(folder, nodes, **files):
    """`protos__Cart` is protos/Cart.proto, and `controllers__a` is controllers/a/a.py."""
    for name, text in files.items():
        kind, _, stem = name.partition("__")
        is_proto = kind == "protos"
        file = folder / kind / (f"{stem}.proto" if is_proto else f"{stem}/{stem}.py")
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(HEADER * is_proto + text)
    world = folder / "worlds" / "w.wbt"
    world.parent.mkdir(exist_ok=True)
    world.write_text(HEADER + nodes)
    return world


def watched(folder, nodes, *robots, **files):
    """A supervisor of its own, or else one on each of these robots."""
    return seated(project(folder, nodes + WATCHER, **files), *(robots or ["watcher"]))


def solid(name, bounds, at="0 0 0", physics="", more=""):
    """With `physics=None` it is fixed."""
    moving = "" if physics is None else f"physics Physics {{ {physics} }}"
    return f"DEF {name} Solid {{ translation {at} boundingObject {bounds} {moving} {more} }}\n"


def robot(children, more=""):
    return f'DEF R Robot {{ name "r" supervisor TRUE children [ {children} ] {more} }}\n'


def hinge(parameters="", devices="", end="", kind="Hinge"):
    """By default its end, ARM, is a 1 kg ball half a metre along x."""
    end = end or solid("ARM", "Sphere { radius 0.1 }", "0.5 0 0", "mass 1")
    of = "" if kind == "Slider" else kind.removesuffix("2")
    return f"""DEF J {kind}Joint {{ jointParameters {of}JointParameters {{ {parameters} }}
        device [ {devices} ] endPoint {end} }}"""


def field(supervisor, name, field_name):
    return supervisor.getFromDef(name).getField(field_name)
