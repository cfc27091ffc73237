"""The robot tasks that come with Haltere."""

from haltere.env import registry


def register() -> None:
    registry.register("CartPole-v0", "haltere.robots.cartpole:CartPole")
    registry.register("Quadruped-v0", "haltere.robots.quadruped:Quadruped")
