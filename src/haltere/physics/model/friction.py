"""Let some geoms decide the sliding friction of their contacts, and change nothing else.

A contact takes all its parameters from the geom of higher priority, or mixes those of two equals.
So the geoms get the highest priority. Where that would also change a contact's softness or its
other frictions, an explicit pair keeps those as they were.
"""

import functools
from typing import Any

import mujoco
import numpy as np

from haltere._util.checks import Array, State
from haltere.physics.model.partners import compatible, partners_of
from haltere.physics.model.scene import Scene, names_in

_PAIR = "friction/"  # how the names of the added pairs begin
_MIXED = "priority", "condim", "solref", "solimp", "friction", "adhesion"
_IGNORED_BY_PAIRS = {*_MIXED, "margin", "gap", "contype", "conaffinity"} - {"friction"}
_TWO_BALLS = """
<mujoco><worldbody><geom size="1"/><body pos="1 0 0"><freejoint/><geom size="1"/></body></worldbody>
</mujoco>"""

Surface = tuple[tuple[float, ...], ...]
"""A geom's or a flex's values of `_MIXED`."""
ContactParameters = dict[str, Any]
"""The parameters that MuJoCo gives a contact, by the names that a pair has for them."""


def let_decide(scene: Scene, geoms: Array) -> None:
    """Edit the scene, unless these geoms already decide."""
    model = scene.outline()
    scene.deciding_friction.update(geoms.tolist())
    if not overruled(model, geoms):
        return
    priorities = np.concatenate([model.geom_priority, model.flex_priority])
    rise = int(priorities.max() + 1 - model.geom_priority[geoms].min())
    names, contact = names_in(model, "geom"), _ContactParameterss(model)
    for geom, flex in _flex_partners(model, geoms):
        if contact.would_change(geom, _surface(model, "flex", flex)):
            raise ValueError(
                f"the friction of {names[geom]!r} cannot be randomised against a flex with other "
                "contact parameters: give that geom a higher priority in the model"
            )
    changing = [
        (geom, other, kept)
        for geom, other in _partners(model, geoms)
        if other not in geoms
        and (kept := contact.would_change(geom, _surface(model, "geom", other)))
    ]
    silences = _silences_other_objects(model, geoms)
    for geom in geoms.tolist():
        scene.set_priority(geom, int(model.geom_priority[geom]) + rise)
    for geom, other, kept in changing:
        distances = {k: getattr(model, f"geom_{k}")[[geom, other]].sum() for k in ("margin", "gap")}
        scene.add_pair(f"{_PAIR}{geom}/{other}", geom, other, kept | distances)
    bodies = ", ".join(names_in(model, "body")[b] for b in np.unique(model.geom_bodyid[geoms]))
    pairs = f" Added pairs keep the other parameters of {len(changing)} contacts." * bool(changing)
    scene.changes.append(f"The geoms of {bodies} have priority, for their random friction.{pairs}")
    why = "randomize_friction has changed which geoms decide a contact. Give its own a higher "
    why += "priority in the model, and it changes nothing"
    if changing:
        scene.overruled |= {f"geom_{field}": why for field in _IGNORED_BY_PAIRS}
    elif silences:
        scene.overruled |= {f"geom_{field}": why for field in _MIXED if field != "friction"}


def _silences_other_objects(model: mujoco.MjModel, geoms: Array) -> bool:
    """Whether a floor or another object, not just their own robot, has a say in their contacts."""
    roots, priorities = model.body_rootid[model.geom_bodyid], model.geom_priority
    return any(
        other not in geoms and roots[other] != roots[geom] and priorities[other] >= priorities[geom]
        for geom, other in _partners(model, geoms)
    )


def overruled(model: mujoco.MjModel, geoms: Array) -> bool:
    """Whether something that these geoms can touch has a say in the friction."""
    own = model.geom_priority
    return any(
        other not in geoms and own[other] >= own[geom] for geom, other in _partners(model, geoms)
    ) or any(model.flex_priority[flex] >= own[geom] for geom, flex in _flex_partners(model, geoms))


def is_frictionless(model: mujoco.MjModel, geoms: Array) -> bool:
    """Whether these geoms have contacts, and `condim` leaves friction out of them all."""
    paired = np.isin(model.pair_geom1, geoms) | np.isin(model.pair_geom2, geoms)
    sizes = model.pair_dim[paired].tolist()
    for pair in _partners(model, geoms):  # the higher priority counts, and then the larger
        sizes.append(max((model.geom_priority[g], model.geom_condim[g]) for g in pair)[1])
    return set(sizes) == {1}


def with_added_pairs(model: mujoco.MjModel, fields: State) -> State:
    """Saved fields, in which the added pairs have the model's values if they were saved without."""
    own = np.array([not model.pair(i).name.startswith(_PAIR) for i in range(model.npair)], bool)
    params = dict(fields)
    for name, saved in params.items():
        if name.startswith("pair_") and saved.shape[1] == own.sum():
            params[name] = np.repeat(getattr(model, name)[None], len(saved), axis=0)
            params[name][:, own] = saved
    return params


class _ContactParameterss:
    """Asks MuJoCo how it mixes two surfaces, by letting two balls that have them touch."""

    def __init__(self, model: mujoco.MjModel) -> None:
        self._model, self._balls = model, mujoco.MjModel.from_xml_string(_TWO_BALLS)
        self._balls.opt.fricmix, self._balls.opt.solmix = model.opt.fricmix, model.opt.solmix
        self._data = mujoco.MjData(self._balls)
        self._between = functools.cache(self._ask)

    def would_change(self, geom: int, other: Surface) -> ContactParameters:
        """The contact's parameters, if the geom's own differ in more than sliding friction."""
        own = _surface(self._model, "geom", geom)
        now, then = self._between(own, other), self._between(((other[0][0] + 1,), *own[1:]), other)
        used = now["condim"] - 1  # of the five frictions, whose first two are for sliding
        same = all(
            np.allclose(now[key], then[key], rtol=1e-12, atol=0) for key in now if key != "friction"
        )
        return {} if same and now["friction"][2:used] == then["friction"][2:used] else now

    def _ask(self, *surfaces: Surface) -> ContactParameters:
        for ball, surface in enumerate(surfaces):
            for field, values in zip(_MIXED, surface, strict=True):
                getattr(self._balls, f"geom_{field}").reshape(2, -1)[ball] = values
        mujoco.mj_kinematics(self._balls, self._data)
        mujoco.mj_collision(self._balls, self._data)
        found = self._data.contact[0]
        arrays = {key: getattr(found, key).tolist() for key in ("friction", "solref", "solimp")}
        return arrays | {"condim": found.dim, "adhesion": found.adhesion}


def _surface(model: mujoco.MjModel, kind: str, index: int) -> Surface:
    return tuple(
        tuple(np.ravel(getattr(model, f"{kind}_{field}")[index]).tolist()) for field in _MIXED
    )


def _partners(model: mujoco.MjModel, geoms: Array) -> list[tuple[int, int]]:
    return [(g, int(o)) for g in geoms.tolist() for o in np.flatnonzero(partners_of(model, g))]


def _flex_partners(model: mujoco.MjModel, geoms: Array) -> list[tuple[int, int]]:
    return [(g, int(f)) for g in geoms for f in np.flatnonzero(compatible(model, g, "flex"))]
