"""One fly chases another by sight, in each of several environments."""

import numpy as np
from matplotlib import pyplot

from haltere.fly import Fly, FlyGroup, chasing_drive

leader = Fly("leader", enable_adhesion=True, spawn_pos=(5, 0, 0.5))
chaser = Fly("chaser", enable_adhesion=True, enable_vision=True, head_stabilization_model="thorax")
veer = np.array([-0.2, -0.1, 0.1, 0.2])
env = FlyGroup([leader, chaser], num_envs=len(veer))
observation, _ = env.reset(seed=0)
paths = []
for _ in range(300):
    drives = 0.7 + veer[:, None] * [0.5, -0.5], chasing_drive(observation["chaser/vision"])
    observation, *_ = env.step(np.hstack(drives))
    paths.append([observation[f"{name}/fly"][:, 0, :2] for name in ("leader", "chaser")])

ahead, behind = np.moveaxis(paths, 1, 0)
lines = (
    pyplot.plot(*ahead.transpose(2, 0, 1), color="grey")[0],
    pyplot.plot(*behind.transpose(2, 0, 1), color="C1")[0],
)
gaps = np.linalg.norm(ahead - behind, axis=2)
title = f"Chasing at a distance of {gaps.min():.1f} to {gaps.max():.1f} mm"
pyplot.gca().set(title=title, xlabel="mm", ylabel="mm", aspect="equal")
pyplot.legend(lines, ["leader", "chaser"])
pyplot.savefig("chasing.png")
