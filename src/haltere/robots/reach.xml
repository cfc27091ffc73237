<!-- A three-joint arm on a table, from primitives. Its goal is a mocap body that nothing touches. -->
<mujoco model="reach">
  <compiler angle="radian"/>
  <option timestep="0.01" integrator="implicitfast"/>
  <statistic extent="1.2" center="0.2 0 0.2"/>

  <visual>
    <headlight ambient="0.4 0.4 0.4" diffuse="0.3 0.3 0.3"/>
  </visual>

  <asset>
    <texture type="skybox" builtin="gradient" rgb1="0.45 0.6 0.8" rgb2="0.95 0.95 0.95" width="128"/>
    <texture name="tiles" type="2d" builtin="checker" rgb1="0.9 0.91 0.93" rgb2="0.81 0.83 0.86"
             width="64" height="64"/>
    <material name="table" texture="tiles" texrepeat="5 5" texuniform="true"/>
    <material name="arm" rgba="0.25 0.45 0.75 1"/>
    <material name="goal" rgba="0.9 0.1 0.1 1" emission="0.3"/>
  </asset>

  <default>
    <joint axis="0 1 0" armature="0.02" damping="0.2"/>
    <!-- The arm touches the table but not itself. -->
    <geom contype="1" conaffinity="0" material="arm"/>
    <default class="motor">
      <geom type="cylinder" zaxis="0 1 0" rgba="0.22 0.24 0.27 1"/>
    </default>
  </default>

  <worldbody>
    <light directional="true" pos="0 0 2" dir="-0.3 0.4 -1" diffuse="0.5 0.5 0.48"/>
    <camera name="eye" pos="0.95 0 0.75" xyaxes="0 1 0 -0.68 0 0.73" fovy="58" resolution="64 64"/>
    <geom name="table" type="plane" size="0 0 1" conaffinity="1" material="table"/>

    <body name="goal" mocap="true" pos="0.4 0 0.15">
      <geom name="goal" size="0.04" contype="0" material="goal"/>
    </body>

    <body name="base">
      <geom class="motor" zaxis="0 0 1" size="0.08 0.02" pos="0 0 0.02" contype="0"/>
      <body name="turret" pos="0 0 0.04" gravcomp="1">
        <joint name="yaw" axis="0 0 1" range="-1.6 1.6"/>
        <geom type="cylinder" fromto="0 0 0 0 0 0.11" size="0.045" mass="1" contype="0"/>
        <body name="upper_arm" pos="0 0 0.11" gravcomp="1">
          <joint name="shoulder" range="-1.9 0.4"/>
          <geom class="motor" size="0.05 0.052" mass="0.5"/>
          <geom type="capsule" fromto="0 0 0 0.3 0 0" size="0.028" mass="0.6"/>
          <body name="forearm" pos="0.3 0 0" gravcomp="1">
            <joint name="elbow" range="0.1 2.7"/>
            <geom class="motor" size="0.038 0.038" mass="0.3"/>
            <geom type="capsule" fromto="0 0 0 0.26 0 0" size="0.018" mass="0.3"/>
            <body name="hand" pos="0.3 0 0" gravcomp="1">
              <geom type="capsule" fromto="-0.04 0 0 0 0 0" size="0.01" mass="0.03"
                    rgba="0.22 0.24 0.27 1"/>
              <geom name="fingertip" size="0.02" mass="0.07" rgba="0.95 0.8 0.2 1"/>
              <site name="wrist" pos="-0.04 0 0"/>
            </body>
          </body>
        </body>
      </body>
    </body>
  </worldbody>

  <sensor>
    <force name="wrist_force" site="wrist"/>
  </sensor>
</mujoco>
