import pickle

import gymnasium
import h5py
import numpy as np
import pytest
from flygym_records import recorded

from haltere.fly import (
    BlocksTerrain,
    Camera,
    FlatTerrain,
    Fly,
    ObstacleOdorArena,
    OdorArena,
    OdorPlumeArena,
    PlumeNavigationTask,
    PreprogrammedSteps,
    SingleFlySimulation,
)

SOURCES, PEAKS = np.array([[5, 1, 0], [-3, 2, 1], [0, 9, 4]]), np.array([[1, 0], [2, 3], [0, 5]])


def smeller(**options):
    return Fly("fly", enable_olfaction=True, **options)


def test_the_readings_are_flygyms():
    theirs = recorded("standing_and_odor.json")
    sim = SingleFlySimulation(smeller(), arena=OdorArena(odor_source=[[10, 3, 1.5]]))
    start = sim.reset()[0]["odor_intensity"]
    np.testing.assert_allclose(start, theirs["reset"]["odor_intensity"], rtol=1e-4)
    for _ in range(2000):
        end = sim.step({"joints": PreprogrammedSteps().default_pose})[0]["odor_intensity"]
    np.testing.assert_allclose(end, theirs["neutral_adh0"]["odor_intensity"], rtol=0.03)


@pytest.mark.parametrize("law", [None, lambda distance: np.exp(-distance)])
def test_each_odour_is_the_sum_over_its_sources(law):
    options = {"diffuse_func": law} if law else {}
    arena = OdorArena(odor_source=SOURCES, peak_odor_intensity=PEAKS, **options)
    env = gymnasium.make_vec("haltere/FlyOdorTaxis-v0", 2, arena=arena)
    env.reset(seed=0)
    smell = env.step([[1, 0], [0, 1]])[0]["odor_intensity"]
    for row in range(2):
        places = env.world.site_pos(["fly/.Max.*", "fly/.Ant.*"])[row]
        distances = np.linalg.norm(places - SOURCES[:, None], axis=2)
        np.testing.assert_allclose(
            smell[row], PEAKS.T @ (law or np.square)(distances if law else 1 / distances), 1e-5
        )


def test_an_arenas_own_olfaction_serves_a_batch_too():
    class Ramp(FlatTerrain):
        odor_dimensions = 1

        def get_olfaction(self, sensor_pos):
            return sensor_pos[None, :, 1]

    env = gymnasium.make_vec("haltere/FlyTurn-v0", 2, fly=smeller(), arena=Ramp())
    expected = [[[0.3, -0.3, 0.0856, -0.0856]]] * 2
    np.testing.assert_allclose(env.reset()[0]["odor_intensity"], expected, atol=1e-4)


def test_obstacles_are_seen_and_solid_but_the_markers_are_neither():
    def start(**options):
        arena = ObstacleOdorArena(BlocksTerrain(), marker_size=1, **options)
        fly = smeller(enable_vision=True, enable_adhesion=True)
        env = gymnasium.make("haltere/FlyTurn-v0", fly=fly, arena=arena)
        return env, env.reset(seed=0)[0]["vision"]

    near, far = (
        start(odor_source=[[x, 0, 2]], obstacle_positions=np.zeros((0, 2))) for x in (3, 99)
    )
    np.testing.assert_array_equal(near[1], far[1])
    env, view = start(obstacle_positions=[(14, 0)], obstacle_radius=10)
    assert (view.max(axis=2) == 0).sum() > 30
    assert max(env.step([1, 1])[0]["fly"][0, 0] for _ in range(50)) < 4


class Smelly(FlatTerrain):
    def get_olfaction(self, sensor_pos):
        return sensor_pos.T[:2]


def test_an_arena_need_not_say_how_many_odours_it_has():
    sim = SingleFlySimulation(smeller(), arena=Smelly())
    smell = sim.reset()[0]["odor_intensity"]
    assert smell.shape == sim.observation_space["odor_intensity"].shape == (2, 4)
    batch = gymnasium.make("haltere/FlyTurn-v0", fly=smeller(), arena=Smelly())
    np.testing.assert_array_equal(batch.reset()[0]["odor_intensity"], smell)


def test_in_a_simulation_plain_ground_has_no_odours():
    assert SingleFlySimulation(smeller()).reset()[0]["odor_intensity"].shape == (0, 4)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: gymnasium.make("haltere/FlyTurn-v0", fly=smeller()), "FlatTerrain has no odour"),
        (lambda: OdorArena(odor_source=SOURCES), r"peak_odor_intensity .* shape \(3, any\)"),
        (lambda: OdorArena(odor_source=[1, 2, 3]), r"odor_source .* shape \(any, 3\)"),
        (lambda: PlumeNavigationTask(smeller(), OdorArena()), "must be an OdorPlumeArena"),
    ],
)
def test_a_mistake_is_named(make, message):
    with pytest.raises(ValueError, match=message):
        make()


def trace(place, seed=0, start=0.0, seconds=60):
    times = start + np.arange(0, seconds, 0.005)
    places = np.tile(np.array(place, float), (len(times), 1, 1))
    return OdorPlumeArena(seed=seed).get_olfaction_of_batch(places, times, 0 * times)[:, 0, 0]


def test_the_computed_plume_is_intermittent_seeded_and_endless():
    for start in 0, 1e6:
        met = trace((180, 80, 1), start=start) > 0.001
        assert 0.3 < met.mean() < 0.8 and (np.diff(met) & met[1:]).sum() > 100
    np.testing.assert_array_equal(trace((90, 80, 1)), trace((90, 80, 1)))
    assert abs(np.corrcoef(trace((90, 80, 1)), trace((90, 80, 1), seed=1))[0, 1]) < 0.15
    assert not trace((5, 80, 1)).any() and not trace((60, 120, 1)).any()


def test_the_wind_carries_the_plume_downstream():
    near, far = trace((100, 80, 1)), trace((114, 80, 1))
    lags = [np.corrcoef(near[:-50], far[lag : lag - 50])[0, 1] for lag in range(50)]
    assert np.argmax(lags) * 0.005 == pytest.approx(14 / 140, abs=0.006)


def test_an_episode_is_truncated_just_when_the_fly_has_left():
    fly = smeller(enable_adhesion=True, spawn_pos=(237.5, 80, 0.5))
    sim = PlumeNavigationTask(fly, OdorPlumeArena(), timestep=1e-3)
    env = gymnasium.make("haltere/FlyPlume-v0", fly=fly)
    for each in sim, env:
        each.reset(seed=0)
        truncated = False
        while not truncated:
            observation, _, terminated, truncated, _ = each.step([1, 1])
            assert truncated == (observation["fly"][0, 0] >= 240) and not terminated
            assert observation in each.observation_space
        assert not observation["odor_intensity"].any()
    assert env.batch.max_episode_steps is None


def test_the_film_shows_the_plume_where_it_is():
    arena = OdorPlumeArena()
    view = {"pos": (120, 80, 200), "fovy": np.degrees(2 * np.arctan(0.4))}
    camera = Camera(
        arena.spec.worldbody,
        "above",
        camera_parameters=view,
        window_size=(240, 160),
        play_speed_text=False,
    )
    sim = PlumeNavigationTask(smeller(), arena, cameras=[camera])
    sim.reset(seed=0)
    frame = sim.render()[0].astype(int)
    rows, columns = np.indices((160, 240)).reshape(2, -1) + 0.5
    smell = arena.get_olfaction(np.stack([columns, 160 - rows, 0 * rows], axis=1))[0]
    assert np.corrcoef((frame[..., 0] - frame[..., 2]).ravel(), np.sqrt(smell))[0, 1] > 0.9


def plume_file(folder, data, name="plume"):
    with h5py.File(folder / "plume.hdf5", "w") as file:
        file.create_dataset(name, data=data, compression="gzip")
    return folder / "plume.hdf5"


def test_a_recorded_plume_is_read_by_frame_and_cell_until_it_runs_out(tmp_path):
    frames, rows, columns = np.indices((3, 8, 10))
    path = plume_file(tmp_path, (100 * frames + 10 * rows + columns).astype(np.float16))
    arena = OdorPlumeArena(path, intensity_scale_factor=2)
    sim = pickle.loads(
        pickle.dumps(PlumeNavigationTask(smeller(spawn_pos=(1, 2, 0.5)), arena, timestep=1e-3))
    )
    assert arena.arena_size.tolist() == [5, 4]
    for _ in range(2):
        assert (sim.reset()[0]["odor_intensity"] / 2).tolist() == [[43, 33, 44, 34]]
        frames = [sim.step([0, 0])[0]["odor_intensity"][0, 0] // 200 for _ in range(14)]
        assert frames == [0] * 4 + [1] * 5 + [2] * 5
        with pytest.raises(ValueError, match=r"has run out: its 3 frames last 0\.015 s"):
            sim.step([0, 0])


@pytest.mark.parametrize(
    ("data", "name", "message"),
    [
        (np.ones((2, 3, 4)), "smoke", r"no dataset 'plume', only \['smoke'\]"),
        (np.ones((3, 4)), "plume", r"must be numbers of shape \(frames, y, x\)"),
        (np.full((2, 3, 4), np.nan), "plume", "frame 0 of .* not finite"),
    ],
)
def test_a_malformed_plume_is_named(tmp_path, data, name, message):
    with pytest.raises(ValueError, match=message):
        OdorPlumeArena(plume_file(tmp_path, data, name)).get_olfaction([[1, 1, 1]])


def test_a_missing_or_cut_file_is_named(tmp_path):
    with pytest.raises(FileNotFoundError, match="there is no plume file"):
        OdorPlumeArena(tmp_path / "plume.hdf5")
    path = plume_file(tmp_path, np.ones((2, 3, 4)))
    path.write_bytes(path.read_bytes()[:900])
    with pytest.raises(ValueError, match="cannot be read as HDF5"):
        OdorPlumeArena(path)
