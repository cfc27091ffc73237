"""Adapters for learning libraries, and export to a robot. Each loads when it is first used."""

import importlib
from typing import TYPE_CHECKING, Any

from haltere._extras import require_extra

if TYPE_CHECKING:
    from haltere.learn.exporting import export
    from haltere.learn.ray_env import RayVectorEnv
    from haltere.learn.rsl import RslRlEnv
    from haltere.learn.sb3 import SB3VecEnv

__all__ = ["RayVectorEnv", "RslRlEnv", "SB3VecEnv", "export"]

_HOMES = {
    "RayVectorEnv": ("ray_env", "ray", "ray"),
    "RslRlEnv": ("rsl", "learn", "torch", "rsl_rl"),
    "SB3VecEnv": ("sb3", "learn", "torch", "stable_baselines3"),
    "export": ("exporting", "learn"),
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module, *needs = _HOMES[name]
    require_extra(*needs)
    return getattr(importlib.import_module(f"{__name__}.{module}"), name)
