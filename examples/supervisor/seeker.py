"""Reach the target past a wall: haltere supervise find-and-avoid seeker.py seeker_robot.py"""

import math

from gymnasium import spaces

from haltere.supervisor import CSVSupervisorEnv


class Seeker(CSVSupervisorEnv):
    action_space = spaces.Box(0, 6, (2,))  # the wheels' speeds

    def __init__(self):
        super().__init__()
        robot, target = self.getFromDef("robot"), self.getFromDef("target")
        self.place, self.rotation = robot.getField("translation"), robot.getField("rotation")
        self.goal = target.getField("translation")

    def get_observations(self):
        readings = [float(field) / 1023 for field in self.handle_receiver() or [0] * 8]
        (x, y, _), (goal_x, goal_y, _) = self.place.getSFVec3f(), self.goal.getSFVec3f()
        *_, up, angle = self.rotation.getSFRotation()
        bearing = math.atan2(goal_y - y, goal_x - x) - math.copysign(angle, up)
        self.before, self.distance = self.distance, math.hypot(goal_x - x, goal_y - y)
        return [*readings, self.distance, math.remainder(bearing, math.tau)]

    def get_default_observation(self):
        self.distance = 0.0
        return self.get_observations()

    def get_reward(self, action):
        return self.before - self.distance

    def is_done(self):
        return self.distance < 0.05

    def get_info(self):
        return None


def steer(observation):
    """Turn to the target, but away from what the sensors on the right find."""
    wall = max(observation[0], observation[1], observation[2] / 2)
    left = min(max(2 * observation[9], -1), 1) if wall < 0.1 else 1.5
    return [4 - left, 4 + left]


if __name__ == "__main__":
    env = Seeker()
    observation, done = env.reset(), False
    while not done:
        observation, _, done, _ = env.step(steer(observation))
    print(f"Arrived after {env.getTime():.1f} s")
