"""What FlyGym programs do beyond stepping: subclass, edit the model, and write to the physics."""

import gymnasium
import numpy as np
import pytest
from flygym_records import recorded

from haltere.fly import (
    BaseArena,
    Camera,
    FlatTerrain,
    Fly,
    KinematicPose,
    ObstacleOdorArena,
    PreprogrammedSteps,
    SingleFlySimulation,
    Tethered,
    all_leg_dofs,
)

STEPS = PreprogrammedSteps()
STAND = {"joints": STEPS.default_pose}


class Pushed(Fly):
    def pre_step(self, action, sim):
        super().pre_step(action, sim)
        sim.physics.bind(self.thorax).xfrc_applied[1] = 2.0  # µN

    def post_step(self, sim):
        observation, _, _, truncated, info = super().post_step(sim)
        return observation, observation["fly"][1, 1], sim.curr_time > 0.00995, truncated, info


def test_a_push_on_the_thorax_gives_the_fly_its_impulse():
    sim = SingleFlySimulation(Pushed("fly", spawn_pos=(0, 0, 9)), gravity=(0, 0, 0))
    results = [sim.step(STAND) for _ in range(100)]
    momentum = sim.physics.named.data.subtree_linvel["fly/FlyBody"] * sim.model.body_mass.sum()
    np.testing.assert_allclose(momentum, [0, 2.0 * 0.01, 0], atol=1.5e-3)
    assert [result[2] for result in results] == [False] * 99 + [True] and results[-1][1] > 10


class Looming(FlatTerrain):
    def __init__(self, mocap):
        super().__init__()
        self.mocap = mocap
        self.ball = self.spec.worldbody.add_body(name="ball", pos=(0, 9, 0.8), mocap=mocap)
        self.ball.add_geom(name="ball", size=(0.8, 0, 0), rgba=(0, 0, 1, 1))

    def step(self, dt, physics):
        ball = physics.bind(self.ball)
        (ball.mocap_pos if self.mocap else ball.pos)[1] -= 30 * dt


@pytest.mark.parametrize("mocap", [True, False])
def test_a_looming_ball_grows_in_the_film_and_shoves_the_fly(mocap):
    fly, arena = Fly(), Looming(mocap)
    view = {"pos": (0, 0, 4), "euler": (1.1, 0, 0), "fovy": 100}
    camera = Camera(
        arena.spec.worldbody, "still", camera_parameters=view, window_size=(64, 48), play_speed=3
    )
    sim, areas = SingleFlySimulation(fly, camera, arena, 1e-3), []
    for _ in range(290):
        observation = sim.step(STAND)[0]
        if (frame := sim.render()[0]) is not None:
            areas.append(((frame[..., 2] > 50) & (frame[..., 0] == 0)).sum())
    assert 0 < areas[0] < areas[1] < areas[2]
    assert sim.physics.named.data.xpos["ball", "y"] == pytest.approx(9 - 30 * 0.29)
    assert observation["fly"][0, 1] < -0.3


class WithProboscis(Fly):
    def __init__(self):
        super().__init__()
        self.hinge = self.spec.body("Rostrum").add_joint(
            name="proboscis", axis=(0, 1, 0), damping=0.01
        )
        self.spec.add_actuator(name="proboscis", target="proboscis", trntype=0).set_to_position(
            kp=5
        )
        self.actuated_joints.append("proboscis")

    def get_observation(self, sim):
        return super().get_observation(sim) | {"tongue": sim.physics.bind(self.hinge).qpos.copy()}


def test_an_added_proboscis_joint_is_driven_and_observed():
    sim = SingleFlySimulation(WithProboscis(), arena=Tethered(), timestep=1e-3)
    assert sim.action_space["joints"].shape == (43,)
    for _ in range(50):
        observation = sim.step({"joints": [*STEPS.default_pose, -0.8]})[0]
    assert observation["tongue"] == pytest.approx(-0.8, abs=0.02)
    assert observation["joints"][0, 42] == pytest.approx(-0.8, abs=0.02)


def test_angles_written_to_the_physics_put_the_feet_where_flygyms_were():
    walk = recorded("walk_straight.npz")
    sim = SingleFlySimulation(Fly("fly"), arena=Tethered())
    for step in 200, 430, 777:
        joints = [f"fly/{joint}" for joint in all_leg_dofs]
        sim.physics.named.data.qpos[joints] = walk["joints"][step, 0]
        ours = sim.get_observation()
        theirs = (walk["end_effectors"][step] - walk["fly"][step, 0]) @ walk["cardinal_vectors"][
            step
        ].T
        # The recording lacks the bend of the springy tarsi.
        assert np.median(abs(ours["end_effectors"] - ours["fly"][0] - theirs)) < 0.03


def test_a_replay_of_joint_angles_is_followed():
    phases = np.linspace(0, 4 * np.pi, 2700)
    angles = np.vstack([STEPS.get_joint_angles(leg, phases) for leg in STEPS.legs]).T
    pose = KinematicPose(dict(zip(all_leg_dofs, angles[0], strict=True)))
    sim = SingleFlySimulation(Fly(init_pose=pose, self_collisions="none"), arena=Tethered())
    followed = np.array([sim.step({"joints": row})[0]["joints"][0] for row in angles])
    lag = round(0.06 / 45 / 1e-4)  # damping over gain
    assert abs(followed[lag:] - angles[:-lag]).mean() < 0.01


def test_a_write_to_the_model_reaches_the_physics_and_stays():
    sim = SingleFlySimulation(Fly("fly"), timestep=1e-3)
    sim.physics.named.model.body_mass["fly/Thorax"] += 0.5e-3
    sim.reset()
    forces = [sim.step(STAND)[0]["contact_forces"] for _ in range(200)][-1]
    assert forces[:, 2].sum() == pytest.approx(1.53e-3 * 9810, rel=0.02)


def test_names_and_elements_that_are_not_there_are_named():
    physics = SingleFlySimulation(Fly("fly")).physics
    with pytest.raises(KeyError, match="did you mean 'fly/Thorax'"):
        physics.named.data.xpos["fly/Torax"]
    with pytest.raises(ValueError, match="not in this simulation"):
        physics.bind(Fly().thorax)


def test_a_batched_task_refuses_hooks_that_it_would_not_call():
    with pytest.raises(ValueError, match="Looming overrides step"):
        gymnasium.make("haltere/FlyTurn-v0", arena=Looming(True))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_pose_file_gives_radians(tmp_path, encoding):
    (tmp_path / "pose.yaml").write_text("joints:\r\n  joint_LFTibia: 90  # °\r\n", encoding)
    assert dict(KinematicPose.from_yaml(pose_file=tmp_path / "pose.yaml")) == {
        "joint_LFTibia": np.pi / 2
    }


def test_the_contact_sensors_name_the_bodies_behind_the_observation():
    fly = Fly("ann", contact_sensor_placements=["RHTarsus5", "LFTibia"])
    sim = SingleFlySimulation(fly, timestep=1e-3)
    observation = [sim.step(STAND) for _ in range(100)][-1][0]
    assert fly.contact_sensor_placements == ["ann/RHTarsus5", "ann/LFTibia"]
    forces = sim.physics.named.data.cfrc_ext[fly.contact_sensor_placements][:, 3:]
    np.testing.assert_allclose(observation["contact_forces"], forces, atol=1e-3)
    assert forces[0, 2] > 0.1


def test_a_segment_takes_a_colour_with_or_without_alpha_and_gets_its_own_back():
    sim = SingleFlySimulation(Fly("ann"))
    shown = sim.physics.named.model.geom_rgba["ann/LFTibia"]
    own = shown.tolist()
    steps = ((1, 0, 0, 0.5), [1, 0, 0, 0.5]), ((0, 1, 0), [0, 1, 0, 0.5]), (None, own)
    for colour, expected in steps:
        sim.fly.change_segment_color(sim.physics, "LFTibia", colour)
        assert shown.tolist() == expected
    with pytest.raises(ValueError, match="color"):
        sim.fly.change_segment_color(sim.physics, "LFTibia", (1, 0))


def test_flygyms_hooks_that_are_never_called_here_are_refused():
    own = type("Own", (FlatTerrain,), {"spawn_entity": lambda *_: None})
    with pytest.raises(ValueError, match=r"Own.spawn_entity\(\) would never be called"):
        SingleFlySimulation(Fly(), arena=own())
    with pytest.raises(ValueError, match=r"Own._update_vision\(\) would never be called"):
        SingleFlySimulation(type("Own", (Fly,), {"_update_vision": lambda *_: None})())


def test_a_short_list_of_textures_is_refused_before_it_crashes_mujoco():
    arena = FlatTerrain()
    arena.spec.add_material(name="short", textures=["", "grid"])
    with pytest.raises(ValueError, match="material 'short' lacks an entry"):
        SingleFlySimulation(Fly(), arena=arena)


class Icy(BaseArena):
    friction = (0.2, 0.005, 0.0001)


class Wrapping(BaseArena):
    def __init__(self, terrain):
        self.root_element, self.friction = terrain.root_element, tuple(terrain.friction)


@pytest.mark.parametrize("wrap", [lambda arena: arena, Wrapping, ObstacleOdorArena])
def test_the_friction_of_an_arenas_class_reaches_the_feet(wrap):
    for arena in Icy(), Wrapping(Icy()):
        sim = SingleFlySimulation(Fly("ann"), arena=wrap(arena))
        assert sim.model.geom("ann/LFTarsus5").friction[0] == pytest.approx(0.6)


def test_a_camera_on_an_arena_that_was_left_out_is_named():
    with pytest.raises(ValueError, match="camera 'camera_top' is attached to a fly or an arena"):
        SingleFlySimulation(Fly(), Camera(FlatTerrain().spec.worldbody, "camera_top"))
