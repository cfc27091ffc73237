"""The state of many simulations: stepping, resetting, parameters and divergence."""

import os
from collections.abc import Callable
from typing import Any

import mujoco
import numpy as np
from mujoco import batch
from numpy.typing import ArrayLike

from haltere._checks import (
    MAX_ENVS,
    Array,
    EnvIndices,
    State,
    env_indices,
    integer,
    require_memory,
    restore,
)
from haltere._jit import kernel
from haltere._names import unknown

MAX_THREADS = 1024

_STATE_FIELDS = frozenset({
    "time", "qpos", "qvel", "act", "history", "qacc_warmstart", "ctrl", "qfrc_applied",
    "xfrc_applied", "eq_active", "mocap_pos", "mocap_quat", "userdata", "plugin_state", "plastic",
})  # fmt: skip
# These describe the last physics step, so they cannot be computed again from the state.
_FORCE_FIELDS = frozenset({
    "sensordata", "act_dot", "actuator_force", "qacc", "qacc_smooth", "qfrc_actuator",
    "qfrc_constraint", "qfrc_smooth", "cacc", "cfrc_ext", "cfrc_int", "solver_niter",
})  # fmt: skip
# MuJoCo computes these only for a sensor that needs them. Otherwise they hold zeros, or another
# simulation's values.
_NEEDS_SENSOR = {
    **dict.fromkeys(("cacc", "cfrc_ext", "cfrc_int"), ("accelerometer", "force", "torque")),
    **dict.fromkeys(("subtree_linvel", "subtree_angmom"), ("subtreelinvel", "subtreeangmom")),
}
_WARNINGS = {
    "mjWARN_BADQPOS": "physics diverged: a position is not finite or is huge",
    "mjWARN_BADQVEL": "physics diverged: a velocity is not finite or is huge",
    "mjWARN_BADQACC": "physics diverged: an acceleration is not finite or is huge",
    "mjWARN_BADCTRL": "physics diverged: a control is not finite or is huge",
    "mjWARN_INERTIA": "physics diverged: the inertia matrix is singular",
    "mjWARN_CONTACTFULL": "too many contacts for the model's <size memory>",
    "mjWARN_CNSTRFULL": "too many constraints for the model's <size memory>",
}
_NONE, _VEL, _ACC = (int(getattr(mujoco.mjtStage, f"mjSTAGE_{s}")) for s in ("NONE", "VEL", "ACC"))

Faults = dict[int, str]
"""The cause, for each simulation that went wrong."""


class Simulations:
    """`mujoco.batch.Batch`, with every output kept true to its own simulation's state.

    Any array of `MjData` is an attribute, live and with the environment first. State (`qpos`,
    `qvel`, `ctrl`, ...) is writable. The rest is read-only: poses and velocities describe the
    current state, and forces the last physics step.

    Bringing poses up to date costs about half a physics step, so that starts only once some
    pose has been read. It changes no result. Likewise, forces other than sensors' and actuators'
    are recorded only from their first read, which shows those of the current state.
    """

    _bytes = 0  # of the host's memory, roughly

    def __init__(
        self, model: mujoco.MjModel, num_envs: int, num_threads: int | None, persistent: bool
    ) -> None:
        self.model = model
        """The model that all simulations started from. To change it, use `param`."""
        self.num_envs = integer("num_envs", num_envs, 1, MAX_ENVS)
        threads = _usable_cores() if num_threads is None else num_threads
        self.num_threads = min(integer("num_threads", threads, 1, MAX_THREADS), self.num_envs)
        stop_log_file()
        # One MjData for each simulation takes 30 times the memory and, on a quadruped, loses in
        # cache misses what it saves. Only sleep and IPC, whose state lives there, need it.
        flags = int(mujoco.mjtEnableBit.mjENBL_SLEEP) | int(mujoco.mjtEnableBit.mjENBL_IPC)
        persistent = bool(persistent or model.opt.enableflags & flags or model.flex_ipc.any())
        self._bytes = self.num_envs * _footprint(model, persistent)
        require_memory(f"{self.num_envs:,} simulations of this model", self._bytes)
        self._batch = batch.Batch(model, self.num_envs, self.num_threads, persistent)
        self._pid = os.getpid()
        self._stage = _NONE
        self._forces: dict[str, Array] = {}
        self._params: dict[str, Array] = {}
        self._episodic: set[str] = set()
        self._stale: set[int] = set()  # simulations whose constants lag a `set_param`
        self.start_qpos: Array = model.qpos0.copy()
        """What `reset` sets `qpos` to; likewise `start_ctrl` and `start_act`."""
        self.start_act: Array = np.zeros(model.na)
        self.start_ctrl: Array = self.ctrl[0].copy()
        self._keyframe = -1
        self._sensordata = self._bind_force("sensordata")
        self._is_force = np.repeat(model.sensor_needstage == _ACC, model.sensor_dim)
        self._bind_force("actuator_force")
        self._qfrc_actuator = self._bind_force("qfrc_actuator")
        self.gravity: Array = np.tile(model.opt.gravity, (self.num_envs, 1))
        """Each simulation's gravity, to read. To change it, use `param("opt.gravity")`."""

    def __getattr__(self, name: str) -> Array:
        if name in batch.MODEL_FIELDS:
            raise AttributeError(f"{name} belongs to the model: use world.param({name!r})")
        if name not in batch.DATA_FIELDS or name == "qfrc_inverse":
            raise AttributeError(unknown("field", name, sorted(batch.DATA_FIELDS - {name})))
        if kinds := _NEEDS_SENSOR.get(name):
            types = [int(getattr(mujoco.mjtSensor, f"mjSENS_{kind.upper()}")) for kind in kinds]
            if not np.isin(self.model.sensor_type, types).any():
                raise AttributeError(
                    f"MuJoCo computes {name} only if there is a <{kinds[0]}> sensor"
                )
        array: Array = self._batch.bind(name)
        if name == "sensordata":
            self._need_sensors(np.arange(self.model.nsensor))
        elif name in _FORCE_FIELDS and name not in self._forces:
            self._recompute()
            self._bind_force(name)
        elif name not in _STATE_FIELDS and name not in _FORCE_FIELDS:
            self._stage = _VEL
            self._recompute()
        self.__dict__[name] = array
        return array

    def __setattr__(self, name: str, value: Any) -> None:
        if name in batch.DATA_FIELDS:
            getattr(self, name)[...] = value  # rebinding would cut the array off from the physics
        else:
            super().__setattr__(name, value)

    def step(self, steps: int = 1) -> Faults:
        """Advance every simulation by `steps` physics steps.

        A simulation that diverges does not stop the others. It is put back in its start state,
        so that its arrays stay finite, and is returned with the cause.
        """
        faults = self._set_const(self._sorted(list(self._stale))) if self._stale else {}
        faults |= self._call(self._batch.step, None, steps, self._stage)
        return self._contain(faults)

    def forward(self, envs_idx: EnvIndices = None) -> Faults:
        """Recompute constants, poses and forces after a write to the state or to a `param`."""
        ids = self._sorted(envs_idx)
        faults = self._set_const(ids)
        faults |= self._call(self._batch.forward, ids)
        return self._contain(faults, ids)

    def reset(self, envs_idx: EnvIndices = None, *, forward: bool = True) -> None:
        """Put some simulations in the start state, and undo `set_param` for them.

        Pass `forward=False` if you will write to their state next, and then call `forward`.
        """
        ids = self._sorted(envs_idx)
        self._call(self._batch.reset, ids, self._keyframe, _NONE)
        self.qpos[ids] = self.start_qpos
        self.ctrl[ids] = self.start_ctrl
        self.act[ids] = self.start_act
        for name in self._episodic:
            self._params[name][ids] = self.nominal(name)
        if forward:
            self.forward(ids)
        else:
            self.update_poses(ids)

    def update_poses(self, envs_idx: EnvIndices) -> None:
        """Between `reset(forward=False)` and `forward`, make poses follow a write to the state."""
        if self._stage != _NONE:
            self._call(self._batch.forward, self._sorted(envs_idx), self._stage)

    def nominal(self, name: str) -> Array:
        """The model's own value of a field that `param` accepts."""
        owner = self.model.opt if name.startswith("opt.") else self.model
        return np.asarray(getattr(owner, name.removeprefix("opt.")))

    def param(self, name: str) -> Array:
        """A model field, such as "body_mass" or "opt.gravity", live and for each simulation.

        What you write stays through resets. After changing masses or frames, call `forward`.
        """
        if name not in self._params:
            self._params[name] = self._batch.expand(name)
            if name == "opt.gravity":
                self.gravity = self._params[name]
        return self._params[name]

    def set_param(self, name: str, envs_idx: EnvIndices, index: Any, values: ArrayLike) -> None:
        """Write `param(name)[envs_idx][:, index] = values` for the rest of the episode.

        From then on, every reset gives this field the model's own values again. `index` is an
        array of ids, or a tuple of that and further indices.
        """
        rows = env_indices(envs_idx, self.num_envs)
        index = index if isinstance(index, tuple) else (index,)
        self.param(name)[(rows[:, None], *index)] = values
        self._episodic.add(name)
        self._stale.update(rows.tolist())

    def get_state(self) -> State:
        """Copies of all that `set_state` needs to continue bit for bit."""
        forces = {name: array.copy() for name, array in self._forces.items()}
        forces["sensordata"][:, ~self._is_force] = 0  # these follow from the state
        return {
            "physics": self._batch.state.copy(),
            "forces": forces,
            "params": {name: array.copy() for name, array in self._params.items()},
            "episodic": sorted(self._episodic),
        }

    def set_state(self, state: State) -> None:
        restore("the physics", self._batch.state, state["physics"])
        for name, array in self._params.items():
            array[...] = self.nominal(name)
        for name, saved in state["params"].items():
            restore(name, self.param(name), saved)
        self._episodic = set(state["episodic"])
        for name in state["forces"]:
            self._bind_force(name)
        self._set_const(self._sorted(None))
        self._call(self._batch.forward)
        self._batch.warning[...] = 0
        self._batch.state[...] = state["physics"]
        poses = self._sensordata[:, ~self._is_force]
        for name, saved in state["forces"].items():
            restore(name, self._forces[name], saved)
        self._forces["sensordata"][:, ~self._is_force] = poses

    def _start_from_keyframe(self, key: int) -> None:
        self._keyframe = key
        self.start_qpos[:] = self.model.key_qpos[key]
        self.start_ctrl[:] = self.model.key_ctrl[key]
        self.start_act[:] = self.model.key_act[key]

    def _bind_force(self, name: str) -> Array:
        """Bind a force output, and keep a writable view through which to restore it."""
        array: Array = self._batch.bind(name)
        self._forces[name] = array.view()
        self._forces[name].flags.writeable = True
        return array

    def _need_sensors(self, sensors: Array) -> None:
        """From now on, keep these sensors current if they measure a pose or a velocity."""
        if self._stage == _NONE and (self.model.sensor_needstage[sensors] != _ACC).any():
            self._stage = _VEL
            self._recompute()

    def _recompute(self) -> None:
        """Fill newly bound outputs, leaving the state and the last step's forces as they are."""
        kept = [self._batch.state, self._batch.warning, *self._forces.values()]
        saved = [array.copy() for array in kept]
        self._call(self._batch.forward)
        for array, old in zip(kept, saved, strict=True):
            np.copyto(array, old, where=array is not self._forces["sensordata"] or self._is_force)

    def _set_const(self, ids: Array) -> Faults:
        self._stale.difference_update(ids.tolist())
        return self._call(self._batch.set_const, ids) if self._params else {}

    def _sorted(self, envs_idx: EnvIndices) -> Array:
        return np.array(sorted(set(env_indices(envs_idx, self.num_envs).tolist())), np.int32)

    def _call(self, method: Callable[..., None], *args: Any) -> Faults:
        if self.num_threads > 1 and os.getpid() != self._pid:
            raise RuntimeError(
                "this environment's threads stayed behind in the parent process: "
                "make it after the fork, or with num_threads=1"
            )
        try:
            method(*args)
        except batch.SimulationError as error:
            return {int(i): f"MuJoCo failed: {self._batch.error(i)}" for i in error.ids}
        return {}

    def _contain(self, faults: Faults, ids: Array | None = None) -> Faults:
        """Add the simulations that diverged to `faults`, and restart all of those."""
        # MuJoCo checks a state only at the start of the next step, and then quietly restarts it.
        warnings, i = self._batch.warning, -1
        while (i := next_diverged(self.qpos, self.qvel, warnings, mujoco.mjMAXVAL, i)) >= 0:
            if ids is None or i in ids:
                raised = [mujoco.mjtWarning(w).name for w in np.flatnonzero(warnings[i, :, 1])]
                cause = "physics diverged: the state is not finite or is huge"
                faults.setdefault(i, _WARNINGS.get(raised[0], raised[0]) if raised else cause)
        if faults:
            restarted = self._sorted(list(faults))
            self.reset(restarted, forward=False)
            self._set_const(restarted)
            self._call(self._batch.forward, restarted)
        return faults


@kernel
def next_diverged(qpos: Array, qvel: Array, warnings: Array, largest: float, after: int) -> int:
    """The first simulation past `after` that has diverged, or -1."""
    for i in range(after + 1, len(qpos)):
        bad = False
        for c in range(qpos.shape[1]):
            bad |= not abs(qpos[i, c]) <= largest
        for c in range(qvel.shape[1]):
            bad |= not abs(qvel[i, c]) <= largest
        for w in range(warnings.shape[1]):
            bad |= warnings[i, w, 1] != 0
        if bad:
            return i
    return -1


def fault_of(data: mujoco.MjData) -> str | None:
    """What has gone wrong in a lone simulation since its reset, if anything."""
    if (counts := data.warning.number).any():
        name = mujoco.mjtWarning(np.flatnonzero(counts)[0]).name
        return _WARNINGS.get(name, name)
    if not np.abs(np.concatenate([data.qpos, data.qvel])).max(initial=0) <= mujoco.mjMAXVAL:
        return "physics diverged: the state is not finite or is huge"
    return None


def _footprint(model: mujoco.MjModel, persistent: bool) -> int:
    """Roughly the bytes of one simulation, with its outputs and the used part of its arena."""
    if persistent:
        return 4 * int(mujoco.MjData(model).nbuffer)
    return 4 * 8 * int(mujoco.mj_stateSize(model, mujoco.mjtState.mjSTATE_INTEGRATION))


def _usable_cores() -> int:
    """MuJoCo would count the machine's cores, of which a job may be allowed only some."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def stop_log_file() -> None:
    """Keep MuJoCo from dropping MUJOCO_LOG.TXT into the working directory at each divergence."""
    config = mujoco.MjLogConfig.get()
    if config.logfile == "MUJOCO_LOG.TXT":
        config.logto_file = False
        config.set()
