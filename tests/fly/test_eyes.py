import av
import gymnasium
import mujoco
import numpy as np
import pytest
from flygym_records import recorded

from haltere.fly import (
    Camera,
    FlatTerrain,
    Fly,
    MovingBarArena,
    MovingObjArena,
    PreprogrammedSteps,
    Retina,
    Simulation,
    SingleFlySimulation,
    Tethered,
    VisualTaxis,
    save_video_with_vision_insets,
    visualize_visual_input,
)

STAND = {"joints": PreprogrammedSteps().default_pose}
RETINA = Retina()


def with_ball(arena=None, pos=(5, 3, 1.5), rgba=(0, 0, 0, 1)):
    arena = arena or FlatTerrain()
    arena.spec.worldbody.add_geom(name="ball", size=(1, 0, 0), pos=pos, rgba=rgba)
    return arena


def dark(observation):
    return observation["vision"].max(axis=-1) < 0.15


def test_the_lattice_and_the_lens_are_flygyms():
    theirs = recorded("ommatidia.npz")
    assert (RETINA.ommatidia_id_map == theirs["id_map"]).mean() > 0.999
    np.testing.assert_array_equal(RETINA.pale_type_mask, theirs["pale_mask"])
    cosines = (RETINA.directions * theirs["direction_camera_frame"]).sum(axis=1)
    assert np.degrees(np.arccos(cosines.min())) < 0.15
    rows, columns = np.indices((512, 450))
    bent = RETINA.correct_fisheye(np.stack([rows + 1, columns + 1, rows], axis=-1))
    assert (
        bent[..., :2] - 1 == np.stack([theirs["src_row"], theirs["src_col"]], -1)
    ).mean() > 0.998


def test_a_picture_becomes_flygyms_reading_and_a_reading_a_picture():
    theirs = recorded("vision_frame.npz")
    reading = RETINA.raw_image_to_hex_pxls(theirs["fisheye_rgb"][0])
    np.testing.assert_allclose(reading, theirs["vision"][0], atol=0.02)
    grey = RETINA.hex_pxls_to_human_readable(reading.max(axis=1), color_8bit=True)
    again = RETINA.raw_image_to_hex_pxls(np.repeat(grey[..., None], 3, axis=2))
    np.testing.assert_allclose(again, reading, atol=1 / 255)


def test_the_recorded_scene_looks_as_it_does_to_flygym():
    theirs = recorded("vision_frame.npz")["vision"]
    observation, _ = SingleFlySimulation(Fly(enable_vision=True), arena=with_ball()).reset()
    ours = observation["vision"]
    assert np.corrcoef(ours.max(axis=2).ravel(), theirs.max(axis=2).ravel())[0, 1] > 0.99
    np.testing.assert_array_equal(ours > 0, (theirs > 0) & (ours.max(axis=2, keepdims=True) > 0))
    differing = dark(observation) != dark({"vision": theirs})
    assert differing.sum() <= 3 and (theirs.max(axis=2)[differing] < 0.3).all()


@pytest.mark.parametrize("rays", [1, 4, 7])
def test_an_ommatidium_reads_the_share_of_its_rays_that_mujoco_finds_clear(rays):
    fly = Fly("fly", enable_vision=True, rays_per_ommatidium=rays, spawn_orientation=(0.2, 0.1, 1))
    sim = SingleFlySimulation(fly, arena=with_ball(Tethered(), (4, 1, 2)))
    sim.model.geom_rgba[1:, 3] = 0  # the fly's own body
    seen, eye = sim.reset()[0]["vision"][1].max(axis=1), sim.data.site("fly/REye_view")
    ball, sphere = sim.data.geom("ball"), mujoco.mjtGeom.mjGEOM_SPHERE
    aims = RETINA.rays(rays).reshape(-1, 3) @ eye.xmat.reshape(3, 3).T
    clear = [
        mujoco.mju_rayGeom(ball.xpos, ball.xmat, [1, 0, 0], eye.xpos, a, sphere) < 0 for a in aims
    ]
    np.testing.assert_allclose(seen, np.reshape(clear, (721, rays)).mean(axis=1), atol=1e-6)
    assert (seen == 0).sum() > 5


@pytest.mark.parametrize("alpha", [0.15, 0.6, 1])
def test_eyes_see_the_white_sky_through_a_transparent_ball(alpha):
    arena = with_ball(Tethered(), pos=(0, 3, 3), rgba=(0, 0, 0, alpha))
    vision = SingleFlySimulation(Fly(enable_vision=True), arena=arena).reset()[0]["vision"]
    opaque = with_ball(Tethered(), pos=(0, 3, 3))
    behind = SingleFlySimulation(Fly(enable_vision=True), arena=opaque).reset()[0]["vision"]
    covered = behind.max(axis=-1) == 0
    assert covered.sum() > 10
    np.testing.assert_allclose(vision.max(axis=-1)[covered], (1 - alpha) ** 2, atol=1e-6)


def test_only_yellow_ommatidia_see_green_and_only_pale_ones_blue():
    sim = SingleFlySimulation(Fly(enable_vision=True), arena=with_ball(pos=(1.5, 2, 2.5)))
    ball = dark(sim.reset()[0])[0]
    for colour, blind in (
        ((0, 1, 0, 1), RETINA.pale_type_mask),
        ((0, 0, 1, 1), ~RETINA.pale_type_mask),
    ):
        sim.physics.named.model.geom_rgba["ball"] = colour
        np.testing.assert_array_equal(dark(sim.reset()[0])[0], ball & blind)


@pytest.mark.parametrize(("rate", "steps"), [(500, [20, 40, 60]), (300, [34, 67])])
def test_a_frame_is_held_until_the_next_is_due(rate, steps):
    sim = SingleFlySimulation(Fly(enable_vision=True, vision_refresh_rate=rate))
    results = [sim.reset(), *(sim.step(STAND) for _ in range(70))]
    assert [i for i, result in enumerate(results) if result[-1]["vision_updated"]] == [0, *steps]
    frames = np.array([result[0]["vision"] for result in results])
    assert (np.flatnonzero(np.diff(frames, axis=0).any(axis=(1, 2, 3))) + 1).tolist() == steps


def test_the_raw_pictures_give_the_reading():
    fly = Fly(enable_vision=True, render_raw_vision=True, rays_per_ommatidium=32)
    observation, info = SingleFlySimulation(fly, arena=with_ball()).reset()
    assert info["raw_vision"].shape == (2, 512, 450, 3)
    readings = np.array([RETINA.raw_image_to_hex_pxls(eye) for eye in info["raw_vision"]])
    assert abs(readings - observation["vision"]).mean() < 0.002


def test_a_fly_sees_its_own_legs_and_another_fly():
    def view(*others, **options):
        flies = [Fly("fly", enable_vision=True, **options), *others]
        return Simulation(flies, arena=Tethered()).reset()[0]["fly"]["vision"].max(axis=2) < 1

    alone, watched = view(), view(Fly(spawn_pos=(1, 4, 0.5))) & ~view()
    assert alone.sum() > 10 and (alone != view(init_pose="tripod")).any()
    assert watched[0].sum() > 20 and not watched[1].any()


def test_a_batchs_eyes_agree_on_any_threads_and_see_a_colour_change_later():
    seen = []
    for threads in 1, 2:
        options = {"fly": Fly(enable_vision=True), "arena": with_ball(), "num_threads": threads}
        env = gymnasium.make_vec("haltere/FlyTurn-v0", 3, **options)
        env.reset(seed=0)
        before = env.step(np.ones((3, 2)))[0]
        env.world.param("geom_rgba")[1, env.world.id("geom", "ball")] = 1
        after = env.step(np.ones((3, 2)))[0]
        lost = (dark(before).sum(axis=(1, 2)) - dark(after).sum(axis=(1, 2))).tolist()
        assert lost[1] > 5 > max(lost[0], lost[2])
        seen.append([before["vision"], after["vision"]])
    np.testing.assert_array_equal(*seen)


def test_the_arenas_hooks_hide_a_thing_from_the_eyes_alone():
    class Shy(FlatTerrain):
        def pre_visual_render_hook(self, physics):
            physics.named.model.geom_rgba["ball", 3] = 0

        def post_visual_render_hook(self, physics):
            physics.named.model.geom_rgba["ball", 3] = 1

    sim = SingleFlySimulation(Fly(enable_vision=True), arena=with_ball(Shy()))
    assert not dark(sim.reset()[0]).any() and sim.model.geom("ball").rgba[3] == 1


def test_a_bar_is_seen_at_its_azimuth_and_width():
    arena = MovingBarArena(lambda t: 30 + 3000 * t, distance=1000, visual_angle=(20, 60))
    env = gymnasium.make("haltere/FlyTurn-v0", fly=Fly(enable_vision=True), arena=arena)
    env.reset()
    azimuths = 63.07 - np.degrees(np.arctan2(RETINA.directions[:, 0], -RETINA.directions[:, 2]))
    for expected in 60, 90, 120:
        cover = (1 - env.step([0, 0])[0]["vision"][0].max(axis=1)) * (
            abs(RETINA.directions[:, 1]) < 0.1
        )
        assert np.average(azimuths, weights=cover) == pytest.approx(expected, abs=1.5)
        assert np.sqrt(12 * np.cov(azimuths, aweights=cover, ddof=0)) == pytest.approx(20, abs=2)


@pytest.mark.parametrize(("direction", "side"), [("right", -1), ("left", 1)])
def test_the_ball_follows_its_velocity(direction, side):
    times = np.arange(0.5, 30_000) * 1e-4
    aims = np.stack([np.ones_like(times), side * 2 * np.cos(3 * times)], axis=1)
    end = np.array([5, 0]) + (10e-4 * aims / np.linalg.norm(aims, axis=1, keepdims=True)).sum(
        axis=0
    )
    poses = MovingObjArena(move_direction=direction).get_poses(np.array([3.0]), np.zeros(1))
    np.testing.assert_allclose(poses["object"], [[*end, 1]], atol=1e-4)


def test_visual_taxis_observes_azimuth_elevation_and_size_as_its_batched_task_does():
    env = gymnasium.make("haltere/FlyVisualTaxis-v0")
    fly = Fly(enable_vision=True, enable_adhesion=True)
    sim = VisualTaxis(None, MovingObjArena(), fly=fly, timestep=1e-3)
    assert sim.observation_space == env.observation_space == gymnasium.spaces.Box(0, 1, (2, 3))
    first, info = env.reset(seed=0)
    np.testing.assert_array_equal(sim.reset(init_phases=env.batch.controller.phases[0])[0], first)
    assert first[0, 0] > 0.85 and first[1, 0] < 0.15 and (first[:, 1] > 0.5).all() and info == {}
    for _ in range(6):
        ours, expected = sim.step([1, 1]), env.step([1, 1])
        np.testing.assert_array_equal(ours[0], expected[0])
        assert ours[1:] == (0, False, False, {})
    assert not ours[0][0].any() and ours[0][1, 2] > 0.01  # it has gone to the right
    np.testing.assert_allclose(sim.arena.ball_pos, sim.physics.named.data.xpos["object"])


def test_a_standing_fly_does_not_take_its_legs_for_an_object():
    env = gymnasium.make("haltere/FlyVisualTaxis-v0", arena=FlatTerrain())
    env.reset(seed=0)
    assert not any(env.step([0, 0])[0].any() for _ in range(4))


def test_the_video_has_the_eyes_view_beneath_it(tmp_path):
    fly = Fly(enable_vision=True)
    camera = Camera(fly.spec.worldbody, "camera_top", window_size=(320, 100), play_speed=1)
    sim = VisualTaxis(camera, MovingObjArena(), fly=fly, timestep=1e-3)
    sim.reset(), sim.step([1, 1]), sim.step([1, 1])
    save_video_with_vision_insets(sim, camera, tmp_path / "eyes.mp4", sim.visual_inputs_hist)
    with av.open(str(tmp_path / "eyes.mp4")) as video:
        frames = np.array([frame.to_ndarray(format="gray") for frame in video.decode(video=0)])
    assert frames.shape == (3, 256, 320) and (frames[:, 110:] < 30).any(axis=(1, 2)).all()
    with pytest.raises(ValueError, match="4 frames, but there are 0 readings"):
        save_video_with_vision_insets(sim, camera, tmp_path / "eyes.mp4", [])


def test_a_task_that_needs_eyes_says_so():
    with pytest.raises(ValueError, match="enable_vision=True"):
        gymnasium.make("haltere/FlyVisualTaxis-v0", fly=Fly())


def test_the_update_mask_is_what_info_said_since_the_reset():
    fly = Fly(enable_vision=True, vision_refresh_rate=300)
    with pytest.raises(ValueError, match="in a Simulation"):
        fly.vision_update_mask  # noqa: B018
    sim = SingleFlySimulation(fly, timestep=1e-3)
    for steps in 7, 11:
        sim.reset()
        said = [sim.step(STAND)[4]["vision_updated"] for _ in range(steps)]
        assert fly.vision_update_mask.tolist() == said
    assert np.flatnonzero(said).tolist() == [3, 6, 9]


def test_the_eyes_film_has_each_new_frame_raw_above_and_read_below(tmp_path):
    fly, path = Fly(enable_vision=True, render_raw_vision=True), tmp_path / "new" / "eyes.mp4"
    sim = SingleFlySimulation(fly, arena=with_ball(rgba=(1, 0, 0, 1)), timestep=1e-3)
    steps = [sim.step(STAND) for _ in range(5)]
    seen, raw = [step[0]["vision"] for step in steps], [step[4]["raw_vision"] for step in steps]
    visualize_visual_input(fly.retina, path, seen, raw, fly.vision_update_mask)
    with av.open(str(path)) as video:
        assert video.streams.video[0].average_rate == 50
        _, last = (frame.to_ndarray(format="rgb24").astype(int) for frame in video.decode(video=0))
    assert abs(last[:512] - np.hstack(raw[3])).mean() < 3
    rows, columns = RETINA.centres.astype(int).T
    assert abs(last[512 + rows, columns, 0] - 255 * seen[3][0].max(axis=1)).max() < 12
    with pytest.raises(ValueError, match="there are 5, 4 and 5"):
        visualize_visual_input(fly.retina, path, seen, raw[1:], fly.vision_update_mask)
    with pytest.raises(ValueError, match="no frame"):
        visualize_visual_input(fly.retina, path, seen, raw, [False] * 5)
