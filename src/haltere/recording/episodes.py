"""`EpisodeLog`: from the results of a batch's `reset` and `step` to rows and endings."""

from collections.abc import Callable

import numpy as np
from gymnasium.vector import AutoresetMode

from haltere._util.checks import Array, to_numpy
from haltere.core.info import Info, Observation
from haltere.recording.choosing import AT_ENDINGS, KeyChoice, flattened, numbers_in
from haltere.recording.sinks import Row, Sink


class EpisodeLog:
    """A row is a step: what the policy saw, what it did, and what came of that.

    Each episode also gets one ending, with its last observation, in whatever way it ends.

    Args:
        state: Gives the chosen arrays of the physics, as they now are.
        real_actions: Whether actions that come as whole numbers may later be others.
    """

    def __init__(
        self,
        sink: Sink,
        choice: KeyChoice,
        state: Callable[[], Row],
        count: int,
        dt: float,
        every: int,
        real_actions: bool,
    ) -> None:
        self._sink = sink
        self._choice = choice
        self._has_reward = "reward" in choice
        self._state = state
        self._dt = dt
        self._every = every
        self._real_actions = real_actions
        self._step = 0
        self._seen: Row = {}
        self._episodes = np.zeros(count, np.int32)
        self._lengths = np.zeros(count, np.int64)
        self._returns = np.zeros(count)
        self._running = np.zeros(count, np.bool_)
        self._begun = np.zeros(count, np.bool_)

    def reset(self, observation: Observation, chosen: Array | None) -> None:
        """Of all environments, or of those in a mask."""
        chosen = np.ones_like(self._running) if chosen is None or not self._seen else chosen
        self.cut_off(chosen)
        self._start(chosen)
        self._keep(observation)

    def before_step(self, action: object) -> None:
        if not self._step % self._every:
            time = self._lengths * self._dt
            row: Row = {"episode": self._episodes, "time": time, "valid": self._running}
            for name, values in self._chosen(flattened("action", action)).items():
                is_whole = self._real_actions and values.dtype.kind != "f"
                row[name] = values.astype(np.float64) if is_whole else values
            self._sink.begin(row | self._seen | self._state())

    def after_step(
        self,
        observation: Observation,
        results: tuple[Array, Array, Array],
        info: Info,
        mode: AutoresetMode,
    ) -> None:
        reward, terminated, truncated = map(to_numpy, results)
        running, last = self._running, info.get("final_info", {})
        self._lengths += running
        self._returns += reward
        ended = terminated | truncated
        has_ended = bool(np.count_nonzero(ended))
        if not self._step % self._every:
            row = {"terminated": terminated, "truncated": truncated}
            if self._has_reward:
                row["reward"] = reward
            if (own := self._choice.of_step(info)) or last:
                row |= self._chosen(_of_step(own, self._choice.of_step(last), ended))
            self._sink.finish(self._step, row)
        self._step += 1
        self._keep(observation)
        restarted = None if np.count_nonzero(running) == len(running) else ~running
        if has_ended:
            self._end(ended & running, terminated, truncated, info)
        if mode is AutoresetMode.SAME_STEP and has_ended:
            self._start(ended)
        elif restarted is not None:  # without autoreset, it has been stepped past its end
            self._start(restarted & ~ended)
        self._sink.write_if_due()

    def cut_off(self, chosen: Array) -> None:
        """End the episodes of these that are under way."""
        if (unfinished := chosen & self._running & (self._lengths > 0)).any():
            self._end(unfinished, np.zeros_like(chosen), np.zeros_like(chosen), {})

    def _start(self, chosen: Array) -> None:
        self._episodes += chosen & self._begun & (self._lengths > 0)
        self._lengths[chosen] = 0
        self._returns[chosen] = 0
        self._running |= chosen
        self._begun |= chosen

    def _keep(self, observation: Observation) -> None:
        """A policy or a wrapper may write into what it is given."""
        chosen = self._chosen(flattened("observation", observation))
        self._seen = {name: values.copy() for name, values in chosen.items()}

    def _chosen(self, row: Row) -> Row:
        choice = self._choice
        return {name: values for name, values in row.items() if name in choice}

    def _end(self, mask: Array, terminated: Array, truncated: Array, info: Info) -> None:
        rows, last = np.flatnonzero(mask), info.get("final_info", info)
        faults = to_numpy(info["fault"])[rows] if "fault" in info else [None] * len(rows)
        ending: Row = {
            "env": rows,
            "episode": self._episodes[rows],
            "step": np.full(len(rows), self._step - 1),
            "length": self._lengths[rows],
            "return": self._returns[rows],
            "terminated": terminated[rows],
            "truncated": truncated[rows],
            "fault": np.array([str(fault or "") for fault in faults], object),
        }
        if "final_obs" in info:
            ending |= self._chosen(_final_observations(info["final_obs"], rows))
        else:
            ending |= {name: values[rows] for name, values in self._seen.items()}
        summary = numbers_in(
            "info", {k: v for k, v in last.items() if str(k).lstrip("_") in AT_ENDINGS}
        )
        ending |= {name: values[rows] for name, values in self._chosen(summary).items()}
        self._running &= ~mask
        if len(rows):
            self._sink.end({f"final_{name}": values for name, values in ending.items()})


def _of_step(info: Info, last: Info, ended: Array) -> Row:
    """Where a step has also reset an environment, its own values are those of `last`."""
    values = numbers_in("info", info)
    for name, final in numbers_in("info", last).items():
        mask = ended.reshape(-1, *[1] * (final.ndim - 1))
        values[name] = np.where(mask, final, values.get(name, final))
    return values


def _final_observations(final: Observation, rows: Array) -> Row:
    """On a CPU each environment has its own object, and on a device they are one batch."""
    if not isinstance(final, np.ndarray) or final.dtype != object:
        return {name: values[rows] for name, values in flattened("observation", final).items()}
    each = [flattened("observation", final[row]) for row in rows]
    return {name: np.stack([one[name] for one in each]) for name in (each[0] if each else ())}
