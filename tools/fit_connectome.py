"""Fit the visual system's 734 default parameters, so that T4 and T5 cells detect motion.

    python tools/fit_connectome.py

It needs torch, and about five minutes on one core. The wiring and the signs stay as
published. Weights are shared among columns, so a torus of 12 by 12 stands for the eye. The movies
are moving edges and drifting random textures, at the speeds below alone, and the same standing
still. A texture's wanted response follows its temporal frequency as a correlator's does. Gratings,
bars and all other speeds are left for `benchmarks/fly/motion.py` to test on. The types whose
polarity is known are held to it under steady light.
"""

import numba
import numpy as np
import torch
from derive_fly import FLY, rounded, write

from haltere.fly.connectome import wiring as w

SEED, ITERATIONS = 0, 1200
SIDE, LANES, DT, FADE, STEPS = 12, 16, 0.01, 20, 75
SPEEDS = (7, 9, 13, 20, 30, 45)  # columns a second
TEXTURE_SPEEDS = (*SPEEDS, 5, 65, 90, 130)
OPTIMUM = 3.5  # Hz, of the correlator
EDGES = 7  # lanes; the rest are textures
MOTION = [w.TYPES.index(f"T{n}{subtype}") for n in (4, 5) for subtype in "abcd"]
PREFERRED = np.radians([180, 0, 90, 270] * 2)  # in the eye's image, from the right
POLARITY = np.repeat([1, -1], 4)
# Whether steady light is known to excite or inhibit a type, as flyvis lists it.
KNOWN = {w.TYPES.index(name): 1 for name in ["L5", "C3", "CT1(M10)", "Mi1", "Mi4", "Tm3"]}
KNOWN |= {
    w.TYPES.index(n): -1
    for n in ["L1", "L2", "L3", "L4", "CT1(Lo1)", "Mi9", "Tm1", "Tm2", "Tm4", "Tm9"]
}

U, V = np.indices((SIDE, SIDE)).reshape(2, -1) - SIDE // 2
PLACES = V * np.sqrt(3) / 2 - 1j * (U + V / 2)
MIDDLE, POOLED = (np.flatnonzero(abs(PLACES) < radius) for radius in (1.1, 2.7))
CELLS, NUM_TYPES = SIDE * SIDE, len(w.TYPES)
SPARSE = ~w.PRESENT.all(axis=1)
MASK = np.where(SPARSE[:, None], (U % 3 == 0) & (V % 2 == 0), True).astype(np.float32)
SOURCES, TARGETS = w.SOURCES[w.TAP_PAIRS], w.TARGETS[w.TAP_PAIRS]
OFF_CENTRE = w.TAP_SHIFTS.any(axis=1) * np.where(SPARSE[SOURCES], 1 / 6, 1)
# A plane with a copy of its far side all round, so that a tap is one offset.
PAD = 6
WIDE = SIDE + 2 * PAD
WRAP = ((np.arange(WIDE) - PAD) % SIDE * SIDE)[:, None] + (np.arange(WIDE) - PAD) % SIDE
SHIFTS = (w.TAP_SHIFTS @ (WIDE, 1)) * LANES
ROW, FIRST = SIDE * LANES, (PAD * WIDE + PAD) * LANES
fast = numba.njit(fastmath=True, error_model="numpy")


@fast
def spread(values, planes):
    for kind in range(NUM_TYPES):
        for at, cell in enumerate(WRAP.ravel()):
            for k in range(LANES):
                planes[kind, at * LANES + k] = values[kind, cell * LANES + k]


@fast
def forward(weights, bias, rate, start, movie, mask):
    history = np.empty((len(movie) + 1, NUM_TYPES, CELLS * LANES), np.float32)
    planes = np.empty((NUM_TYPES, WIDE * WIDE * LANES), np.float32)
    history[0] = start.reshape(-1, 1) * mask
    for t in range(len(movie)):
        now, drive = history[t], history[t + 1]
        spread(np.maximum(now, np.float32(0)), planes)
        drive[:] = 0
        drive[:8] = movie[t]
        for tap in range(len(weights)):
            for u in range(SIDE):
                out = drive[TARGETS[tap], u * ROW :]
                seen = planes[SOURCES[tap], FIRST + u * WIDE * LANES - SHIFTS[tap] :]
                weight = weights[tap]
                for k in range(ROW):
                    out[k] += weight * seen[k]
        for kind in range(NUM_TYPES):
            for k in range(CELLS * LANES):
                change = bias[kind] - now[kind, k] + drive[kind, k]
                drive[kind, k] = now[kind, k] + rate[kind] * mask[kind, k] * change
    return history


@fast
def backward(weights, rate, mask, history, on_motion, tether, rest):
    """Gradients of the loss, plus `tether` times half the squared distance from `rest`."""
    to_weights, to_bias = np.zeros(len(weights)), np.zeros(NUM_TYPES)
    to_rate, planes = np.zeros(NUM_TYPES), np.empty((NUM_TYPES, WIDE * WIDE * LANES), np.float32)
    later = np.zeros((NUM_TYPES, CELLS * LANES), np.float32)
    for t in range(len(history) - 1, 0, -1):
        for i in range(len(on_motion)):
            later[35 + i] += on_motion[i, t]
        now, before, drive = history[t], history[t - 1], np.empty_like(later)
        for kind in range(NUM_TYPES):
            moved = total = np.float32(0)
            for k in range(CELLS * LANES):
                pull = later[kind, k] + tether * mask[kind, k] * (now[kind, k] - rest[kind])
                moved += pull * (now[kind, k] - before[kind, k])
                drive[kind, k] = pull * rate[kind] * mask[kind, k]
                later[kind, k] = pull - drive[kind, k]
                total += drive[kind, k]
            to_rate[kind] += moved / rate[kind]
            to_bias[kind] += total
        spread(drive, planes)
        active, back = np.maximum(before, np.float32(0)), np.zeros_like(later)
        for tap in range(len(weights)):
            total, weight = np.float32(0), weights[tap]
            for u in range(SIDE):
                out, own = back[SOURCES[tap], u * ROW :], active[SOURCES[tap], u * ROW :]
                felt = planes[TARGETS[tap], FIRST + u * WIDE * LANES + SHIFTS[tap] :]
                for k in range(ROW):
                    out[k] += weight * felt[k]
                for k in range(ROW):
                    total += own[k] * felt[k]
            to_weights[tap] += total
        later += back * (before > 0)
    return to_weights, to_bias, to_rate, (later * mask).sum(axis=1)


def movies(rng):
    """`(steps, cells, lanes)` brightness; each T cell's wanted response in each lane."""
    seconds = np.maximum(np.arange(STEPS) - FADE, 0)[:, None] * DT
    frames, wanted = np.empty((STEPS, CELLS, LANES)), np.empty((8, LANES))
    turn = rng.uniform(0, 2 * np.pi)
    for lane in range(LANES):
        angle = turn + 2 * np.pi * lane / (EDGES if lane < EDGES else LANES - EDGES)
        speeds, still = (SPEEDS, 0.1) if lane < EDGES else (TEXTURE_SPEEDS, 0.25)
        speed = rng.choice(speeds) * (rng.random() > still)
        tuning = ((1 + np.cos(angle - PREFERRED)) / 2) ** 3 * (speed > 0)
        if lane < EDGES:
            polarity = 1 if lane % 2 else -1
            contrast = rng.uniform(0.35, 0.7)
            ground = rng.uniform(0, 1 - contrast) + contrast * (polarity < 0)
            edge = speed * (seconds - 0.25) + rng.uniform(-1, 1)
            behind = (edge - (PLACES * np.exp(-1j * angle)).real) / rng.uniform(0.1, 1) + 0.5
            frames[..., lane] = ground + polarity * contrast * behind.clip(0, 1)
            wanted[:, lane] = tuning * (polarity == POLARITY) * 2 * contrast
        else:
            wavelength = rng.uniform(5, 14)
            lengths = wavelength * rng.uniform(0.7, 1.4, 12)
            waves = np.exp(2j * np.pi * rng.random(12)) * 2 * np.pi / lengths
            at = PLACES - speed * seconds * np.exp(1j * angle)
            texture = np.cos((at[..., None] * waves.conj()).real + rng.uniform(0, 7, 12)).sum(-1)
            frames[..., lane] = 0.5 + rng.uniform(0.3, 0.5) * np.tanh(texture * rng.uniform(0.4, 2))
            ratio = 0.8 * speed / wavelength / OPTIMUM  # most waves run across the motion a little
            wanted[:, lane] = 0.9 * tuning * 2 * ratio / (1 + ratio**2)
    frames = 0.5 + (frames - 0.5) * np.minimum(np.arange(STEPS) / 4, 1)[:, None, None]
    return frames.reshape(STEPS, -1).astype(np.float32), torch.tensor(wanted, dtype=torch.float32)


class Parameters(torch.nn.Module):
    """Each type's rest on grey stands in for its bias, which keeps cells alive as weights move."""

    def __init__(self):
        super().__init__()
        share = np.where(SPARSE[SOURCES], 1 / 6, 1)
        self.synapses = torch.tensor(np.bincount(w.TAP_PAIRS, w.TAP_COUNTS * share))
        inputs = np.bincount(w.TARGETS, self.synapses.numpy(), NUM_TYPES)
        self.first = torch.tensor(-np.log(inputs[w.TARGETS] + 20) + np.log(1.2))
        self.log_strength = torch.nn.Parameter(self.first.clone())
        self.log_tau = torch.nn.Parameter(torch.full((NUM_TYPES,), np.log(0.03)).double())
        self.rest = torch.nn.Parameter(torch.full((NUM_TYPES,), 0.5).double())
        self.rest.data[MOTION] = 0.1

    def forward(self):
        strength = self.log_strength.exp()
        gains = torch.zeros(NUM_TYPES, NUM_TYPES).double()
        gains[w.TARGETS, w.SOURCES] = strength * self.synapses * torch.tensor(w.SIGNS)
        bias = self.rest - gains @ self.rest.relu() - 0.5 * (torch.arange(NUM_TYPES) < 8)
        return strength, bias, self.log_tau.exp(), gains


def fit():
    assert list(range(35, 43)) == MOTION
    rng, model = np.random.default_rng(SEED), Parameters()
    groups = [{"params": [model.log_strength, model.log_tau]}, {"params": [model.rest]}]
    optimiser = torch.optim.Adam(groups, betas=(0.9, 0.99))
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimiser, [0.04, 0.01], ITERATIONS, pct_start=0.05, cycle_momentum=False
    )
    mask, losses = np.repeat(MASK, LANES, axis=1), []
    signed = torch.tensor(w.TAP_COUNTS * w.SIGNS[w.TAP_PAIRS])
    for iteration in range(1, ITERATIONS + 1):
        strength, bias, tau, gains = model()
        given = strength[w.TAP_PAIRS] * signed, bias, DT / tau, model.rest
        weights, biases, rate, rest = (each.detach().float().numpy() for each in given)
        movie, wanted = movies(rng)
        history = forward(weights, biases, rate, rest, movie, mask)
        motion = torch.tensor(history[:, MOTION].swapaxes(0, 1), requires_grad=True)
        scored = motion.reshape(8, -1, CELLS, LANES)[:, FADE:, MIDDLE]
        peaks = scored.amax(dim=1)
        # A cell that should be silent may be as far below 0 as it likes.
        peaks = torch.where(wanted[:, None] < 0.1, peaks.relu(), peaks)
        loss = ((peaks - wanted[:, None]).square() * (1 + 3 * (wanted[:, None] < 0.1))).mean()
        # Wide-field cells average the difference of opposite directions, which must have no bias.
        means = motion.reshape(8, -1, CELLS, LANES)[:, FADE + 15 :, POOLED].relu().mean(dim=(1, 2))
        missed = (means - 0.25 * wanted)[:, EDGES:]
        is_still = wanted[:, EDGES:].sum(dim=0) == 0
        loss += 10 * ((missed[::2] - missed[1::2]).square() * (1 + 10 * is_still)).mean()
        loss.backward()
        tether = np.float32(0.02 / history.size)
        pulls = backward(weights, rate, mask, history, motion.grad.numpy(), tether, rest)
        # If excitation alone cannot run away, no activity can, whatever the movie.
        runaway = torch.linalg.eigvals(gains.relu() + 1e-6).abs().max()
        prior = 2e-3 * (model.log_strength - model.first).square().mean()
        others = np.setdiff1d(range(NUM_TYPES), MOTION)
        prior += (runaway - 0.8).relu().square() + 0.1 * (-model.rest[others]).relu().square().sum()
        # A cell at the eye's rim lacks its neighbours' resting input, so that must stay small.
        lateral = given[0].abs() * model.rest.relu()[SOURCES] * torch.tensor(OFF_CENTRE)
        lacking = torch.zeros(NUM_TYPES).double().index_add(0, torch.tensor(TARGETS), lateral)
        prior += 0.02 * lacking.square().mean() + 0.02 * (model.rest[others] - 0.5).square().mean()
        prior += 0.1 * gains[:8].square().sum()  # photoreceptors follow the light
        steady = torch.linalg.solve(
            torch.eye(NUM_TYPES) - gains, (torch.arange(NUM_TYPES) < 8).double()
        )
        prior += (
            (0.15 - steady[list(KNOWN)] * torch.tensor(list(KNOWN.values()))).relu().square().sum()
        )
        optimiser.zero_grad()
        total = sum(
            (each * torch.tensor(pull)).sum() for each, pull in zip(given, pulls, strict=True)
        )
        (total + prior).backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 0.2)
        optimiser.step()
        schedule.step()
        model.log_tau.data.clamp_(np.log(DT), np.log(0.3))
        losses.append(loss.item())
        if iteration % 100 == 0:
            print(f"{iteration}: loss {np.mean(losses[-100:]):.4f}, gain {runaway:.2f}", flush=True)
            save(model)


def save(model):
    strength, bias, tau, _ = (rounded(each.detach().numpy()) for each in model())
    table = {"nodes_bias": bias, "nodes_time_const": tau, "edges_syn_strength": strength}
    write(FLY / "connectome" / "parameters.json", table)


if __name__ == "__main__":
    torch.set_num_threads(1)
    fit()
