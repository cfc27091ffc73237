"""`WorldClock`: a world's time, and what its devices do as that passes."""

import math
from collections.abc import Callable, Hashable
from dataclasses import dataclass

import numpy as np

from haltere.core.random import RandomStreams
from haltere.supervisor.conventions import complain
from haltere.supervisor.declared import Declared
from haltere.supervisor.world import WebotsWorld


@dataclass(slots=True, eq=False)
class Alarm:
    """A call that is made every `period` ticks, next at the tick `due`. A period of 0 is off."""

    ring: Callable[[], None]
    key: Hashable
    period: int = 0
    due: int = 0


class WorldClock:
    """Time is in ticks, which are basic time steps. Devices enter the calls that they need.

    Each call is entered under the key of its device.

    Attributes:
        tick, elapsed: Since the last reset, and in all.
        random: The streams of the sensors' noise.
        before_physics: Called at the start of every tick, in this order.
        at_reset: Called when the world is back at its start, before the sensors sample it.
        at_change: Called with a device's new declaration, when the model or its settings change.
        at_restart: Called when a device's controller starts again.
    """

    def __init__(self, world: WebotsWorld, seed: int) -> None:
        self.world = world
        self.tick = 0
        self.elapsed = 0
        self.random = RandomStreams(1)
        self.random.seed(seed)
        self.before_physics: dict[Hashable, Callable[[], None]] = {}
        self.at_reset: dict[Hashable, Callable[[], None]] = {}
        self.at_change: dict[Hashable, Callable[[Declared], None]] = {}
        self.at_restart: dict[Hashable, Callable[[], None]] = {}
        self._alarms: list[Alarm] = []

    def ticks(self, milliseconds: float) -> int:
        """Rounded up, as Webots does."""
        exact = milliseconds / self.world.basic
        if not 0 <= exact < math.inf:
            raise ValueError(f"a duration must be 0 ms or more, got {milliseconds!r}")
        if (ticks := math.ceil(exact - 1e-9)) > exact + 1e-9:
            complain(f"{milliseconds} ms is no multiple of the basic time step, and is rounded up")
        return ticks

    def set_alarm(self, alarm: Alarm, period: int) -> None:
        """It first rings one period from now."""
        alarm.period = period
        alarm.due = self.tick + period
        others = [other for other in self._alarms if other is not alarm]
        self._alarms = [*others, alarm] if period else others

    def forget(self, key: Hashable) -> None:
        """A device has been taken out of the world."""
        for calls in self.before_physics, self.at_reset, self.at_change, self.at_restart:
            calls.pop(key, None)
        self._alarms = [alarm for alarm in self._alarms if alarm.key != key]

    def advance(self) -> None:
        """One tick: messages, motors, physics, then sensors."""
        self.elapsed += 1
        for call in self.before_physics.values():
            call()
        if not self.tick:  # delayed sensors start from the state that the controllers have left
            self.world.physics.follow_writes()
        self.world.advance()
        tick = self.tick = self.tick + 1
        for alarm in self._alarms:
            if alarm.due <= tick:
                alarm.due = tick + alarm.period
                alarm.ring()

    def reset(self) -> None:
        """Put the devices back, once the world is. It takes the place of one tick."""
        self.elapsed += 1
        self.tick = 0
        self.random.start_episode(np.zeros(1, np.intp))
        for call in self.at_reset.values():
            call()
        self.world.physics.forward()
        for alarm in self._alarms:
            alarm.due = alarm.period
            alarm.ring()
