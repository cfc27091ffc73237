"""Torque-speed curves, delays in seconds, and models with a `pid` or a `dcmotor`."""

import copy

import mujoco
import numpy as np
import pytest
from support import assert_identical, started

from haltere import (
    EventManager,
    ManagedEnvironment,
    ObservationManager,
    PositionActionManager,
    TorqueActionManager,
    VelocityActionManager,
    terms,
)
from haltere.inspection.description import describe
from haltere.inspection.spec_tables import spec_tables
from haltere.learn.exporting.targets import exported_targets

CURVE = {"stall_torque": 10, "no_load_speed": 5}
DC = '<dcmotor joint="x" nominal="24 10 5" '
MANAGERS = [
    (PositionActionManager, {"kp": 1e3, "kv": 1}),
    (VelocityActionManager, {"kv": 1e3}),
    (TorqueActionManager, {}),
]


def cart(actuator="", more=""):
    """One kilogram on a rail, with physics steps of 2 ms."""
    return f"""
    <mujoco>
      <option timestep="0.002" integrator="implicitfast"/>
      <worldbody>
        <body><joint name="x" type="slide" axis="1 0 0"/><geom size="0.1" mass="1"/></body>
      </worldbody>
      <actuator>{actuator}</actuator>{more}
    </mujoco>
    """


def driven(kind, actuator="", *, more="", gains=None, env=None, **options):
    def declare(task):
        task.motors = kind(task, "x", **options)
        if gains:
            params = gains | {"motors": task.motors}
            EventManager(task, {"gains": {"fn": terms.randomize_gains, "params": params}})

    return started(declare, cart(actuator, more), **env or {})


def forces_at(env, speeds, action):
    env.world.qvel[:, 0] = speeds
    env.step(np.full((env.num_envs, 1), action))
    return env.motors.get_dofs_force()[:, 0]


def path_of(env, actions):
    return [env.step(np.full((env.num_envs, 1), action))[0][0, 0] for action in actions]


def plain_path(actuator, controls):
    model = mujoco.MjModel.from_xml_string(cart(actuator))
    data, path = mujoco.MjData(model), []
    for data.ctrl[:] in controls:
        mujoco.mj_step(model, data)
        path.append(data.qpos[0])
    return path


WAVE = np.sin(np.arange(300) / 30)


@pytest.mark.parametrize("actuator", ["", '<motor joint="x" gear="-3"/>', '<pid joint="x"/>'])
@pytest.mark.parametrize(("kind", "gains"), MANAGERS)
def test_the_most_force_follows_the_data_sheet(kind, gains, actuator):
    env = driven(kind, actuator, env={"num_envs": 5}, max_force=8, **CURVE, **gains)
    forces = forces_at(env, [-2, 0, 2.5, 5, 6], 100)
    np.testing.assert_allclose(forces, [8, 8, 5, 0, -2], atol=1e-9)


def test_below_its_curve_a_motor_is_the_ideal_one():
    ideal, real = (driven(PositionActionManager, kp=5, kv=1, **curve) for curve in ({}, CURVE))
    np.testing.assert_allclose(path_of(real, WAVE), path_of(ideal, WAVE), 1e-6)


def test_at_full_voltage_the_speed_rises_exponentially_to_the_no_load_speed():
    env = driven(TorqueActionManager, env={"dt": 0.5}, **CURVE)
    env.step(np.full((3, 1), 100))
    np.testing.assert_allclose(env.world.qvel, 5 * (1 - np.exp(-1)), 2e-3)


def test_a_curve_may_be_for_only_some_joints():
    def declare(env):
        curve = {key: {"elbow": value} for key, value in CURVE.items()}
        env.motors = TorqueActionManager(env, ["shoulder", "elbow"], **curve)

    env = started(declare)
    env.step(np.full((3, 2), 20))
    np.testing.assert_allclose(env.motors.get_dofs_force(), [[20, 10]] * 3)


WORN = 'inductance="0 0.01" cogging="0.3 40 1" lugre="50 1 0.2 0.3 0.1" thermal="1 1 0 0.004 20 30"'


@pytest.mark.parametrize(
    ("kind", "actuator", "control"),
    [
        (PositionActionManager, '<pid joint="x" kp="9" kv="2" ki="5" imax="0.1"/>', [1, 0]),
        (PositionActionManager, '<pid joint="x" kp="9" ki="5" slewmax="2" gear="-3"/>', [-3, 0]),
        (PositionActionManager, '<position joint="x" kp="9" delay="0.005" nsample="3"/>', [1]),
        (VelocityActionManager, '<pid joint="x" kp="0" kv="2" gear="3"/>', [0, 3]),
        (VelocityActionManager, DC + 'input="vel ff" controller="0 0 40 3 0 24"/>', [1, 0]),
        (TorqueActionManager, DC + 'input="ff" gear="4" saturation="0.2 0 0"/>', [0.25]),
        (
            PositionActionManager,
            DC + f'input="pos vel ff" controller="30 5 2 9 1 24" gear="2" {WORN} '
            'delay="0.005" nsample="3"/>',
            [2, 0, 0],
        ),
    ],
)
def test_a_models_own_actuator_moves_as_in_plain_mujoco(kind, actuator, control):
    expected = plain_path(actuator, np.outer(WAVE, control))
    np.testing.assert_allclose(path_of(driven(kind, actuator), WAVE), expected, 1e-6, 1e-9)


@pytest.mark.parametrize(
    ("kind", "options", "own", "alike"),
    [
        (TorqueActionManager, {}, '<pid joint="x" ki="5" slewmax="1"/>', '<motor joint="x"/>'),
        (
            VelocityActionManager,
            {},
            '<pid joint="x" kp="9" kv="2" ki="5"/>',
            '<velocity joint="x" kv="2"/>',
        ),
        (
            TorqueActionManager,
            {},
            DC + f'input="pos" controller="30 5 2 9 1 2" {WORN}/>',
            DC + f'input="ff" controller="0 0 0 0 0 2" {WORN}/>',
        ),
        (
            PositionActionManager,
            {"kp": 30, "kv": 2},
            DC + 'ctrlrange="-12 12"/>',
            DC + 'input="pos" controller="30 0 2 0 0 12"/>',
        ),
        (
            PositionActionManager,
            CURVE,
            '<pid joint="x" kp="90" kv="2" ki="50" imax="0.1" slewmax="9"/>',
            DC + 'input="pos" controller="90 50 2 9 0.1 24"/>',
        ),
        (
            PositionActionManager,
            {"kp": 7},
            DC + 'input="none"/>',
            DC + 'input="none"/><position joint="x" kp="7"/>',
        ),
    ],
)
def test_an_actuator_that_is_driven_otherwise_keeps_the_rest(kind, options, own, alike):
    path = path_of(driven(kind, own, **options), WAVE)
    np.testing.assert_allclose(path, plain_path(alike, WAVE), 1e-6, 1e-9)


@pytest.mark.parametrize(
    ("attributes", "given", "curve"),
    [
        ('ctrlrange="-24 24" gear="2"', {}, (20, 2.5)),
        ('ctrlrange="-24 24"', {"stall_torque": 4}, (4, 5)),
        ("", {"stall_torque": 4}, (4, 2)),
        ("", {"no_load_speed": 10}, (20, 10)),
    ],
)
def test_a_dcmotors_curve_is_kept_unless_it_is_given(attributes, given, curve):
    env = driven(TorqueActionManager, f"{DC}{attributes}/>", **given)
    forces = forces_at(env, np.array([0, 0.5, 1]) * curve[1], 100)
    np.testing.assert_allclose(forces, np.array([1, 0.5, 0]) * curve[0], atol=1e-9)
    np.testing.assert_allclose([*env.motors.stall_torque, *env.motors.no_load_speed], curve)


def test_the_spec_says_that_a_free_voltage_gives_no_top_speed():
    assert "no top speed" in describe(driven(TorqueActionManager, DC + "/>"))["model_changes"][0]


def test_a_slewed_and_delayed_servo_starts_at_rest_in_its_pose():
    actuator = '<pid joint="x" kp="90" slewmax="0.1" gear="2"/>'
    key = '<keyframe><key name="k" ctrl="1 1"/></keyframe>'
    options = {"more": key, "env": {"keyframe": "k"}, "default_pos": 0.5, "delay_sec": 0.01}
    assert path_of(driven(PositionActionManager, actuator, **options), [0] * 9) == [0.5] * 9


@pytest.mark.parametrize("actuator", ['<pid joint="x" gear="2"/>', DC + 'gear="2"/>'])
@pytest.mark.parametrize(
    ("kind", "gains", "force"),
    [
        (PositionActionManager, {"kp": 4, "kv": 1}, 0.5 * (2 * 4 * 3 - 3 * 1 * 1)),
        (VelocityActionManager, {"kv": 4}, 0.5 * 3 * 4 * (3 - 1)),
        (TorqueActionManager, {}, 0.5 * 3),
    ],
)
def test_randomised_gains_scale_the_force(kind, gains, force, actuator):
    drawn = {"kp": (2, 2), "kv": (3, 3), "strength": (0.5, 0.5)}
    env = driven(kind, actuator, gains=drawn, **gains)
    env.reset()  # a second draw must not build on the first
    np.testing.assert_allclose(forces_at(env, 1, 3), force)
    np.testing.assert_allclose(env.motors.targets, 3)


@pytest.mark.parametrize(("kind", "gains"), MANAGERS)
def test_randomised_gains_leave_the_curve(kind, gains):
    env = driven(kind, gains={"kp": (0.5, 2), "strength": (0.5, 2)}, **CURVE, **gains)
    np.testing.assert_allclose(forces_at(env, 2.5, 100), 5)


def delays_of(env):
    """From the impulse that a unit force has given after one step of 20 ms."""
    env.step(np.ones((env.num_envs, 1)))
    return 0.02 - env.world.qvel[:, 0]


@pytest.mark.parametrize("seconds", [0, 0.002, 0.0047, 0.014, 0.02])
@pytest.mark.parametrize("actuator", ["", '<motor joint="x" delay="0.008" nsample="4"/>'])
def test_a_force_arrives_after_its_delay(seconds, actuator):
    env = driven(TorqueActionManager, actuator, env={"dt": 0.02}, delay_sec=seconds)
    np.testing.assert_allclose(delays_of(env), seconds, atol=1e-12)


def test_each_episode_draws_its_delay():
    env = driven(TorqueActionManager, env={"dt": 0.02, "num_envs": 300}, delay_sec=(0.004, 0.012))
    first = delays_of(env)
    env.reset()
    assert (delays_of(env) != first).all()
    np.testing.assert_allclose(np.quantile(first, [0, 0.5, 1]), [0.004, 0.008, 0.012], atol=6e-4)


def test_a_draw_under_one_physics_step_is_rounded_to_the_nearer_end():
    env = driven(TorqueActionManager, env={"dt": 0.02, "num_envs": 300}, delay_sec=(0, 0.002))
    delays = delays_of(env).round(9)
    assert set(delays) == {0, 0.002}
    assert delays.mean() == pytest.approx(0.001, abs=2e-4)


def test_a_lowered_delay_is_saved():
    env, twin = (driven(TorqueActionManager, env={"dt": 0.02}, delay_sec=0.01) for _ in range(2))
    env.motors.delay_sec = 0.004
    twin.set_state(env.get_state())
    twin.reset()
    np.testing.assert_allclose(delays_of(twin), 0.004)


@pytest.mark.parametrize(("kind", "gains"), MANAGERS)
def test_a_copy_continues_exactly(kind, gains):
    actuator = DC + f'input="pos" controller="30 5 2 9 1 24" gear="2" {WORN}/>'
    options = {"gains": {"strength": (0.5, 1)}, "delay_sec": (0, 0.01), **gains}
    env = driven(kind, actuator, env={"max_episode_steps": 12}, **options)
    path_of(env, WAVE[:7])
    twin = copy.deepcopy(env)
    assert path_of(twin, WAVE[:20]) == path_of(env, WAVE[:20])
    assert_identical(twin.get_state(), env.get_state())


@pytest.mark.parametrize(
    ("actuator", "options", "message"),
    [
        ("", {"stall_torque": 3}, "needs both stall_torque and no_load_speed"),
        ("", CURVE | {"no_load_speed": 0}, "no_load_speed must be above 0"),
        ('<position joint="x" timeconst="0.1"/>', CURVE, "filters its control"),
        ("", {"delay_sec": -1}, "delay_sec must be at least 0"),
        ("", {"delay_sec": (0.02, 0.01)}, "delay_sec must be finite"),
        ("", {"delay_sec": 0.001}, "from one physics step, 0.002 s"),
        ("", {"delay_sec": 20}, "at most 1,000"),
    ],
)
def test_a_bad_motor_is_refused(actuator, options, message):
    with pytest.raises(ValueError, match=message):
        driven(TorqueActionManager, actuator, **options)


def test_a_delay_cannot_outgrow_its_history():
    with pytest.raises(ValueError, match="cannot rise above the"):
        driven(TorqueActionManager, delay_sec=0.01).motors.delay_sec = 0, 0.02


def test_a_compiled_model_without_a_history_is_refused_a_delay():
    class Compiled(ManagedEnvironment):
        def config(self):
            TorqueActionManager(self, delay_sec=0.01)
            ObservationManager(self, {"q": {"fn": terms.joint_pos}})

    with pytest.raises(ValueError, match="be given a delay for 'x'"):
        Compiled(mujoco.MjModel.from_xml_string(cart('<motor joint="x"/>')))


def test_the_spec_shows_the_curve_and_the_delay():
    spec = describe(driven(TorqueActionManager, delay_sec=(0, 0.01), **CURVE)) | {"name": "task"}
    [table] = [table for table in spec_tables(spec) if table.title == "Motors"]
    assert table.filled()[1] == ["x", "10", "5", "0 to 0.01"]


def test_an_export_has_the_gains_as_the_joint_feels_them():
    actuator = '<pid joint="x" kp="9" kv="2" ki="5" gear="2"/>'
    targets = exported_targets(driven(PositionActionManager, actuator, delay_sec=(0, 0.01)))[1]
    assert [targets[key].tolist() for key in ("kp", "kv", "ki")] == [[36], [8], [20]]


def test_an_export_accepts_a_torque_motor_of_random_strength():
    env = driven(TorqueActionManager, gains={"strength": (0.5, 1)}, scale=3, **CURVE)
    assert exported_targets(env)[1]["scale"].tolist() == [3]
