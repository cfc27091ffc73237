"""What `WorldInfo` sets."""

import math

import mujoco

from haltere.supervisor.wbt.elements import Element
from haltere.supervisor.wbt.expanding import blank
from haltere.supervisor.wbt.tree import Tree

_LONGEST = 4.0  # ms of a physics step
_DOWN = {"ENU": (0, 0, -1), "NUE": (0, -1, 0), "EUN": (0, -1, 0)}


def only_node(tree: Tree, kind: str) -> Element:
    """A world's `WorldInfo` or `Viewpoint`. If it has none, one with the defaults."""
    found = [each.base for each in tree.root["children"] if each.base.kind == kind]
    if len(found) > 1:
        raise found[1].error(f"a world has only one {kind}")
    return found[0] if found else blank(kind, tree.root.where)


def empty_world(info: Element) -> mujoco.MjSpec:
    basic = info["basicTimeStep"]
    if not 0.001 <= basic <= 10_000:
        raise info.error("basicTimeStep is from 0.001 to 10,000 ms", "basicTimeStep")
    if info["coordinateSystem"] not in _DOWN:
        raise info.error(f"coordinateSystem is one of {', '.join(_DOWN)}", "coordinateSystem")
    if info["physics"] not in ("", "<none>"):
        raise info.error("a physics plugin cannot be run", "physics")
    spec = mujoco.MjSpec()
    spec.add_numeric(name="basicTimeStep", data=[basic], size=1)
    spec.option.timestep = basic / math.ceil(basic / _LONGEST) / 1000
    spec.option.gravity = [info["gravity"] * each for each in _DOWN[info["coordinateSystem"]]]
    spec.option.integrator = mujoco.mjtIntegrator.mjINT_IMPLICITFAST
    spec.option.cone = mujoco.mjtCone.mjCONE_ELLIPTIC
    spec.stat.extent = 10
    spec.visual.map.znear = 0.001
    spec.visual.map.zfar = 1000
    spec.visual.headlight.ambient = [0.3] * 3
    spec.visual.headlight.diffuse = [0.25] * 3
    spec.visual.headlight.specular = [0] * 3
    return spec
