"""The state of many simulations: stepping, resetting, parameters and divergence."""

import logging
import os
from collections import Counter
from collections.abc import Callable, Mapping

import mujoco
import numpy as np
from mujoco import batch
from numpy.typing import ArrayLike

from haltere._util.checks import (
    MAX_ENVS,
    Array,
    EnvIndices,
    State,
    env_indices,
    integer,
    require_memory,
    restore,
)
from haltere._util.names import unknown
from haltere.physics.delays import past_of_controls, past_of_sensors, time_slots
from haltere.physics.divergence import Faults, cause_of, next_diverged, silently, stop_log_file
from haltere.physics.model.frozen import FrozenModel, lock_arrays, read_only
from haltere.physics.model.visuals import having, spans_without_visuals
from haltere.physics.parameters import Index, Parameters, nominal

MAX_THREADS = 1024
_log = logging.getLogger("haltere")

_STATE_FIELDS = frozenset(
    {
        "time",
        "qpos",
        "qvel",
        "act",
        "history",
        "qacc_warmstart",
        "ctrl",
        "qfrc_applied",
        "xfrc_applied",
        "eq_active",
        "mocap_pos",
        "mocap_quat",
        "userdata",
        "plugin_state",
        "plastic",
    }
)
# These describe the last physics step, so they cannot be computed again from the state.
_FORCE_FIELDS = frozenset(
    {
        "sensordata",
        "act_dot",
        "actuator_force",
        "qacc",
        "qacc_smooth",
        "qfrc_actuator",
        "qfrc_constraint",
        "qfrc_smooth",
        "cacc",
        "cfrc_ext",
        "cfrc_int",
        "solver_niter",
    }
)
# MuJoCo computes these only for a sensor that needs them. Otherwise they hold zeros, or another
# simulation's values.
_NEEDS_SENSOR = {
    **dict.fromkeys(("cacc", "cfrc_ext", "cfrc_int"), ("accelerometer", "force", "torque")),
    **dict.fromkeys(("subtree_linvel", "subtree_angmom"), ("subtreelinvel", "subtreeangmom")),
}
_NONE, _VEL, _ACC = (int(getattr(mujoco.mjtStage, f"mjSTAGE_{s}")) for s in ("NONE", "VEL", "ACC"))


class Simulations:
    """`mujoco.batch.Batch`, with every output kept true to its own simulation's state.

    Any array of `MjData` is an attribute, live and with the environment first. State (`qpos`,
    `qvel`, `ctrl`, ...) is writable. The rest is read-only: poses and velocities describe the
    current state, and forces the last physics step.

    Bringing poses up to date costs about half a physics step, so that starts only once some
    pose has been read. It changes no result. Likewise, forces other than sensors' and actuators'
    are recorded only from their first read, which shows those of the current state.
    """

    host_bytes = 0
    """Roughly the memory that the simulations take, a GPU's aside."""
    overruled: dict[str, str] = {
        f"key_{part}": f"a reset sets {part} to world.start_{part}. Change that, or use an event"
        for part in ("qpos", "ctrl", "act")
    }
    """Model fields that would have no effect if they varied, and why."""
    _frozen: FrozenModel | None = None

    def __init__(
        self, model: mujoco.MjModel, num_envs: int, num_threads: int | None, persistent: bool
    ) -> None:
        self.compiled = model
        """`model` for the library's own use, which is spared the time that freezing it takes."""
        self.num_envs = integer("num_envs", num_envs, 1, MAX_ENVS)
        threads = _usable_cores() if num_threads is None else num_threads
        self.num_threads = min(integer("num_threads", threads, 1, MAX_THREADS), self.num_envs)
        stop_log_file()
        self._spans = spans_without_visuals(model)
        with having(model, self._spans):
            self.batch = self._new_batch(persistent)
        lock_arrays(model)
        self._pid = os.getpid()
        self._stage = _NONE
        self._forces: dict[str, Array] = {}
        self._params = Parameters(self.batch)
        self._control_past, self._sensor_past = past_of_controls(model), past_of_sensors(model)
        self._start_time = 0.0
        self.fault_counts = Counter[str]()
        """How often each cause has made a simulation fail."""
        self.sensors_read: set[int] = set()
        """The ids of the sensors that something has asked for."""
        self.start_qpos: Array = model.qpos0.copy()
        """What `reset` sets `qpos` to; likewise `start_ctrl` and `start_act`."""
        self.start_act: Array = np.zeros(model.na)
        self.start_ctrl: Array = self.ctrl[0].copy()
        self._keyframe = -1
        self._sensordata = self._bind_force("sensordata")
        self._is_force = np.repeat(model.sensor_needstage == _ACC, model.sensor_dim)
        self._bind_force("actuator_force")
        self._qfrc_actuator = self._bind_force("qfrc_actuator")
        self.gravity: Array = read_only(np.tile(model.opt.gravity, (self.num_envs, 1)))
        """Each simulation's gravity, to read. To change it, use `param("opt.gravity")`."""

    @property
    def model(self) -> mujoco.MjModel:
        """The model that all simulations started from, read-only. To change it, use `param`."""
        if self._frozen is None:
            self._frozen = FrozenModel.of(self.compiled)
        return self._frozen

    @model.setter
    def model(self, _: mujoco.MjModel) -> None:
        raise AttributeError("world.model is read-only: use world.param, as for 'opt.gravity'")

    def __getattr__(self, name: str) -> Array:
        if name in batch.MODEL_FIELDS:
            raise AttributeError(f"{name} belongs to the model: use world.param({name!r})")
        if name not in batch.DATA_FIELDS or name == "qfrc_inverse":
            raise AttributeError(unknown("field", name, sorted(batch.DATA_FIELDS - {name})))
        if kinds := _NEEDS_SENSOR.get(name):
            types = [int(getattr(mujoco.mjtSensor, f"mjSENS_{kind.upper()}")) for kind in kinds]
            if not np.isin(self.compiled.sensor_type, types).any():
                raise AttributeError(
                    f"MuJoCo computes {name} only if there is a <{kinds[0]}> sensor"
                )
        if name.startswith("geom_"):
            self._pose_visuals()
        array: Array = self.batch.bind(name)
        if name == "sensordata":
            self._need_sensors(np.arange(self.compiled.nsensor))
        elif name in _FORCE_FIELDS and name not in self._forces:
            self._recompute()
            self._bind_force(name)
        elif name not in _STATE_FIELDS and name not in _FORCE_FIELDS:
            self._stage = _VEL
            self._recompute()
        self.__dict__[name] = array
        return array

    def __setattr__(self, name: str, value: object) -> None:
        if name in batch.DATA_FIELDS:
            getattr(self, name)[...] = value  # rebinding would cut the array off from the physics
        elif name in batch.MODEL_FIELDS:
            raise AttributeError(f"{name} belongs to the model: use world.param({name!r})")
        elif name == "gravity" and name in vars(self):
            raise AttributeError(
                f"world.{name} is read-only: use world.param, as for 'opt.gravity'"
            )
        else:
            super().__setattr__(name, value)

    def step(self, steps: int = 1, *, trails: Mapping[str, Array] | None = None) -> Faults:
        """Advance every simulation by `steps` physics steps.

        A simulation that diverges does not stop the others. It is put back in its start state,
        so that its arrays stay finite, and is returned with the cause.

        Args:
            steps: How many.
            trails: For "sensordata", "actuator_force" or "qfrc_actuator", an array of
                `(num_envs, steps, width)` to fill with the forces of each physics step.
        """
        self._params.notice_writes()
        stale = self._params.stale
        faults = self._set_const(self._sorted(list(stale))) if stale else {}
        if not trails:
            faults |= self._call(self.batch.step, None, steps, self._stage)
        elif self._stage == _NONE and steps > 1:
            faults |= self._record(trails, steps)
        else:  # a rollout cannot end by bringing poses up to date, so a plain step comes last
            faults |= self._record(trails, steps - 1) if steps > 1 else {}
            faults |= self._call(self.batch.step, None, 1, self._stage)
            for name, trail in trails.items():
                trail[:, -1] = self._forces[name]
        return self._contain(faults)

    def troubles(self) -> dict[str, Array]:
        """For each cause, a mask of the faults that `step` could not return. A CPU has none."""
        return {}

    def misuses(self) -> dict[str, Array]:
        """Likewise for values of a `param` that cannot be simulated. On a CPU, those raise."""
        return {}

    def forward(self, envs_idx: EnvIndices = None) -> Faults:
        """Recompute constants, poses and forces after a write to the state or to a `param`."""
        ids = self._sorted(envs_idx)
        self._params.notice_writes()
        return self._contain(self._forward(ids), ids)

    def reset(self, envs_idx: EnvIndices = None, *, forward: bool = True) -> None:
        """Put some simulations in the start state, and undo `set_param` for them.

        Pass `forward=False` if you will write to their state next, and then call `forward`.
        """
        ids = self._sorted(envs_idx)
        self._require_model_unchanged()
        self._params.end_episodes(ids)  # first, since the start state follows from the model
        self._call(self.batch.reset, ids, self._keyframe, _NONE)
        self.qpos[ids] = self.start_qpos
        self.ctrl[ids] = self.start_ctrl
        self.act[ids] = self.start_act
        if self._start_time:
            self.history[ids[:, None], time_slots(self.compiled)] += self._start_time
        self.hold_controls(ids)
        if forward:
            self.forward(ids)
        else:
            self.update_poses(ids)

    def hold_controls(self, envs_idx: Array) -> None:
        """Let actuators with a `delay` act as if their present controls had always been given."""
        slots, columns = self._control_past
        if len(slots):
            self.history[envs_idx[:, None], slots] = self.ctrl[envs_idx[:, None], columns]

    def update_poses(self, envs_idx: EnvIndices) -> None:
        """Between `reset(forward=False)` and `forward`, make poses follow a write to the state."""
        if self._stage != _NONE:
            self._call(self.batch.forward, self._sorted(envs_idx), self._stage)

    def nominal(self, name: str) -> Array:
        """The model's own value of a field that `param` accepts."""
        return read_only(nominal(self.compiled, name))

    def param(self, name: str) -> Array:
        """A model field, such as "body_mass" or "opt.gravity", live and for each simulation.

        What you write acts from the next step on, and stays through resets.
        """
        self._expand(name)
        return self._params.lend(name)

    @property
    def varied_fields(self) -> list[str]:
        """The model fields of which each simulation has its own values."""
        return list(self._params.live)

    def varied(self, name: str) -> Array:
        """One of `varied_fields`, to read. Unlike `param`, this costs later steps nothing."""
        return self._params.live[name]

    def get_param(self, name: str, envs_idx: Array, index: tuple[Index, ...]) -> Array:
        """A copy of `param(name)[envs_idx][:, *index]`."""
        return self._expand(name)[(envs_idx[:, None], *index)]

    def set_param(
        self, name: str, envs_idx: EnvIndices, index: Index | tuple[Index, ...], values: ArrayLike
    ) -> None:
        """Write `param(name)[envs_idx][:, index] = values` for the rest of the episode.

        `index` is an array of ids, or a tuple of that and further indices.
        """
        rows = env_indices(envs_idx, self.num_envs)
        self._expand(name)
        index = index if isinstance(index, tuple) else (index,)
        self._params.set_for_episode(name, rows, index, values)

    def get_state(self) -> State:
        """Copies of all that `set_state` needs to continue bit for bit."""
        self._require_model_unchanged()
        forces = {name: array.copy() for name, array in self._forces.items()}
        forces["sensordata"][:, ~self._is_force] = 0  # these follow from the state
        return {"physics": self.batch.state.copy(), "forces": forces} | self._params.get_state()

    def set_state(self, state: State) -> None:
        restore("the physics", self.batch.state, state["physics"])
        self._params.set_state(state)
        self._follow_gravity()
        for name in state["forces"]:
            self._bind_force(name)
        self._set_const(self._sorted(None))
        self._call(self.batch.forward)
        self.batch.warning[...] = 0
        self.batch.state[...] = state["physics"]
        poses = self._sensordata[:, ~self._is_force]
        for name, saved in state["forces"].items():
            restore(name, self._forces[name], saved)
        self._forces["sensordata"][:, ~self._is_force] = poses

    def _require_model_unchanged(self) -> None:
        """MuJoCo's own `mj_setTotalmass` can write to a model that Python cannot."""
        shown = self._frozen
        if shown is not None and shown.body_mass.tobytes() != self.compiled.body_mass.tobytes():
            raise ValueError(
                "the masses of world.model were changed, which no simulation follows: "
                "use world.param('body_mass'), or edit scene.spec in config()"
            )

    def _start_from_keyframe(self, key: int) -> None:
        self._keyframe, self._start_time = key, self.compiled.key_time[key]
        self.start_qpos[:] = self.compiled.key_qpos[key]
        self.start_ctrl[:] = self.compiled.key_ctrl[key]
        self.start_act[:] = self.compiled.key_act[key]

    def _new_batch(self, persistent: bool) -> batch.Batch:
        # One MjData for each simulation takes 30 times the memory and, on a quadruped, loses in
        # cache misses what it saves.
        self.host_bytes = self.num_envs * _footprint(self.compiled, persistent)
        require_memory(f"{self.num_envs:,} simulations of this model", self.host_bytes)
        try:
            return batch.Batch(self.compiled, self.num_envs, self.num_threads, persistent)
        except ValueError:
            if persistent:
                raise
        return self._new_batch(True)  # MuJoCo knows which models need it, such as for IPC

    def _pose_visuals(self) -> None:
        """Steps pass over a URDF's visuals until something needs to know where geoms are."""
        for name in self._spans:
            self.batch.expand(name)[:] = getattr(self.compiled, name)
        self._spans = {}

    def _expand(self, name: str) -> Array:
        if name in self.overruled:
            raise ValueError(f"{name} cannot vary: {self.overruled[name]}")
        return self._vary(name)

    def _vary(self, name: str) -> Array:
        if name in self._spans:
            self._pose_visuals()
        live = self._params.expand(name)
        if name == "opt.gravity":
            self._follow_gravity()
        return live

    def _follow_gravity(self) -> None:
        if "opt.gravity" in self._params.live:
            vars(self)["gravity"] = read_only(self._params.live["opt.gravity"])

    def _record(self, trails: Mapping[str, Array], steps: int) -> Faults:
        """Take these physics steps in one call, and fill so much of each trail."""
        parts = {name: trail[:, :steps] for name, trail in trails.items()}
        out = {name: np.ascontiguousarray(part) for name, part in parts.items()}
        faults = self._call(self.batch.rollout, steps, record=tuple(out), out=out)
        for name, part in parts.items():
            if out[name] is not part:
                part[...] = out[name]
        return faults

    def _forward(self, ids: Array) -> Faults:
        faults = self._set_const(ids)
        if len(self._sensor_past.slots):
            self._hold_readings(ids[self.time[ids] == self._start_time])
        return faults | self._call(self.batch.forward, ids)

    def _hold_readings(self, ids: Array) -> None:
        """Let late and slow sensors show the start state until their first sample arrives."""
        timings = [self.batch.expand(name) for name in ("sensor_delay", "sensor_interval")]
        kept = [timing[ids] for timing in timings]
        for timing in timings:
            timing[ids] = 0  # so that MuJoCo measures, and does not look into the past
        self._call(self.batch.forward, ids)
        for timing, values in zip(timings, kept, strict=True):
            timing[ids] = values
        slots, columns = self._sensor_past
        self.history[ids[:, None], slots] = self._sensordata[ids[:, None], columns]

    def _bind_force(self, name: str) -> Array:
        """Bind a force output, and keep a writable view through which to restore it."""
        array: Array = self.batch.bind(name)
        self._forces[name] = array.view()
        self._forces[name].flags.writeable = True
        return array

    def _need_sensors(self, sensors: Array) -> None:
        """From now on, keep these sensors current if they measure a pose or a velocity."""
        self.sensors_read.update(sensors.tolist())
        if self._stage == _NONE and (self.compiled.sensor_needstage[sensors] != _ACC).any():
            self._stage = _VEL
            self._recompute()

    def _recompute(self) -> None:
        """Fill newly bound outputs, leaving the state and the last step's forces as they are."""
        kept = [self.batch.state, self.batch.warning, *self._forces.values()]
        saved = [array.copy() for array in kept]
        self._call(self.batch.forward)
        for array, old in zip(kept, saved, strict=True):
            np.copyto(array, old, where=array is not self._forces["sensordata"] or self._is_force)

    def _set_const(self, ids: Array) -> Faults:
        self._params.stale.difference_update(ids.tolist())
        return self._call(self.batch.set_const, ids) if self._params.live else {}

    def _sorted(self, envs_idx: EnvIndices) -> Array:
        return np.array(sorted(set(env_indices(envs_idx, self.num_envs).tolist())), np.int32)

    def _call(self, method: Callable[..., None], *args: object, **kwargs: object) -> Faults:
        if self.num_threads > 1 and os.getpid() != self._pid:
            raise RuntimeError(
                "this environment's threads stayed behind in the parent process: "
                "make it after the fork, or with num_threads=1"
            )
        try:
            silently(method, *args, **kwargs)
        except batch.SimulationError as error:
            return {int(i): f"MuJoCo failed: {self.batch.error(i)}" for i in error.ids}
        return {}

    def _contain(self, faults: Faults, ids: Array | None = None) -> Faults:
        """Add the simulations that diverged to `faults`, and restart all of those."""
        # MuJoCo checks a state only at the start of the next step, and then quietly restarts it.
        warnings, i = self.batch.warning, -1
        while (i := next_diverged(self.qpos, self.qvel, warnings, mujoco.mjMAXVAL, i)) >= 0:
            if ids is None or i in ids:
                faults.setdefault(i, cause_of(warnings[i, :, 1]))
        if faults:
            restarted = self._sorted(list(faults))
            self.reset(restarted, forward=False)
            self._forward(restarted)
        for i, cause in faults.items():
            if cause not in self.fault_counts:
                _log.warning("simulation %d: %s; world.fault_counts counts repeats", i, cause)
            self.fault_counts[cause] += 1
        return faults


def _footprint(model: mujoco.MjModel, persistent: bool) -> int:
    """Roughly the bytes of one simulation, with its outputs and the used part of its arena."""
    if persistent:
        return 4 * int(mujoco.MjData(model).nbuffer)
    return 4 * 8 * int(mujoco.mj_stateSize(model, mujoco.mjtState.mjSTATE_INTEGRATION))


def _usable_cores() -> int:
    """MuJoCo would count the machine's cores, of which a job may be allowed only some."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
