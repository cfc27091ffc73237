"""The robot of seeker.py. It reports its eight infra-red sensors, and is told two speeds."""

from haltere.supervisor import CSVRobot


class Puck(CSVRobot):
    def __init__(self):
        super().__init__()
        self.wheels = [self.getDevice(f"{side} wheel motor") for side in ("left", "right")]
        self.sensors = [self.getDevice(f"ps{i}") for i in range(8)]
        for sensor in self.sensors:
            sensor.enable(self.timestep)

    def create_message(self):
        return [sensor.getValue() for sensor in self.sensors]

    def use_message_data(self, message):
        for wheel, speed in zip(self.wheels, message, strict=True):
            wheel.setPosition(float("inf"))
            wheel.setVelocity(float(speed))


Puck().run()
