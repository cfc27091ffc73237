"""A fly's task with a reward: haltere train examples/odor_taxis.py --out runs/odor"""

import numpy as np

from haltere import RewardManager
from haltere.fly import FlyOdorTaxis


class RewardedOdorTaxis(FlyOdorTaxis):
    """Paid for being near the attractive source."""

    def config(self):
        super().config()
        RewardManager(self, {"near": {"fn": self.nearness, "weight": 1.0}})

    def nearness(self):
        gap = self.thorax.pos[:, :2] - self.arena.odor_source[0, :2]
        return 1 - np.linalg.norm(gap, axis=1) / 24  # it starts 24 mm away
