import copy
import pickle

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env, data_equivalence

from haltere.fly import (
    BlocksTerrain,
    Fly,
    HybridTurningController,
    HybridTurningFly,
    PhysicsError,
    PreprogrammedSteps,
    RuleBasedController,
    Simulation,
    SingleFlySimulation,
    Tethered,
)

STEPS = PreprogrammedSteps()
STAND = {"joints": STEPS.default_pose}


def run(sim, action, steps):
    return [sim.step(action) for _ in range(steps)]


def walker(**options):
    fly = Fly("fly", enable_adhesion=True, **options.pop("fly", {}))
    return HybridTurningController(fly, **{"timestep": 1e-3} | options)


def test_the_keys_and_shapes_are_those_of_flygyms_page():
    sim = walker(fly={"detect_flip": True, "head_stabilization_model": "thorax"})
    sim.reset()
    observation, reward, terminated, truncated, info = sim.step([1, 1])
    assert {key: value.shape for key, value in observation.items()} == {
        "joints": (3, 42),
        "fly": (4, 3),
        "contact_forces": (30, 3),
        "end_effectors": (6, 3),
        "fly_orientation": (3,),
        "cardinal_vectors": (3, 3),
    }
    assert {key: np.shape(value) for key, value in info.items()} == {
        "flip": (),
        "flip_counter": (),
        "contact_forces": (30, 3),
        "neck_actuation": (2,),
        "joints": (42,),
        "adhesion": (6,),
        "net_corrections": (6,),
    }
    assert (reward, terminated, truncated) == (0, False, False)
    assert sim.curr_time == pytest.approx(1e-3)


@pytest.mark.filterwarnings("ignore::UserWarning")  # advice on bounds and on registration
@pytest.mark.parametrize(
    "make",
    [
        lambda: SingleFlySimulation(Fly(enable_adhesion=True)),
        lambda: HybridTurningController(Fly()),
        lambda: Simulation([Fly("a"), HybridTurningFly(name="b", spawn_pos=(5, 0, 0.5))]),
    ],
)
def test_gymnasiums_checker_passes(make):
    sim = make()
    check_env(sim, skip_render_check=True)
    assert sim.reset()[0] in sim.observation_space


def test_the_controller_and_the_batched_task_take_the_same_steps():
    env = gymnasium.make("haltere/FlyTurn-v0", arena=BlocksTerrain())
    env.reset(seed=3)
    sim = walker(arena=BlocksTerrain())
    sim.reset(init_phases=env.batch.controller.phases[0])
    for _ in range(15):
        expected, *_, expected_info = env.step([1.25, 0.5])
        observation, *_, info = run(sim, [1.25, 0.5], 10)[-1]
    assert data_equivalence(observation, expected, exact=True)
    np.testing.assert_array_equal(info["net_corrections"], expected_info["net_corrections"])


def test_two_flies_walk_as_each_would_alone():
    places = {"fly": (0, 0, 0.5), "other": (0, 20, 0.5)}
    flies = [HybridTurningFly(name=n, enable_adhesion=True, spawn_pos=p) for n, p in places.items()]
    both, alone = Simulation(flies, timestep=1e-3), walker()
    both.reset(seed=1), alone.reset(seed=1)
    ends = run(both, {"fly": [1, 1], "other": [-1, -1]}, 200)[-1][0]
    np.testing.assert_allclose(
        ends["fly"]["fly"][0], run(alone, [1, 1], 200)[-1][0]["fly"][0], 0, 0.02
    )
    assert ends["other"]["fly"][0, 0] < ends["fly"]["fly"][0, 0] - 1.5


def test_the_oscillators_can_be_read_and_set():
    sim = walker()
    sim.reset(init_phases=np.arange(6), init_magnitudes=np.zeros(6))
    sim.step([1, -0.5])
    turn = 2 * np.pi * 12e-3 * np.repeat([1, -1], 3)
    np.testing.assert_allclose(sim.cpg_network.curr_phases, np.arange(6) + turn)
    np.testing.assert_allclose(sim.cpg_network.curr_magnitudes, np.repeat([0.02, 0.01], 3))


@pytest.mark.parametrize(
    "again", [copy.deepcopy, lambda sim: pickle.loads(pickle.dumps(sim)), None]
)
def test_a_copy_or_a_saved_state_continues_bit_for_bit(again):
    sim = walker(arena=BlocksTerrain(), fly={"detect_flip": True})
    sim.reset(seed=2)
    sim.set_slope(10)
    run(sim, [1, 0.7], 80)
    state, other = sim.get_state(), again(sim) if again else sim
    expected = run(sim, [0.5, 1], 40), sim.reset()
    if not again:
        sim.set_state(state)
    assert data_equivalence((run(other, [0.5, 1], 40), other.reset()), expected, exact=True)


def test_nothing_of_an_episode_reaches_the_next():
    sim = walker(arena=BlocksTerrain(), fly={"detect_flip": True})
    first, second = ((sim.reset(seed=5), run(sim, [1, 1], 100)) for _ in range(2))
    assert data_equivalence(first, second, exact=True)


def test_divergence_truncates_and_then_asks_for_a_reset(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sim = SingleFlySimulation(Fly())
    sim.reset()
    good = sim.step(STAND)[0]
    sim.physics.data.qvel[8] = 1e30
    observation, _, _, truncated, info = sim.step(STAND)
    assert truncated and "diverged" in info["fault"] and data_equivalence(observation, good)
    with pytest.raises(PhysicsError, match="call reset"):
        sim.step(STAND)
    sim.reset()
    assert data_equivalence(sim.step(STAND)[0], good) and not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("action", "message"),
    [
        ({"joints": 0.1}, "42 finite"),
        ({"joints": [np.nan] * 42}, "42 finite"),
        ([0] * 42, "a dict"),
    ],
)
def test_a_bad_action_is_refused_before_time_passes(action, message):
    sim = SingleFlySimulation(Fly())
    with pytest.raises(ValueError, match=message):
        sim.step(action)
    assert sim.curr_time == 0


@pytest.mark.parametrize("flipped", [False, True])
def test_a_fly_on_its_back_has_flipped_and_its_legs_touch_nothing(flipped):
    pose = {"spawn_pos": (0, 0, 2.5), "spawn_orientation": (np.pi, 0, 0)} if flipped else {}
    fly = Fly(detect_flip=True, floor_collisions="all", self_collisions="none", **pose)
    sim = SingleFlySimulation(fly, timestep=1e-3)
    info = run(sim, STAND, 100)[-1][4]
    assert (info["flip"], info["flip_counter"]) == (flipped, 100 * flipped)


def test_stabilisation_at_least_halves_the_heads_roll_and_pitch_on_blocks():
    def sway(model):
        sim = walker(arena=BlocksTerrain(), fly={"head_stabilization_model": model})
        head, tilts = sim.physics.bind(sim.fly.spec.body("Head")), []
        for _ in range(1000):
            sim.step([1, 1])
            tilts.append(head.xmat[6:8].copy())
        return np.sqrt(np.mean(np.square(tilts[100:]), axis=0))

    assert (sway("thorax") < sway(None) / 2).all()


def test_a_function_can_aim_the_head():
    fly = Fly(head_stabilization_model=lambda angles, forces: (0.1, -0.2), neck_stiffness=0)
    sim = SingleFlySimulation(fly, arena=Tethered(), timestep=1e-3)
    assert run(sim, STAND, 50)[-1][4]["neck_actuation"].tolist() == [0.1, -0.2]
    angles = sim.physics.named.data.qpos[[f"{fly.name}/joint_Head{n}" for n in ("_yaw", "")]]
    np.testing.assert_allclose(angles, [0.1, -0.2], atol=0.01)


@pytest.mark.parametrize("force", [40, 0])
def test_it_walks_up_a_wall_only_with_adhesion(force):
    sim = walker(timestep=1e-4, reflexes=False, fly={"adhesion_force": force})
    start = run(sim, [1, 1], 1500)[-1][0]["fly"][0]
    sim.set_slope(90)
    end = run(sim, [1, 1], 4000)[-1][0]["fly"][0]
    assert end[0] - start[0] > 3 and end[2] < 1.5 if force else end[0] - start[0] < -100


def test_the_rules_walk_the_fly_and_never_lift_a_leg_while_the_one_behind_swings():
    rules, sim = (
        RuleBasedController(1e-3),
        SingleFlySimulation(Fly(enable_adhesion=True), timestep=1e-3),
    )
    ends = np.array([STEPS.swing_period[leg][1] for leg in STEPS.legs])
    for _ in range(1000):
        before = rules.leg_phases
        rules.step()
        started, swinging = (before == 0) & (rules.leg_phases > 0), (before > 0) & (before < ends)
        assert not (started[[0, 1, 3, 4]] & swinging[[1, 2, 4, 5]]).any()
        legs = list(zip(STEPS.legs, rules.leg_phases, strict=True))
        action = {
            "joints": np.concatenate([STEPS.get_joint_angles(*leg) for leg in legs]),
            "adhesion": [STEPS.get_adhesion_onoff(*leg) for leg in legs],
        }
        observation = sim.step(action)[0]
    assert observation["fly"][0, 0] > 4
