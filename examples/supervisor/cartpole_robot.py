"""The robot of cartpole_supervisor.py."""

from balancing import WHEELS, drive

from haltere.supervisor import CSVRobot


class Cart(CSVRobot):
    def __init__(self):
        super().__init__()
        self.wheels = [self.getDevice(name) for name in WHEELS]
        self.encoder = self.getDevice("polePosSensor")
        self.encoder.enable(self.timestep)

    def create_message(self):
        return [self.encoder.getValue()]

    def use_message_data(self, message):
        drive(self.wheels, int(message[0]))


Cart().run()
