"""A scene with every kind of shape, and MuJoCo's OpenGL images of a scene."""

import os
import subprocess
import sys

import mujoco
import numpy as np
import pytest

SHAPES = {
    "plane": 'type="plane" size="0.4 0.3 1"',
    "sphere": 'size="0.3"',
    "capsule": 'type="capsule" size="0.15 0.25"',
    "ellipsoid": 'type="ellipsoid" size="0.35 0.2 0.12"',
    "cylinder": 'type="cylinder" size="0.2 0.25"',
    "box": 'type="box" size="0.3 0.2 0.15"',
    "hfield": 'type="hfield" hfield="hills"',
    "mesh": 'type="mesh" mesh="ring"',
}
_HILLS = " ".join(f"{h:.3f}" for h in np.random.default_rng(0).random(12 * 21))
ASSETS = f"""
    <hfield name="hills" nrow="12" ncol="21" size="0.45 0.35 0.12 0.05" elevation="{_HILLS}"/>
    <mesh name="ring" builtin="supertorus" params="16 0.35 1 1" scale="0.3 0.25 0.3"/>
"""
GALLERY = f"""
<mujoco>
  <visual><quality offsamples="0"/></visual>
  <asset>{ASSETS}
    <mesh name="tent" vertex="-.3 -.3 0  .3 -.3 0  .3 .3 0  -.3 .3 0  0 0 .5"
          texcoord="0 0  1 0  1 1  0 1  .4 .3" face="0 1 4  1 2 4  2 3 4  3 0 4  0 2 1  0 3 2"/>
    <texture type="skybox" builtin="gradient" rgb1=".3 .5 .8" rgb2=".9 .8 .7" width="64"/>
    <texture name="tiles" type="2d" builtin="checker" rgb1=".9 .9 .8" rgb2=".3 .4 .5"
             width="128" height="128"/>
    <texture name="dice" type="cube" builtin="checker" rgb1="1 .8 .2" rgb2=".2 .2 .8" width="64"/>
    <material name="floor" texture="tiles" texrepeat="3 2" specular="0"/>
    <material name="tiles" texture="tiles" rgba="1 .6 .6 1" specular="0"/>
    <material name="dice" texture="dice" specular="0"/>
    <material name="matt" rgba=".2 .7 .3 1" specular="0"/>
    <material name="glow" rgba=".8 .2 .2 1" emission=".4" specular="0"/>
  </asset>
  <worldbody>
    <light directional="true" pos="0 0 4" dir=".4 .3 -1" diffuse=".5 .5 .45"/>
    <light pos="1 -1 3" dir="-.2 .3 -1" diffuse=".3 .3 .4" castshadow="false"/>
    <camera name="front" pos="0.3 -3 1.6" xyaxes="1 0.1 0 0 0.35 1"/>
    <camera name="offset" pos="0.3 -3 1.6" xyaxes="1 0.1 0 0 0.35 1" resolution="160 120"
            sensorsize=".04 .03" focal=".03 .035" principal=".004 -.003"/>
    <camera name="plan" pos="0 0 3" projection="orthographic" fovy="3"/>
    <geom name="floor" type="plane" size="2.5 2 .05" material="floor"/>
    <geom name="hills" {SHAPES["hfield"]} pos="-1.1 -.6 .06" material="matt"/>
    <geom name="ring" {SHAPES["mesh"]} pos="0 -.6 .4" euler="50 10 0" material="matt"/>
    <geom name="tent" type="mesh" mesh="tent" pos="1.1 -.7 .01" material="tiles"/>
    <geom name="capsule" {SHAPES["capsule"]} pos="-1.4 .6 .5" euler="0 30 0" material="glow"/>
    <geom name="egg" {SHAPES["ellipsoid"]} pos="-.6 .6 .4" euler="0 40 20" material="dice"/>
    <geom name="can" {SHAPES["cylinder"]} pos=".1 .7 .4" euler="30 0 0" material="matt"
          rgba=".2 .4 .9 1"/>
    <geom name="hidden" size=".5" pos="0 0 1" group="3"/>
    <body name="ball" pos=".8 .6 .5"><freejoint/>
      <geom name="ball" {SHAPES["sphere"]} material="dice"/></body>
    <body name="brick" pos="1.5 .4 .5" euler="20 30 40"><freejoint/>
      <geom name="brick" {SHAPES["box"]} material="dice"/></body>
  </worldbody>
</mujoco>
"""

_OPENGL = """
import sys
import numpy as np
path, camera, width, height, shadows = sys.argv[1:]
try:
    import mujoco
    probe = mujoco.GLContext(8, 8)
    probe.make_current()
except Exception:
    sys.exit(77)
model = mujoco.MjModel.from_xml_path(path + ".xml")
data = mujoco.MjData(model)
mujoco.mj_forward(model, data)
with mujoco.Renderer(model, int(height), int(width)) as renderer:
    renderer.update_scene(data, camera)
    renderer.scene.flags[mujoco.mjtRndFlag.mjRND_SHADOW] = int(shadows)
    images = {"rgb": renderer.render()}
    renderer.enable_depth_rendering()
    images["depth"] = renderer.render()
    renderer.enable_segmentation_rendering()
    images["segmentation"] = renderer.render()[..., 0]
probe.free()
np.savez(path, **images)
"""


def posed(xml):
    model = mujoco.MjModel.from_xml_string(xml)
    data = mujoco.MjData(model)
    mujoco.mj_forward(model, data)
    return model, data


def opengl_images(folder, xml, camera, width, height, *, shadows=False):
    """In a process of its own, since MuJoCo chooses its OpenGL when it is imported."""
    (folder / "scene.xml").write_text(xml)
    arguments = [folder / "scene", camera, str(width), str(height), str(int(shadows))]
    variables = {"MUJOCO_GL": "egl"} | dict(os.environ)
    done = subprocess.run(
        [sys.executable, "-c", _OPENGL, *arguments], env=variables, capture_output=True, text=True
    )
    if done.returncode == 77:
        pytest.skip("there is no OpenGL here")
    assert done.returncode == 0, done.stderr
    with np.load(folder / "scene.npz") as images:
        return dict(images)
