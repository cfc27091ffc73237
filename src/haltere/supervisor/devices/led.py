"""`LED`."""

from haltere._util.checks import integer
from haltere.supervisor.clock import WorldClock
from haltere.supervisor.conventions import NodeTypes
from haltere.supervisor.declared import Declared
from haltere.supervisor.devices.base import Device


class LED(Device):
    """It keeps its value, and gives no light."""

    __slots__ = ("_value",)
    _node_type = NodeTypes.LED

    def __init__(self, clock: WorldClock, declared: Declared) -> None:
        super().__init__(clock, declared)
        self._reset()
        clock.at_reset[declared.key] = self._reset

    def get(self) -> int:
        return self._value

    def set(self, value: int) -> None:
        self._value = integer("an LED's value", int(value), 0, 0xFFFFFF)

    value = property(get, set)

    def _reset(self) -> None:
        self._value = 0
