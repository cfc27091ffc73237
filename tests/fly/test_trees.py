"""Arenas and flies that are built with dm_control's mjcf, as FlyGym teaches."""

import copy
import pickle
import sys
import warnings
from types import SimpleNamespace

import mujoco
import numpy as np
import pytest

from haltere.fly import (
    BaseArena,
    Camera,
    FlatTerrain,
    Fly,
    FlyTurn,
    HybridTurningController,
    ObstacleOdorArena,
    PhysicsCamera,
    PreprogrammedSteps,
    SingleFlySimulation,
)

with warnings.catch_warnings(action="ignore"):
    from dm_control import mjcf

STAND = {"joints": PreprogrammedSteps().default_pose}
TETRAHEDRON = b"v 0 0 0\nv 1 0 0\nv 0 1 0\nv 0 0 1\nf 1 3 2\nf 1 2 4\nf 1 4 3\nf 2 3 4\n"


class Yard(BaseArena):
    """It never calls the base's `__init__`."""

    def __init__(self):
        self.root_element = mjcf.RootElement()
        world = self.root_element.worldbody
        world.add("geom", type="plane", size=(50, 50, 1), conaffinity=0)
        self.ball = world.add("body", mocap=True, pos=(9, 0, 2))
        self.skin = self.ball.add("geom", size=(1,), rgba=(0, 0, 0, 1))

    def step(self, dt, physics):
        physics.bind(self.ball).mocap_pos[1] += 10 * dt


def model_of(arena=None, fly=None):
    return SingleFlySimulation(fly or Fly("ann"), [], arena).model


def assert_same(one, other):
    for field in dir(mujoco.MjModel):
        if (
            isinstance(value := getattr(one, field), np.ndarray)
            and "name" not in field
            and field[0] != "_"
        ):
            np.testing.assert_allclose(value, getattr(other, field), 0, 1e-12, err_msg=field)


def test_a_fly_walks_in_an_arena_that_is_only_a_tree():
    sim = HybridTurningController(Fly(enable_adhesion=True), arena=Yard(), timestep=1e-3)
    sim.reset(seed=0)
    x, _, z = [sim.step([1, 1]) for _ in range(300)][-1][0]["fly"][0]
    assert x > 2 and z == pytest.approx(1.1, abs=0.15)
    np.testing.assert_allclose(sim.physics.bind(sim.arena.ball).xpos, (9, 3, 2))


def test_asking_for_the_trees_changes_nothing():
    def pair():
        return FlatTerrain(), Fly("ann", enable_adhesion=True, enable_vision=True)

    arena, fly = pair()
    assert isinstance(arena.root_element, mjcf.RootElement)
    for tree in arena.root_element, fly.model:  # an edit, so that the model comes from the tree
        tree.custom.add("text", name="note", data="")
        tree.find("text", "note").remove()
        tree.model = "edited"
    assert_same(model_of(arena, fly), model_of(*pair()))


def test_an_arena_compiles_as_dm_control_compiles_it():
    arena = Yard()
    tree = arena.root_element
    tree.default.geom.rgba = 1, 0, 0, 1
    tree.asset.add("mesh", name="rock", file=mjcf.Asset(TETRAHEDRON, ".obj"), scale=(2, 2, 2))
    tree.worldbody.add("geom", name="rock", type="mesh", mesh="rock", euler=(0.3, 0.4, 0.5))
    prop = mjcf.RootElement(model="prop")
    post = prop.worldbody.add("geom", name="post", type="capsule", size=(0.1, 1))
    tree.worldbody.add("site", pos=(5, 5, 1)).attach(prop).add("joint", name="spin")
    sim = SingleFlySimulation(Fly("ann"), [], arena)
    tree.compiler.set_attributes(angle="radian", eulerseq="XYZ")  # which FlyGym's fly brings
    theirs = mjcf.Physics.from_mjcf_model(tree)
    for element in tree.find("geom", "rock"), post, arena.skin:
        for field in "xpos", "xmat", "size", "rgba":
            ours = getattr(sim.physics.bind(element), field)
            np.testing.assert_allclose(ours, getattr(theirs.bind(element), field), atol=1e-12)


def test_a_proboscis_joint_is_added_through_the_flys_tree():
    fly = Fly("ann")
    rostrum = fly.model.find("body", "Rostrum")
    joint = rostrum.add("joint", name="lick", axis=(0, 1, 0), range=(-0.1, 1.2), damping=1)
    fly.model.actuator.add("position", name="lick", joint=joint, kp=100)
    fly.actuated_joints.append("lick")
    sim = SingleFlySimulation(fly, [], timestep=1e-3)
    for _ in range(100):
        sim.step({"joints": [*STAND["joints"], 1.0]})
    assert sim.physics.bind(joint).qpos == pytest.approx(1, abs=0.01)
    assert sim.model.joint("ann/lick").range.tolist() == [-0.1, 1.2]


def test_a_model_can_be_attached_to_a_fly():
    fly = Fly("ann")
    pack = mjcf.RootElement(model="pack")
    load = pack.worldbody.add("geom", size=(0.1,), mass=2e-4, contype=0, conaffinity=0)
    fly.model.find("body", "Thorax").add("site", pos=(0, 0, 0.7)).attach(pack)
    sim = SingleFlySimulation(fly, [])
    assert sim.model.body_mass.sum() == pytest.approx(model_of().body_mass.sum() + 2e-4)
    above = sim.physics.bind(load).xpos - sim.physics.bind(fly.thorax).xpos
    np.testing.assert_allclose(above, (0, 0, 0.7), atol=1e-12)


def test_edits_to_the_spec_and_the_tree_all_count_in_any_order():
    arena = FlatTerrain()
    first_spec = arena.spec
    early = first_spec.worldbody.add_geom(size=(1, 0, 0), pos=(9, 0, 0), euler=(0.1, 0.2, 0.3))
    quat = model_of(arena).geom_quat[1].copy()
    tree = arena.root_element
    pole = tree.worldbody.add("body", name="pole", euler=(0, 0, 1))
    assert arena.spec.body("pole") is not None
    arena.spec.body("pole").add_geom(name="flag", size=(2, 0, 0), pos=(0, 20, 0))
    arena.spec.body("pole").quat = 0, 1, 0, 0
    arena.spec.option.iterations = 7
    assert arena.root_element is tree and tree.find("geom", "flag").parent is pole
    pole.pos = 0, 0, 30
    early.rgba = 0, 1, 0, 1
    first_spec.delete(first_spec.lights[1])
    sim = SingleFlySimulation(Fly("ann"), [], arena)
    np.testing.assert_allclose(sim.data.geom("flag").xpos, (0, -20, 30), atol=1e-12)
    assert sim.physics.bind(early).rgba.tolist() == [0, 1, 0, 1]
    np.testing.assert_allclose(sim.physics.bind(early).quat, quat)
    assert (sim.model.nlight, sim.model.opt.iterations) == (1, 7)


def test_a_flys_options_reach_the_simulation():
    fly = Fly()
    fly.model.option.noslip_iterations = 3
    fly.model.visual.map.zfar = 77
    model = model_of(fly=fly)
    assert (model.opt.noslip_iterations, model.vis.map.zfar) == (3, 77)


def test_an_arena_may_take_over_the_tree_of_another():
    class Walled(BaseArena):
        def __init__(self, terrain):
            self.terrain = terrain
            self.root_element = terrain.root_element
            self.root_element.worldbody.add("geom", name="wall", size=(1,), pos=(9, 0, 0))

    arena = copy.deepcopy(Walled(FlatTerrain()))
    sim = SingleFlySimulation(Fly(), [], arena)
    ground = arena.terrain.root_element.find("geom", "ground")
    assert sim.physics.bind(ground).element_id == sim.model.geom("ground").id
    assert sim.model.geom("wall").pos[0] == 9


def test_our_arenas_build_on_a_tree():
    model = model_of(ObstacleOdorArena(Yard()))
    assert model.nmocap == 1 and model.geom("obstacle_0").pos[0] == 7.5


def test_a_batched_task_takes_a_tree():
    arena = FlatTerrain()
    arena.root_element.worldbody.add("geom", name="wall", type="box", size=(1, 9, 9), pos=(4, 0, 0))
    env = FlyTurn(arena=arena, num_envs=2)
    env.reset(seed=0)
    assert [env.step(np.ones((2, 2))) for _ in range(40)][-1][0]["fly"][:, 0, 0].max() < 3


@pytest.mark.parametrize("copied", [copy.deepcopy, lambda each: pickle.loads(pickle.dumps(each))])
def test_a_copy_of_a_simulation_moves_its_own_elements(copied):
    arena = Yard()
    arena.lamp = arena.root_element.visual.headlight
    camera = Camera(arena.root_element.worldbody, "camera_top", window_size=(16, 16))
    sim = SingleFlySimulation(Fly(), camera, arena, timestep=1e-3)
    sim.step(STAND)
    twin = copied(sim)
    twin.step(STAND)
    places = [each.physics.bind(each.arena.ball).xpos[1] for each in (sim, twin)]
    assert places == pytest.approx([0.01, 0.02])
    assert twin.arena.skin.parent is twin.arena.ball
    assert twin.arena.lamp is twin.arena.root_element.visual.headlight
    assert twin.render()[0].shape == (16, 16, 3)


def test_a_geom_named_as_a_sensor_is_not_solid_as_in_flygym():
    arena = Yard()
    arena.root_element.worldbody.add("geom", name="odor_sensor", size=(3,))
    sim = SingleFlySimulation(Fly(), [], arena)
    assert sim.model.geom("odor_sensor").id not in sim.data.contact.geom


def test_an_arena_chooses_its_lights():
    class Dim(FlatTerrain):
        def init_lights(self):
            self.root_element.worldbody.add("light", diffuse=(0.25, 0.25, 0.25))

    model = model_of(Dim())
    assert model.light_diffuse.tolist() == [[0.25] * 3]
    assert model.mat_texid[model.geom("ground").matid].max() == 0


def test_the_simple_variant_lets_a_subclass_add_the_neck():
    fly = Fly("ann", xml_variant="seqik_simple", head_stabilization_model="thorax")
    own = {"name": "joint_Head", "class": "nmf", "axis": "0 1 0", "damping": "3"}
    fly.model.find("body", "Head").add("joint", **own)
    sim = SingleFlySimulation(fly, [])
    sim.physics.bind(fly.actuators + fly.neck_actuators).ctrl = np.arange(44)
    assert sim.data.actuator("ann/joint_Head").ctrl == 43
    assert sim.model.joint("ann/joint_Head").damping == 3


def test_a_cameras_matrix_is_dm_controls():
    arena = Yard()
    eye = arena.root_element.worldbody.add("camera", name="eye", pos=(9, -9, 3), zaxis=(0, -1, 0))
    eye.fovy = 60
    physics = SingleFlySimulation(Fly(), [], arena).physics
    x, y, z = PhysicsCamera(physics, 60, 80, "eye").matrix @ [9, 0, 2, 1]
    ball = physics.render(60, 80, "eye", segmentation=True)[..., 0]
    rows, columns = np.nonzero(ball == physics.bind(arena.skin).element_id)
    assert (x / z, y / z) == pytest.approx((columns.mean(), rows.mean()), abs=0.3)
    depth = physics.render(60, 80, 0, depth=True)[round(y / z), round(x / z)]
    assert depth == pytest.approx(8, abs=0.05)


def test_without_dm_control_the_error_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "dm_control", None)
    with pytest.raises(ImportError, match=r"haltere\[flygym\]"):
        _ = Fly().model


def test_an_arena_without_a_model_is_told_what_to_do():
    class Empty(BaseArena):
        def __init__(self):
            pass

    with pytest.raises(ValueError, match=r"super\(\).__init__\(\), or set root_element"):
        model_of(Empty())


def pickled(thing):
    return pickle.loads(pickle.dumps(thing))


@pytest.mark.parametrize("copied", [lambda each: each, copy.deepcopy, pickled])
@pytest.mark.parametrize("way", ["tree", "spec", "both"])
def test_an_arena_may_name_a_flys_parts(way, copied):
    arena = FlatTerrain()
    if way == "spec":
        arena.spec.add_pair(geomname1="ann/LFTarsus5", geomname2="ground")
    else:
        arena.root_element.contact.add("pair", geom1="ann/LFTarsus5", geom2="ground")
        arena.root_element.worldbody.add("camera", mode="targetbody", target="ann/Thorax")
    if way == "both":
        arena.spec.geom("ground").rgba = 1, 0, 0, 1
    model = model_of(copied(arena))
    assert {model.pair_geom1[0], model.pair_geom2[0]} == {0, model.geom("ann/LFTarsus5").id}


def test_an_element_that_names_something_absent_is_refused():
    fly = Fly("ann")
    fly.model.actuator.add("position", name="nod", joint="joint_Head")
    with pytest.raises(ValueError, match=r"actuators \(nod\).*monitored_joints"):
        model_of(fly=fly)
    arena = FlatTerrain()
    arena.spec.add_pair(geomname1="bob/LFTarsus5", geomname2="ground")
    with pytest.raises(ValueError, match=r"the arena names .* pairs"):
        model_of(arena)


def test_a_spec_in_degrees_keeps_its_angles():
    def arena():
        made = FlatTerrain()
        made.spec = mujoco.MjSpec.from_string(
            """<mujoco><worldbody><body name="door" pos="9 0 2" euler="10 20 30">
            <joint range="-30 30"/><geom name="camshaft" size="1"/></body></worldbody></mujoco>"""
        )
        return made

    edited = arena()
    edited.root_element.model = "edited"
    assert_same(model_of(edited), model_of(arena()))


def test_a_pickle_keeps_the_angles_of_an_attached_spec():
    arena, prop = FlatTerrain(), mujoco.MjSpec()
    body = prop.worldbody.add_body(name="door", pos=(9, 0, 0), euler=(0, 0, 90))
    body.add_geom(size=(1, 0, 0))
    body.add_joint(range=(-30, 30))
    arena.spec.attach(prop, prefix="prop/", frame=arena.spec.worldbody.add_frame())
    assert_same(model_of(pickled(arena)), model_of(arena))
    with pytest.raises(ValueError, match="cannot read a model with a <frame>"):
        _ = arena.root_element


def test_a_spec_may_change_an_actuators_law_or_a_bodys_name_once_there_is_a_tree():
    fly, arena = Fly("ann"), FlatTerrain()
    fly.model.model = "ann"
    fly.spec.actuator("joint_LFTibia").gainprm[0] = 3
    arena.root_element.worldbody.add("body", name="old").add("geom", name="skin", size=(0.1,))
    arena.spec.body("old").name = "new"
    model = model_of(arena, fly)
    assert model.actuator("ann/joint_LFTibia").gainprm[0] == 3
    assert model.geom("skin").bodyid == model.body("new").id


@pytest.mark.parametrize("copied", [copy.deepcopy, pickled])
def test_a_copys_elements_have_the_attributes_that_were_written(copied):
    arena = Yard()
    arena.post = arena.root_element.worldbody.add("geom", size=(1,), pos=(0, 0, 0), euler=(0, 0, 1))
    arena.gone = arena.root_element.worldbody.add("site")
    arena.gone.remove()
    twin = copied(arena)
    twin.post.pos[0] += 9
    twin.post.euler[2] += 1
    bound = SingleFlySimulation(Fly(), [], twin).physics.bind(twin.post)
    np.testing.assert_allclose([*bound.pos, *bound.quat], [9, 0, 0, np.cos(1), 0, 0, np.sin(1)])


def test_a_deep_copy_finds_elements_in_any_holder():
    tree, spec = Yard(), FlatTerrain()
    tree.held = SimpleNamespace(ball=tree.ball)
    spec.held = SimpleNamespace(hills=spec.spec.add_hfield(name="hills"))
    tree, spec = copy.deepcopy((tree, spec))
    assert tree.held.ball is tree.ball and spec.held.hills is spec.spec.hfield("hills")


def test_bound_fields_have_dm_controls_shapes():
    arena = Yard()
    tree = arena.root_element
    bodies = [tree.worldbody.add("body", name=name, pos=(20, 0, 9)) for name in "ab"]
    geoms = [body.add("geom", size=(1,)) for body in bodies]
    joints = [body.add("joint", type="ball") for body in bodies]
    sensors = [tree.sensor.add("framepos", objtype="body", objname=name) for name in "ab"]
    motors = [tree.actuator.add("motor", joint=joint) for joint in joints]
    ours, theirs = SingleFlySimulation(Fly(), [], arena).physics, mjcf.Physics.from_mjcf_model(tree)
    asked = (bodies, "mass"), (bodies, "xquat"), (geoms, "quat"), (joints, "qpos"), (motors, "ctrl")
    for elements, field in *asked, (sensors, "sensordata"):
        for some in elements, elements[0]:
            shapes = [np.shape(getattr(each.bind(some), field)) for each in (ours, theirs)]
            assert shapes[0] == shapes[1], field
    assert np.shape(ours.named.model.body_mass["a"]) == ()
    assert np.array(ours.named.data.xpos).shape == (ours.model.nbody, 3)
