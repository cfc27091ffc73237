"""Users' own robot files."""

import copy
import pickle

import mujoco
import numpy as np
import pytest
from stool import FILES, LEGS, MASS, SPLAY, mjcf, write_package
from support import RAIL, ROBOT, assert_identical, idle, spec, started

from haltere import (
    ContactManager,
    Entity,
    ManagedEnvironment,
    ObservationManager,
    PositionActionManager,
    TorqueActionManager,
    World,
    terms,
)


@pytest.fixture
def folder(tmp_path):
    return write_package(tmp_path)


class Stand(ManagedEnvironment):
    def __init__(self, model, pose=None, **kwargs):
        super().__init__(model, dt=0.02, num_envs=2, **kwargs)
        self.pose = pose

    def config(self):
        self.scene.add_floor()
        self.robot = Entity(self, "trunk", free=True, pos=(0, 0, 0.28))
        self.motors = PositionActionManager(self, ".*_hip", default_pos=self.pose, kp=40, kv=1)
        self.feet = ContactManager(self, ".*_foot")
        ObservationManager(
            self, {"feet": {"fn": terms.contact_force, "params": {"contacts": self.feet}}}
        )


def assert_stands(env):
    env.reset(seed=0)
    idle(env, 75)
    assert env.feet.names == [f"{leg}_foot" for leg in LEGS]
    assert env.feet.in_contact.all()
    np.testing.assert_allclose(env.feet.forces[..., 2].sum(axis=1), MASS * 9.81, rtol=0.01)
    height = 0.25 * np.cos(SPLAY) + 0.02 * (np.cos(SPLAY) + np.sin(SPLAY))
    np.testing.assert_allclose(env.robot.pos[:, 2], height, atol=0.005)


@pytest.mark.parametrize("name", FILES)
def test_a_bare_robot_with_meshes_stands_on_its_fixed_feet(folder, name):
    assert_stands(Stand(folder / name, {"F.*": -SPLAY, "R.*": SPLAY}))


@pytest.mark.parametrize("name", FILES)
def test_a_file_saved_on_windows_gives_the_same_robot(folder, name):
    (saved := folder / f"copy of {name}").write_text(FILES[name], "utf-8-sig", newline="\r\n")
    assert_stands(Stand(str(saved), {"F.*": -SPLAY, "R.*": SPLAY}))


def test_a_keyframe_survives_the_added_free_joint(folder):
    assert_stands(Stand(folder / "robot.xml", keyframe="splayed"))


def test_a_urdfs_effort_limit_is_the_motors(folder):
    assert Stand(folder / "relative.urdf").motors.max_force.tolist() == [20] * 4


@pytest.mark.parametrize("name", FILES)
def test_a_spec_with_meshes_is_left_as_it_was_and_its_environment_pickles(folder, name):
    given = mujoco.MjSpec.from_file(str(folder / name))
    env = Stand(given, {"F.*": -SPLAY, "R.*": SPLAY})
    assert not given.actuators
    assert_stands(env)
    twin = pickle.loads(pickle.dumps(env))
    assert_identical(idle(twin, 5), idle(env, 5))


class Coast(ManagedEnvironment):
    def config(self):
        ObservationManager(self, {"x": {"fn": terms.joint_pos}})


def test_a_compiled_model_serves_if_nothing_has_to_be_added():
    model = spec(RAIL).compile()
    env = Coast(model, timestep=0.1)
    env.reset()
    assert copy.deepcopy(env).step([[1.0]])[0] == pytest.approx(0.01)
    assert model.opt.timestep == 0.01
    with pytest.raises(ValueError, match="a compiled MjModel cannot be given contact sensors"):
        World(model, contacts="cart")


def test_config_may_edit_the_spec_but_not_after_the_build():
    env = started(
        lambda env: env.scene.spec.worldbody.add_body(name="beacon", pos=(1, 2, 3)), ROBOT
    )
    assert env.world.body_pos("beacon")[0].tolist() == [[1, 2, 3]]
    with pytest.raises(RuntimeError, match=r"do that in config\(\)"):
        env.scene.add_floor()


def test_a_material_that_would_crash_mujoco_is_refused():
    with pytest.raises(ValueError, match="material 'grid' lacks an entry"):
        started(lambda env: env.scene.spec.add_material(name="grid", textures=["", "t"]), ROBOT)


def test_a_second_floor_is_refused():
    with pytest.raises(ValueError, match=r"already has a geom 'floor': leave out add_floor"):
        started(lambda env: [env.scene.add_floor(), env.scene.add_floor()], ROBOT)


def test_a_file_that_is_missing_or_broken_is_named(folder):
    with pytest.raises(FileNotFoundError, match=r"no model file at .*nowhere\.xml"):
        Stand(folder / "nowhere.xml")
    (folder / "cut.xml").write_text(mjcf()[:200])
    with pytest.raises(ValueError, match=r"cannot read .*cut\.xml"):
        Stand(folder / "cut.xml")
    (folder.parent / "meshes" / "leg.obj").unlink()
    for name in FILES:
        with pytest.raises((ValueError, FileNotFoundError), match=r"leg\.obj"):
            Stand(folder / name)


def test_a_fixed_base_is_mounted_where_asked_and_does_not_jam_its_joints(folder):
    class Mounted(ManagedEnvironment):
        def config(self):
            self.trunk = Entity(self, "trunk", pos=(1, 2, 3), quat=(1, 0, 0, 1))
            self.motors = PositionActionManager(self, kp=500, kv=20)
            ObservationManager(self, {"q": {"fn": self.motors.get_dofs_position}})

    (file := folder / "thick.urdf").write_text(FILES["relative.urdf"].replace("0.15 0", "0.05 0"))
    env = Mounted(file, dt=0.5)
    env.reset()
    np.testing.assert_allclose(env.step([[0.5] * 4])[0], 0.5, atol=0.002)
    np.testing.assert_allclose([*env.trunk.pos[0], *env.trunk.heading], [1, 2, 3, np.pi / 2])


def test_overlaps_in_the_start_pose_give_a_warning_that_names_the_cure():
    with pytest.warns(UserWarning, match="'world' and 'base' overlap by 0.06 .* another pos"):
        started(lambda env: Entity(env, "base", pos=(0, 0, 0.04)))
    folded = ROBOT.replace('"upper" pos="0 0 0.3"', '"upper" pos="0 0 0.1"')
    with pytest.warns(UserWarning, match="'base' and 'lower' overlap .* self_collision=False"):
        started(xml=folded)
    env = started(
        lambda e: [Entity(e, "base", self_collision=False), ContactManager(e, ".*")], folded
    )
    idle(env, 20)
    assert env.managers[1].in_contact[0].tolist() == [True, True, False, False, False]


def test_impossible_inertia_names_its_cure(folder):
    class Repaired(Stand):
        def config(self):
            self.scene.repair_inertia()
            super().config()

    (file := folder / "flat.urdf").write_text(
        FILES["relative.urdf"].replace('izz="0.08"', 'izz="1"')
    )
    with pytest.raises(ValueError, match=r"'trunk'.*repair_inertia\(\)"):
        Stand(file)
    assert_stands(Repaired(file, {"F.*": -SPLAY, "R.*": SPLAY}))


@pytest.mark.parametrize(
    ("option", "integrator"), [("", "IMPLICITFAST"), ('integrator="Euler"', "EULER")]
)
def test_servos_get_a_stable_integrator_unless_the_model_names_one(option, integrator):
    xml = RAIL.replace("<option", f"<option {option}")
    env = started(lambda env: PositionActionManager(env, kp=1), xml)
    assert env.world.model.opt.integrator == getattr(mujoco.mjtIntegrator, f"mjINT_{integrator}")


def test_a_copy_keeps_the_model_and_arguments_as_they_were(tmp_path):
    class Scaled(ManagedEnvironment):
        def __init__(self, model, options):
            super().__init__(model)
            TorqueActionManager(self, **options)
            ObservationManager(self, {"v": {"fn": terms.joint_vel}})

    (file := tmp_path / "rail.xml").write_text(RAIL)
    env = Scaled(file, options := {"scale": 1})
    env.reset()
    options["scale"] = 2
    file.write_text(RAIL.replace('mass="1"', 'mass="5"'))
    assert copy.deepcopy(env).step([[1]])[0] == pytest.approx(0.01)
    file.write_text(ROBOT)
    with pytest.raises(ValueError, match="file has changed"):
        copy.deepcopy(env)
