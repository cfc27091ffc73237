"""Keeps the pole up for five seconds, by driving towards the side that it falls to."""

from controller import Supervisor

cart = Supervisor()
wheels = [cart.getDevice(f"wheel{i}") for i in (1, 2, 3, 4)]
angle = cart.getDevice("polePosSensor")
angle.enable(32)
for wheel in wheels:
    wheel.setPosition(float("inf"))
    wheel.setVelocity(0)

speed = 0.0
while cart.step(32) != -1 and cart.getTime() < 5:
    lean, fall = angle.getValue(), -cart.getFromDef("POLE_ENDPOINT").getVelocity()[4]
    speed = min(max(speed + 30 * lean + 6 * fall, -10), 10)
    for wheel in wheels:
        wheel.setVelocity(speed)
    cart.setLabel(0, f"{lean:+.4f} rad", 0.02, 0.02, 0.1, 0x000000)
print("The pole is", "up" if abs(angle.getValue()) < 0.05 else "down")
