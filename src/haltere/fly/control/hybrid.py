"""The hybrid controller of Wang-Chen et al. (2024): oscillators, recorded steps, reflexes."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike

from haltere._checks import Array, pair, positive
from haltere._jit import kernel
from haltere.env.blocks import ControllerBlock
from haltere.fly.body import anatomy
from haltere.fly.control.cpg import get_cpg_biases, oscillate, square
from haltere.fly.control.steps import PreprogrammedSteps
from haltere.fly.senses.proprioception import Proprioception

COUPLING, CONVERGENCE = 10.0, 20.0  # 1/s
# How a front, middle and hind leg lifts, in rad for each unit of correction.
LIFT = np.array([
    [-0.03, 0, 0, -0.03, 0, 0.03, 0.03],
    [-0.015, 0.001, 0.025, -0.02, 0, -0.02, 0],
    [0, 0, 0, -0.02, 0, 0.01, -0.02],
])  # fmt: skip
MIRROR = np.array([1, -1, -1, 1, -1, 1, 1])  # for the right legs
MAX_CORRECTION = 80.0
DEEPER = 0.05  # mm below the third lowest foot, at which the lowest is taken to be in a hole
RETRACTION_RATES, STUMBLING_RATES = (800.0, 700.0), (2200.0, 1800.0)  # up and down, 1/s
HOLD_ABOVE, HOLD_SECONDS = 20.0, 0.002  # a retraction that has grown so far goes on so long
STUMBLING_FORCE = -1.0  # µN along the heading
STUMBLING_SEGMENTS = ("Tibia", "Tarsus1", "Tarsus2")
LATE_ADHESION = math.pi / 4  # of phase, after the swing


class HybridWalking(ControllerBlock):
    """Turns a descending drive, left and right, into joint targets and adhesion.

    A side's steps are as large as its drive, and go backwards unless that is positive. A leg that
    hangs in a hole, or knocks against something, is lifted in its swing. Make it in `config()`.

    Args:
        env: The environment.
        body: The fly's senses.
        frequency: Steps a second.
        phase_biases: See `get_cpg_biases`; by default the tripod's.
        reflexes: Without them it is the oscillators alone, and feet adhere right after the swing.
        amplitude_range: The action space. Drives are not clipped to it.

    Attributes:
        phases, magnitudes, net_corrections: `(N, 6)`, live.
    """

    action_names = ["left", "right"]  # noqa: RUF012

    def __init__(
        self,
        env: Any,
        body: Proprioception,
        *,
        frequency: float = 12.0,
        phase_biases: ArrayLike | None = None,
        reflexes: bool = True,
        amplitude_range: Sequence[float] = (-0.5, 1.5),
    ) -> None:
        super().__init__(env)
        fly = body.fly
        if fly.control != "position" or not set(anatomy.all_leg_dofs) <= set(fly.actuated_joints):
            raise ValueError("walking needs a fly with position control of all_leg_dofs")
        self._body, self.reflexes = body, reflexes
        self.frequency = positive("frequency", frequency)
        biases = get_cpg_biases("tripod") if phase_biases is None else phase_biases
        self._biases = square("phase_biases", biases, 6)
        self._weights, self._convergence = COUPLING * (self._biases > 0), np.full(6, CONVERGENCE)
        self._range = pair("amplitude_range", amplitude_range)
        self._steps = PreprogrammedSteps()
        self._swing_end = np.array([self._steps.swing_period[leg][1] for leg in anatomy.LEGS])
        self._lift = np.concatenate([LIFT, LIFT * MIRROR])
        self._shins = body.sense_contacts(anatomy.on_each_leg(STUMBLING_SEGMENTS))

    def build(self) -> None:
        self.single_action_space = spaces.Box(*self._range, (2,), np.float32)
        self.phases, self.magnitudes, self.net_corrections = (
            self.buffer(name, 6) for name in ("phases", "magnitudes", "net_corrections")
        )
        self._amounts = self.buffer("amounts", (3, 6))
        self._joints = self._body.controls(anatomy.all_leg_dofs)
        self._pads = self._body.pad_controls

    def reset_state(self, envs_idx: Array) -> None:
        self.phases[envs_idx] = self.batch.random.uniform(0, math.tau, 6, envs_idx=envs_idx)

    def compute_command(self, action: Array, command: Array) -> None:
        drive, body = action.repeat(3, axis=1), self._body
        frequencies = np.where(drive > 0, self.frequency, -self.frequency)
        coupling = self._weights, self._biases, self._convergence
        oscillate(self.phases, self.magnitudes, frequencies, abs(drive), *coupling, self.period)
        angles = self._steps.angles(self.phases, self.magnitudes)
        if self.reflexes:
            forces = self.batch.world.contact_force(self._shins)
            senses = body.foot_positions(), forces, body.cardinal_vectors()
            state = self.phases, self._swing_end, self._amounts, self.net_corrections
            _correct(*senses, *state, self._lift, self.period, angles)
        command[:, self._joints] = angles.reshape(len(angles), -1)
        if len(self._pads):
            phase = self.phases % math.tau
            command[:, self._pads] = (phase == 0) | (
                phase >= self._swing_end + LATE_ADHESION * self.reflexes
            )


@kernel
def _correct(
    feet: Array, forces: Array, axes: Array, phases: Array, swing_end: Array, amounts: Array,
    net: Array, lift: Array, dt: float, angles: Array,
) -> None:  # fmt: skip
    """Advance both reflexes, and add their lift to `angles`."""
    per_leg = forces.shape[1] // 6
    for i in range(len(feet)):
        retraction, stumbling, held = amounts[i, 0], amounts[i, 1], amounts[i, 2]
        lowest = np.argsort(feet[i, :, 2])
        in_hole = lowest[0] if feet[i, lowest[2], 2] - feet[i, lowest[0], 2] > DEEPER else -1
        for leg in range(6):
            if leg == in_hole and retraction[leg] > HOLD_ABOVE:
                held[leg] = HOLD_SECONDS
            rising = leg == in_hole or held[leg] > dt / 2
            held[leg] = max(held[leg] - dt, 0.0)
            rate = RETRACTION_RATES[0] if rising else -RETRACTION_RATES[1]
            retraction[leg] = max(retraction[leg] + rate * dt, 0.0)

            knocked = False
            for k in range(leg * per_leg, (leg + 1) * per_leg):
                along = 0.0
                for c in range(3):
                    along += forces[i, k, c] * axes[i, 0, c]
                knocked |= along < STUMBLING_FORCE
            rate = STUMBLING_RATES[0] if knocked else -STUMBLING_RATES[1]
            stumbling[leg] = 0.0 if retraction[leg] > 0 else max(stumbling[leg] + rate * dt, 0.0)

            amount = min(retraction[leg] + stumbling[leg], MAX_CORRECTION)
            net[i, leg] = amount * _gain(phases[i, leg] % math.tau, swing_end[leg])
            for dof in range(7):
                angles[i, leg, dof] += net[i, leg] * lift[leg, dof]


@kernel
def _gain(phase: float, swing_end: float) -> float:
    """A correction lifts the leg in its swing, and presses it down a little in its stance."""
    knots = 0.0, swing_end / 2, swing_end + LATE_ADHESION, (swing_end + math.tau) / 2, math.tau
    gains = 0.0, 0.8, 0.0, -0.1, 0.0
    k = 0
    while k < 3 and phase > knots[k + 1]:
        k += 1
    return gains[k] + (gains[k + 1] - gains[k]) * (phase - knots[k]) / (knots[k + 1] - knots[k])
