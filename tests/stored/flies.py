"""The flies of `flies.pickle.gz`, which commit 733d699 wrote.

It has a state of each of `FLIES`, after `reset(seed=0)` and five steps of 1, with the observation
of that instant. Both are plain arrays, lists and dicts.
"""

from haltere.fly import Fly, FlyTurn, HybridTurningController, OdorArena, Retina


def seeing():
    fly = Fly("ann", enable_adhesion=True, enable_vision=True, enable_olfaction=True)
    fly.retina = Retina([[1, 2], [3, 4]], [False] * 4)  # to keep the file small
    return fly


FLIES = {
    "simulation": lambda: HybridTurningController(seeing(), arena=OdorArena(), timestep=1e-3),
    "batch": lambda: FlyTurn(fly=seeing(), arena=OdorArena(), num_envs=1),
}
