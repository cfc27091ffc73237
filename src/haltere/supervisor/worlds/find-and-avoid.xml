<!-- A two-wheeled robot with an e-puck's figures, an obstacle and a target, as in deepworlds. -->
<mujoco model="find-and-avoid">
  <compiler angle="radian" eulerseq="XYZ"/>
  <option timestep="0.004" integrator="discrete" cone="elliptic"/>
  <custom>
    <numeric name="basicTimeStep" data="32"/>
    <numeric name="(left|right) wheel motor.maxVelocity" data="6.28"/>
    <text name="ps[0-7].type" data="infra-red"/>
    <!-- Distance, response and noise. Of the noise only the two ends are the e-puck's own. -->
    <numeric name="ps[0-7].lookupTable" data="0 4095 0.002  0.005 2133.33 0.005  0.01 1465.73 0.009
      0.015 601.46 0.012  0.02 383.84 0.015  0.03 234.93 0.022  0.04 158.03 0.029  0.05 120 0.036
      0.06 104.09 0.042  0.07 67.19 0.049"/>
  </custom>

  <default>
    <joint axis="0 1 0"/>
    <site size="0.002"/>
    <default class="wall"><geom type="box" size="0.36 0.005 0.05" rgba="0.85 0.85 0.85 1"/></default>
    <default class="wheel">
      <geom type="cylinder" size="0.02 0.0025" zaxis="0 1 0" mass="0.005" rgba="0.1 0.1 0.1 1"/>
    </default>
  </default>

  <worldbody>
    <geom name="floor" type="plane" size="0.35 0.35 1" rgba="0.75 0.68 0.55 1"/>
    <geom class="wall" pos="0 0.355 0.05"/>
    <geom class="wall" pos="0 -0.355 0.05"/>
    <geom class="wall" pos="0.355 0 0.05" xyaxes="0 1 0 -1 0 0"/>
    <geom class="wall" pos="-0.355 0 0.05" xyaxes="0 1 0 -1 0 0"/>
    <camera name="viewpoint" pos="0 0 1.05"/>
    <body name="obstacle" pos="-0.1 0.16 0.07">
      <geom type="box" size="0.25 0.03 0.075" rgba="0.7 0.5 0.3 1"/>
    </body>
    <body name="target" pos="0.26 -0.23 0.01">
      <geom type="box" size="0.06 0.06 0.0005" contype="0" conaffinity="0" rgba="0.2 0.7 0.3 1"/>
    </body>

    <body name="robot" pos="-0.26 0.27 0">
      <freejoint/>
      <inertial pos="0 0 0.015" mass="0.15" diaginertia="7.7e-5 7.7e-5 1.03e-4"/>
      <geom type="cylinder" size="0.037 0.0225" pos="0 0 0.025" rgba="0.2 0.4 0.75 1"/>
      <geom type="box" size="0.025 0.02 0.005" pos="0 0 0.0053" condim="1" priority="1"/>
      <geom type="box" size="0.012 0.003 0.0005" pos="0.022 0 0.048" contype="0" conaffinity="0" rgba="1 1 1 1"/>
      <site name="robot/emitter"/>
      <site name="robot/receiver"/>
      <site name="ps0" pos="0.03 -0.01 0.033" euler="0 1.570796 -0.3"/>
      <site name="ps1" pos="0.022 -0.025 0.033" euler="0 1.570796 -0.8"/>
      <site name="ps2" pos="0 -0.031 0.033" euler="0 1.570796 -1.57"/>
      <site name="ps3" pos="-0.03 -0.015 0.033" euler="0 1.570796 -2.64"/>
      <site name="ps4" pos="-0.03 0.015 0.033" euler="0 1.570796 2.64"/>
      <site name="ps5" pos="0 0.031 0.033" euler="0 1.570796 1.57"/>
      <site name="ps6" pos="0.022 0.025 0.033" euler="0 1.570796 0.8"/>
      <site name="ps7" pos="0.03 0.01 0.033" euler="0 1.570796 0.3"/>
      <body pos="0 0.026 0.02"><joint name="left wheel"/><geom class="wheel"/></body>
      <body pos="0 -0.026 0.02"><joint name="right wheel"/><geom class="wheel"/></body>
    </body>

    <body name="supervisor">
      <site name="supervisor/emitter"/>
      <site name="supervisor/receiver"/>
    </body>
  </worldbody>

  <actuator>
    <motor name="left wheel motor" joint="left wheel"/>
    <motor name="right wheel motor" joint="right wheel"/>
  </actuator>
  <sensor>
    <jointpos name="left wheel sensor" joint="left wheel"/>
    <jointpos name="right wheel sensor" joint="right wheel"/>
    <rangefinder name="ps0" site="ps0"/>
    <rangefinder name="ps1" site="ps1"/>
    <rangefinder name="ps2" site="ps2"/>
    <rangefinder name="ps3" site="ps3"/>
    <rangefinder name="ps4" site="ps4"/>
    <rangefinder name="ps5" site="ps5"/>
    <rangefinder name="ps6" site="ps6"/>
    <rangefinder name="ps7" site="ps7"/>
  </sensor>
</mujoco>
