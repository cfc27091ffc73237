"""What `haltere train` can be told."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any

from haltere._util.checks import MAX_ENVS, integer, number, positive
from haltere._util.names import require_known


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The manual's page on training explains each."""

    seed: int = 0
    num_envs: int = 512
    steps_per_env: int = 24
    iterations: int = 300
    hidden: list[int] = field(default_factory=lambda: [128, 64])
    init_std: float = 0.8
    normalize: bool = True
    learning_rate: float = 1e-3
    desired_kl: float = 0.02
    gamma: float = 0.98
    lam: float = 0.95
    clip: float = 0.2
    entropy_coef: float = 0.002
    epochs: int = 4
    mini_batches: int = 4
    checkpoint_seconds: float = 30.0
    video_seconds: float = 120.0
    device: str = "cpu"
    workers: int = 0
    env: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        integer("seed", self.seed, 0, 2**62)
        integer("num_envs", self.num_envs, 1, MAX_ENVS)
        integer("iterations", self.iterations, 1, 10**9)
        integer("workers", self.workers, 0, self.num_envs)
        integer("epochs", self.epochs, 1, 1000)
        steps = integer("steps_per_env", self.steps_per_env, 1, 10**8 // self.num_envs)
        integer("mini_batches", self.mini_batches, 1, steps * self.num_envs)
        for name in "init_std", "learning_rate", "clip":
            positive(name, getattr(self, name))
        for name in "desired_kl", "entropy_coef", "checkpoint_seconds", "video_seconds":
            number(name, getattr(self, name), 0)
        for name in "gamma", "lam":
            number(name, getattr(self, name), 0, 1)
        if not isinstance(self.hidden, list) or not 0 < len(self.hidden) <= 16:
            raise ValueError(f"hidden must be a list of 1 to 16 widths, got {self.hidden!r:.80}")
        for width in self.hidden:
            integer("a width in hidden", width, 1, 8192)
        if not isinstance(self.normalize, bool) or not isinstance(self.env, dict):
            raise ValueError("normalize must be true or false, and [env] a table")

    @classmethod
    def of(cls, given: Mapping[str, Any]) -> "Settings":
        require_known("setting", given, [each.name for each in fields(cls)])
        return cls(**given)
