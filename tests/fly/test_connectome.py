import pickle
import runpy
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from flygym_records import recorded
from gymnasium.utils.env_checker import check_env
from matplotlib.figure import Figure

from haltere.fly import (
    Fly,
    LayerActivity,
    MovingFlyArena,
    RealisticVisionFly,
    Retina,
    RetinaMapper,
    SingleFlySimulation,
    VisionNetwork,
    VisualSystem,
)
from haltere.fly.connectome import wiring

MOTION = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "fly" / "motion.py"))
KEY = "nn_activities_arr"


def test_the_wiring_is_flyviss():
    theirs = recorded("structure.npz", "connectome")
    ours = {
        "types": wiring.TYPES,
        "type_start": wiring.STARTS,
        "tap_pair": wiring.TAP_PAIRS,
        "tap_du": wiring.TAP_SHIFTS[:, 0],
        "tap_dv": wiring.TAP_SHIFTS[:, 1],
        "ommatidium_of_column": wiring.OMMATIDIA,
    }
    for key, value in ours.items():
        np.testing.assert_array_equal(value, theirs[key], key)
    untrained = recorded("params_untrained.npz", "connectome")
    for key in "edges_sign", "edges_syn_count":
        np.testing.assert_allclose(VisionNetwork().parameters[key], untrained[key], atol=1e-6)


@pytest.mark.parametrize("threads", [1, 2])
def test_activities_are_flyviss(threads):
    network = VisionNetwork(parameters=dict(recorded("params_random.npz", "connectome")))
    movie, theirs = (recorded(f"{n}.npz", "connectome") for n in ("stimulus", "activity_random"))
    ours = np.array(list(network.play(movie["stimulus"], 0.002, num_threads=threads)))
    np.testing.assert_allclose(ours[..., theirs["sample_cells"]], theirs["sample_trace"], atol=1e-4)
    np.testing.assert_allclose(ours[-1], theirs["final"], atol=1e-4)


def test_a_step_is_the_sum_over_a_plain_list_of_synapses():
    network, rng = VisionNetwork(), np.random.default_rng(0)
    first, second = network.play(frames := rng.random((2, 721)), 0.02, fade_in=0.1)
    given, voltages = network.parameters, np.zeros((65, 43, 43))
    kinds, columns = np.nonzero(wiring.PRESENT)
    u, v = wiring.COLUMNS[columns].T + 21
    voltages[kinds, u, v] = first.activity
    drive = np.zeros_like(voltages)
    for pair, shift, count in zip(
        wiring.TAP_PAIRS, wiring.TAP_SHIFTS, wiring.TAP_COUNTS, strict=True
    ):
        weight = wiring.SIGNS[pair] * given["edges_syn_strength"][pair] * count
        drive[wiring.TARGETS[pair]] += weight * np.roll(
            voltages[wiring.SOURCES[pair]].clip(0), shift, (0, 1)
        )
    total = given["nodes_bias"][kinds] + drive[kinds, u, v] + frames[1, columns] * (kinds < 8)
    share = 0.02 / np.maximum(given["nodes_time_const"][kinds], 0.02)
    np.testing.assert_allclose(second, first.activity + share * (total - first.activity), atol=1e-5)


@pytest.mark.parametrize(("pattern", "speed"), [("edges", 16), ("bars", 25), ("gratings", 16)])
def test_each_t4_and_t5_prefers_its_direction_and_its_polarity(pattern, speed):
    index, error, other_polarity = MOTION["tuning"](VisionNetwork(), pattern, speed)
    assert index.min() >= 0.3 and error.max() <= 45
    assert pattern != "edges" or other_polarity.max() < 0.5


def test_activity_stays_bounded_for_a_minute_of_flashes_and_noise():
    rng = np.random.default_rng(0)
    movie = (rng.random(721) < rng.choice([0, 0.5, 1]) for _ in range(600))
    frames = (frame for frame in movie for _ in range(10))
    peaks = [abs(cells.activity).max() for cells in VisionNetwork().play(frames, 0.01)]
    assert len(peaks) == 6000 and max(peaks) < 10 and max(peaks[3000:]) < 1.2 * max(peaks[:3000])


def test_a_column_is_where_its_ommatidium_is():
    mapper, centres = RetinaMapper(), Retina().centres
    rows, columns = mapper.flygym_to_flyvis(centres.T)
    np.testing.assert_allclose(
        columns - 1j * rows, 16.515 * wiring.PLACES + 223.6 - 255.5j, atol=0.2
    )
    np.testing.assert_array_equal(mapper.flyvis_to_flygym(rows), centres[:, 0])


def test_activity_is_viewed_by_type():
    array = np.arange(2 * 45669.0).reshape(2, -1)
    cells = LayerActivity(array)
    assert np.shares_memory(cells.T4a, array) and cells["R2"][0, 0] == 721 and len(cells) == 65
    shapes = [cells[key].shape for key in ("Lawf1", ["T4a", "T5a"], "input", "output", slice(None))]
    assert shapes == [(2, 123), (2, 2, 721), (2, 8, 721), (2, 34, 721), (2, 45669)]
    assert (
        cells.central["R1"].tolist() == [360, 46029] and pickle.loads(pickle.dumps(cells)) == cells
    )
    assert "T4e" not in cells and not hasattr(cells, "T4e")
    with pytest.raises(ValueError, match="unknown cell type 'T4e'; did you mean"):
        cells["T4e"]


@pytest.mark.parametrize(("kind", "count"), [("T4a", 721), ("Lawf2", 123)])
def test_a_plot_has_a_hexagon_for_each_cell(kind, count):
    cells = LayerActivity(np.random.default_rng(0).random((2, 45669)))
    [hexagons] = cells.plot(kind, Figure().add_subplot()).collections
    assert len(hexagons.get_paths()) == 2 * count
    np.testing.assert_array_equal(hexagons.get_array(), cells[kind].ravel())


def test_the_task_the_fly_the_block_and_a_movie_give_the_same_activity():
    options = {"enable_adhesion": True, "head_stabilization_model": "thorax"}
    task = gymnasium.make("haltere/FlyConnectome-v0", dt=0.002)
    plain = gymnasium.make(
        "haltere/FlyTurn-v0",
        fly=Fly(enable_vision=True, **options),
        arena=MovingFlyArena(init_fly_pos=(5, 0), radius=-10),
        dt=0.002,
    )
    block = VisualSystem(plain, update_ratio=2)
    steps = [task.reset(seed=0)]
    fly = RealisticVisionFly(init_phases=task.batch.controller.phases[0], **options)
    sim = SingleFlySimulation(
        fly, arena=MovingFlyArena(init_fly_pos=(5, 0), radius=-10), timestep=1e-3
    )
    steps += [task.step([1, 1]) for _ in range(10)]
    expected = [step[0][KEY] for step in steps]
    assert all(np.shares_memory(step[-1]["nn_activities"].T4a, step[0][KEY]) for step in steps)

    own = [sim.reset(), *(sim.step([1, 1]) for _ in range(20))]
    np.testing.assert_array_equal(
        [step[0][KEY] for step in own], np.repeat(expected, 2, axis=0)[:-1]
    )
    np.testing.assert_array_equal(own[-1][4]["nn_activities"], expected[-1])
    wrapped = [block.reset(seed=0), *(block.step([1, 1]) for _ in range(10))]
    np.testing.assert_array_equal([step[0]["features"][KEY] for step in wrapped], expected)
    movie = RetinaMapper().flygym_to_flyvis([step[0]["vision"].max(axis=-1) for step in steps])
    np.testing.assert_array_equal(list(VisionNetwork().play(movie, 0.002)), expected)


@pytest.mark.filterwarnings("ignore::UserWarning")  # advice on bounds and on registration
def test_gymnasiums_checker_passes_and_a_copy_continues():
    sim = SingleFlySimulation(RealisticVisionFly(), timestep=2e-3)
    check_env(sim, skip_render_check=True)
    assert sim.observation_space[KEY].shape == (2, 45669)
    twin = pickle.loads(pickle.dumps(sim))
    np.testing.assert_array_equal(twin.step([1, 1])[0][KEY], sim.step([1, 1])[0][KEY])


def test_t4_and_t5_have_a_best_frequency():
    curves = MOTION["frequency_tuning"](VisionNetwork(), 8, 0.005)
    for curve in curves[:, :4].mean(axis=1), curves[:, 4:].mean(axis=1):
        assert MOTION["FREQUENCIES"][curve.argmax()] == 4
        assert max(curve[0], curve[4]) < 0.65 * curve.max()  # at 1 and 16 Hz


def test_flashes_have_the_known_polarities():
    assert len(MOTION["wrong_polarities"](VisionNetwork())) <= 1


def test_the_optomotor_turn_reverses_with_the_drum_and_needs_t4_and_t5():
    turning = MOTION["turning"]
    assert turning(90) > 60 and turning(-90) < -60 and abs(turning(0)) < 10
    blind = [turning(speed, MOTION["CELLS"]) for speed in (90, -90)]
    assert blind[0] == blind[1] and abs(blind[0]) < 50  # the gait's own bias on the ball


@pytest.mark.parametrize(("radius", "silenced"), [(10, ()), (-10, ()), (-10, wiring.INPUTS)])
def test_a_fly_follows_another_only_by_its_cells(radius, silenced):
    run = MOTION["steered"](MovingFlyArena(init_fly_pos=(5, 0), radius=radius), silenced, 1, 3)
    gap = max(np.linalg.norm(env.world.body_pos("leader")[0] - env.thorax.pos) for env in run)
    assert (gap < 10) == (not silenced)


def test_the_benchmarks_follower_starts_behind_its_leader():
    assert MOTION["gaps"](flies=1) < 10
