"""Floors, walls, boxes, balls and a little furniture."""

import functools
import itertools
import math
from collections.abc import Sequence

from haltere.supervisor.wbt.elements import Element
from haltere.supervisor.wbt.standard.parts import (
    PLACED,
    StandIn,
    at,
    box,
    cylinder,
    numbers,
    paint,
    placed,
    shape,
    weighing,
)

_MATERIAL = 'SFString contactMaterial "default"'
_OF_MATERIAL = "contactMaterial IS contactMaterial"
_PARQUET = 'Parquetry { type "chequered" }'
_ARENA = f"""{_MATERIAL}  SFVec2f floorTileSize 0.5 0.5  SFNode floorAppearance {_PARQUET}
    SFFloat wallThickness 0.01  SFFloat wallHeight 0.1
    SFNode wallAppearance BrushedAluminium {{}}"""
_CRATE = "SFVec3f size 0.6 0.6 0.6  SFFloat mass 0  MFNode immersionProperties []"


def _solid(pieces: Sequence[str], more: str = "", drawn: str = "") -> str:
    """Its shapes are its bounding object too."""
    return f"""Solid {{ {PLACED} {more}
        children [ {drawn} DEF PIECES Group {{ children [ {" ".join(pieces)} ] }} ]
        boundingObject USE PIECES }}"""


def _ground(size: Sequence[float], tiles: str, appearance: str) -> str:
    """As in Webots, it is solid without end."""
    drawn = shape(
        f"HaltereFloor {{ size {numbers(size)} tileSize IS {tiles} }}", f"IS {appearance}"
    )
    return f"{_OF_MATERIAL} children [ {drawn} ] boundingObject Plane {{}}"


def _floor(floor: Element) -> str:
    return f"Solid {{ {PLACED} {_ground(floor.positive('size'), 'tileSize', 'appearance')} }}"


def _arena(size: Sequence[float], walls: list[str]) -> str:
    floor = _ground(size, "floorTileSize", "floorAppearance")
    return _solid(walls, _OF_MATERIAL, f'Solid {{ name "floor" {floor} }}')


def _rectangle_arena(arena: Element) -> str:
    x, y = arena.positive("floorSize")
    thick, high = arena.positive("wallThickness"), arena.positive("wallHeight")
    across = shape(box((thick, y, high)), "IS wallAppearance")
    along = shape(box((x + 2 * thick, thick, high)), "IS wallAppearance")
    walls = [at((side * (x + thick) / 2, 0, high / 2), across) for side in (1, -1)]
    walls += [at((0, side * (y + thick) / 2, high / 2), along) for side in (1, -1)]
    return _arena((x, y), walls)


def _circle_arena(arena: Element) -> str:
    radius, count = arena.positive("radius"), min(max(arena["subdivision"], 8), 360)
    thick, high = arena.positive("wallThickness"), arena.positive("wallHeight")
    length, middle = 2 * (radius + thick) * math.tan(math.pi / count), radius + thick / 2
    piece = shape(box((thick, length, high)), "IS wallAppearance")
    walls = [
        at((middle * math.cos(turn), middle * math.sin(turn), high / 2), piece, (0, 0, 1, turn))
        for turn in (math.tau * i / count for i in range(count))
    ]
    return _arena((2 * (radius + thick),) * 2, walls)


def _wall(wall: Element) -> str:
    size = wall.positive("size")
    return _solid([at((0, 0, size[2] / 2), shape(box(size), "IS appearance"))])


def _solid_box(instance: Element) -> str:
    drawn = shape("Box { size IS size }", "IS appearance")
    more = f"{_OF_MATERIAL} physics IS physics"
    if instance["enableBoundingObject"]:
        return _solid([drawn], more)
    return f"Solid {{ {PLACED} {more} children [ {drawn} ] }}"


def _crate(colour: str, crate: Element) -> str:
    return _solid([shape("Box { size IS size }", paint(colour))], weighing(crate["mass"]))


def _plastic_crate(crate: Element) -> str:
    """It is open at the top, and stands on its origin."""
    x, y, z = crate.positive("size")
    thick, plastic = 0.02 * min(x, y, z), paint("IS color")
    pieces = [at((0, 0, thick / 2), shape(box((x, y, thick)), plastic))]
    for side in 1, -1:
        pieces.append(at((side * (x - thick) / 2, 0, z / 2), shape(box((thick, y, z)), plastic)))
        pieces.append(at((0, side * (y - thick) / 2, z / 2), shape(box((x, thick, z)), plastic)))
    return _solid(pieces, weighing(crate["mass"]))


def _ball(ball: Element) -> str:
    physics = """physics Physics { density -1  mass IS mass  centerOfMass IS centerOfMass
        damping Damping { linear IS linearDamping  angular IS angularDamping } }"""
    drawn = shape("Sphere { radius IS radius }", paint("IS color", 0.3))
    return _solid([drawn], f"{_OF_MATERIAL} {physics}")


def _jam_jar(jar: Element) -> str:
    glass = at((0, 0, 0.054), shape(cylinder(0.045, 0.108), paint("0.55 0.06 0.06", 0.2)))
    lid = at((0, 0, 0.112), shape(cylinder(0.049, 0.008), paint("0.3 0.4 0.75")))
    return _solid([glass, lid], weighing(jar["mass"]))


def _wooden_chair(chair: Element) -> str:
    """0.44 m deep, 0.42 m wide and 0.944 m high. It faces along x."""
    wood = "VarnishedPine { colorOverride IS color }"
    pieces = [at((0, 0, 0.473), shape(box((0.403, 0.42, 0.018)), wood))]
    for y in 0.178, -0.178:
        pieces.append(at((0.17, y, 0.232), shape(box((0.03, 0.03, 0.464)), wood)))
        pieces.append(at((-0.185, y, 0.472), shape(box((0.03, 0.03, 0.944)), wood)))
    pieces += [at((-0.185, 0, z), shape(box((0.015, 0.326, 0.094)), wood)) for z in (0.72, 0.88)]
    return _solid(pieces, "physics IS physics")


def _table(table: Element) -> str:
    (x, y, z), feet = table.positive("size"), table.positive("feetSize")
    thick = table.positive("frameThickness")
    leg = shape(box((*feet, z - thick)), "IS legAppearance")
    pieces = [at((0, 0, z - thick / 2), shape(box((x, y, thick)), "IS trayAppearance"))]
    for i, j in itertools.product((0.5, -0.5), repeat=2):
        pieces.append(at((i * (x - feet[0]), j * (y - feet[1]), (z - thick) / 2), leg))
    return _solid(pieces, f"{_OF_MATERIAL} physics IS physics")


OBJECTS = {
    "Floor": StandIn(
        f"""{placed("floor")}  {_MATERIAL}  SFVec2f size 10 10  SFVec2f tileSize 0.5 0.5
        SFNode appearance {_PARQUET}""",
        _floor,
    ),
    "RectangleArena": StandIn(
        f"{placed('rectangle arena')}  SFVec2f floorSize 1 1  {_ARENA}", _rectangle_arena
    ),
    "CircleArena": StandIn(
        f"{placed('circle arena')}  SFFloat radius 1  SFInt32 subdivision 48  {_ARENA}",
        _circle_arena,
    ),
    "Wall": StandIn(
        f"{placed('wall')}  SFVec3f size 0.2 1 2.4  SFNode appearance Roughcast {{}}", _wall
    ),
    "SolidBox": StandIn(
        f"""{placed("box")}  SFVec3f size 2 2 2  {_MATERIAL}  SFNode appearance Roughcast {{}}
        SFNode physics NULL  SFBool enableBoundingObject TRUE  SFBool castShadows TRUE""",
        _solid_box,
    ),
    "WoodenBox": StandIn(
        f"{placed('wooden box')}  {_CRATE}", functools.partial(_crate, "0.7 0.5 0.3")
    ),
    "CardboardBox": StandIn(
        f"{placed('cardboard box', 0.3)}  {_CRATE}", functools.partial(_crate, "0.72 0.56 0.38")
    ),
    "PlasticCrate": StandIn(
        f"{placed('plastic crate')}  {_CRATE}  SFColor color 0.5 0.5 1", _plastic_crate
    ),
    "Ball": StandIn(
        f"""{placed("ball", 0.0325)}  SFColor color 1 0.54 0.08  SFFloat radius 0.0325
        SFFloat mass 0.055  MFVec3f centerOfMass [0 0 -0.0001]  SFFloat linearDamping 0.17
        SFFloat angularDamping 0.33  {_MATERIAL}""",
        _ball,
    ),
    "JamJar": StandIn(
        f"{placed('jam jar')}  MFString textureLidUrl []  SFFloat mass 0.5", _jam_jar
    ),
    "WoodenChair": StandIn(
        f"{placed('wooden chair')}  SFColor color 1 1 1  SFNode physics NULL", _wooden_chair
    ),
    "Table": StandIn(
        f"""{placed("table")}  SFVec3f size 1.8 1 0.74  SFVec2f feetSize 0.1 0.1  {_MATERIAL}
        SFFloat frameThickness 0.04  SFNode trayAppearance VarnishedPine {{}}
        SFNode legAppearance BrushedAluminium {{}}  SFNode physics NULL""",
        _table,
    ),
}
