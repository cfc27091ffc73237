"""The robot-supervisor scheme: haltere supervise cartpole cartpole.py"""

from balancing import WHEELS, Balancing, drive, train

from haltere.supervisor import RobotSupervisorEnv


class CartPole(Balancing, RobotSupervisorEnv):
    def __init__(self):
        super().__init__()
        self.cart, self.tip = self.getSelf(), self.getFromDef("POLE_ENDPOINT")
        self.wheels = [self.getDevice(name) for name in WHEELS]
        self.encoder = self.getDevice("polePosSensor")
        self.encoder.enable(self.timestep)

    def pole_angle(self):
        return self.encoder.getValue()

    def apply_action(self, action):
        drive(self.wheels, action[0])


if __name__ == "__main__":
    train(CartPole())
