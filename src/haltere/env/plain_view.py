"""The picture that `MujocoEnv.render` returns."""

import math

import mujoco
import numpy as np

from haltere._checks import Array
from haltere.physics.cameras import VISIBLE_GROUPS, Camera, Lens
from haltere.physics.rays import Caster
from haltere.physics.rays.source import Single
from haltere.physics.scene import names_in


class PlainView:
    """What MuJoCo's viewer shows at first, as the model's `<visual><global>` sets it.

    That is the camera `cameraid` or else the free camera, which here follows a roaming robot.
    """

    def __init__(self, model: mujoco.MjModel, data: mujoco.MjData) -> None:
        self._source, given = Single(model, data), model.vis.global_
        width, height = given.offwidth, given.offheight
        self._camera = None
        if given.cameraid >= 0:
            name = names_in(model, "camera")[given.cameraid]
            self._camera = Camera(self._source, name, width=width, height=height)
            return
        half, extent = math.tan(math.radians(given.fovy) / 2), model.stat.extent
        near, far = model.vis.map.znear * extent, model.vis.map.zfar * extent
        self._rays, _ = Lens(half * width / height, half).rays(width, height, near, far)
        self._caster = Caster(self._source, groups=VISIBLE_GROUPS)
        self._followed = roaming_body(model)

    def rgb(self) -> Array:
        """`(height, width, 3)` uint8, with shadows."""
        if self._camera is not None:
            return self._camera.rgb(shadows=True)[0]
        model, data = self._source.model, self._source.data
        camera, (eye, ahead, up, right) = mujoco.MjvCamera(), np.zeros((4, 3))
        mujoco.mjv_defaultFreeCamera(model, camera)
        if self._followed is not None:
            camera.lookat = data.subtree_com[self._followed]
        mujoco.mjv_cameraFrame(eye, ahead, up, right, data, camera)
        axes = np.stack([right, up, -ahead], axis=1)
        return self._caster.colours(self._rays, [eye], [axes], shadows=True, dtype=np.uint8)[0]


def roaming_body(model: mujoco.MjModel) -> int | None:
    """The free body that carries most of the moving mass, if there is one."""
    free = model.jnt_bodyid[model.jnt_type == int(mujoco.mjtJoint.mjJNT_FREE)]
    moving = (model.body_weldid != 0) & (model.body_mocapid[model.body_rootid] < 0)
    heavy = free[model.body_subtreemass[free] > model.body_mass[moving].sum() / 2]
    return int(heavy[0]) if len(heavy) else None
