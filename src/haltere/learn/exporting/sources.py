"""The observation terms that a robot's controller computes for itself, from their sources.

A term has a source only if it says so. What it says is checked on a trial.
"""

from contextlib import closing
from typing import NamedTuple

import numpy as np

from haltere._util.checks import Array, to_numpy
from haltere.core.term import Term
from haltere.env.batch import BatchEnv
from haltere.learn.exporting.trial import trial
from haltere.managers.entity import entities_of
from haltere.observation.term_stages import sources_of
from haltere.physics.model.scene import scalar_joint_names

_ROWS = 8  # the environments that are looked at
_TOLERANCE = 1e-6  # absolute and relative, which allows for a term in float32


class Column(NamedTuple):
    """`signal[at] + offset`."""

    signal: str
    at: int
    offset: float


def columns_of(env: BatchEnv, terms: list[Term]) -> dict[str, list[Column]]:
    """For each term that has a source, what its columns are. `env` is left as it was."""
    sourced = [term for term in terms if sources_of(term)]
    if not sourced:
        return {}
    stated = {term: _stated(env, term) for term in sourced}
    signals, values = _recorded(env, sourced, whole=None in stated.values())
    for term in sourced:
        if (columns := stated[term]) is None:
            columns = stated[term] = _matched(env, term, values[term], signals)
        for index, (signal, at, offset) in enumerate(columns):
            if not _agree(values[term][:, index], signals[signal][:, at] + offset):
                raise _disagreement(term, index)
    return {term.name: columns for term, columns in stated.items() if columns}


def _signals(env: BatchEnv) -> dict[str, Array]:
    """All that a source can stand for, under the contract's names."""
    joints, world = scalar_joint_names(env.world.compiled), env.world
    signals = {"@action": env.actions, "@previous_action": env.last_actions}
    if joints:
        signals |= {"joint_pos": world.joint_pos(joints), "joint_vel": world.joint_vel(joints)}
    return signals | {f"@gravity/{n}": e.projected_gravity for n, e in entities_of(env).items()}


def _recorded(
    env: BatchEnv, terms: list[Term], *, whole: bool
) -> tuple[dict[str, Array], dict[Term, Array]]:
    """The signals and the terms' values, with a row for each moment and environment."""

    def rows(values: Array) -> Array:
        return to_numpy(values).reshape(env.num_envs, -1)[:_ROWS].astype(np.float64)

    signals, values = [], []
    with closing(trial(env, whole=whole)) as moments:
        for _ in moments:
            signals.append({name: rows(signal) for name, signal in _signals(env).items()})
            values.append({term: rows(term()) for term in terms})
    return (
        {name: np.vstack([moment[name] for moment in signals]) for name in signals[0]},
        {term: np.vstack([moment[term] for moment in values]) for term in terms},
    )


def _stated(env: BatchEnv, term: Term) -> list[Column] | None:
    """A built-in term knows its columns and offsets. Of another, only the source is known."""
    source = term.brought("source")
    if sources_of(term) != (source,):
        return None
    width = int(np.prod(term.shape[1:]))
    signal, places = f"@{source}", list(range(width))
    if source == "gravity":
        signal = f"@gravity/{term.params['entity'].name}"
    elif source.startswith("joint_"):
        signal = source
        places = list(map(scalar_joint_names(env.world.compiled).index, term.brought("labels")))
    given = term.brought("offset")
    offsets = np.broadcast_to(0.0 if given is None else given, width).tolist()
    return [Column(signal, at, offset) for at, offset in zip(places, offsets, strict=True)]


def _matched(env: BatchEnv, term: Term, values: Array, signals: dict[str, Array]) -> list[Column]:
    """Which column of its sources each of a term's follows. Labels that are joints say so."""
    joints, labels = scalar_joint_names(env.world.compiled), term.described("labels")
    own = [name for name in signals if name.lstrip("@").partition("/")[0] in sources_of(term)]
    options = []
    for index, column in enumerate(values.T):
        places = [(name, at) for name in own for at in range(signals[name].shape[1])]
        if labels is not None and set(labels) <= set(joints):
            joint = joints.index(labels[index])
            places = [(name, at) for name, at in places if name[0] == "@" or at == joint]
        fitting = []
        for name, at in places:
            offset = round(float(np.median(column - signals[name][:, at])), 12) + 0.0
            if _agree(column, signals[name][:, at] + offset):
                fitting.append(Column(name, at, offset))
        if not fitting:
            raise _disagreement(term, index)
        options.append(fitting if _agree(column, column[0]) else fitting[:1])
    followed = {fitting[0].signal for fitting in options if len(fitting) == 1}
    return [_one_of(fitting, followed, term, index) for index, fitting in enumerate(options)]


def _one_of(fitting: list[Column], followed: set[str], term: Term, index: int) -> Column:
    """A column that never changes fits every part of its source that never does."""
    gravity = all(column.signal.startswith("@gravity") for column in fitting)
    if gravity:
        fitting = [column for column in fitting if column.signal in followed] or fitting
        if term.shape[1:] == (3,):
            fitting = [
                c for c in fitting if c.at == index and abs(c.offset) < _TOLERANCE
            ] or fitting
    if len(fitting) > 1:
        advice = 'give the term the joints\' names as "labels"'
        raise ValueError(
            f"column {index} of {term.title} never changes, so export cannot tell which part of "
            f'its "source" it is: {"use terms.entity_projected_gravity" if gravity else advice}'
        )
    return fitting[0]


def _agree(values: Array, others: Array) -> bool:
    return np.allclose(values, others, _TOLERANCE, _TOLERANCE)


def _disagreement(term: Term, column: int) -> ValueError:
    return ValueError(
        f"{term.title} has the source {' or '.join(map(repr, sources_of(term)))}, but in "
        f'simulation its column {column} is not that plus a constant. Without a "source" it is a '
        'reading of its own name, which the robot supplies; a factor belongs in "scale"'
    )
