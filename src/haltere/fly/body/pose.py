"""Start poses."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path

from haltere._checks import number
from haltere._names import require_known


class KinematicPose(Mapping[str, float]):
    """Angles in radians, by joint name. A joint that is left out starts at 0."""

    def __init__(self, joint_pos: Mapping[str, float]) -> None:
        self.joint_pos = {
            name: number(f"the angle of {name!r}", v) for name, v in joint_pos.items()
        }

    def __getitem__(self, joint: str) -> float:
        return self.joint_pos[joint]

    def __iter__(self) -> Iterator[str]:
        return iter(self.joint_pos)

    def __len__(self) -> int:
        return len(self.joint_pos)


def get_preprogrammed_pose(pose: str) -> KinematicPose:
    """NeuroMechFly's "stretch", "tripod" or "zero"."""
    poses = json.loads(Path(__file__).with_name("poses.json").read_text())
    require_known("pose", [pose], poses)
    return KinematicPose(poses[pose])
