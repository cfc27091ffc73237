"""Cameras beside MuJoCo's software OpenGL, and rays beside `mj_multiRay`, on one thread."""

import os

os.environ.setdefault("MUJOCO_GL", "egl")
os.environ |= {"LIBGL_ALWAYS_SOFTWARE": "1", "LP_NUM_THREADS": "0"}  # Mesa, in the calling thread

import mujoco
import numpy as np
from harness import finish, median_ratio, microseconds, report, take_turns

from haltere.physics.cameras import Camera
from haltere.physics.rays import Caster, Rays
from haltere.physics.world import World
from haltere.robots.reach import MODEL as ARM

NUM_ENVS, SIDE, RAYS = 64, 64, 4096
KINDS = ["sphere", "capsule", "ellipsoid", "cylinder", "box"]


def scattered(count: int) -> mujoco.MjSpec:
    """Primitives strewn over a floor, one to four square metres, and a camera among them."""
    random, spec = np.random.default_rng(0), mujoco.MjSpec()
    body = spec.worldbody
    body.add_geom(type=mujoco.mjtGeom.mjGEOM_PLANE, size=(0, 0, 1))
    body.add_camera(name="eye", pos=(0, 0, 1.2), xyaxes=(0, -1, 0, 0.2, 0, 1), fovy=70)
    for i in range(count):
        body.add_geom(
            type=getattr(mujoco.mjtGeom, f"mjGEOM_{KINDS[i % len(KINDS)].upper()}"),
            size=random.uniform(0.1, 0.3, 3),
            pos=(*random.uniform(-1, 1, 2) * count**0.5, 0.3),
            quat=random.normal(size=4),
        )
    return spec


def against_opengl() -> None:
    world = World(ARM, NUM_ENVS, num_threads=1)
    ours, lone = (Camera(w, "eye", width=SIDE, height=SIDE) for w in (world, World(ARM)))
    model = mujoco.MjModel.from_xml_path(str(ARM))
    # Spare OpenGL all that our camera does not do by default.
    model.vis.quality.offsamples = 0
    model.vis.global_.offwidth = model.vis.global_.offheight = SIDE
    data = mujoco.MjData(model)
    mujoco.mj_forward(model, data)
    with mujoco.Renderer(model, SIDE, SIDE) as renderer:
        renderer.scene.flags[mujoco.mjtRndFlag.mjRND_SHADOW] = 0
        renderer.scene.flags[mujoco.mjtRndFlag.mjRND_REFLECTION] = 0

        def opengl() -> None:
            renderer.update_scene(data, "eye")
            renderer.render()

        batch, one, theirs = take_turns([ours.rgb, lone.rgb, opengl], calls=3, rounds=40)
    detail = (
        f"{microseconds(batch, NUM_ENVS)} ({microseconds(one)} for one env alone) against "
        f"{microseconds(theirs)} an image; neither has shadows or anti-aliasing"
    )
    work = f"{SIDE}×{SIDE} camera of Reach-v0, {NUM_ENVS} env, over software OpenGL"
    report(work, NUM_ENVS * median_ratio(theirs, batch), "{:.1f}×", detail, least=20)


def against_multi_ray() -> None:
    world = World(scattered(40), num_threads=1)
    model, data = world.model, mujoco.MjData(world.model)
    mujoco.mj_forward(model, data)
    directions = np.random.default_rng(1).normal(size=(RAYS, 3))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    caster, rays = Caster(world), Rays(directions)
    pos, mat = np.array([[0, 0, 1.0]]), np.eye(3)[None]
    geom, distance = np.empty(RAYS, np.int32), np.empty(RAYS)

    def multi_ray() -> None:
        arguments = None, True, -1, geom, distance, None, RAYS, mujoco.mjMAXVAL
        mujoco.mj_multiRay(model, data, pos[0], directions.ravel(), *arguments)

    ours, theirs = take_turns([lambda: caster.cast(rays, pos, mat), multi_ray], calls=5, rounds=60)
    if (caster.cast(rays, pos, mat).geom[0] == geom).mean() < 0.999:
        raise SystemExit("the two casters disagree")
    work = f"{RAYS:,} rays all round against 40 primitives, 1 env, over mj_multiRay"
    detail = f"{microseconds(ours)} against {microseconds(theirs)} a cast"
    report(work, median_ratio(theirs, ours), "{:.1f}×", detail, least=5)


def many_shapes() -> None:
    cameras = [Camera(World(scattered(n), NUM_ENVS, num_threads=1), "eye") for n in (40, 1000)]
    few, many = take_turns([camera.rgb for camera in cameras], calls=1, rounds=60)
    work = f"{SIDE}×{SIDE} camera among 1,000 shapes, time over that among 40"
    detail = f"{microseconds(many, NUM_ENVS)} against {microseconds(few, NUM_ENVS)} an image"
    report(work, median_ratio(many, few), "{:.1f}×", detail, most=5)


if __name__ == "__main__":
    against_opengl()
    against_multi_ray()
    many_shapes()
    finish()
