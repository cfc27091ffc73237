"""Webots' base nodes, with the fields and defaults of its reference manual, R2022a to R2025a."""

_GROUP = "MFNode children []"
_POSE = f"""SFVec3f translation 0 0 0  SFRotation rotation 0 0 1 0  SFVec3f scale 1 1 1  {_GROUP}
    SFFloat translationStep 0.01  SFFloat rotationStep 0.261799387"""
_JOINT = """SFNode jointParameters NULL  MFNode device []  SFNode endPoint NULL
    SFFloat position 0"""
_SECOND_AXIS = "SFNode jointParameters2 NULL  MFNode device2 []  SFFloat position2 0"
_THIRD_AXIS = "SFNode jointParameters3 NULL  MFNode device3 []  SFFloat position3 0"
_PARAMETERS = """SFFloat position 0  SFFloat minStop 0  SFFloat maxStop 0  SFFloat springConstant 0
    SFFloat dampingConstant 0  SFFloat staticFriction 0"""
_MOTOR = """SFFloat acceleration -1  SFFloat consumptionFactor 10  SFVec3f controlPID 10 0 0
    SFFloat minPosition 0  SFFloat maxPosition 0  SFFloat maxVelocity 10  SFFloat multiplier 1
    SFString sound ""  MFNode muscles []"""
_AXES = "SFBool xAxis TRUE  SFBool yAxis TRUE  SFBool zAxis TRUE  SFFloat resolution -1"
_RADIO = """SFString type "radio"  SFFloat aperture -1  SFInt32 channel 0  SFInt32 baudRate -1
    SFInt32 byteSize 8  SFInt32 bufferSize -1  MFInt32 allowedChannels []"""
_LIGHT = """SFFloat ambientIntensity 0  SFColor color 1 1 1  SFFloat intensity 1  SFBool on TRUE
    SFBool castShadows FALSE"""
_LAMP = f"{_LIGHT}  SFVec3f attenuation 1 0 0  SFVec3f location 0 0 0  SFFloat radius 100"
_ROUND = """SFBool bottom TRUE  SFFloat height 2  SFFloat radius 1  SFBool side TRUE
    SFBool top TRUE  SFInt32 subdivision 36"""


def _solid(name: str, more: str = "") -> str:
    return f"""{_POSE}  SFString name "{name}"  SFString model ""  SFString description ""
        SFString contactMaterial "default"  MFNode immersionProperties []
        SFNode boundingObject NULL  SFNode physics NULL  SFBool locked FALSE
        SFFloat radarCrossSection 0  MFColor recognitionColors []
        SFVec3f linearVelocity 0 0 0  SFVec3f angularVelocity 0 0 0  {more}"""


SENSORS = {
    "Accelerometer": _solid("accelerometer", f"MFVec3f lookupTable []  {_AXES}"),
    "Camera": _solid(
        "camera",
        """SFFloat fieldOfView 0.785398  SFInt32 width 64  SFInt32 height 64  SFFloat near 0.01
        SFFloat far 0  SFBool spherical FALSE  SFString projection "planar"  SFFloat exposure 1
        SFBool antiAliasing FALSE  SFFloat ambientOcclusionRadius 0  SFFloat bloomThreshold -1
        SFFloat motionBlur 0  SFFloat noise 0  SFString noiseMaskUrl ""  SFNode lens NULL
        SFNode focus NULL  SFNode zoom NULL  SFNode recognition NULL  SFNode lensFlare NULL""",
    ),
    "Compass": _solid("compass", f"MFVec3f lookupTable []  {_AXES}"),
    "DistanceSensor": _solid(
        "distance sensor",
        """MFVec3f lookupTable [0 0 0, 0.1 1000 0]  SFString type "generic"  SFInt32 numberOfRays 1
        SFFloat aperture 1.5708  SFFloat gaussianWidth 1  SFFloat resolution -1
        SFFloat redColorSensitivity 1""",
    ),
    "Emitter": _solid("emitter", f"{_RADIO}  SFFloat range -1  SFFloat maxRange -1"),
    "GPS": _solid(
        "gps",
        """SFString type "satellite"  SFFloat accuracy 0  SFFloat noiseCorrelation 0
        SFFloat resolution -1  SFFloat speedNoise 0  SFFloat speedResolution -1""",
    ),
    "Gyro": _solid("gyro", f"MFVec3f lookupTable []  {_AXES}"),
    "InertialUnit": _solid("inertial unit", f"SFFloat noise 0  {_AXES}"),
    "LED": _solid("led", "MFColor color [1 0 0]  SFBool gradual FALSE"),
    "Receiver": _solid(
        "receiver", f"{_RADIO}  SFFloat signalStrengthNoise 0  SFFloat directionNoise 0"
    ),
    "TouchSensor": _solid(
        "touch sensor",
        """SFString type "bumper"  MFVec3f lookupTable [0 0 0, 5000 50000 0]
        SFFloat resolution -1""",
    ),
}
"""The devices that are Solids, and that Haltere has."""

LACKING = {
    kind: _solid(name)
    for kind, name in {
        "Altimeter": "altimeter",
        "Charger": "charger",
        "Display": "display",
        "Lidar": "lidar",
        "LightSensor": "light sensor",
        "Microphone": "microphone",
        "Pen": "pen",
        "Radar": "radar",
        "Radio": "radio",
        "RangeFinder": "range-finder",
        "Speaker": "speaker",
    }.items()
}
"""Devices that exert no force. Each is read as the Solid that it is, without its own fields."""

SOLIDS = {
    "Solid": _solid("solid"),
    "Robot": _solid(
        "robot",
        """SFString controller "<generic>"  MFString controllerArgs []  SFString customData ""
        SFBool supervisor FALSE  SFBool synchronization TRUE  MFFloat battery []
        SFFloat cpuConsumption 10  SFBool selfCollision FALSE  SFBool showWindow FALSE
        SFString window "<generic>"  SFString remoteControl "<none>" """,
    ),
    **SENSORS,
    **LACKING,
}
JOINTS = {
    "HingeJoint": _JOINT,
    "SliderJoint": _JOINT,
    "Hinge2Joint": f"{_JOINT} {_SECOND_AXIS}",
    "BallJoint": f"{_JOINT} {_SECOND_AXIS} {_THIRD_AXIS}",
}
JOINT_DEVICES = {
    "RotationalMotor": f'SFString name "rotational motor"  SFFloat maxTorque 10  {_MOTOR}',
    "LinearMotor": f'SFString name "linear motor"  SFFloat maxForce 10  {_MOTOR}',
    "PositionSensor": 'SFString name "position sensor"  SFFloat noise 0  SFFloat resolution -1',
    "Brake": 'SFString name "brake"',
}
PARAMETERS = {
    "JointParameters": f"{_PARAMETERS}  SFVec3f axis 0 0 1",
    "BallJointParameters": f"{_PARAMETERS}  SFVec3f axis 1 0 0  SFVec3f anchor 0 0 0",
    "HingeJointParameters": f"""{_PARAMETERS}  SFVec3f axis 1 0 0  SFVec3f anchor 0 0 0
        SFFloat suspensionSpringConstant 0  SFFloat suspensionDampingConstant 0
        SFVec3f suspensionAxis 1 0 0  SFFloat stopERP -1  SFFloat stopCFM -1""",
}
POSES = {"Pose": _POSE, "Transform": _POSE}
GEOMETRIES = {
    "Box": "SFVec3f size 2 2 2",
    "Sphere": "SFFloat radius 1  SFInt32 subdivision 1  SFBool ico TRUE",
    "Cylinder": _ROUND,
    "Capsule": _ROUND,
    "Cone": """SFFloat bottomRadius 1  SFFloat height 2  SFBool side TRUE  SFBool bottom TRUE
        SFInt32 subdivision 12""",
    "Plane": "SFVec2f size 1 1",
    "IndexedFaceSet": """SFNode coord NULL  SFNode normal NULL  SFNode texCoord NULL
        SFBool solid TRUE  SFBool ccw TRUE  SFBool convex TRUE  SFBool normalPerVertex TRUE
        MFInt32 coordIndex []  MFInt32 normalIndex []  MFInt32 texCoordIndex []
        SFFloat creaseAngle 0""",
    "Mesh": 'MFString url []  SFBool ccw TRUE  SFString name ""  SFInt32 materialIndex -1',
    "ElevationGrid": """MFFloat height []  SFInt32 xDimension 0  SFFloat xSpacing 1
        SFInt32 yDimension 0  SFFloat ySpacing 1  SFFloat thickness 1""",
    "HaltereFloor": "SFVec2f size 1 1  SFVec2f tileSize 1 1",  # a Plane whose texture repeats
}
LIGHTS = {
    "DirectionalLight": f"{_LIGHT}  SFVec3f direction 0 0 -1  SFNode lensFlare NULL",
    "PointLight": _LAMP,
    "SpotLight": f"""{_LAMP}  SFFloat beamWidth 1.570796  SFFloat cutOffAngle 0.785398
        SFVec3f direction 0 0 -1""",
}
LOOKS = {
    "Appearance": """SFNode material NULL  SFNode texture NULL  SFNode textureTransform NULL
        SFString name "appearance" """,
    "Material": """SFFloat ambientIntensity 0.2  SFColor diffuseColor 0.8 0.8 0.8
        SFColor emissiveColor 0 0 0  SFFloat shininess 0.2  SFColor specularColor 0 0 0
        SFFloat transparency 0""",
    "PBRAppearance": """SFColor baseColor 1 1 1  SFNode baseColorMap NULL  SFFloat transparency 0
        SFFloat roughness 0  SFNode roughnessMap NULL  SFFloat metalness 1
        SFNode metalnessMap NULL  SFFloat IBLStrength 1  SFNode normalMap NULL
        SFFloat normalMapFactor 1  SFNode occlusionMap NULL  SFFloat occlusionMapStrength 1
        SFColor emissiveColor 0 0 0  SFNode emissiveColorMap NULL  SFFloat emissiveIntensity 1
        SFNode textureTransform NULL  SFString name "PBRAppearance" """,
    "ImageTexture": """MFString url []  SFBool repeatS TRUE  SFBool repeatT TRUE
        SFInt32 filtering 4""",
    "TextureTransform": """SFVec2f center 0 0  SFFloat rotation 0  SFVec2f scale 1 1
        SFVec2f translation 0 0""",
    "HaltereChecks": "",  # a texture of light and dark squares
}
UNDRAWN = {
    "Billboard": _GROUP,
    "Color": "MFColor color []",
    "Fog": "",
    "Focus": "",
    "IndexedLineSet": "SFNode coord NULL  MFInt32 coordIndex []",
    "Lens": "",
    "LensFlare": "",
    "Muscle": "",
    "Normal": "",
    "PointSet": "SFNode color NULL  SFNode coord NULL",
    "Recognition": "",
    "Skin": "",
    "TextureCoordinate": "",
    "Zoom": "",
}
"""Nodes that affect only looks, and are left out. Any other fields of theirs are passed over."""

BASE_NODES = {
    "Background": "MFColor skyColor [0 0 0]  SFFloat luminosity 1",
    "CadShape": "MFString url []  SFBool ccw TRUE  SFBool castShadows TRUE  SFBool isPickable TRUE",
    "ContactProperties": """SFString material1 "default"  SFString material2 "default"
        MFFloat coulombFriction 1  SFVec2f frictionRotation 0 0  SFVec3f rollingFriction 0 0 0
        SFFloat bounce 0.5  SFFloat bounceVelocity 0.01  MFFloat forceDependentSlip 0
        SFFloat softERP 0.2  SFFloat softCFM 0.001  SFString bumpSound ""  SFString rollSound ""
        SFString slideSound ""  SFInt32 maxContactJoints 10""",
    "Coordinate": "MFVec3f point []",
    "Damping": "SFFloat linear 0.2  SFFloat angular 0.2",
    "Group": _GROUP,
    "Physics": """SFFloat density 1000  SFFloat mass -1  MFVec3f centerOfMass []
        MFVec3f inertiaMatrix []  SFNode damping NULL""",
    "Shape": """SFNode appearance NULL  SFNode geometry NULL  SFBool castShadows TRUE
        SFBool isPickable TRUE""",
    "Slot": 'SFString type ""  SFNode endPoint NULL',
    "Viewpoint": """SFFloat fieldOfView 0.785398  SFRotation orientation 0 0 1 0
        SFVec3f position -10 0 0  SFString description ""  SFFloat near 0.05  SFFloat far 0
        SFFloat exposure 1  SFString follow ""  SFString followType "Tracking Shot"
        SFFloat followSmoothness 0.5  SFBool followOrientation FALSE  SFNode lensFlare NULL
        SFFloat ambientOcclusionRadius 2  SFFloat bloomThreshold 21""",
    "WorldInfo": """MFString info []  SFString title ""  SFString window "<none>"
        SFFloat gravity 9.81  SFFloat CFM 0.00001  SFFloat ERP 0.2  SFString physics "<none>"
        SFFloat basicTimeStep 32  SFFloat FPS 60  SFInt32 optimalThreadCount 1
        SFFloat physicsDisableTime 1  SFFloat physicsDisableLinearThreshold 0.01
        SFFloat physicsDisableAngularThreshold 0.01  SFNode defaultDamping NULL
        SFFloat inkEvaporation 0  SFString coordinateSystem "ENU"
        SFString gpsCoordinateSystem "local"  SFVec3f gpsReference 0 0 0  SFFloat lineScale 0.1
        SFFloat dragForceScale 30  SFFloat dragTorqueScale 5  SFInt32 randomSeed 0
        MFNode contactProperties []""",
    **SOLIDS,
    **JOINTS,
    **JOINT_DEVICES,
    **PARAMETERS,
    **POSES,
    **GEOMETRIES,
    **LIGHTS,
    **LOOKS,
    **UNDRAWN,
}
OPEN = {*LACKING, *UNDRAWN, "Background"}
"""The nodes that have more fields than are listed."""
REFUSED = {
    "Connector",
    "Fluid",
    "ImmersionProperties",
    "Propeller",
    "SolidReference",
    "Track",
    "TrackWheel",
    "VacuumGripper",
}
"""Base nodes whose physics Haltere lacks."""
