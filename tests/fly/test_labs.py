"""The parts of FlyGym that labs' programs use beyond its manual."""

import av
import mujoco
import numpy as np
import pytest

import haltere.fly as flygym
from haltere.fly import (
    BlocksTerrain,
    Camera,
    CPGNetwork,
    FlatTerrain,
    Fly,
    HybridTurningController,
    PreprogrammedSteps,
    RealisticVisionFly,
    RuleBasedController,
    Simulation,
    SingleFlySimulation,
    ZStabilizedCamera,
    get_cpg_biases,
    get_data_path,
    get_preprogrammed_pose,
    run_cpg_simulation,
    run_rule_based_simulation,
    visualize_vision,
)

SMALL = {"window_size": (32, 24)}


def walked(steps=51, arena=None, **options):
    fly = Fly("ann", enable_adhesion=True, **options)
    sim = HybridTurningController(fly, arena=arena, timestep=1e-3)
    return sim, [sim.step([1, 0.5]) for _ in range(steps)][-1][0]


def test_the_flys_sensors_read_what_mujocos_do():
    fly = Fly("ann", enable_adhesion=True)
    kinds = "FRAMEPOS", "FRAMELINVEL", "FRAMEQUAT", "FRAMEANGVEL"
    axes = "FRAMEXAXIS", "FRAMEYAXIS", "FRAMEZAXIS"
    real = [
        fly.spec.add_sensor(
            type=getattr(mujoco.mjtSensor, f"mjSENS_{kind}"),
            objtype=mujoco.mjtObj.mjOBJ_BODY if kind in kinds else mujoco.mjtObj.mjOBJ_XBODY,
            objname="Thorax",
        )
        for kind in kinds + axes
    ]
    sim = HybridTurningController(fly, timestep=1e-3)
    for _ in range(50):
        sim.step([1, 0.5])
    bind = sim.physics.bind
    np.testing.assert_allclose(bind(fly._body_sensors).sensordata, bind(real).sensordata, atol=1e-9)


def test_the_sensors_of_joints_feet_and_antennae_give_the_observation():
    sim, seen = walked(arena=flygym.arena.OdorArena(), enable_olfaction=True)
    fly, bind = sim.fly, sim.physics.bind
    joints = bind(fly._actuated_joint_sensors).sensordata.reshape(-1, 3).T
    np.testing.assert_allclose(joints[:, fly._monitored_joint_order], seen["joints"], 1e-6)
    feet = bind(fly._end_effector_sensors).sensordata.reshape(6, 3)
    np.testing.assert_allclose(feet, seen["end_effectors"], 1e-6)
    smell = sim.arena.get_olfaction(bind(fly._antennae_sensors).sensordata.reshape(4, 3))
    np.testing.assert_array_equal(smell, seen["odor_intensity"])


def test_last_obs_has_the_last_observation():
    sim, seen = walked()
    last = sim.fly.last_obs
    np.testing.assert_array_equal([last["pos"], last["rot"]], seen["fly"][[0, 2]])
    np.testing.assert_array_equal(last["contact_forces"], seen["contact_forces"])
    np.testing.assert_array_equal(last["contact_pos"][:, 0], sim.data.body("ann/LFTarsus1").xpos)


def test_the_time_of_the_last_frame_tells_whether_this_step_took_one():
    sim, _ = walked(1, enable_vision=True)
    for _ in range(5):
        seen, *_, info = sim.step([1, 1])
        assert (sim.curr_time == sim.fly._last_vision_update_time) == info["vision_updated"]
        np.testing.assert_array_equal(sim.fly._curr_visual_input, seen["vision"])


def test_geoms_can_be_hidden_from_the_eyes_at_any_time():
    sim = SingleFlySimulation(Fly(enable_vision=True), arena=FlatTerrain(ground_alpha=0))
    assert sim.reset()[0]["vision"].max(axis=2).min() < 0.9
    sim.fly._geoms_to_hide = [geom.name for geom in sim.fly.spec.geoms]
    assert sim.reset()[0]["vision"].max(axis=2).min() == 1
    sim.fly.hidden_from_eyes.append("LFTibbia")
    with pytest.raises(ValueError, match="LFTibia"):
        sim.reset()


def test_vision_can_be_turned_off_in_a_simulation():
    sim, _ = walked(1, enable_vision=True)
    sim.fly.enable_vision = False
    assert "vision" not in sim.step([1, 1])[0]


def test_an_eyes_camera_sees_what_is_on_its_side():
    arena = FlatTerrain()
    arena.spec.worldbody.add_geom(name="ball", size=(2, 0, 0), pos=(3, 6, 2), rgba=(1, 0, 0, 1))
    physics = SingleFlySimulation(Fly("ann", enable_vision=True), arena=arena).physics
    left, right = (physics.render(64, 56, f"ann/{side}Eye_cam")[28:34, 26:30] for side in "LR")
    assert (left[..., 1] < 30).any() and not (right[..., 1] < 30).any()
    assert physics.render(64, 56, "ann/LEye_cam")[0].min() == 255  # the sky is white
    assert physics.render().shape == (240, 320, 3)


def test_the_model_and_data_have_dm_controls_names():
    physics = walked(1)[0].physics
    model = physics.model
    thorax = mujoco.mj_name2id(model.ptr, mujoco.mjtObj.mjOBJ_BODY, "ann/Thorax")
    assert model.name2id("ann/Thorax", "body") == physics.name2id("ann/Thorax", 1) == thorax
    assert model.id2name(thorax, "body") == physics.id2name(thorax, "body") == "ann/Thorax"
    mujoco.mj_step(model.ptr, physics.data.ptr)
    assert physics.time() == pytest.approx(2e-3)
    with pytest.raises(ValueError, match="ann/Thorax"):
        model.name2id("ann/Torax", "body")


def test_a_camera_of_ones_own_draws_on_its_frames():
    class Marking(Camera):
        def render(self, physics, floor_height, curr_time, last_obs=None):
            frame = super().render(physics, floor_height, curr_time, last_obs)
            if frame is not None:
                frame[0, 0] = round(10 * last_obs[0]["pos"][2])
            return frame

    fly = Fly()
    sim = SingleFlySimulation(fly, Marking(fly.spec.worldbody, "camera_top", fly.name, **SMALL))
    assert sim.render()[0][0, 0].tolist() == [18] * 3
    assert sim.render() == [None]


def test_a_steady_camera_stays_above_the_floor_that_an_arena_states():
    class Raised(FlatTerrain):
        def _get_max_floor_height(self):
            return 3

    fly = Fly()
    camera = ZStabilizedCamera(fly.spec.worldbody, "camera_top", fly.name, **SMALL)
    sim = SingleFlySimulation(fly, camera, Raised())
    sim.render()
    assert sim.data.camera(camera.camera_id).xpos[2] == 3 + 8
    assert BlocksTerrain()._get_max_floor_height() == pytest.approx(0.45)


def test_a_pose_can_be_set_in_an_episode():
    sim, _ = walked()
    pose = get_preprogrammed_pose("tripod")
    sim.fly.set_pose(pose, sim.physics)
    expected = [pose[joint] for joint in sim.fly.actuated_joints]
    np.testing.assert_allclose(sim.get_observation()["joints"][0], expected, atol=1e-6)


def test_the_tutorials_loops_walk_the_fly():
    sim = SingleFlySimulation(Fly(enable_adhesion=True), [], timestep=1e-3)
    biases = get_cpg_biases("tripod")
    network = CPGNetwork(1e-3, [12] * 6, [1] * 6, 10 * (biases > 0), biases, [20] * 6)
    by_cpg = run_cpg_simulation(sim, network, PreprogrammedSteps(), 0.4, pbar=False)
    by_rules = run_rule_based_simulation(sim, RuleBasedController(1e-3), 0.4, pbar=False)
    assert len(by_cpg) == len(by_rules) == 400
    assert by_cpg[-1]["fly"][0, 0] > 3 and by_rules[-1]["fly"][0, 0] > 1


def test_flygyms_files_are_found_where_the_user_says(tmp_path, monkeypatch):
    monkeypatch.setenv("FLYGYM_PATH", str(tmp_path))
    with pytest.raises(FileNotFoundError, match="set FLYGYM_PATH"):
        get_data_path("flygym", "data")
    (tmp_path / "data").mkdir()
    assert get_data_path("flygym", "data") == tmp_path / "data"


def test_the_cells_film_has_a_frame_for_each_entry(tmp_path):
    fly = RealisticVisionFly(name="ann")
    seen, info = Simulation(fly, []).reset()
    entry = {
        "rendered_image": np.zeros((120, 320, 3), np.uint8),
        "vision_observation": seen["ann"]["vision"],
        "nn_activities": info["ann"]["nn_activities"],
    }
    visualize_vision(tmp_path / "cells.mp4", fly.retina, fly.retina_mapper, [entry] * 3, 30)
    with av.open(tmp_path / "cells.mp4") as film:
        assert len(list(film.decode(video=0))) == 3


def test_a_bar_tells_its_place_at_any_time():
    bar = flygym.MovingBarArena(lambda seconds: 90 * seconds, distance=12)
    np.testing.assert_allclose(bar.get_pos(1), (0, 12, 0), atol=1e-12)


def test_a_reset_that_takes_a_seed_is_called_only_by_visual_taxis_as_in_flygym():
    class Seeded(FlatTerrain):
        def reset(self, physics, seed=None):
            seeds.append(seed)

    seeds = []
    SingleFlySimulation(Fly(), arena=Seeded()).reset(seed=3)
    flygym.VisualTaxis(None, Seeded(), fly=Fly(enable_vision=True)).reset(seed=4)
    assert seeds == [4]


def test_what_physics_lacks_says_what_to_write():
    physics = walked(1)[0].physics
    with pytest.raises(AttributeError, match=r"call sim.step\(\)"):
        physics.step()
    with pytest.raises(TypeError, match=r"mujoco\.Renderer"):
        physics.render(scene_option=None)
