"""A comparison's figure."""

from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from haltere._util.figures import STYLE
from haltere._util.files import replacing
from haltere.reality.comparing import Comparison

_MOST_BARS = 30


def save_figure(comparison: Comparison, title: str, path: Path) -> None:
    """A row for each reading: its columns' gaps, and the first seconds of the worst column."""
    gaps = comparison.gaps
    heights = [max(2.2, 0.8 + 0.19 * min(len(gap.labels), _MOST_BARS)) for gap in gaps.values()]
    with matplotlib.rc_context(STYLE):
        figure = Figure((12, sum(heights) + 0.4), layout="constrained")
        figure.suptitle(title, x=0.01, ha="left", weight="bold")
        grid = figure.subplots(
            len(gaps), 2, squeeze=False, width_ratios=(1, 3), height_ratios=heights
        )
        for (bars, trace), (name, gap) in zip(grid, gaps.items(), strict=True):
            shown, worst = np.sort(np.argsort(-gap.mean)[:_MOST_BARS]), int(gap.mean.argmax())
            bars.barh(
                [gap.labels[i] for i in shown],
                gap.mean[shown],
                color=["C1" if i == worst else "0.6" for i in shown],
            )
            bars.invert_yaxis()
            bars.locator_params("x", nbins=4)
            bars.tick_params(labelsize=8)
            bars.set(title=f"{name}: mean gap", xlabel=gap.unit)
            logged = trace.plot(gap.times.T, gap.logged[..., worst].T, color="0.15", linewidth=1)
            replayed = trace.plot(
                gap.times.T, gap.simulated[..., worst].T, color="C1", linewidth=1.2
            )
            trace.plot(gap.times[:, 0], gap.simulated[:, 0, worst], ".", color="C1")
            trace.set(title=f"{name}/{gap.labels[worst]}", xlabel="s", ylabel=gap.unit)
        names = "log", "simulation, from each dot"
        figure.legend(
            [logged[0], replayed[0]], names, loc="outside upper right", ncols=2, frameon=False
        )
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as file:
            figure.savefig(file, dpi=100)
