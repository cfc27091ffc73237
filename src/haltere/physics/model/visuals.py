"""The visual geoms of a URDF in a compiled model, and how physics does without them."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import mujoco
import numpy as np

from haltere._util.checks import Array, State
from haltere.physics.files.urdf_shapes import FURTHER_PART, VISUAL

_GEOM = int(mujoco.mjtObj.mjOBJ_GEOM)
_WRAPS = [int(mujoco.mjtWrap.mjWRAP_SPHERE), int(mujoco.mjtWrap.mjWRAP_CYLINDER)]
_SEEING_SENSORS = [
    int(getattr(mujoco.mjtSensor, f"mjSENS_{kind}"))
    for kind in ("RANGEFINDER", "GEOMDIST", "GEOMNORMAL", "GEOMFROMTO", "PLUGIN", "USER")
]


def visual_geoms(model: mujoco.MjModel) -> Array:
    """A mask of the geoms that came from a URDF's `<visual>`, and that still only show."""
    if VISUAL.encode() not in model.names:
        return np.zeros(model.ngeom, bool)
    return np.char.startswith(_geom_names(model), VISUAL) & _only_shown(model)


def spans_without_visuals(model: mujoco.MjModel) -> dict[str, Array]:
    """Values of `body_geomadr` and `body_geomnum` with which a step passes over the visuals.

    MuJoCo poses only the geoms in each body's span. The result is empty if it has to pose all.
    """
    visual = visual_geoms(model)
    if not visual.any() or np.isin(model.sensor_type, _SEEING_SENSORS).any():
        return {}
    starts, counts = np.full(model.nbody, -1), np.zeros(model.nbody, int)
    for geom in np.flatnonzero(~visual):
        body = model.geom_bodyid[geom]
        starts[body] = starts[body] if counts[body] else geom
        counts[body] = geom - starts[body] + 1
    return {"body_geomadr": starts, "body_geomnum": counts}


@contextmanager
def having(model: mujoco.MjModel, fields: Mapping[str, Array]) -> Iterator[None]:
    """Give a model these values for a while, which is far quicker than a copy with its meshes."""
    own = {name: getattr(model, name).copy() for name in fields}
    for name, values in fields.items():
        getattr(model, name)[:] = values
    try:
        yield
    finally:
        for name, values in own.items():
            getattr(model, name)[:] = values


def with_added_visuals(model: mujoco.MjModel, fields: State) -> State:
    """Saved fields, with the model's values for the geoms and materials that they lack.

    Version 0.1.0 let MuJoCo discard all of a URDF's model that only shows. If the file told MuJoCo
    to keep that, it made one geom of each visual, and no materials.
    """
    params = dict(fields)
    for key, saved in fields.items():
        name = key.rpartition("/")[2]  # a device's keys have a prefix
        if not name.startswith(("geom_", "mat_")) or not hasattr(model, name):
            continue
        own = getattr(model, name)
        if np.ndim(saved) < 2 or np.shape(saved)[1] >= len(own):
            continue
        for kept in _earlier_layouts(model, name):
            if np.shape(saved)[1:] == own[kept].shape:
                params[key] = np.repeat(own[None], len(saved), axis=0)
                params[key][:, kept] = saved
                break
    return params


def _earlier_layouts(model: mujoco.MjModel, field: str) -> list[Array]:
    """Masks of the rows that a field may have had."""
    if field.startswith("mat_"):
        ours = [model.material(i).name.startswith(VISUAL) for i in range(model.nmat)]
        return [np.zeros(model.nmat, bool), ~np.array(ours)]
    further = visual_geoms(model) & (np.char.find(_geom_names(model), FURTHER_PART) >= 0)
    return [~_only_shown(model), ~further]


def _geom_names(model: mujoco.MjModel) -> Array:
    return np.array([model.geom(i).name for i in range(model.ngeom)], str)


def _only_shown(model: mujoco.MjModel) -> Array:
    """A mask of the geoms that cannot collide, and that nothing in the physics refers to."""
    shown = ((model.geom_contype | model.geom_conaffinity) == 0) & (model.geom_fluid[:, 0] == 0)
    for ids in (
        model.pair_geom1,
        model.pair_geom2,
        model.sensor_objid[model.sensor_objtype == _GEOM],
        model.sensor_refid[model.sensor_reftype == _GEOM],
        model.wrap_objid[np.isin(model.wrap_type, _WRAPS)],
    ):
        shown[ids] = False
    return shown
