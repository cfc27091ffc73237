"""A copy of a fly, an arena or a simulation is the same one."""

import copy
import gzip
import pickle
from pathlib import Path

import gymnasium
import h5py
import mujoco
import numpy as np
import pytest
from stored.flies import FLIES

from haltere.fly import (
    FlatTerrain,
    Fly,
    HybridTurningController,
    MovingObjArena,
    OdorPlumeArena,
    SingleFlySimulation,
)


def pickled(thing):
    return pickle.loads(pickle.dumps(thing))


copies = pytest.mark.parametrize("copied", [copy.copy, copy.deepcopy, pickled])


def edited():
    arena = FlatTerrain()
    arena.wall = arena.spec.worldbody.add_geom(size=(1 / 3, 0, 0), pos=(4, np.pi, 0))
    arena.spec.add_mesh(name="rock", uservert=np.random.default_rng(0).random(12))
    arena.spec.add_texture(name="dots", type=0, width=2, height=2).data = bytes(range(12))
    fly = Fly("ann", enable_adhesion=True)
    fly.spec.body("Thorax").mass *= 1 + 1 / 7
    fly.parts = {"hairs": [fly.spec.body("Head").add_site(pos=(0, 0, 1 / 3))]}
    fly.spawn_pos = (1, 2, 0.5)
    return fly, arena


@copies
def test_a_copy_compiles_to_the_same_model(copied):
    fly, arena = edited()
    ours = SingleFlySimulation(copied(fly), [], copied(arena)).model
    theirs = SingleFlySimulation(fly, [], arena).model
    for field in dir(mujoco.MjModel):
        if isinstance(value := getattr(ours, field), np.ndarray):
            np.testing.assert_array_equal(value, getattr(theirs, field), err_msg=field)


@copies
def test_an_attribute_that_is_an_element_is_the_copys_own(copied):
    fly, arena = edited()
    twin, its_arena = copied(fly), copied(arena)
    its_arena.wall.pos[0] = 8
    physics = SingleFlySimulation(twin, [], its_arena).physics
    assert (physics.bind(its_arena.wall).xpos[0], arena.wall.pos[0]) == (8, 4)
    assert physics.bind(twin.parts["hairs"][0]).pos[2] == 1 / 3


def test_a_registered_task_has_the_edits():
    fly, arena = edited()
    entry = gymnasium.spec("haltere/FlyTurn-v0")
    registered = copy.deepcopy(entry)
    registered.kwargs |= {"fly": fly, "arena": arena}
    model = gymnasium.make(registered).unwrapped.batch.world.model
    assert np.pi in model.geom_pos[:, 1]
    assert model.body("ann/Thorax").mass == fly.thorax.mass


class Pushed(Fly):
    def post_init(self, sim):
        super().post_init(sim)
        self.steps = 0
        self.force = sim.physics.bind(self.thorax).xfrc_applied

    def pre_step(self, action, sim):
        super().pre_step(action, sim)
        self.steps += 1
        self.force[1] = 20 * (self.steps > 10)


class Tugged(MovingObjArena):
    ball = None

    def step(self, dt, physics):
        self.ball = self.ball or physics.bind(self.object_body)
        self.ball.mocap_pos[2] = 7


@copies
def test_a_copy_of_a_simulation_goes_on_with_its_subclasses_attributes(copied):
    sim = HybridTurningController(Pushed(enable_adhesion=True), arena=Tugged(), timestep=1e-3)
    for _ in range(15):
        sim.step([1, 1])
    twin = copied(sim)
    for each in sim, twin:
        for _ in range(8):
            each.step([1, 1])
    np.testing.assert_array_equal(twin.data.qpos, sim.data.qpos)
    assert (twin.fly.steps, twin.data.mocap_pos[0, 2]) == (23, 7)
    twin.fly.force[0] = 1
    assert twin.data.xfrc_applied[:, 0].any() and not sim.data.xfrc_applied[:, 0].any()


@copies
def test_a_recorded_plume_is_copied(copied, tmp_path):
    with h5py.File(tmp_path / "plume.hdf5", "w") as file:
        file["plume"] = np.full((2, 4, 4), 0.5)
    arena = copied(OdorPlumeArena(tmp_path / "plume.hdf5"))
    assert arena.get_olfaction(np.ones((1, 3))).tolist() == [[0.5]]


@pytest.mark.parametrize("name", FLIES)
def test_a_state_of_the_first_release_opens(name):
    file = Path(__file__).parents[1] / "stored" / "flies.pickle.gz"
    stored = pickle.loads(gzip.decompress(file.read_bytes()))[name]
    env = FLIES[name]()
    env.reset(seed=1)
    env.set_state(stored["state"])
    rig = env.rigs["ann"] if name == "simulation" else env.rig
    for key in "joints", "fly", "vision", "odor_intensity":
        reading = rig.readings[key]().reshape(stored["observation"][key].shape)
        np.testing.assert_allclose(reading, stored["observation"][key], atol=1e-4)
