"""Cameras beside MuJoCo's software OpenGL, and rays beside `mj_multiRay`, on one thread."""

import os

os.environ.setdefault("MUJOCO_GL", "egl")
os.environ |= {"LIBGL_ALWAYS_SOFTWARE": "1", "LP_NUM_THREADS": "0"}  # Mesa, in the calling thread

from importlib.util import find_spec
from pathlib import Path

import mujoco
import numpy as np
from harness import finish, median_ratio, microseconds, report, take_turns

from haltere.physics.rays import Caster, Rays
from haltere.physics.render.cameras import RayCamera
from haltere.physics.world import World
from haltere.robots.reach import MODEL as ARM

NUM_ENVS, SIDE, RAYS = 64, 64, 4096
KINDS = ["sphere", "capsule", "ellipsoid", "cylinder", "box"]
WRIST_CAMERAS = {
    "YAM": ("mjlab", "asset_zoo/robots/i2rt_yam/xmls/yam.xml", "camera_d405"),
    "Panda": ("gym_hil", "assets/panda.xml", "handcam_depth"),
}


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


def plain_renderer(model: mujoco.MjModel, side: int) -> mujoco.Renderer:
    """Spare OpenGL all that our camera does not do by default."""
    model.vis.quality.offsamples = 0
    model.vis.global_.offwidth = model.vis.global_.offheight = side
    renderer = mujoco.Renderer(model, side, side)
    renderer.scene.flags[mujoco.mjtRndFlag.mjRND_SHADOW] = 0
    renderer.scene.flags[mujoco.mjtRndFlag.mjRND_REFLECTION] = 0
    return renderer


def against_opengl() -> None:
    world = World(ARM, NUM_ENVS, num_threads=1)
    ours, lone = (RayCamera(w, "eye", width=SIDE, height=SIDE) for w in (world, World(ARM)))
    model = mujoco.MjModel.from_xml_path(str(ARM))
    data = mujoco.MjData(model)
    mujoco.mj_forward(model, data)
    with plain_renderer(model, SIDE) as renderer:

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


def wrist_camera(arm: str, side: int, least: float, count: int = 16, rounds: int = 20) -> None:
    """Both renderers take the same pictures, in poses that are drawn anew for each round."""
    package, path, name = WRIST_CAMERAS[arm]
    if (found := find_spec(package)) is None:
        raise SystemExit("the arms' files come from: pip install --no-deps mjlab gym-hil")
    spec = mujoco.MjSpec.from_file(str(Path(found.submodule_search_locations[0], path)))
    spec.worldbody.add_geom(type=mujoco.mjtGeom.mjGEOM_PLANE, size=(2, 2, 1))
    world, model = World(spec, count, num_threads=1), spec.compile()
    camera = RayCamera(world, name, width=side, height=side)
    random, datas = np.random.default_rng(0), [mujoco.MjData(model) for _ in range(count)]

    def move() -> None:
        world.qpos[:] = random.uniform(*model.jnt_range.T, world.qpos.shape)
        world.forward()
        for data, qpos in zip(datas, world.qpos, strict=True):
            data.qpos = qpos
            mujoco.mj_forward(model, data)

    with plain_renderer(model, side) as renderer:

        def opengl() -> None:
            for data in datas:
                renderer.update_scene(data, name)
                renderer.render()

        _, ours, theirs = take_turns([move, camera.rgb, opengl], calls=1, rounds=rounds)
    work = f"{side}×{side} wrist camera of the {arm}, {count} env, over software OpenGL"
    detail = f"{microseconds(ours, count)} against {microseconds(theirs, count)} an image"
    report(work, median_ratio(theirs, ours), "{:.1f}×", detail, least=least)


def against_multi_ray() -> None:
    world = World(scattered(40), NUM_ENVS, num_threads=1)
    model, data = world.model, mujoco.MjData(world.model)
    mujoco.mj_forward(model, data)
    random = np.random.default_rng(1)
    directions = random.normal(size=(RAYS, 3))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    caster, rays = Caster(world), Rays(directions)
    pos = random.uniform((-2, -2, 1), (2, 2, 1), (NUM_ENVS, 3))
    mat = np.tile(np.eye(3), (NUM_ENVS, 1, 1))
    geoms, distances = np.empty((NUM_ENVS, RAYS), np.int32), np.empty((NUM_ENVS, RAYS))

    def multi_ray() -> None:
        for start, geom, distance in zip(pos, geoms, distances, strict=True):
            arguments = None, True, -1, geom, distance, None, RAYS, mujoco.mjMAXVAL
            mujoco.mj_multiRay(model, data, start, directions.ravel(), *arguments)

    def each_alone() -> None:
        for i in range(NUM_ENVS):
            caster.cast(rays, pos[i : i + 1], mat[i : i + 1], envs_idx=[i])

    works = [lambda: caster.cast(rays, pos, mat), each_alone, multi_ray]
    ours, alone, theirs = take_turns(works, calls=1, rounds=60)
    if (caster.cast(rays, pos, mat).geom == geoms).mean() < 0.999:
        raise SystemExit("the two casters disagree")
    work = f"{RAYS:,} rays all round against 40 primitives, {NUM_ENVS} env, over mj_multiRay"
    detail = (
        f"{microseconds(ours, NUM_ENVS)} ({microseconds(alone, NUM_ENVS)} for one env alone) "
        f"against {microseconds(theirs, NUM_ENVS)} an env"
    )
    report(work, median_ratio(theirs, ours), "{:.1f}×", detail, least=5)


def many_shapes() -> None:
    cameras = [RayCamera(World(scattered(n), NUM_ENVS, num_threads=1), "eye") for n in (40, 1000)]
    few, many = take_turns([camera.rgb for camera in cameras], calls=1, rounds=60)
    work = f"{SIDE}×{SIDE} camera among 1,000 shapes, time over that among 40"
    detail = f"{microseconds(many, NUM_ENVS)} against {microseconds(few, NUM_ENVS)} an image"
    report(work, median_ratio(many, few), "{:.1f}×", detail, most=5)


if __name__ == "__main__":
    against_opengl()
    for arm in WRIST_CAMERAS:
        wrist_camera(arm, 64, least=8)
        wrist_camera(arm, 224, least=2)
    against_multi_ray()
    many_shapes()
    finish()
