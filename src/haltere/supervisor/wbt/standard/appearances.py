"""Webots' appearances as plain colours, and its backgrounds as a sky and a sun."""

import functools

from haltere.supervisor.wbt.elements import Element
from haltere.supervisor.wbt.standard.parts import StandIn, numbers

# The colours are guesses from the names. Webots' own are photographs.
_COLOURS = {
    (0.78, 0.6, 0.4): "Parquetry ChequeredParquetry VarnishedPine RoughPine RoughOak DarkParquetry",
    (0.72, 0.56, 0.38): "Cardboard",
    (0.75, 0.76, 0.78): """BrushedAluminium BrushedSteel GalvanizedMetal OldSteel ThreadMetalPlate
        CorrugatedPlates RivetedMetal MetalPipePaint ChainLink""",
    (0.72, 0.45, 0.3): "Copper HammeredCopper RustyMetal CorrodedMetal",
    (0.62, 0.3, 0.23): "RedBricks",
    (0.88, 0.86, 0.82): "Roughcast Plaster Marble PorcelainChevronTiles CementTiles",
    (0.6, 0.6, 0.58): "RoughConcrete FormedConcrete Pavement SlatePavement StonePavement",
    (0.25, 0.25, 0.26): "Asphalt Rubber TireRubber",
    (0.8, 0.7, 0.5): "SandyGround Sand DryMud",
    (0.42, 0.32, 0.22): "Soil",
    (0.3, 0.5, 0.2): "Grass",
    (0.95, 0.95, 0.95): """MattePaint GlossyPaint GlossyCarPaint PaintedWood Plastic ABS
        BakelitePlastic ScuffedPlastic CarpetFibers RoughPolymer""",
}
_FIELDS = """SFColor colorOverride 1 1 1  SFColor baseColor 1 1 1  SFNode textureTransform NULL
    SFString type "" """


def _appearance(colour: tuple[float, ...], instance: Element) -> str:
    tints = zip(colour, instance["colorOverride"], instance["baseColor"], strict=True)
    chequered = instance.kind == "ChequeredParquetry" or instance["type"] == "chequered"
    return f"""PBRAppearance {{ baseColor {numbers([a * b * c for a, b, c in tints])}
        roughness 0.6 metalness 0 textureTransform IS textureTransform
        {"baseColorMap HaltereChecks {}" * chequered} }}"""


def _sky(instance: Element) -> str:
    return "Background { skyColor [ 0.62 0.74 0.88 ] }"


def _sun(instance: Element) -> str:
    return f"""DirectionalLight {{ direction 0.4 0.5 -1  ambientIntensity 0.5  castShadows TRUE
        intensity {instance["luminosity"]!r} }}"""


APPEARANCES = {
    name: StandIn(_FIELDS, functools.partial(_appearance, colour), is_open=True)
    for colour, names in _COLOURS.items()
    for name in names.split()
} | {
    "TexturedBackground": StandIn("SFFloat luminosity 1", _sky, is_open=True),
    "TexturedBackgroundLight": StandIn("SFFloat luminosity 1", _sun, is_open=True),
}
