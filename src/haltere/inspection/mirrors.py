"""What becomes of a task's observations and actions when its left and right are swapped."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from haltere._util.checks import Array, numeric, to_numpy
from haltere._util.names import require_known
from haltere.core.term import Term
from haltere.env.batch import BatchEnv
from haltere.managers.acting.actions import ActionManager
from haltere.managers.acting.joints import JointActionManager
from haltere.managers.contacts import ContactManager
from haltere.managers.entity import Entity, roaming_entity
from haltere.observation.manager import ObservationManager, groups_of
from haltere.observation.term_stages import TermStages, sources_of
from haltere.physics.model.parts import balls_of, middle_of
from haltere.physics.model.reflection import Reflection
from haltere.physics.model.scene import names_in

_SIGNS = {"same": [1], "opposite": [-1], "vector": [1, -1, 1], "rotation": [-1, 1, -1]}
_WORDS = [*_SIGNS, "joints", "parts", "action"]
_BY_SOURCE = {
    "joint_pos": "joints",
    "joint_vel": "joints",
    "gravity": "vector",
    "action": "action",
    "previous_action": "action",
}
_GAIN_TOLERANCE = 0.25
_POSE_TOLERANCE = 0.02  # rad or m


class Mirror(NamedTuple):
    """The mirror image of `values` is `values[..., order] * signs`."""

    order: Array
    signs: Array

    @property
    def is_idle(self) -> bool:
        return bool((self.order == np.arange(len(self.order))).all() and (self.signs == 1).all())


class Mirrors(NamedTuple):
    """Those of a task's action, and of some of its observation groups."""

    action: Mirror
    groups: dict[str, Mirror]


def mirrors_of(env: BatchEnv, groups: Sequence[str]) -> Mirrors:
    """Raises `ValueError` for the first thing that has no mirror image, with the reason."""
    finder = _Finder(env)
    own = groups_of(env)
    mirrors = Mirrors(finder.action, {name: finder.of_group(own[name]) for name in groups})
    if all(each.is_idle for each in (mirrors.action, *mirrors.groups.values())):
        raise ValueError(
            "swapping left and right changes nothing in this task: for another symmetry, give "
            'it a mirror_action, and each term a "mirror"'
        )
    return mirrors


class _Finder:
    def __init__(self, env: BatchEnv) -> None:
        if env.blocks:
            raise ValueError(
                f"a block, such as this {type(env.blocks[0]).__name__}, has no mirror image"
            )
        self._env = env
        self._model = env.world.compiled
        robot = roaming_entity(env)
        base = 0 if robot is None else env.world.id("body", robot.name)
        self._reflection = Reflection(self._model, env.world.start_qpos, base)
        self._joints = names_in(self._model, "joint")
        self.action = self._of_action()

    def of_group(self, group: ObservationManager) -> Mirror:
        if not group.concatenate:
            raise ValueError(
                f"the group {group.name!r} is a dict, and only a flat one can be mirrored"
            )
        terms = list(map(self._of_term, group.terms.values(), group.stages))
        return _joined([terms[frame.term] for frame in group.frames])

    def _of_action(self) -> Mirror:
        env = self._env
        if (given := getattr(env, "mirror_action", None)) is not None:
            return _as_given("mirror_action", given, env.action_shape[-1])
        managers = env.managers_of(JointActionManager)
        if not managers or len(managers) < len(env.managers_of(ActionManager)):
            raise ValueError(
                "the action does not go to joint managers alone: give the task a mirror_action"
            )
        names = [name for manager in managers for name in manager.names]
        mirror = self._of_joints("the action", names)
        scale = np.concatenate([to_numpy(manager.scale) for manager in managers])
        meanings = np.repeat([m.meaning for m in managers], [m.num_actions for m in managers])
        for name in np.array(names)[~np.isclose(abs(scale), abs(scale[mirror.order]))]:
            raise ValueError(f"the action of {str(name)!r} has another scale than its twin's")
        kp = np.concatenate([to_numpy(manager.kp) for manager in managers])
        for name in np.array(names)[~np.isclose(kp, kp[mirror.order], rtol=_GAIN_TOLERANCE)]:
            raise ValueError(f"{str(name)!r} has another stiffness than its twin")
        for name in np.array(names)[meanings != meanings[mirror.order]]:
            raise ValueError(f"{str(name)!r} is driven in another way than its twin")
        return Mirror(mirror.order, mirror.signs * np.where(scale * scale[mirror.order] < 0, -1, 1))

    def _of_term(self, term: Term, stages: TermStages) -> Mirror:
        given = term.described("mirror")
        if given is None and len(sources := sources_of(term)) == 1:
            given = _BY_SOURCE[sources[0]]
        if given is None:
            raise ValueError(
                f'{term.title} does not say what its mirror image is: give it a "mirror"'
            )
        if "mirror" not in term.options:
            self._require_central(term)
        if isinstance(given, str) and given == "action":
            mirror = self.action
        elif isinstance(given, str) and given == "joints":
            mirror = self._of_joints(term.title, stages.labels)
            self._require_mirrored_zeros(term, stages.labels or (), mirror)
        elif isinstance(given, str) and given == "parts":
            mirror = self._of_parts(term)
        else:
            mirror = _as_given(f'the "mirror" of {term.title}', given, stages.width)
        if len(mirror.order) != stages.width:
            raise ValueError(
                f"{term.title} has {stages.width} columns, and its mirror {len(mirror.order)}"
            )
        return _after_stages(term.title, stages, mirror)

    def _require_central(self, term: Term) -> None:
        """What a body senses is its own image only if that body is."""
        for entity in (each for each in term.params.values() if isinstance(each, Entity)):
            if not self._reflection.is_central(self._env.world.id("body", entity.name)):
                raise ValueError(
                    f"{term.title} is of {entity.name!r}, which lies or is turned to one side: "
                    'give the term a "mirror"'
                )

    def _of_joints(self, what: str, names: Sequence[str] | None) -> Mirror:
        if names is None or not set(names) <= set(self._joints):
            raise ValueError(f'{what} needs "labels" that are the names of its joints')
        order, signs = [], []
        for name in names:
            twin = self._reflection.twins.get(self._joints.index(name))
            if twin is None:
                raise ValueError(
                    f"the joint {name!r} has no mirror image in the robot's start pose"
                )
            if self._joints[twin.joint] not in names:
                raise ValueError(
                    f"{what} has {name!r} without its twin {self._joints[twin.joint]!r}"
                )
            order.append(names.index(self._joints[twin.joint]))
            signs.append(twin.sign)
        return Mirror(np.array(order), np.array(signs))

    def _require_mirrored_zeros(self, term: Term, names: Sequence[str], mirror: Mirror) -> None:
        """Twins may count their angles from poses that are not each other's image."""
        if term.brought("source") != "joint_pos":
            return
        world = self._env.world
        offset = term.brought("offset")
        start = world.start_qpos[world.qpos_ids(names)] + (
            0 if offset is None else to_numpy(offset)
        )
        if not np.allclose(start[mirror.order] * mirror.signs, start, atol=_POSE_TOLERANCE):
            raise ValueError(
                f"{term.title} is not symmetric in the start pose: use dofs_position_offset"
            )

    def _of_parts(self, term: Term) -> Mirror:
        managers = [each for each in term.params.values() if isinstance(each, ContactManager)]
        if len(managers) != 1:
            raise ValueError(
                f'{term.title} needs one ContactManager in its "params" to tell its parts'
            )
        parts = managers[0].parts
        points = [middle_of(balls_of(self._model, part), self._reflection.data) for part in parts]
        order = self._reflection.partners(np.array(points))
        if None in order:
            raise ValueError(
                f"{term.title} has {parts[order.index(None)].name!r} without its mirror image"
            )
        return Mirror(np.array(order), np.ones(len(order)))


def _as_given(what: str, given: object, width: int) -> Mirror:
    """From a word, a list of signs, or a dict with "order" and "signs"."""
    order = np.arange(width)
    if isinstance(given, str):
        require_known(f"word for {what}:", [given], _WORDS)
        pattern = _SIGNS.get(given, [])
        signs = np.tile(pattern, width // max(len(pattern), 1))
    elif isinstance(given, Mapping):
        require_known(f"key of {what}:", given, ["order", "signs"])
        order = numeric(what, given.get("order", order))
        signs = numeric(what, given.get("signs", np.ones(width)))
    else:
        signs = numeric(what, given)
    if signs.shape != (width,) or (abs(signs) != 1).any():
        raise ValueError(f"{what} must give 1 or -1 for each of {width} columns, got {given!r:.80}")
    if order.shape != (width,) or sorted(order) != list(range(width)):
        raise ValueError(f"{what} must have each of 0 to {width - 1} once in its order")
    order = order.astype(np.intp)
    if (order[order] != np.arange(width)).any() or (signs[order] != signs).any():
        raise ValueError(f"{what} must give the columns back when it is applied twice")
    return Mirror(order, signs.astype(np.float64))


def _after_stages(title: str, stages: TermStages, raw: Mirror) -> Mirror:
    """The mirror of what the pipeline makes of a term, where scales may differ in sign."""
    if stages.running:
        raise ValueError(f'{title} has "normalize": True, whose statistics would not be symmetric')
    scale = stages.settings["scale"]
    mirror = Mirror(raw.order, raw.signs * np.where(scale * scale[raw.order] < 0, -1, 1))
    trials = np.outer(
        [0, *(sign * 10.0**n for sign in (1, -1) for n in range(-2, 5))], np.ones(stages.width)
    )
    seen = stages.processed(trials)[:, mirror.order] * mirror.signs
    if not np.allclose(seen, stages.processed(trials[:, raw.order] * raw.signs)):
        raise ValueError(
            f"{title} is scaled, normalised or clipped differently from its mirror image"
        )
    return mirror


def _joined(mirrors: list[Mirror]) -> Mirror:
    starts = np.cumsum([0, *(len(mirror.order) for mirror in mirrors[:-1])])
    order = [start + mirror.order for start, mirror in zip(starts, mirrors, strict=True)]
    return Mirror(np.concatenate(order), np.concatenate([mirror.signs for mirror in mirrors]))
