"""Stepping a batch for a while, and keeping a summary, a figure and perhaps a video of it."""

import json
import os
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np
from gymnasium.vector import AutoresetMode

from haltere._util.checks import Array
from haltere._util.files import replacing
from haltere._util.timing import steps_to_cover
from haltere.core.info import Info
from haltere.core.playable import Policy
from haltere.env.batch import BatchEnv
from haltere.managers.entity import roaming_entity
from haltere.physics.render.filming import filming
from haltere.play.figure import OwnPanels, Recording

SUMMARY_FORMAT = 1
SUMMARY = "summary.json"
FIGURE = "figure.png"
VIDEO = "video.mp4"

Progress = Callable[[Sequence[int]], Iterable[int]]
"""Passes on the numbers of the steps, and may show how far they have come."""


@dataclass(frozen=True, kw_only=True)
class Summary:
    """The entries of `summary.json`, which the manual's page on the commands explains."""

    env: str
    policy: str
    scores: dict[str, float] | None = None
    num_envs: int
    num_threads: int
    seed: int
    steps: int
    dt: float
    stepping_seconds: float
    steps_per_second: float
    played: int
    mean_reward: float
    endings: dict[str, int]
    each: dict[str, Sequence[object]]

    def save(self, out: Path) -> None:
        entries = {key: value for key, value in asdict(self).items() if value is not None}
        text = json.dumps({"format_version": SUMMARY_FORMAT} | entries, indent=2)
        with replacing(out / SUMMARY) as file:
            file.write_text(text + "\n")


ShardResult = tuple[Summary, dict[str, bytes]]
"""One worker's summary, and the contents of its files by name."""


@dataclass(frozen=True, kw_only=True)
class Rollout:
    """What to record.

    Attributes:
        name: The task's, for titles.
        seconds: Simulated in each environment.
        seed: The first environment's.
        video: Whether to film the first environment.
        camera: The model's camera to film through. It implies `video`.
        own_panels: Gives the panels that a task brings to its figure, if it brings some.
    """

    name: str
    seconds: float
    seed: int = 0
    video: bool = False
    camera: str | None = None
    own_panels: Callable[[BatchEnv], OwnPanels | None] = lambda _: None

    @property
    def films(self) -> bool:
        return self.video or self.camera is not None

    def record(
        self, env: BatchEnv, policy: Policy, kind: str, out: Path | None, progress: Progress = iter
    ) -> Summary:
        """Play a policy of this `kind`, and write the figure and the video into `out`, if given."""
        steps = steps_to_cover("--seconds", self.seconds, env.dt)
        env.autoreset_mode = AutoresetMode.NEXT_STEP
        # The first step compiles kernels, which must not count against the speed.
        env.reset(seed=self.seed)
        env.step(np.zeros_like(env.actions))
        picture = env.picture(camera=self.camera) if self.films else None
        recording = None
        film = None
        with ExitStack() as stack:
            if out is not None:
                prepare_folder(out)
                recording = Recording(env, steps, self.own_panels(env))
                if picture is not None:
                    film = stack.enter_context(filming(out / VIDEO, picture, env.dt))
            tally = _play(env, policy, self.seed, steps, progress, recording, film)
        if out is not None and recording is not None:
            title = f"{self.name}: {env.num_envs:,} environments, {kind} policy"
            with replacing(out / FIGURE) as file:
                recording.save(file, title)
        return Summary(
            env=self.name,
            policy=kind,
            num_envs=env.num_envs,
            num_threads=env.world.num_threads,
            seed=self.seed,
            steps=steps,
            dt=env.dt,
            stepping_seconds=tally.seconds,
            steps_per_second=steps * env.num_envs / tally.seconds,
            played=tally.played,
            mean_reward=tally.earned.sum() / tally.played,
            endings=dict(tally.endings.most_common()),
            each=tally.each(),
        )

    def record_untrained(
        self, env: BatchEnv, out: Path | None, progress: Progress = iter, *, random: bool
    ) -> Summary:
        """`record` the task's scripted policy, or random actions if it has none or if asked."""
        env.action_space.seed(self.seed)
        if not random and (scripted := getattr(env, "scripted_policy", None)):
            return self.record(env, scripted, "scripted", out, progress)
        return self.record(env, lambda _: env.action_space.sample(), "random", out, progress)

    def record_shard(self, env: BatchEnv, rows: slice, *, random: bool) -> ShardResult:
        """`record_untrained` in a worker, which may be on another machine. The first one draws."""
        own = replace(self, seed=self.seed + rows.start)
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            summary = own.record_untrained(env, None if rows.start else folder, random=random)
            return summary, {file.name: file.read_bytes() for file in folder.iterdir()}


def gather_shards(results: Sequence[ShardResult], out: Path) -> Summary:
    """Write the workers' files into `out`, and add up their summaries."""
    parts = [summary for summary, _ in results]
    for _, files in results:
        for name, content in files.items():
            with replacing(out / name) as file:
                file.write_bytes(content)
    first = parts[0]
    num_envs = sum(part.num_envs for part in parts)
    played = sum(part.played for part in parts)
    slowest = max(part.stepping_seconds for part in parts)
    each = {key: [value for part in parts for value in part.each[key]] for key in first.each}
    endings = sum((Counter(part.endings) for part in parts), Counter[str]())
    return replace(
        first,
        num_envs=num_envs,
        num_threads=sum(part.num_threads for part in parts),
        stepping_seconds=slowest,
        steps_per_second=first.steps * num_envs / slowest,
        played=played,
        mean_reward=np.array(each["reward"]).sum() / played,
        endings=dict(endings.most_common()),
        each=dict(each),
    )


def prepare_folder(out: Path) -> None:
    """Fail now, not after the run."""
    if out.exists() and not out.is_dir():
        raise NotADirectoryError(f"--out must be a folder, but {out} is a file")
    out.mkdir(parents=True, exist_ok=True)
    if not os.access(out, os.W_OK):
        raise PermissionError(f"cannot write to {out}")


class _Tally:
    """Sums over the steps of a rollout, and how each environment's first episode went."""

    def __init__(self, env: BatchEnv) -> None:
        self.seconds = 0.0  # inside `step`
        self.played = 0
        self.earned = np.zeros(env.num_envs)
        self.endings = Counter[str]()
        self._env = env
        self._robot = roaming_entity(env)
        self._in_first = np.ones(env.num_envs, np.bool_)
        self._first_endings: list[str | None] = [None] * env.num_envs
        self._first_lengths = np.zeros(env.num_envs, np.int64)
        self._first_places = np.zeros((env.num_envs, 3))

    def add(self, rewards: Array, terminated: Array, truncated: Array, info: Info) -> None:
        self.earned += rewards
        self.played += int(np.count_nonzero(self._env.episode_length))  # the rest were being reset
        self._first_lengths += self._in_first
        if self._robot:
            self._first_places[self._in_first] = self._robot.pos[self._in_first]
        for row in np.flatnonzero(terminated | truncated).tolist():
            ending = _ending(info, row, terminated[row])
            self.endings[ending] += 1
            if self._in_first[row]:
                self._first_endings[row] = ending
                self._in_first[row] = False

    def each(self) -> dict[str, Sequence[object]]:
        each: dict[str, Sequence[object]] = {
            "reward": self.earned.tolist(),
            "first_ending": self._first_endings,
            "first_length": self._first_lengths.tolist(),
        }
        if self._robot:
            each["first_end_position"] = self._first_places.tolist()
        return each


def _play(
    env: BatchEnv,
    policy: Policy,
    seed: int,
    steps: int,
    progress: Progress,
    recording: Recording | None,
    film: Callable[[], None] | None,
) -> _Tally:
    observations, _ = env.reset(seed=seed)
    tally = _Tally(env)
    for _ in progress(range(steps)):
        if film:
            film()
        actions = policy(observations)
        start = time.perf_counter()
        observations, rewards, terminated, truncated, info = env.step(actions)
        tally.seconds += time.perf_counter() - start
        tally.add(rewards, terminated, truncated, info)
        if recording:
            recording.add(observations, rewards)
    return tally


def _ending(info: Info, row: int, terminated: bool) -> str:
    if "fault" in info and info["_fault"][row]:
        return f"fault: {info['fault'][row]}"
    terms = info.get("terminations", {})
    fired = [name for name, values in terms.items() if f"_{name}" in terms and values[row]]
    return " and ".join(fired) or ("terminated" if terminated else "time limit")
