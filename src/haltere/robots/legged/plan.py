"""What `haltere new` may be told about a robot, and what it decides."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from haltere.physics.files.model_file import ModelFile
from haltere.robots.legged.timestep import FINEST, Stepping

Setting = float | dict[str, float]
"""One number for all joints, or `{pattern: number}`."""


@dataclass(frozen=True, kw_only=True)
class Hints:
    """The command's options. Each takes the place of something that would be found."""

    base: str | None = None
    feet: Sequence[str] = ()
    joints: Sequence[str] = ()
    keyframe: str | None = None
    pose: Mapping[str, float] = field(default_factory=dict)
    kp: float | None = None
    kv: float | None = None
    max_force: float | None = None
    timestep: float | None = None


class Finding(NamedTuple):
    """A line of the report: what was chosen, how, and the option that chooses otherwise."""

    what: str
    value: str
    how: str
    option: str = ""
    is_missing: bool = False


class Feet(NamedTuple):
    """How a `ContactManager` is told the feet: its keyword, and a name for each leg."""

    keyword: str
    names: list[str]


@dataclass(frozen=True, kw_only=True)
class Plan:
    """All that differs between the tasks of two robots. Lengths are in metres.

    Attributes:
        floor: The `Scene` method that gives the task its floor, unless the file's own serves.
        keyframe: For the joints that are not driven, if there are any.
        trunk: The heaviest body that is fixed to the base.
        floor_masks: The `contype` and `conaffinity` that an added floor needs, if not the usual.
        base: The body whose motion counts.
        height: Of that body, standing.
        start: Of the robot's topmost body, standing.
        leg_length: Of a straight leg.
        soles: The bodies that touch the ground.
        phases: When each foot lands, as a share of the gait's period.
        kp, kv, max_force: `None` where the file's own hold.
    """

    file: ModelFile
    floor: str | None
    floor_masks: dict[str, int]
    keyframe: str | None
    base: str
    trunk: str
    height: float
    start: float
    leg_length: float
    feet: Feet
    soles: str
    phases: list[float]
    joints: str
    stance: Setting
    scale: Setting
    is_symmetric: bool
    findings: list[Finding]
    kp: Setting | None = None
    kv: Setting | None = None
    max_force: Setting | None = None
    stepping: Stepping = FINEST
