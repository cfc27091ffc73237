"""The emitter-receiver scheme:

haltere supervise cartpole cartpole_supervisor.py cartpole_robot.py
"""

from balancing import Balancing, train

from haltere.supervisor import CSVSupervisorEnv


class CartPoleSupervisor(Balancing, CSVSupervisorEnv):
    def __init__(self):
        super().__init__()
        self.cart, self.tip = self.getFromDef("ROBOT"), self.getFromDef("POLE_ENDPOINT")

    def pole_angle(self):
        message = self.handle_receiver()
        return 0.0 if message is None else float(message[0])


if __name__ == "__main__":
    train(CartPoleSupervisor())
