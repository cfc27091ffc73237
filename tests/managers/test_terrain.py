import mujoco
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode
from support import ROBOT, Declared, assert_identical, idle, plain_mujoco, spec, started

from haltere import ContactManager, Entity, EventManager, TerminationManager, terms
from haltere.managers.terrain import TerrainManager
from haltere.physics.model.scene import Scene
from haltere.terms.terminations import off_terrain

SMALL = {"num_levels": 4, "tile_size": 3, "resolution": 0.1, "start_level": 1}


def hiking(manager=TerrainManager, **options):
    def declare(env):
        env.robot = Entity(env, "base", pos=(0, 0, 0.12))
        env.terrain = manager(env, env.robot, **SMALL | options)
        left = {"fn": off_terrain, "params": {"terrain": env.terrain}, "time_out": True}
        fell = {"fn": terms.bad_orientation, "params": {"entity": env.robot}}
        TerminationManager(env, {"left": left, "fell": fell})

    return declare


def carry(env, distances):
    """Hold each robot in the air, this far along x from its tile's centre."""
    env.world.qpos[:, 0] = env.terrain.origins[:, 0] + distances
    env.world.qpos[:, 2] = 3


def test_robots_start_just_above_their_tiles():
    env = started(hiking(start_level=(0, 3), platform=1.4), num_envs=200)
    terrain = env.terrain
    tiles = np.stack([terrain.levels, terrain.kinds], axis=1)
    assert len(np.unique(tiles, axis=0)) == 4 * 6
    np.testing.assert_allclose(env.robot.pos[:, :2], 3 * tiles + 1.5)
    np.testing.assert_allclose(env.robot.pos - terrain.origins, [[0, 0, 0.12]] * 200)
    assert not any(plain_mujoco(env.world, row)[1].ncon for row in range(0, 200, 5))
    idle(env, 60)
    np.testing.assert_allclose(env.robot.pos[:, 2] - terrain.origins[:, 2], 0.1, atol=2e-3)


def test_reset_events_see_the_robot_on_its_tile():
    seen = []

    def declare(env):
        look = {"fn": lambda envs_idx: seen.append(env.world.body_pos("base")[:, 0])}
        EventManager(env, {"look": look})
        hiking()(env)

    env = started(declare)
    assert_identical(seen[-1], env.robot.pos)


def test_heights_count_from_the_ground_only_if_given_the_terrain():
    env = started(hiking(kinds=["slope_down"]))
    robot, terrain = env.robot, env.terrain
    np.testing.assert_allclose(terms.entity_height(robot), 0.12 + 0.2 * 0.75)
    np.testing.assert_allclose(terms.entity_height(robot, terrain=terrain), 0.12)
    np.testing.assert_allclose(terms.base_height(robot, 0.1, terrain=terrain), 0.02**2)
    assert terms.base_height_below_minimum(robot, 0.2, terrain=terrain).all()
    assert not terms.base_height_below_minimum(robot, 0.2).any()


def test_leaving_the_tiles_truncates():
    env = started(hiking(), num_envs=6)
    env.world.qpos[:, :2] = [(-0.1, 1), (12.1, 1), (1, -0.1), (1, 18.1), (0.1, 0.1), (11.9, 17.9)]
    env.world.qpos[:, 2] = 3
    _, _, terminated, truncated, _ = idle(env)
    assert truncated.tolist() == [True] * 4 + [False] * 2 and not terminated.any()


@pytest.mark.parametrize("mode", AutoresetMode)
def test_the_level_follows_the_episode_as_it_ended(mode):
    env = started(hiking(), num_envs=5, max_episode_steps=1, autoreset_mode=mode)
    carry(env, [1.6, 1.0, 0.4, 1.6, 1.4])
    env.world.qpos[3, 3:7] = 0, 1, 0, 0  # far, but on its back
    env.world.qvel[4, 0] = 15  # only one more step would take it far enough
    idle(env)
    assert env.terrain.levels.tolist() == [2, 1, 0, 0, 1]
    if mode is AutoresetMode.NEXT_STEP:
        idle(env)
    elif mode is AutoresetMode.DISABLED:
        env.reset()
    assert env.terrain.levels.tolist() == (env.robot.pos[:, 0] // 3).tolist() == [2, 1, 0, 0, 1]


def test_levels_stop_at_both_ends():
    env = started(hiking(), num_envs=2, max_episode_steps=1, autoreset_mode="SameStep")
    for _ in range(4):
        carry(env, [1.6, 0])
        idle(env)
    assert env.terrain.levels.tolist() == [3, 0]


@pytest.mark.parametrize(
    "disturb",
    [
        lambda env: env.eval(),
        lambda env: setattr(env.terrain, "curriculum", False),
        lambda env: env.world.qvel.fill(np.nan),
        lambda env: (env.reset(), carry(env, 1.0)),
    ],
    ids=["eval", "off", "fault", "cut short"],
)
def test_what_leaves_the_level_alone(disturb):
    env = started(hiking(), max_episode_steps=1)
    carry(env, [1.6, 0, 1.6])
    disturb(env)
    assert idle(env)[3].all()
    assert env.terrain.levels.tolist() == [1, 1, 1]


def test_a_set_level_is_the_next_episodes_and_a_seed_forgets_it():
    env = started(hiking(), max_episode_steps=1, autoreset_mode="SameStep")
    env.terrain.set_levels([3, 2], [0, 2])
    idle(env)
    assert (env.robot.pos[:, 0] // 3).tolist() == [3, 0, 2]
    env.reset(seed=[None, 7, 7])
    assert env.terrain.levels.tolist() == [3, 1, 1]
    assert_identical(env.robot.pos[1], env.robot.pos[2])


def test_the_state_holds_the_levels_and_the_settings():
    env, other = started(hiking()), started(hiking())
    env.terrain.set_levels([3, 0, 2])
    env.terrain.curriculum, env.terrain.start_level = False, (2, 3)
    other.set_state(env.get_state())
    assert_identical(other.reset(), env.reset())
    assert other.terrain.levels.tolist() == [3, 0, 2]
    assert (other.terrain.curriculum, other.terrain.start_level) == (False, (2, 3))
    with pytest.raises(ValueError, match=r"does not fit.*from 0 to 1"):
        started(hiking(num_levels=2)).set_state(env.get_state())


def test_a_subclass_may_judge_otherwise():
    class Generous(TerrainManager):
        def judge(self, envs_idx):
            return np.full(len(envs_idx), 2)

    env = started(hiking(Generous), max_episode_steps=1)
    idle(env)
    assert env.terrain.levels.tolist() == [3, 3, 3]


@pytest.mark.parametrize("levels", [4, -1, 1.5, [1, 2], "hard"])
def test_bad_levels_are_refused(levels):
    env = started(hiking())
    with pytest.raises(ValueError, match="levels"):
        env.terrain.set_levels(levels)
    assert env.terrain.levels.tolist() == [1, 1, 1]


@pytest.mark.parametrize(
    ("declare", "message"),
    [
        (hiking(levels=3), "did you mean 'num_levels'"),
        (hiking(start_level=4), "start_level must be a whole number from 0 to 3"),
        (hiking(start_level=(2, 1)), "start_level must be a whole number from 2 to 3"),
        (hiking(demote_distance=2), "demote_distance must be at most 1.5"),
        (hiking(curriculum="off"), "curriculum must be True or False"),
        (lambda env: TerrainManager(env, "base"), "must be the robot's Entity"),
        (lambda env: TerrainManager(env, Entity(env, "world"), **SMALL), "no free base"),
        (lambda env: (hiking()(env), hiking()(env)), "one TerrainManager"),
        (
            lambda env: (hiking()(env), env.scene.spec.worldbody.add_geom(type=0, size=(0, 0, 1))),
            "add no floor after",
        ),
    ],
)
def test_a_mistake_is_named(declare, message):
    with pytest.raises(ValueError, match=message):
        Declared(declare, ROBOT)


def test_a_compiled_model_cannot_take_terrain():
    with pytest.raises(ValueError, match="a compiled MjModel cannot have its floor replaced"):
        Scene(spec(ROBOT).compile()).replace_floor("terrain")


PUCK = """<mujoco><asset><material name="terrain"/></asset><worldbody>{floor}
  <body name="base" pos="0 0 {z}"><freejoint/><geom size="0.1" condim="1" friction="0.3"/></body>
</worldbody></mujoco>"""


def flat(env):
    TerrainManager(env, Entity(env, "base"), kinds=["flat"], num_levels=1)


@pytest.mark.parametrize(
    ("declare", "floor", "z"),
    [
        (lambda env: env.scene.add_floor(), "", 0.1),
        (flat, '<geom type="plane" size="0 0 1" pos="0 0 -1"/>', -0.9),
    ],
)
def test_a_robot_that_leaves_friction_to_its_floor_starts_on_ours_and_grips_it(declare, floor, z):
    env = started(declare, PUCK.format(floor=floor, z=z), dt=0.1)
    np.testing.assert_allclose(env.world.qpos[:, 2], 0.1)
    env.world.qvel[:, 0] = 1
    idle(env, 5)
    np.testing.assert_allclose(env.world.qvel[:, 0], 5 / 7, atol=0.02)  # a ball, once it rolls
    assert plain_mujoco(env.world, 0)[1].contact.friction[0, 0] == 0.3


def test_a_box_that_serves_as_the_floor_is_refused():
    box = '<geom name="slab" type="box" size="50 50 1" pos="0 0 -1"/>'
    with pytest.raises(ValueError, match="the box 'slab' is a floor"):
        started(flat, PUCK.format(floor=box, z=0.1))


def on_boxes(env):
    hiking(kinds=["stairs_up", "stones", "slope_down"], platform=1, stone_size=0.2)(env)
    env.feet = ContactManager(env, "base", against="world")
    slip = {"fn": terms.randomize_friction, "params": {"bodies": "base", "range": (0.2, 0.4)}}
    EventManager(env, {"slip": slip})


@pytest.fixture(scope="module")
def boxed():
    env = Declared(on_boxes, ROBOT, num_envs=8)
    env.reset(seed=0)
    assert set(env.terrain.kinds) == {0, 1, 2}
    idle(env, 80)
    return env


def test_boxes_carry_a_robots_weight_as_the_world(boxed):
    forces = boxed.world.contact_force("base", "world")
    np.testing.assert_allclose(forces[:, 0, 2], 10.7 * 9.81, rtol=0.02)


def test_a_random_friction_holds_on_boxes(boxed):
    drawn = boxed.world.varied("geom_friction")[:, boxed.world.id("geom", "box"), 0]
    for row in range(8):
        assert set(plain_mujoco(boxed.world, row)[1].contact.friction[:, 0]) == {drawn[row]}


def test_a_height_scan_sees_boxes_where_height_at_has_them(boxed):
    scan = terms.height_scan(boxed.robot, size=(2.06, 0), spacing=0.103, max_distance=2)
    points = boxed.robot.pos[:, None, :2] + np.linspace((-1.03, 0), (1.03, 0), 21)
    wanted = boxed.robot.pos[:, 2:] - boxed.terrain.height_at(points)
    np.testing.assert_allclose(scan, wanted, atol=1e-3)


def test_a_saved_state_continues_on_boxes(boxed):
    other = Declared(on_boxes, ROBOT, num_envs=8)
    other.set_state(boxed.get_state())
    assert_identical(idle(other, 3)[0], idle(boxed, 3)[0])


def test_only_a_base_below_the_stones_is_in_a_pit():
    env = started(on_boxes, num_envs=4)
    stairs, stones = (1.5, 1.5), (1.5, 4.5)
    env.world.qpos[:, :3] = [(*stairs, -0.1), (*stones, -0.1), (*stones, 0.1), (-1, 4.5, 0.1)]
    assert terms.in_pit(env.terrain).tolist() == [False, True, False, False]


def test_a_sensor_that_would_miss_the_boxes_is_refused():
    def declare(env):
        on_boxes(env)
        env.scene.spec.add_sensor(
            type=mujoco.mjtSensor.mjSENS_CONTACT,
            objtype=mujoco.mjtObj.mjOBJ_GEOM,
            objname="floor",
            intprm=(1, 0, 1),
        )

    with pytest.raises(ValueError, match="'floor' would leave out the terrain's boxes"):
        Declared(declare, ROBOT)
