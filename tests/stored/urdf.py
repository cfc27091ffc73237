"""The environments of `urdf.pickle.gz`, which commit 733d699 wrote. It dropped a URDF's visuals.

It has a state of each of `environments(folder)`, after `reset(seed=0)` and five steps of 0.3, with
the observation after twenty more. Both are plain arrays, lists and dicts.
"""

import numpy as np
from urdfs import collision, inertial, mesh, obj, robot, visual, write

import haltere as ht

KEEP = '<mujoco><compiler discardvisual="false"/></mujoco>'
TWO_COLOURS = "mtllib two.mtl\n" + obj().replace("f 1 3", "usemtl a\nf 1 3").replace(
    "f 1 4", "usemtl b\nf 1 4"
)


class Slide(ht.ManagedEnvironment):
    def config(self):
        self.scene.add_floor()
        self.scene.option.gravity = 4, 0, -9
        ht.Entity(self, "base", free=True, pos=(0, 0, 0.05))
        ht.PositionActionManager(self, kp=5)
        params = {"bodies": "base", "range": (0.1, 0.3)}
        ht.EventManager(self, {"slip": {"fn": ht.terms.randomize_friction, "params": params}})
        ht.ObservationManager(self, {"q": {"fn": lambda env: env.world.qpos}})


def environments(folder):
    write(folder / "two.obj", TWO_COLOURS)
    write(folder / "two.mtl", "newmtl a\nKd 1 0 0\nnewmtl b\nKd 0 1 0\n")
    shapes = visual(mesh("two.obj")) + collision('<sphere radius="0.02"/>')
    base = inertial() + visual() + collision()
    dropped = write(folder / "dropped.urdf", robot(shapes, base=base))
    kept = write(folder / "kept.urdf", robot(shapes, base=base, more=KEEP))
    return {
        "task": lambda: Slide(dropped, num_envs=2, dt=0.01),
        "kept": lambda: Slide(kept, num_envs=2, dt=0.01),
    }


def run(env, steps):
    for _ in range(steps):
        observation = env.step(np.full(env.action_space.shape, 0.3, np.float32))[0]
    return observation
