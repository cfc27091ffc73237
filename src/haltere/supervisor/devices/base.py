"""What all devices share: settings from the world's file, and sampling."""

import types
from collections.abc import Sequence
from typing import Any, ClassVar, Generic, TypeVar

import numpy as np

from haltere._util.checks import Array, number
from haltere._util.names import require_known
from haltere.core.random import salt_of
from haltere.observation.manager import ObservationManager
from haltere.observation.sensor import Sensor
from haltere.physics.plain.simulation import PlainSimulation
from haltere.supervisor.clock import Alarm, WorldClock
from haltere.supervisor.conventions import Partial, complain
from haltere.supervisor.declared import Declared, Settings

Reading = TypeVar("Reading")

FLAWS: Settings = dict.fromkeys(("noise", "bias", "resolution", "latency", "dropout"), 0.0)
"""The settings of `haltere.Sensor` that a device may have."""


def limit(what: str, value: object) -> float:
    """A number that is 0 or more, or else Webots' -1 for no limit."""
    given = number(what, value)
    if given < 0 and given != -1:
        raise ValueError(f"{what} must be at least 0, or -1 for no limit; got {value!r}")
    return given


def reading(physics: PlainSimulation, sensor: int) -> Array:
    """A sensor's live values. Forces are those of the last physics step."""
    data = physics.data if physics.measures_force(sensor) else physics.sensed()
    return physics.names.part(data, "sensordata", sensor)


class Device(Partial):
    """It outlasts the model, which is built again when a supervisor adds or removes a node.

    A device's public names are Webots' only. So nothing calls into it: it enters its own methods
    in the clock, and reaches other devices through a plain object that they share.
    """

    __slots__ = ("_body", "_clock", "_declared", "_name", "_part", "_physics", "_settings")
    _node_type: ClassVar[int]
    _defaults: ClassVar[Settings] = {}

    def __init__(self, clock: WorldClock, declared: Declared) -> None:
        self._clock = clock
        self._name = declared.name
        self._attach(declared)
        clock.at_change[declared.key] = self._attach

    def getName(self) -> str:
        return self._declared.short_name

    def getModel(self) -> str:
        return ""

    def getNodeType(self) -> int:
        return self._node_type

    name = property(getName)
    model = property(getModel)

    @property
    def node_type(self) -> int:
        return self.getNodeType()

    @property
    def _tag(self) -> Declared:
        """Webots' manual has programs pass this private name to `getFromDevice`."""
        return self._declared

    def _attach(self, declared: Declared) -> None:
        """Find its place in the present model, and read its settings."""
        require_known(f"setting of {declared.name!r}:", declared.settings, self._defaults)
        self._declared = declared
        self._physics = self._clock.world.physics
        self._part, self._body = declared.ids(self._physics.model)
        self._settings = self._defaults | declared.settings

    def _number(self, key: str, low: float = -1) -> float:
        return number(f"{self._name}.{key}", self._settings[key], low)

    def _limit(self, key: str) -> float:
        return limit(f"{self._name}.{key}", self._settings[key])

    def _choice(self, key: str, choices: Sequence[str]) -> int:
        require_known(f"{key} of {self._name!r}:", [self._settings[key]], choices)
        return choices.index(str(self._settings[key]))


class SampledDevice(Device, Generic[Reading]):
    """A value exists one period after `enable`, and is held between samples."""

    __slots__ = ("_alarm", "_flaws", "_milliseconds", "_pipeline", "_salt", "_step", "_value")
    _defaults = FLAWS
    _blank: Reading
    """What is read before the first sample."""

    def __init__(self, clock: WorldClock, declared: Declared) -> None:
        self._alarm = Alarm(self._sample, declared.key)
        self._milliseconds = 0
        self._value = self._blank
        self._salt = salt_of(declared.name)
        self._flaws: Sensor | None = None
        self._pipeline: ObservationManager | None = None
        super().__init__(clock, declared)
        clock.at_reset[declared.key] = self._reset
        clock.at_restart[declared.key] = self._start_again

    def enable(self, p: int) -> None:
        """Sample every `p` ms."""
        period = self._clock.ticks(p)
        self._milliseconds = int(p)
        if period != self._alarm.period:
            self._clock.set_alarm(self._alarm, period)
            self._pipeline = None

    def disable(self) -> None:
        self.enable(0)

    def getSamplingPeriod(self) -> int:
        return self._milliseconds

    @property
    def sampling_period(self) -> int:
        """Assigning to it is `enable`, and `None` disables."""
        return self._milliseconds

    @sampling_period.setter
    def sampling_period(self, p: int | None) -> None:
        self.enable(p or 0)

    def _attach(self, declared: Declared) -> None:
        super()._attach(declared)
        given: dict[str, Any] = {k: v for k in FLAWS if (v := self._settings.get(k))}
        flaws = Sensor(**given) if given else None
        # Rounding alone is common, and far quicker without the pipeline.
        only_rounds = list(given) == ["resolution"] and np.isscalar(given["resolution"])
        self._step = given["resolution"] if only_rounds else 0
        if flaws != self._flaws:
            self._flaws = flaws
            self._pipeline = None

    def _start_again(self) -> None:
        self.disable()
        self._reset()
        self._value = self._blank

    def _measure(self) -> Reading:
        """The true value: a float, a list of them, or an array."""
        raise NotImplementedError

    def _sample(self) -> None:
        self._value = self._measure()
        if self._flaws is None:
            return
        if self._step and isinstance(self._value, float):
            self._value = round(self._value / self._step, 0) * self._step  # type: ignore[assignment]
            return
        if self._pipeline is None:
            dt = self._alarm.period * self._clock.world.basic / 1000
            host = types.SimpleNamespace(num_envs=1, dt=dt)
            term = {"fn": lambda: np.array([self._value]), "sensor": self._flaws}
            self._pipeline = ObservationManager(host, {self._name: term}, concatenate=False)
            self._pipeline.random.seed(int(self._clock.random.keys[0]))
            self._pipeline.reset()
        else:
            self._pipeline.step()
        value = self._pipeline.get_observations()[self._name][0]
        self._value = value if isinstance(self._value, np.ndarray) else value.tolist()

    def _reset(self) -> None:
        self._pipeline = None

    def _read(self) -> Reading:
        if not self._alarm.period:
            complain(f"{self._name!r} is read while it is disabled; call its enable() first")
        return self._value
