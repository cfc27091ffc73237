"""Legged robots made for tests, with names that say nothing of what their parts are."""

import itertools

LIMB = """
<body name="{name}a" pos="{x} {y} 0">
  <joint name="{name}0" axis="{roll} 0 0" range="-0.7 0.7"/>
  <geom size="0.03" mass="0.4" contype="0" conaffinity="0"/>
  <body name="{name}b" pos="0 {out} 0">
    <joint name="{name}1" axis="0 {pitch} 0"/>
    <geom type="capsule" fromto="0 0 0 0 0 -0.2" size="0.015" mass="0.6"/>
    <body name="{name}c" pos="0 0 -0.2">
      <joint name="{name}2" axis="0 {pitch} 0"/>
      <geom type="capsule" fromto="0 0 0 0 0 -0.17" size="0.01" mass="0.15"/>
      <geom name="{name}tip" pos="0 0 -0.2" size="0.02" mass="0.05"/>
      <site name="{name}mark" pos="0 0 -0.2"/>
    </body>
  </body>
</body>"""

ARM = """
<body name="u" pos="0.1 {y} 0.08"><joint name="u0" axis="0 0 1"/><geom size="0.03" mass="0.3"/>
  <body name="v" pos="0 0 0.1"><joint name="u1" axis="0 1 0"/>
    <geom type="capsule" fromto="0 0 0 0.2 0 0" size="0.02" mass="0.3"/>
  </body>
</body>"""


def walker(pairs=2, *, flipped=False, on_top="", after=""):
    """Legs p, q, r, ... go left and right from the front. `flipped` reverses the right axes."""
    limbs = []
    places = itertools.product(range(pairs), (1, -1))
    for name, (row, side) in zip("pqrstw", places, strict=False):
        sign = side if flipped else 1
        x = 0.2 - 0.4 * row / (pairs - 1)
        limbs.append(
            LIMB.format(name=name, x=x, y=0.06 * side, out=0.06 * side, roll=sign, pitch=sign)
        )
    return f"""
<mujoco><compiler angle="radian"/>
  <worldbody><body name="hull" pos="0 0 0.5"><freejoint/>
    <geom type="box" size="0.2 0.05 0.04" mass="5"/>{"".join(limbs)}{on_top}
  </body></worldbody>{after}
</mujoco>"""


_SHANK = """
<body name="{name}a" pos="0 {y} -0.1">
  <joint name="{name}0" axis="1 0 0" range="-0.5 0.5"/><joint name="{name}1" axis="0 1 0"/>
  <geom type="capsule" fromto="0 0 0 0 0 -0.3" size="0.04" mass="3"/>
  <body name="{name}b" pos="0 0 -0.3"><joint name="{name}2" axis="0 1 0" range="0 2.5"/>
    <geom type="capsule" fromto="0 0 0 0 0 -0.25" size="0.03" mass="2"/>
    <body name="{name}c" pos="0 0 -0.3">
      <joint name="{name}3" axis="0 1 0" range="-1 1"/>
      <joint name="{name}4" axis="1 0 0" range="-1 1"/>
      <geom type="box" pos="0.03 0 -0.03" size="0.09 0.04 0.01" mass="0.4"/>
    </body>
  </body>
</body>
<body name="{name}d" pos="0 {wide} 0.35"><joint name="{name}5" axis="0 1 0"/>
  <geom type="capsule" fromto="0 0 0 0 0 -0.25" size="0.03" mass="1"/>
  <body name="{name}e" pos="0 0 -0.25"><joint name="{name}6" axis="0 1 0" range="-2 0"/>
    <geom type="capsule" fromto="0 0 0 0 0 -0.25" size="0.02" mass="0.5"/>
  </body>
</body>"""

BIPED = f"""
<mujoco><compiler angle="radian"/>
  <worldbody><body name="hull" pos="0 0 1"><freejoint/>
    <geom type="box" pos="0 0 0.18" size="0.07 0.12 0.2" mass="14"/>
    {_SHANK.format(name="p", y=0.08, wide=0.2)}{_SHANK.format(name="q", y=-0.08, wide=-0.2)}
  </body></worldbody>
</mujoco>"""
