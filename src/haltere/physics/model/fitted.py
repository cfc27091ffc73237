"""`Fitted`: the values that `haltere fit` identified, and what they make of a model."""

import json
import math
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeAlias

import mujoco

from haltere._util.checks import number, positive
from haltere._util.names import require_known
from haltere.physics.model.joint_values import GAINS, KEYS, JointValues
from haltere.physics.model.scene import Scene, joint_actuators, names_in, scalar_joint_names

FITTED_FORMAT = 1
FittedSource: TypeAlias = str | os.PathLike[str] | Mapping[str, Any]
_MAX_BYTES = 1 << 19
_LINEAR = 1  # MuJoCo's `interp`


def whole_delay(delay: float, timestep: float) -> float:
    """MuJoCo has no delay between none and one physics step, so such a one goes to the nearer."""
    return delay if delay >= timestep else timestep * round(delay / timestep)


class Fitted:
    """Each parameter of the file is a table, whose "value" counts.

    A gain also has the task's own setting as its "nominal". The robot's gain is taken to follow its
    setting, so if the task's has changed since, the value changes in proportion.

    Attributes:
        content: The file's.
        payloads: The mass that each body gains, kg.
        delay: From a target to its motor, in all, s. `None` if it was not fitted.
    """

    def __init__(self, content: Mapping[str, Any]) -> None:
        if content["format_version"] != FITTED_FORMAT:
            version = content["format_version"]
            raise ValueError(f"it has format_version {version!r}, and this reads {FITTED_FORMAT}")
        self.content: dict[str, Any] = json.loads(json.dumps(content))
        self._joints: dict[str, dict[str, float]] = {}
        for joint, entries in content["joints"].items():
            require_known(f"parameter of {joint!r}:", entries, KEYS)
            self._joints[joint] = {key: _value(joint, key, each) for key, each in entries.items()}
        payloads = content.get("payloads", {}).items()
        self.payloads = {
            body: number(f"the payload of {body!r}", p["value"]) for body, p in payloads
        }
        delay = content.get("delay")
        self.delay = None if delay is None else number("the delay", delay["value"], 0, 10)
        self._undelayed: list[str] = list(delay.get("actuators", [])) if delay else []
        self._delayed_joints: list[str] = []

    @classmethod
    def of(cls, source: FittedSource) -> "Fitted":
        """From a file, or from its content."""
        if not isinstance(source, Mapping | str | os.PathLike):
            raise ValueError(
                f"fitted must be the path of a file of `haltere fit`, got {source!r:.80}"
            )
        where = "the fitted values" if isinstance(source, Mapping) else os.fspath(source)
        try:
            if not isinstance(source, Mapping):
                file = Path(source).expanduser()
                if file.stat().st_size > _MAX_BYTES:
                    raise ValueError(f"it is larger than {_MAX_BYTES >> 10} kB")
                return cls(json.loads(file.read_bytes()))
            return cls(source)
        except (AttributeError, KeyError, RecursionError, TypeError, ValueError) as error:
            cause = f"it has no {error}" if isinstance(error, KeyError) else error
            raise ValueError(f"cannot read {where}: {cause}") from None

    def take_delay(self, joints: list[str]) -> float:
        """For a manager that delays these joints' motors itself."""
        self._delayed_joints += joints
        return self.delay or 0.0

    def edit_scene(self, scene: Scene) -> None:
        """Delay the actuators that no manager does."""
        model = scene.outline()
        require_known("joint of the fitted values:", self._joints, scalar_joint_names(model))
        require_known("body of the fitted values:", self.payloads, names_in(model, "body"))
        joints = names_in(model, "joint")
        taken = {
            a for name in self._delayed_joints for a in joint_actuators(model, joints.index(name))
        }
        delay = whole_delay(self.delay or 0.0, scene.option.timestep)
        for i, name in enumerate(names_in(model, "actuator")):
            if name in self._undelayed and i not in taken:
                actuator = scene.spec.actuators[i]
                actuator.delay = delay
                actuator.nsample = math.ceil(delay / scene.option.timestep - 1e-9)
                actuator.interp = _LINEAR

    def edit_model(self, model: mujoco.MjModel, changes: list[str]) -> None:
        joints, bodies = names_in(model, "joint"), names_in(model, "body")
        for name, values in self._joints.items():
            joint = JointValues(model, joints.index(name))
            require_known(f"parameter of {name!r} in this task:", values, joint.nominal)
            own = {key: joint.nominal[key] * values[key] for key in GAINS if key in values}
            joint.write(values | own)
        for name, mass in self.payloads.items():
            body = bodies.index(name)
            model.body_mass[body] = positive(f"the mass of {name!r}", model.body_mass[body] + mass)
        changes.append(
            f"Fitted values take the place of those of {', '.join(map(repr, self._joints))}."
        )


def _value(joint: str, key: str, entry: Mapping[str, Any]) -> float:
    """For a gain, the factor on its setting."""
    what = f"{key} of {joint!r}"
    value = number(what, entry["value"], -math.inf if key == "offset" else 0)
    return value / positive(f"the nominal {what}", entry["nominal"]) if key in GAINS else value
