"""`CpuBackend`: the back end of `device="cpu"`."""

import mujoco

from haltere.core.backend import Backend
from haltere.physics.model.scene import Scene
from haltere.physics.world import World


class CpuBackend(Backend[World]):
    """MuJoCo's thread pool, NumPy and Numba."""

    def make_world(
        self,
        model: mujoco.MjModel,
        num_envs: int,
        *,
        keyframe: str | None,
        num_threads: int | None,
        persistent: bool,
    ) -> World:
        scene = Scene(model, copied=False)  # a copy of a humanoid's meshes takes a while
        return World(
            scene, num_envs, keyframe=keyframe, num_threads=num_threads, persistent=persistent
        )
