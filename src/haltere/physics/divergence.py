"""Finding the simulations that have gone wrong, and keeping MuJoCo from printing each of them."""

from collections.abc import Callable
from typing import Any

import mujoco
import numpy as np

from haltere._util.checks import Array
from haltere._util.jit import kernel

Faults = dict[int, str]
"""The cause, for each simulation that went wrong."""

_WARNINGS = {
    "mjWARN_BADQPOS": "physics diverged: a position is not finite or is huge",
    "mjWARN_BADQVEL": "physics diverged: a velocity is not finite or is huge",
    "mjWARN_BADQACC": "physics diverged: an acceleration is not finite or is huge",
    "mjWARN_BADCTRL": "physics diverged: a control is not finite or is huge",
    "mjWARN_INERTIA": "physics diverged: the inertia matrix is singular",
    "mjWARN_CONTACTFULL": "too many contacts for the model's <size memory>",
    "mjWARN_CNSTRFULL": "too many constraints for the model's <size memory>",
}


def cause_of(counts: Array) -> str:
    """Why a simulation with these counts of MuJoCo's warnings has failed."""
    if not counts.any():
        return "physics diverged: the state is not finite or is huge"
    name = mujoco.mjtWarning(np.flatnonzero(counts)[0]).name
    return _WARNINGS.get(name, name)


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
    counts, state = data.warning.number, np.concatenate([data.qpos, data.qvel])
    if counts.any() or not np.abs(state).max(initial=0) <= mujoco.mjMAXVAL:
        return cause_of(counts)
    return None


def silently(function: Callable[..., object], *args: Any, **kwargs: Any) -> None:
    """MuJoCo's warnings are still counted in the data. Its log is the process's, so put it back."""
    log = mujoco.MjLogConfig.get()
    if not log.logto_console:  # perhaps by another thread's call, which will put it back
        function(*args, **kwargs)
        return
    log.logto_console = False
    log.set()
    handler = mujoco.get_mju_user_warning()  # importing dm_control sets one, which logs each
    mujoco.set_mju_user_warning(None)
    try:
        function(*args, **kwargs)
    finally:
        mujoco.set_mju_user_warning(handler)
        log.logto_console = True
        log.set()


def stop_log_file() -> None:
    """Keep MuJoCo from dropping MUJOCO_LOG.TXT into the working directory at each divergence."""
    config = mujoco.MjLogConfig.get()
    if config.logfile == "MUJOCO_LOG.TXT":
        config.logto_file = False
        config.set()
