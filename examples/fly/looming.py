"""When a looming disc would set off an escape, by the model of LPLC2, against its l/v."""

import numpy as np
from matplotlib import pyplot

from haltere.fly import FlyConnectome, LoomingDisc, cross

THRESHOLD = 0.1  # of the most excited unit. The fly has no wings, so that stands for a take-off.
flies = cross(l_over_v=[0.01, 0.02, 0.04, 0.06, 0.08], azimuth=[50, 70, 90])
disc = LoomingDisc(l_over_v=flies["l_over_v"], azimuth=flies["azimuth"])
env = FlyConnectome(conditions=flies, stimulus=disc, cell_types="LPLC2", dt=0.002)
env.reset(seed=0)
still = np.zeros((env.num_envs, 2))
peaks = np.array([env.step(still)[0]["LPLC2"].max(axis=(1, 2)) for _ in range(500)])

escaped = (peaks > THRESHOLD).any(axis=0)
lead = (disc.collision_time - ((peaks > THRESHOLD).argmax(axis=0) + 1) * env.dt)[escaped]
slope, offset = np.polyfit(l_over_v := flies["l_over_v"][escaped], lead, 1)
size = 2 * np.degrees(np.arctan(1 / slope))
pyplot.plot(1e3 * l_over_v, 1e3 * lead, "o")
pyplot.axline((0, 1e3 * offset), slope=slope, color="grey")
title = (
    f"{escaped.sum()} of {env.num_envs} escape, {-1e3 * offset:.0f} ms after a size of {size:.0f}°"
)
pyplot.gca().set(title=title, xlabel="l/v, ms", ylabel="Escape before the collision, ms")
pyplot.savefig("looming.png")
