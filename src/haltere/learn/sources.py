"""Which observation terms a robot's controller can compute for itself.

A term may be any function, so it is asked: the world is put into states far outside the usual,
and a column counts as a joint's reading only if it follows that joint in all of them.
"""

import warnings
from typing import NamedTuple

import mujoco
import numpy as np

from haltere._checks import Array, to_numpy
from haltere.env.batch import BatchEnv
from haltere.env.entity import entities_of
from haltere.observation.term import Term
from haltere.physics.scene import scalar_joint_names

_REACHES = 0.0, 1.0, 100.0, -100.0, 1e4, -1e4  # the first gives the offsets exactly
_ROWS, _WIDEST = 8, 4096


class Column(NamedTuple):
    """`signal[at] + offset`."""

    signal: str
    at: int
    offset: float


def signals_of(env: BatchEnv) -> dict[str, Array]:
    joints, world = scalar_joint_names(env.world.model), env.world
    signals = {"@action": env.actions.copy(), "@previous_action": env.last_actions.copy()}
    if joints:
        signals |= {"joint_pos": world.joint_pos(joints), "joint_vel": world.joint_vel(joints)}
    return signals | {f"@gravity/{n}": e.projected_gravity for n, e in entities_of(env).items()}


def trace_terms(env: BatchEnv, terms: list[Term]) -> dict[str, list[Column]]:
    """The terms whose every column is a signal plus a constant. `env` is left as it was."""
    asked = [t for t in terms if not t.has_state and np.prod(t.shape[1:]) <= _WIDEST]
    before, rng, world = env.get_state(), np.random.default_rng(0), env.world
    seen: dict[Term, list[Array]] = {term: [] for term in asked}
    probes = []
    try:
        for reach in _REACHES:
            for array in world.qpos, world.qvel, env.actions, env.last_actions:
                array[...] = reach * rng.uniform(0.5, 1, array.shape)
            turning = np.flatnonzero(world.model.jnt_type < int(mujoco.mjtJoint.mjJNT_SLIDE))
            for joint in map(world.model.joint, turning):
                turn = rng.normal(size=(env.num_envs, 4))
                at = joint.qposadr[0] + 3 * (joint.type[0] == int(mujoco.mjtJoint.mjJNT_FREE))
                world.qpos[:, at : at + 4] = turn / np.linalg.norm(turn, axis=1, keepdims=True)
            world.update_poses(None)
            probes.append(signals_of(env))
            with warnings.catch_warnings(action="ignore"):
                for term in asked:
                    seen[term].append(_value(term, env.num_envs)[:_ROWS])
    finally:
        env.set_state(before)
    places = [(name, i) for name, signal in probes[0].items() for i in range(signal[0].size)]
    table = np.vstack(
        [np.hstack([s.reshape(len(s), -1) for s in p.values()])[:_ROWS] for p in probes]
    )
    found = {term.name: _match(np.vstack(values), table, places) for term, values in seen.items()}
    return {name: columns for name, columns in found.items() if columns}


def _value(term: Term, num_envs: int) -> Array:
    try:
        return to_numpy(term()).reshape(num_envs, -1).astype(np.float64)
    except Exception:  # whatever cannot bear such a state is no plain reading
        return np.full(term.shape, np.nan).reshape(num_envs, -1)


def _match(values: Array, table: Array, places: list[tuple[str, int]]) -> list[Column]:
    columns, varies = [], np.ptp(table, axis=0) > 0
    for column in values.T:
        offsets = column[0] - table[0]
        close = np.isclose(table + offsets, column[:, None], 1e-6, 1e-6).all(axis=0) & varies
        if not close.any():
            return []
        signal, at = places[close.argmax()]
        columns.append(Column(signal, at, float(offsets[close.argmax()])))
    return columns
