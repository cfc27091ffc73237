"""`Scenery`: all that one cast reads of the simulations."""

from typing import NamedTuple

import numpy as np

from haltere._checks import Array
from haltere.physics.rays.layout import (
    AIM,
    ALONG_RAY,
    AMBIENT,
    CUTOFF,
    DIFFUSE,
    EXPONENT,
    FALLOFF,
    KIND,
    LIGHT,
    POINT,
    POSITION,
)
from haltere.physics.rays.source import Source, rows_of


class Geometry(NamedTuple):
    """Where the geoms are. `geoms` lists those that count, and the rest is by geom id."""

    geoms: Array
    kinds: Array
    radii: Array
    xpos: Array
    xmat: Array
    sizes: Array
    visible: Array


class Appearance(NamedTuple):
    """How they look. Of `lights`, the first `shadows` cast one and the last is the headlight."""

    has_uv: Array
    looks: Array
    textures: Array
    texels: Array
    sky: int
    lights: Array
    shadows: int


class Scenery(NamedTuple):
    """The environments `rows`. A part is `None` if the cast has no use for it."""

    rows: Array
    geometry: Geometry
    height_fields: tuple[Array, ...] | None
    meshes: tuple[Array, ...] | None
    tree_depth: int
    appearance: Appearance | None


def lights_of(source: Source, rows: Array, shadows: bool) -> tuple[Array, int]:
    """The table of lights for each of `rows`, and how many of its first cast shadows."""
    model = source.model
    table = np.zeros((len(rows), model.nlight + 1, LIGHT))
    headlight = model.vis.headlight
    table[:, -1, KIND] = ALONG_RAY
    if headlight.active:
        table[:, -1, DIFFUSE : DIFFUSE + 3] = headlight.diffuse
        table[:, -1, AMBIENT : AMBIENT + 3] = headlight.ambient
    if not model.nlight:
        return table, 0

    def field(name: str) -> Array:
        return rows_of(source.current(f"light_{name}"), rows)

    own = table[:, :-1]
    on = (field("active") & (model.light_type <= POINT))[..., None]  # not image-based ones
    own[..., KIND] = model.light_type
    own[..., POSITION : POSITION + 3] = field("xpos")
    own[..., AIM : AIM + 3] = field("xdir")
    own[..., DIFFUSE : DIFFUSE + 3] = field("diffuse") * on
    own[..., AMBIENT : AMBIENT + 3] = field("ambient") * on
    own[..., FALLOFF : FALLOFF + 3] = field("attenuation")
    own[..., CUTOFF] = np.cos(np.radians(field("cutoff").astype(np.float64)))
    own[..., EXPONENT] = field("exponent")
    if not shadows:
        return table, 0
    own[...] = own[:, np.argsort(~model.light_castshadow, kind="stable")]
    return table, int(np.count_nonzero(model.light_castshadow))
