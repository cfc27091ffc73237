"""Contacts by part and foot terms give the CPU's numbers on Warp's CPU device."""

import numpy as np
from support import idle, started
from walkers import walker

from haltere import ContactManager, Entity, PositionActionManager, VelocityCommandManager, terms


def readings(device):
    def declare(env):
        env.scene.add_floor()
        env.robot = Entity(env, "hull", pos=(0, 0, 0.42), quat=(1, 0.002, 0, 0))
        env.motors = PositionActionManager(env, kp=20, kv=0.5)
        env.command = VelocityCommandManager(env, {"lin_vel_x": (1, 1)})
        env.feet = ContactManager(env, geoms=".tip")
        env.legs = ContactManager(env, subtrees=".a")

    env = started(declare, walker(), dt=0.01, device=device)
    idle(env, 4)
    gait = {"period": 0.08, "phases": [0, 0.5, 0.5, 0], "command": env.command}
    values = {
        "forces": env.feet.forces / 100,
        "legs": env.legs.peak_force_norms / 100,
        "positions": env.legs.positions,
        "velocities": env.feet.velocities,
        "momentum": env.robot.angular_momentum,
        "slide": terms.feet_slide(env, env.feet),
        "clearance": terms.feet_clearance(env.feet, 0.1),
        "swing": terms.feet_swing_height(env.feet)(0.1),
        "landing": terms.soft_landing(env.feet) / 100,
        "phase": terms.gait_phase(env.feet, **gait),
        "arc": terms.gait_height(env.feet, **gait, target_height=0.1),
        "posture": terms.posture_by_speed(env.motors, env.command, 0.01, 0.02),
    }
    return {name: np.asarray(value) for name, value in values.items()}


def test_foot_terms_are_the_cpus():
    cpu, device = readings("cpu"), readings("warp-cpu")
    assert cpu["forces"].any()
    for name in cpu:
        np.testing.assert_allclose(device[name], cpu[name], atol=2e-3, err_msg=name)
