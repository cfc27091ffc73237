"""`LogReplay`: a log's targets, played to the task's model in many windows at once."""

import copy
import math
from typing import NamedTuple

import mujoco
import numpy as np
from mujoco import rollout

from haltere._util.checks import Array
from haltere.physics.divergence import silently
from haltere.physics.model.joint_values import JointValues
from haltere.reality.logs import Log
from haltere.reality.machine import Machine
from haltere.reality.turning import down_in, turn_rates
from haltere.reality.windows import Windows, neighbours

_STATE = mujoco.mjtState.mjSTATE_FULLPHYSICS
_IMMOVABLE = 1e9  # kg and kg m², for a base that hangs
_OFF = mujoco.mjtDisableBit
_FILTERS = int(mujoco.mjtDyn.mjDYN_FILTER), int(mujoco.mjtDyn.mjDYN_FILTEREXACT)
_NUDGES = np.array([1e-3, 0.02, 0.02, 0.02])  # of the base's height and velocity, m and m/s
_NEAR_BY = -0.06, -0.025, 0.025, 0.06  # s
_GYRO_WEIGHT = 0.03  # s, which makes an angular velocity an angle


class Motion(NamedTuple):
    """`(windows, samples, ...)`"""

    qpos: Array
    qvel: Array


class LogReplay:
    """Its `model` is its own, to be changed. Late targets are shifted before MuJoCo sees them.

    Args:
        hung: Whether a base that is free in the task is held still in the air.

    Attributes:
        stands: Whether the base is free, and on the ground.
        values: For each of the machine's joints.
    """

    def __init__(self, machine: Machine, *, hung: bool) -> None:
        self.machine = machine
        self.model = model = copy.copy(machine.model)
        self.stands = machine.base is not None and not hung
        self.delay = machine.delay
        model.actuator_delay[:] = 0
        model.opt.disableflags |= int(_OFF.mjDSBL_SENSOR)
        if machine.base is not None:
            self._at, self._dof = model.jnt_qposadr[machine.base], model.jnt_dofadr[machine.base]
            if hung:
                model.dof_armature[self._dof : self._dof + 6] = _IMMOVABLE
                model.opt.disableflags |= int(_OFF.mjDSBL_CONTACT)
        self.values = [JointValues(model, joint) for joint in machine.joint_ids]
        self._data = [mujoco.MjData(model) for _ in range(machine.env.world.num_threads)]
        self._mean_inertia = model.stat.meaninertia
        self.follow_writes()

    def follow_writes(self) -> None:
        mujoco.mj_setConst(self.model, self._data[0])
        self.model.stat.meaninertia = self._mean_inertia  # the solver's tolerance scales with it

    def starts(self, log: Log, windows: Windows) -> Array:
        return self.states_at(log, windows.rows[:, 0])

    def states_at(self, log: Log, rows: Array) -> Array:
        """MuJoCo's state at these samples. A joint with no reading is at its target."""
        machine, model, world = self.machine, self.model, self.machine.env.world
        data = self._data[0]
        mujoco.mj_resetData(model, data)
        data.qpos, data.act = world.start_qpos, world.start_act
        states = np.empty((len(rows), mujoco.mj_stateSize(model, _STATE)))
        mujoco.mj_getState(model, data, states[0], _STATE)
        states[1:] = states[0]
        qpos, qvel = self._split(states)
        ctrl = self._as_ctrl(log.columns["targets"][rows], log)
        for target, joint in enumerate(machine.moved):
            actuator, own = machine.actuator_ids[target], ctrl[:, machine.ctrl_ids[target]]
            if joint >= 0 and self.values[joint].is_servo:
                qpos[:, machine.qpos_ids[joint]] = own / machine.per_target[target]
            if model.actuator_dyntype[actuator] in _FILTERS:
                states[:, 1 + model.nq + model.nv + model.actuator_actadr[actuator]] = own
        before, after = neighbours(log, rows)
        seconds = log.time[after] - log.time[before]
        if "joint_pos" in log.columns:
            has, angles = log.has("joint_pos"), log.columns["joint_pos"]
            qpos[:, machine.qpos_ids[has]] = angles[rows][:, has]
            qvel[:, machine.dof_ids[has]] = ((angles[after] - angles[before]) / seconds[:, None])[
                :, has
            ]
        if "joint_vel" in log.columns:
            has = log.has("joint_vel")
            qvel[:, machine.dof_ids[has]] = log.columns["joint_vel"][rows][:, has]
        if machine.base is not None and log.has_all("imu_quat"):
            quat = log.columns["imu_quat"]
            qpos[:, self._at + 3 : self._at + 7] = quat[rows]
            if self.stands:
                spin = turn_rates(quat[before], quat[after], seconds)
                has_gyro = log.has_all(machine.gyro or "")
                qvel[:, self._dof + 3 : self._dof + 6] = (
                    log.columns[machine.gyro or ""][rows] if has_gyro else spin
                )
        for state in zip(qpos, qvel, ctrl, strict=True) if self.stands else ():
            silently(self._set_down, *state)
        return states

    def controls(self, log: Log, windows: Windows) -> Array:
        """For each physics step, the mean of the targets that have arrived during it."""
        step = self.model.opt.timestep
        count = math.ceil(windows.times[:, -1].max() / step - 1e-6)
        edges = log.time[windows.rows[:, :1]] + step * np.arange(count + 1) - self.delay
        rows = (np.searchsorted(log.time, edges + 1e-9, "right") - 1).clip(0)
        # Each window sums only its own samples, so that the work does not grow with the log.
        near = (rows[:, :1] + np.arange((rows[:, -1] - rows[:, 0]).max() + 2)).clip(
            max=len(log.time) - 1
        )
        targets = log.columns["targets"]
        areas = targets[near[:, :-1]] * np.diff(log.time[near])[..., None]
        sums = np.cumsum(areas, axis=1) - areas
        area = np.take_along_axis(sums, (rows - rows[:, :1])[..., None], axis=1)
        area += targets[rows] * (edges - log.time[rows])[..., None]
        return self._as_ctrl(np.diff(area, axis=1) / step, log)

    def run(self, starts: Array, controls: Array, windows: Windows) -> Motion:
        """At the times of the windows' samples. A window that diverges stays where it then was."""
        states = np.empty((len(starts), controls.shape[1], starts.shape[1]))
        silently(rollout.rollout, self.model, self._data, starts, controls, state=states)
        states = np.concatenate([starts[:, None], states], axis=1)
        places = windows.times / self.model.opt.timestep
        first = (places + 1e-6).astype(int).clip(max=controls.shape[1] - 1)[..., None]
        early, late = (np.take_along_axis(states, each, axis=1) for each in (first, first + 1))
        return Motion(*self._split(early + (places[..., None] - first) * (late - early)))

    def gaps(self, motion: Motion, log: Log, windows: Windows) -> Array:
        """Simulation less log, for each joint that has a reading, and then for a standing base."""
        machine, has = self.machine, log.has("joint_pos")
        parts = [
            (motion.qpos[..., machine.qpos_ids] - log.columns["joint_pos"][windows.rows])[..., has]
        ]
        if self.stands and log.has_all("imu_quat"):
            down, spin = self.base_of(motion)
            parts.append(down - down_in(log.columns["imu_quat"][windows.rows]))
            if log.has_all(machine.gyro or ""):
                parts.append(_GYRO_WEIGHT * (spin - log.columns[machine.gyro or ""][windows.rows]))
        return np.nan_to_num(np.concatenate(parts, axis=-1)[:, 1:]).clip(-10, 10)

    def base_of(self, motion: Motion) -> tuple[Array, Array]:
        """The direction of gravity and the angular velocity, in the base's axes."""
        quat = motion.qpos[..., self._at + 3 : self._at + 7]
        return down_in(quat), motion.qvel[..., self._dof + 3 : self._dof + 6]

    def settle(
        self, starts: Array, controls: Array, log: Log, windows: Windows, rounds: int = 2
    ) -> Array:
        """No log has the base's height or velocity. Give each window those that explain it best."""
        if not self.stands:
            return starts
        hidden = np.append(1 + self._at + 2, 1 + self.model.nq + self._dof + np.arange(3))

        def gaps_after(change: Array) -> Array:
            moved = starts.copy()
            moved[:, hidden] += change * _NUDGES
            gaps = self.gaps(self.run(moved, controls, windows), log, windows)
            return gaps.reshape(len(starts), -1)

        def keep_better(tried: Array) -> Array:
            left = gaps_after(tried)
            better = np.abs(left).sum(axis=1) < np.abs(gaps).sum(axis=1)
            best[better], gaps[better] = tried[better], left[better]
            return better

        best, reach = np.zeros((len(starts), len(hidden))), np.full((len(starts), 1), 10.0)
        gaps = gaps_after(best)
        # A foot that is just landing or leaving gives a wrong velocity, so try moments near by.
        for seconds in _NEAR_BY:
            rows = (windows.rows[:, 0] + round(seconds / log.period)).clip(0, len(log.time) - 1)
            change = (self.states_at(log, rows) - starts)[:, hidden] / _NUDGES
            keep_better(change * [0, 1, 1, 1])
        for _ in range(rounds):
            slopes = np.stack([gaps_after(best + nudge) - gaps for nudge in np.eye(4)], axis=1)
            squares = slopes @ slopes.swapaxes(1, 2)
            squares += np.eye(4) * (1e-3 * np.einsum("wii->w", squares) + 1e-12)[:, None, None]
            step = np.linalg.solve(squares, slopes @ gaps[..., None])[..., 0]
            step /= np.maximum(np.abs(step).max(axis=1, keepdims=True) / reach, 1)
            keep_better(best - step)
            keep_better(best - step / 3)
        starts = starts.copy()
        starts[:, hidden] += best * _NUDGES
        return starts

    def play(self, log: Log, windows: Windows, rounds: int = 2) -> Motion:
        controls = self.controls(log, windows)
        starts = self.settle(self.starts(log, windows), controls, log, windows, rounds)
        return self.run(starts, controls, windows)

    def _split(self, states: Array) -> tuple[Array, Array]:
        nq, nv = self.model.nq, self.model.nv
        return states[..., 1 : 1 + nq], states[..., 1 + nq : 1 + nq + nv]

    def _as_ctrl(self, targets: Array, log: Log) -> Array:
        """A motor that has no targets in the log holds the task's first."""
        machine, has = self.machine, log.has("targets")
        ctrl = np.tile(machine.env.world.start_ctrl, (*targets.shape[:-1], 1))
        ctrl[..., machine.ctrl_ids[has]] = (targets * machine.per_target)[..., has]
        return ctrl

    def _set_down(self, qpos: Array, qvel: Array, ctrl: Array) -> None:
        """Lower the base until the ground bears its weight, and move it so that its feet hold."""
        model, data = self.model, self._data[0]
        root = model.jnt_bodyid[self.machine.base]
        weight = -model.body_subtreemass[root] * model.opt.gravity[2]
        data.qpos, data.qvel, data.ctrl = qpos, 0, ctrl
        low, high = qpos[self._at + 2] - 1, qpos[self._at + 2] + 1
        for _ in range(13):
            data.qpos[self._at + 2] = middle = (low + high) / 2
            mujoco.mj_forward(model, data)
            borne = data.qfrc_constraint[self._dof + 2] > 0.5 * weight
            low, high = (middle, high) if borne else (low, middle)
        qpos[self._at + 2] = data.qpos[self._at + 2] = low
        mujoco.mj_forward(model, data)
        jacobian, slips = np.empty((3, model.nv)), []
        for contact in data.contact:
            own = [
                body for body in model.geom_bodyid[contact.geom] if model.body_rootid[body] == root
            ]
            if len(own) == 1:
                mujoco.mj_jac(model, data, jacobian, None, contact.pos, own[0])
                slips.append(jacobian @ qvel)
        if slips:
            qvel[self._dof : self._dof + 3] -= np.mean(slips, axis=0)
