"""`Emitter` and `Receiver`."""

import math
import struct
from collections import deque
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any

import mujoco
import numpy as np

from haltere._util.checks import Array, integer
from haltere.physics.rays import Caster, Rays
from haltere.supervisor.clock import Alarm, WorldClock
from haltere.supervisor.conventions import NodeTypes, complain
from haltere.supervisor.declared import Declared
from haltere.supervisor.devices.base import Device, SampledDevice, limit
from haltere.supervisor.devices.beams import caster_of

_TYPES = "radio", "serial", "infra-red"
_INFRA_RED = _TYPES.index("infra-red")
_FORMATS = {int: "i", float: "d"}
_Packet = tuple[bytes, list[float], list[float], list[float]]
"""The data, the emitter's place, and the receiver's place and axes."""
_DEFAULTS: dict[str, object] = {"type": "radio", "channel": 0, "bufferSize": -1, "aperture": -1}


class _Bools(bytes):
    """A packet that was a list of bools. As in Webots, each takes the four bytes of an int."""


@dataclass(slots=True)
class Antenna:
    """What an emitter and a receiver need to know of each other.

    Attributes:
        robot: The id of its robot's body.
        pos, axes: Live views of its site's pose.
        declared_channel: The setting. A channel that the controller chose lasts while this does.
        room, held: The bytes that its buffer can hold, and those that it does.
        arrived: Packets that a receiver has yet to put in its queue.
    """

    robot: int = 0
    pos: Array = field(init=False)
    axes: Array = field(init=False)
    kind: int = 0
    aperture: float = -1
    channel: int = 0
    declared_channel: object = None
    room: float = math.inf
    held: int = 0
    arrived: list[_Packet] = field(default_factory=list)

    def faces(self, other: "Antenna") -> bool:
        """Whether the other is within the aperture, which is round the x axis."""
        way = other.pos - self.pos
        least = math.cos(self.aperture / 2) * math.hypot(*way)
        return self.aperture < 0 or bool(way @ self.axes[::3] >= least)


class Air:
    """What lies between a world's emitters and its receivers.

    Attributes:
        receivers: Each with its alarm, which is on while it listens.
        sending: For each emitter with packets, a call that sends some and says if any are left.
    """

    def __init__(self, clock: WorldClock) -> None:
        self.receivers: dict[Hashable, tuple[Antenna, Alarm]] = {}
        self.sending: dict[Hashable, Callable[[], bool]] = {}
        clock.before_physics[self] = self._carry
        clock.at_reset[self] = self._fall_silent

    def forget(self, key: Hashable) -> None:
        self.receivers.pop(key, None)
        self.sending.pop(key, None)

    def _carry(self) -> None:
        if self.sending:
            self.sending = {key: forward for key, forward in self.sending.items() if forward()}

    def _fall_silent(self) -> None:
        self.sending = {}


class _Radio(Device):
    __slots__ = ()  # only one of a class's bases may have any, and `SampledDevice` does
    CHANNEL_BROADCAST = -1
    _defaults = _DEFAULTS

    def __init__(self, clock: WorldClock, declared: Declared) -> None:
        self._antenna = Antenna()
        super().__init__(clock, declared)

    def getChannel(self) -> int:
        return self._antenna.channel

    def setChannel(self, channel: int) -> None:
        self._antenna.channel = integer("a channel", channel, -1, 2**31)

    channel = property(getChannel, setChannel)

    def _attach(self, declared: Declared) -> None:
        super()._attach(declared)
        own, size = self._antenna, self._limit("bufferSize")
        own.robot = self._physics.model.body(declared.robot).id
        own.pos = self._physics.data.site_xpos[self._part]
        own.axes = self._physics.data.site_xmat[self._part]
        own.kind = self._choice("type", _TYPES)
        own.aperture = self._limit("aperture")
        own.room = math.inf if size < 0 else size
        if own.declared_channel != (channel := self._number("channel")):
            own.declared_channel = channel
            self.setChannel(int(channel))


class Emitter(_Radio):
    """A site whose name has "emitter" in it. Packets leave before the next basic step's physics."""

    __slots__ = (
        "_air",
        "_antenna",
        "_casters",
        "_credit",
        "_declared_range",
        "_per_tick",
        "_queue",
        "_range",
        "_ray",
    )
    _node_type = NodeTypes.EMITTER
    _defaults = _DEFAULTS | {"range": -1, "baudRate": -1, "byteSize": 8}

    def __init__(self, clock: WorldClock, declared: Declared, air: Air) -> None:
        self._declared_range: float | None = None
        super().__init__(clock, declared)
        self._air = air
        self._queue: deque[tuple[bytes, int]] = deque()
        self._ray = Rays([1.0, 0.0, 0.0], inside="block")
        clock.at_reset[declared.key] = self._reset

    def send(self, message: bytes | str | Sequence[float], length: int | None = None) -> None:
        """Text goes as UTF-8, and a list as binary numbers of its first's type. A bool is an int.

        With a `length`, only so many of the first bytes go.
        """
        data = message if type(message) is bytes else _packed(message)
        data = data if length is None else data[: integer("length", length, 0, len(data))]
        own = self._antenna
        if not data:
            complain(f"{self._name!r} cannot send an empty packet")
        elif own.held + len(data) <= own.room:
            if not self._queue:
                self._air.sending[self._declared.key] = self._forward
                self._credit = 0.0
            self._queue.append((data, own.channel))
            own.held += len(data)

    def getBufferSize(self) -> int:
        return int(self._limit("bufferSize"))

    def getRange(self) -> float:
        return self._range

    def setRange(self, range: float) -> None:
        """-1 is unlimited."""
        self._range = limit("a range", range)

    buffer_size = property(getBufferSize)
    range = property(getRange, setRange)

    def _attach(self, declared: Declared) -> None:
        super()._attach(declared)
        if self._declared_range != self._limit("range"):
            self._range = self._declared_range = self._limit("range")
        baud = self._limit("baudRate")
        rate = baud / self._number("byteSize", 1) * self._clock.world.basic / 1000
        self._per_tick = math.inf if baud < 0 else rate
        self._casters: dict[int, Caster] = {}

    def _reset(self) -> None:
        self._queue.clear()
        self._antenna.held = 0

    def _forward(self) -> bool:
        """Hand over the packets that the baud rate has paid for, and say if any are left."""
        queue = self._queue
        own = self._antenna
        self._credit += self._per_tick
        while queue and len(queue[0][0]) <= self._credit + 1e-9:
            data, channel = queue.popleft()
            self._credit -= len(data)
            own.held -= len(data)
            self._physics.posed()
            for other, alarm in self._air.receivers.values():
                if other.robot == own.robot or not alarm.period or other.kind != own.kind:
                    continue
                tuned = channel == other.channel or -1 in (channel, other.channel)
                if tuned and other.held + len(data) <= other.room and self._reaches(other):
                    places = own.pos.tolist(), other.pos.tolist(), other.axes.tolist()
                    other.arrived.append((data, *places))
                    other.held += len(data)
        return bool(queue)

    def _reaches(self, other: Antenna) -> bool:
        own = self._antenna
        if self._range >= 0 and math.dist(own.pos, other.pos) > self._range:
            return False
        if own.kind != _INFRA_RED:
            return True
        return own.faces(other) and other.faces(own) and self._sees(other)

    def _sees(self, other: Antenna) -> bool:
        """The two robots' own bodies block nothing."""
        model = self._physics.model
        own = self._antenna
        if other.robot not in self._casters:
            caster = self._casters[other.robot] = caster_of(
                model, self._physics.data, visible=False
            )
            roots = model.body_rootid[model.geom_bodyid[caster.geoms]]
            both = model.body_rootid[[own.robot, other.robot]]
            caster.geoms = caster.geoms[~np.isin(roots, both)]
        way = other.pos - own.pos
        turn = np.empty(4)
        axes = np.empty(9)
        mujoco.mju_quatZ2Vec(turn, way)
        mujoco.mju_quat2Mat(axes, turn)
        frame = np.roll(axes.reshape(3, 3), 1, axis=1)
        hits = self._casters[other.robot].cast(self._ray, [own.pos], [frame])
        return bool(hits.distance.item() >= math.hypot(*way))


class Receiver(_Radio, SampledDevice[None]):
    """A site whose name has "receiver" in it. Packets can be read once its period next ends."""

    __slots__ = ("_antenna", "_queue")
    _blank = None
    _node_type = NodeTypes.RECEIVER

    def __init__(self, clock: WorldClock, declared: Declared, air: Air) -> None:
        super().__init__(clock, declared)
        self._queue: deque[_Packet] = deque()
        air.receivers[declared.key] = self._antenna, self._alarm

    def getQueueLength(self) -> int:
        return len(self._queue)

    def nextPacket(self) -> None:
        if self._queue:
            self._antenna.held -= len(self._queue.popleft()[0])

    def getBytes(self) -> bytes:
        return bytes(self._oldest()[0])

    getData = getBytes

    def getDataSize(self) -> int:
        return len(self.getBytes())

    def getString(self) -> str:
        return self._oldest()[0].decode()

    def getFloats(self) -> tuple[float, ...]:
        return self._unpacked("d")

    def getInts(self) -> tuple[int, ...]:
        return self._unpacked("i")

    def getBools(self) -> tuple[bool, ...]:
        if self._queue and isinstance(self._queue[0][0], _Bools):
            return tuple(map(bool, self._unpacked("i")))
        return self._unpacked("?")

    def getSignalStrength(self) -> float:
        """One over the square of the distance."""
        _, there, here, _ = self._oldest()
        return 1 / gap**2 if (gap := math.dist(there, here)) else math.inf

    def getEmitterDirection(self) -> list[float]:
        """A unit vector in the receiver's axes."""
        _, there, here, axes = self._oldest()
        way = np.subtract(there, here) @ np.reshape(axes, (3, 3))
        return (way / (math.hypot(*way) or 1)).tolist()

    queue_length = property(getQueueLength)
    data = property(getBytes)
    data_size = property(getDataSize)
    string = property(getString)
    signal_strength = property(getSignalStrength)
    emitter_direction = property(getEmitterDirection)

    def _reset(self) -> None:
        self._queue.clear()
        self._antenna.arrived.clear()
        self._antenna.held = 0

    def _sample(self) -> None:
        arrived = self._antenna.arrived
        self._queue.extend(arrived)
        arrived.clear()

    def _oldest(self) -> _Packet:
        if self._queue:
            return self._queue[0]
        complain(f"{self._name!r} is read while its queue is empty")
        return b"", [math.nan] * 3, [math.nan] * 3, [math.nan] * 9

    def _unpacked(self, code: str) -> tuple[Any, ...]:
        data = self.getBytes()
        count, rest = divmod(len(data), size := struct.calcsize(code))
        if rest:
            raise ValueError(f"a packet of {len(data)} bytes is no list of {size}-byte numbers")
        return struct.unpack(f"{count}{code}", data)


def _packed(message: object) -> bytes:
    if isinstance(message, str):
        return message.encode()
    if isinstance(message, bytes | bytearray | list | tuple) and not len(message):
        return b""
    if isinstance(message, bytes | bytearray):
        return bytes(message)
    if isinstance(message, list | tuple):
        for kind, code in _FORMATS.items():
            if isinstance(message[0], kind):
                data = struct.pack(f"{len(message)}{code}", *message)
                return _Bools(data) if isinstance(message[0], bool) else data
    raise ValueError(f"a message is bytes, text or a list of numbers, not {message!r:.80}")
