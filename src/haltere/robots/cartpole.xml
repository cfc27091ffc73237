<!-- The cart and pole of Barto, Sutton and Anderson (1983): 1 kg, and a uniform 0.1 kg rod of 1 m. -->
<mujoco model="cartpole">
  <option timestep="0.01" integrator="implicitfast">
    <flag contact="disable"/>
  </option>

  <worldbody>
    <geom name="floor" type="plane" size="0 0 1" rgba="0.8 0.8 0.78 1"/>
    <geom name="rail" type="capsule" fromto="-2.6 0 0.5 2.6 0 0.5" size="0.015" rgba="0.3 0.3 0.3 1"/>
    <body name="cart" pos="0 0 0.5">
      <joint name="slider" type="slide" axis="1 0 0"/>
      <geom type="box" size="0.2 0.1 0.06" mass="1" rgba="0.2 0.4 0.7 1"/>
      <body name="pole">
        <joint name="hinge" axis="0 1 0"/>
        <geom type="cylinder" fromto="0 0 0 0 0 1" size="0.015" mass="0.1" rgba="0.85 0.5 0.2 1"/>
      </body>
    </body>
  </worldbody>
</mujoco>
