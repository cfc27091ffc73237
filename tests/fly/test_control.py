import numpy as np
import pytest
from flygym_records import recorded

from haltere.fly import CPGNetwork, PreprogrammedSteps, get_cpg_biases

STEPS = PreprogrammedSteps()


def test_the_splines_pass_through_flygyms_samples():
    table = recorded("single_steps.npz")
    angles = np.vstack([STEPS.get_joint_angles(leg, table["phase"]) for leg in STEPS.legs])
    np.testing.assert_allclose(angles, table["angles"], atol=1e-5)
    np.testing.assert_allclose(STEPS.default_pose, table["neutral_pose"], atol=1e-5)
    np.testing.assert_allclose(
        [STEPS.swing_period[leg][1] for leg in STEPS.legs], table["swing_end_phase"], atol=1e-5
    )


def test_a_step_is_smooth_all_the_way_round_and_shrinks_to_the_neutral_pose():
    phases = np.linspace(-1, 7, 8001)
    curvature = np.diff(STEPS.get_joint_angles("LM", phases), 2) / 1e-6
    assert abs(np.diff(curvature)).max() < 0.02 * abs(curvature).max()
    full, half = (STEPS.get_joint_angles("RH", 1.0, size) for size in (1, 0.5))
    np.testing.assert_allclose(half, (full + STEPS.neutral_pos["RH"][:, 0]) / 2)
    assert [STEPS.get_adhesion_onoff("LF", phase) for phase in (0, 1, 3, 7)] == [
        True,
        False,
        True,
        False,
    ]


def test_each_phase_may_have_a_magnitude_of_its_own():
    phases, sizes = [0.5, 2.0, 4.0], [0.0, 0.3, 1.2]
    singly = [STEPS.get_joint_angles("RF", *pair) for pair in zip(phases, sizes, strict=True)]
    np.testing.assert_array_equal(STEPS.get_joint_angles("RF", phases, sizes).T, singly)
    np.testing.assert_array_equal(STEPS.get_joint_angles("RF", 2.0, sizes)[:, 1], singly[1])
    with pytest.raises(ValueError, match="one for each phase"):
        STEPS.get_joint_angles("RF", phases, sizes[:2])


@pytest.mark.parametrize("gait", ["tripod", "tetrapod", "wave"])
def test_oscillators_lock_into_their_gait_at_their_frequency(gait):
    biases = get_cpg_biases(gait)
    network = CPGNetwork(1e-3, [12] * 6, [1] * 6, 10 * (biases > 0), biases, [20] * 6, seed=3)
    for step in range(1, 2001):
        network.step()
        if step == 50:
            np.testing.assert_allclose(network.curr_magnitudes, 1 - (1 - 0.02) ** 50)
    before = network.curr_phases
    network.step()
    np.testing.assert_allclose(network.curr_phases - before, 2 * np.pi * 12e-3, 1e-4)
    np.testing.assert_allclose(np.exp(1j * (before - before[0])), np.exp(1j * biases[0]), atol=1e-3)


def test_a_seed_gives_flygyms_first_phases():
    network = CPGNetwork(1e-4, [12] * 6, [1] * 6, np.zeros((6, 6)), np.zeros((6, 6)), [20] * 6)
    np.testing.assert_allclose(network.curr_phases, recorded("walk_straight.npz")["init_phases"])
