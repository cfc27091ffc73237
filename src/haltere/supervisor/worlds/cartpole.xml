<!-- A pole on a four-wheeled cart, with the figures and names of deepbots' tutorials. -->
<mujoco model="cartpole">
  <compiler angle="radian"/>
  <option timestep="0.004" integrator="discrete" cone="elliptic"/>
  <custom><numeric name="basicTimeStep" data="32"/></custom>

  <default>
    <joint axis="0 -1 0"/>
    <default class="wall"><geom type="box" size="0.51 0.005 0.05" rgba="0.85 0.85 0.85 1"/></default>
    <default class="wheel"><geom type="cylinder" size="0.04 0.01" zaxis="0 1 0" rgba="0.1 0.1 0.1 1"/></default>
  </default>

  <worldbody>
    <geom name="floor" type="plane" size="0.5 0.5 1" rgba="0.75 0.68 0.55 1"/>
    <geom class="wall" pos="0 0.505 0.05"/>
    <geom class="wall" pos="0 -0.505 0.05"/>
    <geom class="wall" pos="0.505 0 0.05" xyaxes="0 1 0 -1 0 0"/>
    <geom class="wall" pos="-0.505 0 0.05" xyaxes="0 1 0 -1 0 0"/>
    <camera name="viewpoint" pos="0 -1.7 0.9" xyaxes="1 0 0 0 0.26 1"/>

    <body name="ROBOT" pos="0 0 0.04">
      <freejoint/>
      <geom type="box" size="0.1 0.04 0.025" mass="2" rgba="0.2 0.4 0.75 1"/>
      <site name="ROBOT/emitter"/>
      <site name="ROBOT/receiver"/>
      <body pos="0.06 0.05 0"><joint name="wheel1"/><geom class="wheel"/></body>
      <body pos="0.06 -0.05 0"><joint name="wheel2"/><geom class="wheel"/></body>
      <body pos="-0.06 0.05 0"><joint name="wheel3"/><geom class="wheel"/></body>
      <body pos="-0.06 -0.05 0"><joint name="wheel4"/><geom class="wheel"/></body>
      <body name="POLE" pos="0 0 0.03" euler="0 -0.001 0">
        <joint name="pole" range="-1.3 1.3"/>
        <geom type="box" size="0.01 0.01 0.5" pos="0 0 0.5" mass="0.2" rgba="0.85 0.55 0.2 1"/>
        <body name="POLE_ENDPOINT" pos="0 0 1"><geom size="0.01" mass="0.02" rgba="0.8 0.1 0.1 1"/></body>
      </body>
    </body>

    <body name="supervisor">
      <site name="supervisor/emitter"/>
      <site name="supervisor/receiver"/>
    </body>
  </worldbody>

  <actuator>
    <motor name="wheel1" joint="wheel1"/>
    <motor name="wheel2" joint="wheel2"/>
    <motor name="wheel3" joint="wheel3"/>
    <motor name="wheel4" joint="wheel4"/>
  </actuator>
  <sensor><jointpos name="polePosSensor" joint="pole"/></sensor>
</mujoco>
