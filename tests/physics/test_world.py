"""`World`, against plain MuJoCo."""

import multiprocessing

import mujoco
import numpy as np
import pytest
from support import RAIL, ROBOT, assert_identical, plain_mujoco, spec

from haltere import World


def tumbling(num_envs=4, **options):
    world = World(spec(ROBOT), num_envs, **options)
    rng = np.random.default_rng(0)
    world.qvel[:] = rng.normal(size=world.qvel.shape)
    return world


@pytest.mark.parametrize("threads", [1, 3])
def test_each_simulation_is_what_mj_step_gives(threads):
    world = tumbling(num_threads=threads)
    references = [plain_mujoco(world, row) for row in range(4)]
    world.step(30)
    for row, (model, data) in enumerate(references):
        mujoco.mj_step(model, data, 30)
        assert_identical([world.qpos[row], world.qvel[row]], [data.qpos, data.qvel])


@pytest.mark.parametrize("read_before", [False, True])
def test_queries_describe_the_state_after_the_step(read_before):
    world = tumbling()
    if read_before:
        world.body_lin_vel("tip"), world.site_pos("nail"), world.sensor("gyro")
    world.step(7)
    model, data = plain_mujoco(world, 2)
    close = np.testing.assert_allclose
    close(world.sensor(["nail_pos", "gyro"])[2], [*data.site("nail").xpos, *data.qvel[3:6]])
    close(world.site_pos("nail")[2, 0], data.site("nail").xpos)
    close(world.joint_pos(["elbow", ".*"])[2], data.qpos[[8, 7, 9]])
    close(world.joint_vel("f.*")[2], data.joint("finger").qvel)
    for column, name in enumerate(names := ["lower", "base"]):
        close(world.body_pos(names)[2, column], data.body(name).xpos)
        close(world.body_quat(names)[2, column], data.body(name).xquat)
        for local in False, True:
            six = np.zeros(6)
            body = model.body(name).id
            mujoco.mj_objectVelocity(model, data, mujoco.mjtObj.mjOBJ_XBODY, body, six, local)
            close(world.body_ang_vel(names, local=local)[2, column], six[:3], atol=1e-12)
            close(world.body_lin_vel(names, local=local)[2, column], six[3:], atol=1e-12)


def test_reading_poses_for_the_first_time_changes_neither_motion_nor_forces():
    curious, blind = tumbling(contacts="base"), tumbling(contacts="base")
    for _ in range(3):
        curious.step(5), blind.step(5)
        curious.body_pos(".*")
        assert_identical(curious.contact_force("base"), blind.contact_force("base"))
        assert_identical(curious.sensor("acc"), blind.sensor("acc"))
    assert_identical(curious.qpos, blind.qpos)


def test_the_floor_carries_the_weight_of_each_simulation():
    world = World(
        spec(ROBOT.replace("<joint ", '<joint stiffness="50" damping="2" ')),
        2,
        contacts=["base", "tip"],
    )
    world.param("body_mass")[1, world.id("body", "base")] = 20
    world.param("opt.gravity")[1] = [1, 0, -5]
    world.forward()
    world.step(400)
    expected = [[0, 0, 10.7 * 9.81], [-20.7, 0, 20.7 * 5]]
    np.testing.assert_allclose(world.contact_force("base")[:, 0], expected, atol=0.01)
    assert not world.contact_force("tip").any()


def test_a_parameter_acts_as_if_the_model_had_been_compiled_with_it():
    world = World(spec(ROBOT), 2)
    heavy = World(spec(ROBOT.replace('mass="0.4"', 'mass="1.2"')), 1)
    upper = world.ids("body", "upper")
    for field in "body_mass", "body_inertia":
        world.set_param(field, [1], upper, 3 * world.nominal(field)[upper])
    for each in world, heavy:
        each.qvel[:, 6] = 3
        each.step(100)
    np.testing.assert_allclose(world.qpos[1], heavy.qpos[0], atol=1e-9)
    assert abs(world.qpos[0] - heavy.qpos[0]).max() > 1e-4
    world.reset([1])
    assert (world.param("body_mass") == world.model.body_mass).all()


def test_a_partial_reset_has_its_own_forces_and_leaves_the_rest():
    world, fresh = tumbling(), World(spec(ROBOT), 1)
    world.step(9)
    before = world.qpos.copy(), world.sensor("acc")
    world.reset([1, 3])
    for now, old, new in zip(
        (world.qpos, world.sensor("acc")), before, (fresh.qpos, fresh.sensor("acc")), strict=True
    ):
        assert_identical(now[[0, 2]], old[[0, 2]])
        assert_identical(now[[1, 3]], new[[0, 0]])


def test_divergence_is_reported_every_time_and_leaves_no_log_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    world = tumbling()
    for _ in range(2):
        world.qfrc_applied[2, 6] = 1e30
        faults = world.step(3)
        assert list(faults) == [2] and "diverged" in faults[2]
        assert np.isfinite(world.qpos).all() and not world.step()
    assert not list(tmp_path.iterdir())


def test_assigning_a_state_array_writes_into_it():
    world = tumbling()
    world.qvel = 0
    world.qpos = [0, 0, 5, *world.model.qpos0[3:]]
    world.step(20)
    np.testing.assert_allclose(world.qvel[:, 2], -9.81 * 0.1)


@pytest.mark.parametrize(
    ("query", "message"),
    [
        (lambda w: w.joint_pos("elbwo"), "joint 'elbwo'; did you mean 'elbow'"),
        (lambda w: w.joint_pos("root"), "unknown hinge or slide joint 'root'"),
        (lambda w: w.body_pos("*tip"), "neither a name nor a regular expression"),
        (lambda w: w.body_pos("ti"), "unknown body 'ti'"),
        (lambda w: w.id("body", ".*er"), "must match one body"),
        (lambda w: w.contact_force("tip"), "not measured"),
        (lambda w: w.reset([4]), "must lie in 0 to 3"),
        (lambda w: w.body_mass, "use world.param"),
        (lambda w: w.subtree_linvel, "only if there is a <subtreelinvel> sensor"),
    ],
)
def test_a_bad_query_says_why(query, message):
    with pytest.raises((ValueError, AttributeError), match=message):
        query(tumbling())


def _step_in_child(world):
    with pytest.raises(RuntimeError, match="after the fork"):
        world.step()


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_threaded_world_raises_after_a_fork_instead_of_hanging():
    world = tumbling(num_threads=2)
    child = multiprocessing.get_context("fork").Process(target=_step_in_child, args=(world,))
    child.start()
    child.join(30)
    child.kill()
    assert child.exitcode == 0


def test_the_first_read_of_actuator_forces_is_that_of_the_last_physics_step():
    world = World(spec(RAIL.replace("<motor ", '<position kp="100" ')), 1)
    world.ctrl = 1
    world.step(3)
    assert_identical(world.actuator_force, world.joint_force())


def test_a_state_saved_before_any_pose_was_read_restores_current_sensors():
    world = tumbling()
    world.step(5)
    state = world.get_state()
    first = world.sensor("nail_pos")
    world.set_state(state)
    assert_identical(world.sensor("nail_pos"), first)
