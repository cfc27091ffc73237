"""Fields that have no effect here. A world that sets one gets it listed."""

import numpy as np

from haltere.supervisor.wbt.building.built import Built
from haltere.supervisor.wbt.elements import Element
from haltere.supervisor.wbt.expanding import blank

_AXES = "xAxis yAxis zAxis"
_MOTOR = "muscles"
_UNUSED = {
    "Accelerometer": _AXES,
    "Camera": "exposure motionBlur noiseMaskUrl lens focus zoom recognition lensFlare",
    "Compass": _AXES,
    "ContactProperties": "bounceVelocity forceDependentSlip softERP softCFM rollingFriction",
    "Emitter": "allowedChannels maxRange",
    "GPS": "noiseCorrelation speedNoise speedResolution",
    "Gyro": _AXES,
    "HingeJointParameters": "stopERP stopCFM",
    "InertialUnit": _AXES,
    "LinearMotor": _MOTOR,
    "PBRAppearance": "roughnessMap metalnessMap normalMap occlusionMap emissiveColorMap",
    "Receiver": "allowedChannels signalStrengthNoise directionNoise",
    "Robot": "battery synchronization",
    "RotationalMotor": _MOTOR,
    "TextureTransform": "center rotation translation",
    "WorldInfo": "CFM ERP randomSeed",
}


def list_unused_fields(element: Element, built: Built) -> None:
    names = [name for name in _UNUSED.get(element.kind, "").split() if element.cells[name].where]
    for name in names:
        if not np.array_equal(element[name], blank(element.kind, element.where)[name]):
            built.leave_out(element, f"{element.kind}.{name}")
