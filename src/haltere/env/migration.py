"""Saved states as version 0.1.0 wrote them.

Those of a task on a device have format version 1, like all others, but another layout:
one flat dict, "tensors", in which a manager's are named `<its position>//<name>` and the world's
`world/<name>`.
"""

import numpy as np

from haltere._util.checks import Array, State
from haltere.observation.pipeline import moments_of


def with_later_term(old: State, current: State, name: str) -> State:
    """With an observation term that the task has gained since, as `current` has it."""
    managers = list(old["managers"])
    for i, (own, now) in enumerate(zip(managers, current["managers"], strict=False)):
        if "sampler" not in own or name in own["terms"] or name not in now.get("terms", ()):
            continue
        at, pipelines = list(now["terms"]).index(name), own["pipelines"]
        managers[i] = own | {
            "terms": now["terms"] | own["terms"],
            "sampler": own["sampler"]
            | {"values": now["sampler"]["values"] | own["sampler"]["values"]},
            "pipelines": [*pipelines[:at], now["pipelines"][at], *pipelines[at:]],
        }
    return old | {"managers": managers}


def is_of_first_device_layout(state: State) -> bool:
    return "tensors" in state


def from_first_device_layout(old: State, current: State, physics_steps: int) -> State:
    """The same state in today's layout. `current` is any state of the task, for what it lacks."""
    tensors: dict[str, Array] = old["tensors"]
    settings = old["settings"]
    if len(old["managers"]) != len(current["managers"]):
        raise ValueError(f"it has {len(old['managers'])} managers, not {len(current['managers'])}")
    clock = tensors["haltere/episode_length"] * physics_steps
    managers = []
    for index, (saved, now) in enumerate(zip(old["managers"], current["managers"], strict=True)):
        own = _under(f"{index}//", tensors)
        managers.append(_group(saved, own, now, clock) if "pipelines" in now else saved | own)
    codes = tensors["haltere/fault"]
    buffers = {
        name: array
        for name, array in tensors.items()
        if name not in ("random", "haltere/fault")
        and not name.startswith(("world/", *(f"{i}/" for i in range(len(managers)))))
    }
    return current | {
        "world": current["world"] | {"tensors": _under("world/", tensors)},
        "random": dict(
            zip(("seeds", "episodes", "keys", "draws"), tensors["random"].T, strict=True)
        ),
        "buffers": buffers,
        "managers": managers,
        "faults": [(i, old["causes"][codes[i]]) for i in np.flatnonzero(codes).tolist()],
        "started": old["started"],
        "training": settings["training"],
        "step_count": settings["step_count"],
        "time_limit": [settings["max_episode_steps"], settings["max_episode_random_scaling"]],
    }


def _under(prefix: str, tensors: dict[str, Array]) -> dict[str, Array]:
    return {key.removeprefix(prefix): a for key, a in tensors.items() if key.startswith(prefix)}


def _group(saved: State, own: dict[str, Array], now: State, clock: Array) -> State:
    """An observation group kept its frames newest first, and not in a ring."""
    frames, count = own["frames"], own["count"]
    num_envs, depth, width = frames.shape
    ring = np.zeros((num_envs, depth + 1, width), frames.dtype)
    slots = (count[:, None] - 1 - np.arange(depth)) % (depth + 1)
    ring[np.arange(num_envs)[:, None], slots] = frames
    moments = [moments_of(t["count"], t["mean"], t["std"]) for t in saved["statistics"].values()]
    pipeline = {
        "history": {"ring": ring, "count": count},
        "moments": np.concatenate([np.zeros((3, 0)), *moments], axis=1),
    }
    sensors = {name: _sensor(own, i) for i, name in enumerate(now["sampler"]["sensors"])}
    return now | {
        "terms": saved["terms"],
        "sampler": now["sampler"] | {"clock": clock * bool(sensors), "sensors": sensors},
        "pipelines": [pipeline],
        "due": np.zeros(num_envs, np.bool_),
    }


def _sensor(own: dict[str, Array], index: int) -> State:
    def part(name: str) -> Array:
        return own[f"sensors[{index}][{name!r}]"]

    counts = np.stack([part(name) for name in ("period", "latency", "shown", "arrived")])
    return {name: part(name) for name in ("ring", "stamps", "held", "drawn")} | {"counts": counts}
