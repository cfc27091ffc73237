"""What both cart-pole programs share: the task's rules, and a training loop."""

import numpy as np
from gymnasium import spaces

WHEELS = "wheel1", "wheel2", "wheel3", "wheel4"


def drive(wheels, choice):
    """0 drives towards -x, and 1 towards +x. A reset puts motors back into position mode."""
    speed = 5.0 if choice == 0 else -5.0
    for wheel in wheels:
        wheel.setPosition(float("inf"))
        wheel.setVelocity(speed)


def unit(value, reach):
    return -1.0 if value < -reach else 1.0 if value > reach else value / reach


class Balancing:
    """The hooks of an environment that has `cart` and `tip` nodes and a `pole_angle()`."""

    observation_space = spaces.Box(-2, 2, (4,))
    action_space = spaces.Discrete(2)
    steps_per_episode = 200

    def get_observations(self):
        self.x, self.angle = self.cart.getPosition()[0], self.pole_angle()
        speed, swing = self.cart.getVelocity()[0], self.tip.getVelocity()[4]
        return [self.x / 0.4, unit(speed, 0.2), unit(self.angle, 0.23), unit(swing, 1.5)]

    def get_default_observation(self):
        return [0.0] * 4

    def get_reward(self, action):
        return 1

    def is_done(self):
        return abs(self.angle) > 0.265 or abs(self.x) > 0.395

    def get_info(self):
        return None


def train(env, rounds=30, tries=20):
    """Search for a linear policy by the cross-entropy method, with deepbots' own interface."""
    rng, mean, spread = np.random.default_rng(0), np.zeros(4), np.ones(4)
    for number in range(rounds):
        policies = rng.normal(mean, spread, (tries, 4))
        scores = np.zeros(tries)
        for i, weights in enumerate(policies):
            observation, done = env.reset(), False
            while not done and scores[i] < env.steps_per_episode:
                observation, reward, done, _ = env.step([int(weights @ observation > 0)])
                scores[i] += reward
        best = policies[np.argsort(scores)[-tries // 4 :]]
        mean, spread = best.mean(axis=0), best.std(axis=0) + 0.5 / (1 + number)
        print(f"Round {number}: mean score {scores.mean():.0f}")
        if scores.mean() > 195:
            break
