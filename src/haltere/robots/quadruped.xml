<!-- A quadruped from primitives, with the link lengths, masses and joint limits that Unitree
     publishes for the Go1. Only the feet and the trunk collide, and only with the floor. -->
<mujoco model="quadruped">
  <compiler angle="radian"/>
  <option timestep="0.01" integrator="discrete"/>

  <default>
    <geom contype="0" conaffinity="0" rgba="0.25 0.27 0.3 1"/>
    <joint axis="0 1 0" armature="0.01"/>
    <default class="hip">
      <joint axis="1 0 0" range="-0.863 0.863"/>
      <geom type="cylinder" size="0.046 0.02" zaxis="0 1 0" mass="0.68"/>
    </default>
    <default class="knee_motor">
      <geom type="cylinder" size="0.044 0.018" zaxis="0 1 0" mass="0.7"/>
    </default>
    <default class="thigh">
      <joint range="-0.686 4.501"/>
      <geom type="capsule" fromto="0 0 0 0 0 -0.213" size="0.016" mass="0.309" rgba="0.7 0.72 0.75 1"/>
    </default>
    <default class="calf">
      <joint range="-2.818 -0.888"/>
      <geom type="capsule" fromto="0 0 0 0 0 -0.213" size="0.009" mass="0.136"/>
    </default>
    <default class="foot">
      <!-- Priority makes the foot's friction the contact's, so that it can be randomised. -->
      <geom size="0.023" mass="0.06" contype="1" priority="1" friction="0.8" rgba="0.08 0.08 0.08 1"/>
    </default>
  </default>

  <worldbody>
    <geom name="floor" type="plane" size="0 0 1" conaffinity="1" rgba="0.8 0.8 0.78 1"/>
    <body name="trunk" pos="0 0 0.3">
      <freejoint name="base"/>
      <geom name="trunk" type="box" size="0.1881 0.04675 0.057" mass="5.204" contype="1" rgba="0.7 0.72 0.75 1"/>

      <body name="FR_hip" pos="0.1881 -0.04675 0">
        <joint name="FR_hip_joint" class="hip"/>
        <geom class="hip" pos="0 -0.02 0"/>
        <body name="FR_thigh" pos="0 -0.08 0">
          <joint name="FR_thigh_joint" class="thigh"/>
          <geom class="knee_motor"/>
          <geom class="thigh"/>
          <body name="FR_calf" pos="0 0 -0.213">
            <joint name="FR_calf_joint" class="calf"/>
            <geom class="calf"/>
            <body name="FR_foot" pos="0 0 -0.213">
              <geom name="FR_foot" class="foot"/>
            </body>
          </body>
        </body>
      </body>

      <body name="FL_hip" pos="0.1881 0.04675 0">
        <joint name="FL_hip_joint" class="hip"/>
        <geom class="hip" pos="0 0.02 0"/>
        <body name="FL_thigh" pos="0 0.08 0">
          <joint name="FL_thigh_joint" class="thigh"/>
          <geom class="knee_motor"/>
          <geom class="thigh"/>
          <body name="FL_calf" pos="0 0 -0.213">
            <joint name="FL_calf_joint" class="calf"/>
            <geom class="calf"/>
            <body name="FL_foot" pos="0 0 -0.213">
              <geom name="FL_foot" class="foot"/>
            </body>
          </body>
        </body>
      </body>

      <body name="RR_hip" pos="-0.1881 -0.04675 0">
        <joint name="RR_hip_joint" class="hip"/>
        <geom class="hip" pos="0 -0.02 0"/>
        <body name="RR_thigh" pos="0 -0.08 0">
          <joint name="RR_thigh_joint" class="thigh"/>
          <geom class="knee_motor"/>
          <geom class="thigh"/>
          <body name="RR_calf" pos="0 0 -0.213">
            <joint name="RR_calf_joint" class="calf"/>
            <geom class="calf"/>
            <body name="RR_foot" pos="0 0 -0.213">
              <geom name="RR_foot" class="foot"/>
            </body>
          </body>
        </body>
      </body>

      <body name="RL_hip" pos="-0.1881 0.04675 0">
        <joint name="RL_hip_joint" class="hip"/>
        <geom class="hip" pos="0 0.02 0"/>
        <body name="RL_thigh" pos="0 0.08 0">
          <joint name="RL_thigh_joint" class="thigh"/>
          <geom class="knee_motor"/>
          <geom class="thigh"/>
          <body name="RL_calf" pos="0 0 -0.213">
            <joint name="RL_calf_joint" class="calf"/>
            <geom class="calf"/>
            <body name="RL_foot" pos="0 0 -0.213">
              <geom name="RL_foot" class="foot"/>
            </body>
          </body>
        </body>
      </body>
    </body>
  </worldbody>
</mujoco>
