"""The contract between a task and its robot, read from the live environment."""

import itertools
import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from haltere._checks import Array, to_numpy
from haltere._names import require_known
from haltere.deploy import FORMAT_VERSION
from haltere.env.batch import BatchEnv
from haltere.env.description import action_columns
from haltere.env.entity import entities_of
from haltere.env.joints import JointActionManager
from haltere.learn.sources import Column, trace_terms
from haltere.observation.manager import groups_of
from haltere.observation.stages import Stages
from haltere.observation.term import Term
from haltere.physics.scene import scalar_joint_names
from haltere.terms.observations import gait_clock

Entry = dict[str, Any]


class Contract:
    """One observation group, and the action.

    Attributes:
        content: All of `contract.json` but the policy and the test vectors.
        readers: For each input, what gives the first environment's reading.
    """

    def __init__(self, env: BatchEnv, group: str) -> None:
        require_known("observation group", [group], groups_of(env))
        for block in env.blocks:
            if block._observes:
                raise ValueError(
                    f"{type(block).__name__} changes the observation, and a contract cannot hold "
                    "its code: use terms and history_len"
                )
        self._env, self.group = env, groups_of(env)[group]
        self.readers: dict[str, Callable[[], Array]] = {}
        self._inputs: list[Entry] = []
        self._derived: dict[str, Entry] = {}
        action, self._joints = _action(env), scalar_joint_names(env.world.model)
        self._traced = trace_terms(env, list(self.group.terms.values()))
        self._driven: list[str] = action["names"]
        terms = list(map(self._term, self.group.terms.values(), self.group.stages))
        layout = self.group.layout
        grouping = layout.grouping if self.group.concatenate else "terms"
        self.content: Entry = {
            "format_version": FORMAT_VERSION,
            "dt": env.dt,
            "group": group,
            "inputs": self._inputs,
            "derived": list(self._derived.values()),
            "terms": terms,
            "history": {"order": layout.order, "layout": grouping, "fill": layout.fill},
            "action": action,
        }

    def raw_terms(self, readings: dict[str, Array]) -> dict[str, Array]:
        """Each term's value in the first environment. None is called twice."""
        given = {name: value for name, value in readings.items() if name not in self._traced}
        terms = self.group.terms.items()
        return {name: given[name] if name in given else to_numpy(term())[0] for name, term in terms}

    def _term(self, term: Term, stages: Stages) -> Entry:
        labels, columns = stages.labels and list(stages.labels), self._traced.get(term.name, [])
        if columns:
            runs = itertools.groupby(columns, key=lambda column: column.signal)
            parts = [self._part(signal, list(run)) for signal, run in runs]
        else:
            if term.fn is gait_clock:
                name, period = f"@clock/{term.name}", float(term.params["period"])
                self._derived[name] = {"name": name, "kind": "clock", "period": period}
            else:
                name = term.name
                self._add_input(name, stages.shape, term.unit, labels, lambda: to_numpy(term())[0])
            parts = [{"source": name, "columns": None}]
        statistics = self.group.statistics.get(term.name, {"mean": stages.mean, "std": stages.std})
        return {
            "name": term.name, "shape": list(stages.shape), "unit": term.unit, "labels": labels,
            "parts": parts, "offset": _plain([column.offset for column in columns] or 0),
            "scale": _plain(stages.scale), "running": stages.running,
            "mean": _plain(statistics["mean"]), "std": _plain(statistics["std"]),
            "low": _plain(stages.clip[0]), "high": _plain(stages.clip[1]),
            "history_len": stages.history_len,
        }  # fmt: skip

    def _part(self, signal: str, run: list[Column]) -> Entry:
        world, indices = self._env.world, [column.at for column in run]
        if signal.startswith("@gravity/"):
            if signal not in self._derived:
                body = signal.removeprefix("@gravity/")
                first = not any(each["kind"] == "gravity" for each in self._derived.values())
                name, entity = (
                    self._free("imu_quat" if first else f"{body}_quat"),
                    entities_of(self._env)[body],
                )
                self._add_input(name, (4,), "", list("wxyz"), lambda: entity.quat[0])
                pull = world.nominal("opt.gravity")
                down = (pull / np.linalg.norm(pull)).tolist() if pull.any() else [0.0, 0.0, -1.0]
                self._derived[signal] = {
                    "name": signal,
                    "kind": "gravity",
                    "input": name,
                    "down": down,
                }
        elif not signal.startswith("@"):
            every = itertools.chain(*self._traced.values())
            used = [self._joints[c.at] for c in every if c.signal == signal]
            labels = list(dict.fromkeys([*(name for name in self._driven if name in used), *used]))
            indices = [labels.index(self._joints[index]) for index in indices]
            read, rate = getattr(world, signal), "/s" * (signal == "joint_vel")
            slides = [world.model.jnt_type[world.id("joint", name)] == 2 for name in labels]
            unit = ", ".join(dict.fromkeys(("m" if slide else "rad") + rate for slide in slides))
            if (signal := self._free(signal)) not in self.readers:
                self._add_input(signal, (len(labels),), unit, labels, lambda: read(labels)[0])
        return {"source": signal, "columns": indices}

    def _free(self, name: str) -> str:
        """A term that is a reading of its own keeps its name."""
        return f"raw_{name}" if name in self.group.terms and name not in self._traced else name

    def _add_input(
        self, name: str, shape: tuple[int, ...], unit: str, labels: Any, read: Callable[[], Array]
    ) -> None:
        by_joint = bool(labels) and set(labels) <= {*self._joints, *self._driven}
        entry = {"name": name, "shape": list(shape), "unit": unit, "labels": labels}
        self._inputs.append(entry | {"by_joint": by_joint})
        self.readers[name] = read


def managers_in_force(env: BatchEnv) -> list[Any]:
    """Under a controller block, the action is that block's input."""
    return [] if any(b._controls for b in env.blocks) else getattr(env, "action_managers", [])


def _action(env: BatchEnv) -> Entry:
    columns, managers = list(action_columns(env)), managers_in_force(env)

    def each(read: Callable[[Any], Any], only: type = object) -> Any:
        own = [read(m) if isinstance(m, only) else np.nan for m in managers]
        spread = [np.broadcast_to(v, m.num_actions) for v, m in zip(own, managers, strict=True)]
        return _plain(np.concatenate(spread)) if managers else None

    return {
        **{f"{key}s": [column[key] for column in columns] for key in ("name", "meaning", "unit")},
        "max_action": each(lambda m: m._largest),
        "scale": each(lambda m: m.scale),
        "offset": each(lambda m: m.offset),
        "low": each(lambda m: m.limits[0]),
        "high": each(lambda m: m.limits[1]),
        **{
            key: each(lambda m, key=key: getattr(m, key), JointActionManager)  # type: ignore[misc]
            for key in ("kp", "kv", "max_force", "default_pos")
        },
    }


def _plain(values: Any) -> Any:
    """One number if all are equal, and `None` for what is not finite."""
    listed = [v if math.isfinite(v) else None for v in np.ravel(values).astype(float).tolist()]
    return listed[0] if len(set(listed)) == 1 else listed


def differences(ours: Any, theirs: Any, path: str = "") -> Iterator[tuple[str, Any, Any]]:
    """Where an environment's `content` and a stored contract differ, and what each has there."""
    if isinstance(ours, dict) and isinstance(theirs, dict):
        learnt = ("mean", "std") if ours.get("running") and theirs.get("running") else ()
        for key in (key for key in ours if key not in learnt):
            yield from differences(ours[key], theirs.get(key), f"{path}.{key}".lstrip("."))
    elif _named(ours) and _named(theirs):
        ours, theirs = ({each["name"]: each for each in side} for side in (ours, theirs))
        if list(ours) != list(theirs):
            yield path, list(ours), list(theirs)
        for name in (name for name in ours if name in theirs):
            yield from differences(ours[name], theirs[name], f"{path}.{name}")
    elif ours != theirs:
        yield path, ours, theirs


def _named(entries: Any) -> bool:
    return isinstance(entries, list) and all(isinstance(e, dict) and "name" in e for e in entries)
