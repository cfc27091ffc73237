"""The visual network's default parameters: direction selectivity, and the two closed loops.

With `p` a central cell's peak above 0 in each of twelve directions, the preferred direction is that
of the sum of `p` as vectors. The index is that sum's length over the sum of `p`: for edges, over
the larger of the two polarities' sums. Directions are in the eye's image: 0 is right, and 90 up.
"""

import gymnasium
import numpy as np

from haltere.fly import StripedDrum, VisionNetwork
from haltere.fly.connectome.wiring import INPUTS, PLACES

CELLS = [f"T{n}{subtype}" for n in (4, 5) for subtype in "abcd"]
KNOWN = np.array([180, 0, 90, 270] * 2)
FREQUENCIES = np.array([1, 2, 4, 8, 16, 32])  # Hz
# The polarities that are known from recordings, as flyvis lists them.
ON = [*INPUTS, "L5", "C3", "CT1(M10)", "Mi1", "Mi4", "Tm3", *CELLS[:4]]
OFF = ["L1", "L2", "L3", "L4", "CT1(Lo1)", "Mi9", "Tm1", "Tm2", "Tm4", "Tm9", *CELLS[4:]]
WAYS = np.exp(1j * np.radians(np.arange(0, 360, 30)))
ALONG = (PLACES / WAYS[:, None]).real
PATTERNS = {  # brightness by the columns that it has gone past a place; first ON, then OFF
    "edges": lambda past: 0.5 + 0.5 * np.array([1, -1])[:, None, None] * (past > 0),
    "bars": lambda past: 0.5 + 0.5 * np.array([1, -1])[:, None, None] * (abs(past - 1.5) < 1.5),
    "gratings": lambda past: 0.5 + 0.4 * np.sin(2 * np.pi * past / 8)[None],
}


def tuning(network: VisionNetwork, pattern: str, speed: float, dt: float = 0.01) -> np.ndarray:
    """For each cell: the index, degrees off its known direction, and the other polarity's share."""
    movie = (PATTERNS[pattern](x - ALONG) for x in np.arange(-8.01, 8, speed * dt))
    traces = [activity[CELLS][..., 360] for activity in network.play(movie, dt, num_threads=2)]
    peaks = np.max(traces, axis=0).clip(0)  # polarity, direction, cell
    own, other = (np.where(np.arange(8) < 4, a, b) for a, b in (peaks[[0, -1]], peaks[[-1, 0]]))
    total = WAYS @ own
    errors = abs(np.angle(total / np.exp(1j * np.radians(KNOWN)), deg=True))
    return np.array([abs(total) / peaks.sum(axis=1).max(axis=0), errors, other.max(0) / own.max(0)])


def frequency_tuning(network: VisionNetwork, wavelength: float, dt: float = 0.002) -> np.ndarray:
    """`(frequencies, cells)`: the mean response in the known direction, less the opposite."""
    along = ALONG[::3] / wavelength
    rates = FREQUENCIES[:, None, None]
    movie = (0.5 + 0.4 * np.sin(2 * np.pi * (rates * t - along)) for t in np.arange(0, 1.25, dt))
    traces = [
        cells[CELLS][..., abs(PLACES) < 8].clip(0).mean(-1) for cells in network.play(movie, dt)
    ]
    means, own = np.mean(traces[round(0.25 / dt) :], axis=0), np.arange(8)
    return means[:, KNOWN // 90, own] - means[:, (KNOWN // 90 + 2) % 4, own]


def wrong_polarities(network: VisionNetwork, dt: float = 0.005) -> list[str]:
    """Types whose central cell peaks higher for the other flash, of 1 s and radius 6 columns."""
    grey = np.full((2, len(PLACES)), 0.5)
    flash = grey + np.array([[0.5], [-0.5]]) * (abs(PLACES) <= 6)
    frames = [cells.central for cells in network.play([grey] + [flash] * round(1 / dt), dt)]
    peaks = {name: np.max([frame[name] for frame in frames], axis=0) for name in ON + OFF}
    return [name for name, (on, off) in peaks.items() if (on > off) != (name in ON)]


def steered(arena, silenced, flies, seconds):
    network = VisionNetwork(silenced=silenced)
    env = gymnasium.make_vec("haltere/FlyConnectome-v0", flies, arena=arena, network=network)
    observations = env.reset(seed=0)[0]
    for _ in range(round(seconds / env.dt)):
        observations = env.step(env.scripted_policy(observations))[0]
        yield env


def turning(speed, silenced=(), flies=1):
    """Degrees a second to the left, as the ball tells it, over the last three quarters of 1 s."""
    spins = [
        env.world.cvel[:, env.world.model.body("treadmill").id, 2].mean()
        for env in steered(StripedDrum(speed), silenced, flies, 1)
    ]
    return -np.degrees(np.mean(spins[25:]))


def gaps(silenced=(), flies=16):
    """The furthest that each fly gets from the leader in 3 s, in the task's own arena, mm."""
    return np.max(
        [
            np.linalg.norm(env.world.body_pos("leader")[:, 0] - env.thorax.pos, axis=1)
            for env in steered(None, silenced, flies, 3)
        ],
        axis=0,
    )


if __name__ == "__main__":
    print(
        "| Pattern | Columns a second | Least index | Worst direction | Other polarity, at most |"
    )
    print("|---|---|---|---|---|")
    for pattern in PATTERNS:
        for speed, dt in (11, 0.01), (16, 0.01), (36, 0.002):
            index, error, share = tuning(VisionNetwork(), pattern, speed, dt)
            other = f"{share.max():.0%}" if pattern == "edges" else ""
            print(f"| {pattern} | {speed} | {index.min():.2f} | {error.max():.0f}° off | {other} |")
    for wavelength in 6.5, 11:
        curves = frequency_tuning(VisionNetwork(), wavelength)
        for name, curve in ("T4", curves[:, :4].mean(axis=1)), ("T5", curves[:, 4:].mean(axis=1)):
            print(
                name,
                f"at {wavelength} columns and",
                FREQUENCIES,
                "Hz:",
                (curve / curve.max()).round(2),
            )
    print("Of 32 known polarities, these are wrong:", wrong_polarities(VisionNetwork()))
    for silenced in (), CELLS:
        rates = [round(turning(speed, silenced, 16)) for speed in (90, 0, -90)]
        print(f"Drum at 90, 0 and -90°/s, {len(silenced)} types silenced: {rates}°/s")
    for silenced in (), INPUTS:
        near = (gaps(silenced) < 10).sum()
        print(f"Within 10 mm of the leader, {len(silenced)} types silenced: {near} of 16")
