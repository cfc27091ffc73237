"""What makes any model worth looking at: a viewpoint, and a floor and light if it has none."""

import math

import mujoco
import numpy as np

from haltere._util.checks import Array
from haltere.physics.rays import Source
from haltere.physics.rays.layout import (
    AIM,
    ALPHA,
    AMBIENT,
    COLOUR,
    DIFFUSE,
    DIRECTIONAL,
    FLAT,
    HFIELD,
    KIND,
    LIGHT,
    LOOK,
    PLANE,
    REPEAT,
    TEXTURE,
    UNIFORM,
)
from haltere.physics.rays.scenery import Scenery
from haltere.physics.rays.source import frozen

FOVY = 38.0  # degrees
_AZIMUTH, _ELEVATION = 120.0, -14.0  # degrees, where the model leaves MuJoCo's own as they are
_FLOOR = (0.7, 0.74, 0.78)
_CHECKER = np.array([255, 228, 228, 255], np.uint8)
# The sun, which casts the shadows; the sky; and a light at the camera. Directions are in the world.
_AIMS = ((-0.25, 0.5, -0.83), (0.35, -0.2, -0.915), (0, 0, -1))
_DIFFUSE = ((0.52, 0.49, 0.42), (0.17, 0.2, 0.25), (0.3, 0.3, 0.3))
_AMBIENT = 0.32


class Staging:
    """A model's presentation. It follows from the model alone, so a state has just one picture.

    Attributes:
        size: The radius of what is in view.
    """

    def __init__(self, model: mujoco.MjModel, geoms: Array, aspect: float, *, tiles: bool) -> None:
        data = mujoco.MjData(model)
        mujoco.mj_kinematics(model, data)
        self._texels: Array | None = None
        self._unlit = not model.nlight
        self._ground = np.isin(model.geom_type, (PLANE, HFIELD))
        solids = geoms[~self._ground[geoms]]
        self._tiled = self._ground & tiles
        self._floor_height = None
        self._followed = roaming_body(model)
        swung = _swung(model, data, solids) if self._followed is None else np.zeros((0, 3))
        if len(solids) and not self._ground[geoms].any():
            self._floor_height = float(
                np.vstack([_corners(model, data, solids), swung])[:, 2].min()
            )

        subject = solids if len(solids) else geoms[model.geom_type[geoms] == HFIELD]
        own = solids[model.body_rootid[model.geom_bodyid[solids]] == self._followed]
        points = _corners(model, data, own if len(own) else subject)
        if self._floor_height is not None or not (swung[:, 2] < 0).any():
            points = np.vstack([points, swung])
        if not len(points):
            points = model.stat.center + model.stat.extent * np.array([[-0.5] * 3, [0.5] * 3])
        centre = (points.min(axis=0) + points.max(axis=0)) / 2
        self.size = float(np.linalg.norm(points - centre, axis=1).max())
        self._axes = _view_axes(model)
        slope = math.tan(math.radians(FOVY) / 2)
        if self._followed is None:
            # Just far enough for every corner, with room for what moves.
            x, y, z = ((points - centre) @ self._axes).T
            fitted = (z + 1.15 * np.maximum(abs(x) / aspect, abs(y)) / slope).max()
            distance = max(fitted, 0.8 * _reach(model, data, solids, centre) / slope)
        else:
            distance = 1.35 * self.size / (slope * min(aspect, 1))
            centre = np.array([0, 0, centre[2] - data.xpos[self._followed, 2]]) / 2
        self._eye = centre + distance * self._axes[:, 2]

    def viewpoint(self, source: Source, row: int) -> tuple[Array, Array]:
        """The camera's position and rotation matrix."""
        if self._followed is None:
            return self._eye, self._axes
        return source.current("xpos")[row, self._followed] + self._eye, self._axes

    def dress(self, scenery: Scenery) -> Scenery:
        """One environment's scenery, with tiles on bare ground and the lights that it lacks."""
        geometry, look, row = scenery.geometry, scenery.appearance, int(scenery.rows[0])
        assert look is not None
        looks, ground = look.looks[row % len(look.looks)].copy(), self._tiled
        if self._floor_height is not None:

            def plus(array: Array, value: object) -> Array:
                return np.concatenate([array, np.array([value], array.dtype)])

            def each_plus(array: Array, value: object) -> Array:
                return plus(array[row % len(array)], value)[None]

            geometry = geometry._replace(
                geoms=plus(geometry.geoms, len(ground)),
                kinds=plus(geometry.kinds, PLANE),
                radii=frozen(plus(geometry.radii, 0)),
                xpos=frozen(each_plus(geometry.xpos, (0, 0, self._floor_height))),
                xmat=frozen(each_plus(geometry.xmat, np.eye(3).ravel())),
                sizes=frozen(each_plus(geometry.sizes, (0, 0, 1))),
                visible=each_plus(geometry.visible, True),
            )
            looks, ground = plus(looks, np.zeros(LOOK)), plus(ground, True)
            looks[-1, COLOUR:ALPHA], looks[-1, TEXTURE] = 0.5, -1
            look = look._replace(has_uv=plus(look.has_uv, False))
            if look.layers is not None:
                opaque, transparent = look.layers
                look = look._replace(
                    layers=(each_plus(opaque, True), each_plus(transparent, False))
                )

        bare = ground & (looks[:, TEXTURE] < 0)
        if bare.any():
            looks[bare & (looks[:, COLOUR:ALPHA] == 0.5).all(axis=1), COLOUR:ALPHA] = _FLOOR
            looks[bare, TEXTURE], looks[bare, UNIFORM] = len(look.textures), 1
            looks[bare, REPEAT : REPEAT + 2] = 1 / _round_length(self.size / 2)
            checker = FLAT, len(look.texels), 2, 2, 1, False, *[round(_CHECKER.mean())] * 3
            if self._texels is None:
                self._texels = frozen(np.concatenate([look.texels, _CHECKER]))
            look = look._replace(
                textures=np.concatenate([look.textures, [checker]]),
                texels=self._texels,
            )
        if self._unlit:
            lights = np.zeros((1, len(_AIMS), LIGHT))
            lights[0, :, KIND], lights[0, -1, AMBIENT : AMBIENT + 3] = DIRECTIONAL, _AMBIENT
            lights[0, :, AIM : AIM + 3] = _AIMS / np.linalg.norm(_AIMS, axis=1, keepdims=True)
            lights[0, :, DIFFUSE : DIFFUSE + 3] = _DIFFUSE
            look = look._replace(lights=lights, shadows=1)
        return scenery._replace(geometry=geometry, appearance=look._replace(looks=looks[None]))


def roaming_body(model: mujoco.MjModel) -> int | None:
    """The root of the robot with most joints, if it is free or slides along two axes."""
    if not model.njnt:
        return None
    root = int(np.bincount(model.body_rootid[model.jnt_bodyid]).argmax())
    kinds = model.jnt_type[model.jnt_bodyid == root].tolist()
    free, slide = mujoco.mjtJoint.mjJNT_FREE.value, mujoco.mjtJoint.mjJNT_SLIDE.value
    return root if free in kinds or kinds.count(slide) >= 2 else None


def _corners(model: mujoco.MjModel, data: mujoco.MjData, geoms: Array) -> Array:
    """Of the geoms' bounding boxes, in the world."""
    signs = 2 * np.indices((2, 2, 2)).reshape(3, -1).T - 1
    local = model.geom_aabb[geoms, None, :3] + signs * model.geom_aabb[geoms, None, 3:]
    turned = np.einsum("gij,gcj->gci", data.geom_xmat[geoms].reshape(-1, 3, 3), local)
    return (turned + data.geom_xpos[geoms, None]).reshape(-1, 3)


def _reach(model: mujoco.MjModel, data: mujoco.MjData, geoms: Array, centre: Array) -> float:
    """How far from `centre` a robot's parts may swing above or below its root."""
    moving = geoms[model.body_weldid[model.geom_bodyid[geoms]] != 0]
    roots = data.xpos[model.body_rootid[model.geom_bodyid[moving]]]
    arms = np.linalg.norm(data.geom_xpos[moving] - roots, axis=1) + model.geom_rbound[moving]
    return float(abs(roots[:, 2] + arms - centre[2]).max(initial=0))


def _swung(model: mujoco.MjModel, data: mujoco.MjData, geoms: Array) -> Array:
    """The lowest point that a pendulum reaches, for each level hinge that turns all the way."""
    turning = (model.jnt_type == mujoco.mjtJoint.mjJNT_HINGE.value) & ~model.jnt_limited
    points = []
    for joint in np.flatnonzero(turning & (abs(data.xaxis[:, 2]) < 0.5)):
        below = np.arange(model.nbody) == model.jnt_bodyid[joint]
        for body in range(model.jnt_bodyid[joint] + 1, model.nbody):
            below[body] = below[model.body_parentid[body]]
        carried, pivot = geoms[below[model.geom_bodyid[geoms]]], data.xanchor[joint]
        arms = np.linalg.norm(data.geom_xpos[carried] - pivot, axis=1) + model.geom_rbound[carried]
        points.append(pivot - (0, 0, arms.max(initial=0)))
    return np.reshape(points, (-1, 3))


def _view_axes(model: mujoco.MjModel) -> Array:
    given, default = model.vis.global_, mujoco.MjSpec().visual.global_
    azimuth = math.radians(_AZIMUTH if given.azimuth == default.azimuth else given.azimuth)
    rise = math.radians(_ELEVATION if given.elevation == default.elevation else given.elevation)
    right = np.array([math.sin(azimuth), -math.cos(azimuth), 0])
    back = -np.array([-right[1] * math.cos(rise), right[0] * math.cos(rise), math.sin(rise)])
    return np.stack([right, np.cross(back, right), back], axis=1)


def _round_length(length: float) -> float:
    """The nearest of 1, 2 and 5 times a power of ten, so that tiles serve as a ruler."""
    power = 10 ** math.floor(math.log10(length))
    return min((n * power for n in (1, 2, 5, 10)), key=lambda n: abs(math.log(n / length)))
