"""An optomotor tuning curve, with T4 and T5 silenced as the control."""

import xarray
from matplotlib import pyplot

from haltere import Recorder
from haltere.fly import FlyConnectome, Grating, Silence, cross

flies = cross(frequency=[0, 0.5, 1, 2, 4, 8, 16, 32], silenced=["", "T4 T5"], repeats=4)
task = FlyConnectome(
    conditions=flies,
    stimulus=Grating(wavelength=30, frequency=flies["frequency"], contrast=0.8),
    clamps=Silence(flies["silenced"]),
    cell_types="HS",
)
with Recorder(task, "optomotor.h5", keys=["ball", "HS"], overwrite=True) as env:
    observation, _ = env.reset(seed=0)
    for _ in range(150):
        observation, *_ = env.step(env.scripted_policy(observation))

turning = 57.3 * xarray.load_dataset("optomotor.h5")["observation.ball"][50:, :, 2].mean("step")
for silenced, own in turning.groupby("silenced"):
    own.groupby("frequency").mean().plot(marker="o", label=f"silenced: {silenced or 'none'}")
pyplot.xscale("symlog", base=2, linthresh=0.5)
pyplot.gca().set(title="Optomotor tuning", xlabel="Hz", ylabel="Turning with the grating, °/s")
pyplot.legend()
pyplot.savefig("optomotor.png")
