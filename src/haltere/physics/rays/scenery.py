"""`Scenery`: all that one cast reads of the simulations."""

from typing import NamedTuple

import numpy as np

from haltere._util.checks import Array
from haltere._util.jit import kernel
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
    SPECULAR,
)
from haltere.physics.rays.shapes.meshes import Meshes
from haltere.physics.rays.source import Source, frozen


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
    layers: tuple[Array, Array] | None
    """Like `Geometry.visible`, the opaque geoms and the transparent ones, if there are any."""


class Scenery(NamedTuple):
    """The environments `rows`. A part is `None` if the cast has no use for it."""

    rows: Array
    geometry: Geometry
    height_fields: tuple[Array, ...] | None
    meshes: Meshes | None
    appearance: Appearance | None

    def opaque(self) -> "Scenery":
        """Without the geoms that are seen through, if it is lit."""
        look = self.appearance
        return self if look is None or look.layers is None else self.showing(look.layers[0])

    def showing(self, visible: Array) -> "Scenery":
        return self._replace(geometry=self.geometry._replace(visible=visible))


_GLOOM = 0.3  # the ambient light that MuJoCo's renderer gives a model that has no light at all
_LIGHT_FIELDS = tuple(
    f"light_{name}"
    for name in (
        "xpos",
        "xdir",
        "diffuse",
        "ambient",
        "specular",
        "attenuation",
        "cutoff",
        "exponent",
        "active",
    )
)


def lights_vary(source: Source) -> bool:
    """Whether their settings may differ between environments or between calls."""
    return any(map(source.varies, ("light_pos", "light_dir", *_LIGHT_FIELDS[2:])))


def lights_of(source: Source, rows: Array, shadows: bool) -> tuple[Array, int]:
    """The table of lights for each of `rows`, and how many of its first cast shadows."""
    model = source.compiled
    table = np.zeros((len(rows), model.nlight + 1, LIGHT))
    headlight = model.vis.headlight
    table[:, -1, KIND] = ALONG_RAY
    if headlight.active:
        table[:, -1, DIFFUSE : DIFFUSE + 3] = headlight.diffuse
        table[:, -1, AMBIENT : AMBIENT + 3] = headlight.ambient
        table[:, -1, SPECULAR : SPECULAR + 3] = headlight.specular
    elif not model.nlight:
        table[:, -1, AMBIENT : AMBIENT + 3] = _GLOOM
    if not model.nlight:
        return table, 0
    casts = (model.light_castshadow & shadows).tolist()
    order = np.array(sorted(range(model.nlight), key=lambda i: not casts[i]))
    fields = [frozen(source.current(name)) for name in _LIGHT_FIELDS]
    _gather_lights(table, rows, order, model.light_type, *fields)
    return table, sum(casts)


@kernel
def _gather_lights(
    table: Array,
    rows: Array,
    order: Array,
    kinds: Array,
    xpos: Array,
    xdir: Array,
    diffuse: Array,
    ambient: Array,
    specular: Array,
    falloff: Array,
    cutoff: Array,
    exponent: Array,
    active: Array,
) -> None:
    for e in range(len(rows)):
        for place in range(len(order)):
            row, i, light = rows[e], order[place], table[e, place]
            on = active[row % len(active), i] and kinds[i] <= POINT  # not an image-based one
            light[KIND], light[EXPONENT] = kinds[i], exponent[row % len(exponent), i]
            light[CUTOFF] = np.cos(np.radians(np.float64(cutoff[row % len(cutoff), i])))
            for c in range(3):
                light[POSITION + c] = xpos[row % len(xpos), i, c]
                light[AIM + c] = xdir[row % len(xdir), i, c]
                light[DIFFUSE + c] = on * diffuse[row % len(diffuse), i, c]
                light[AMBIENT + c] = on * ambient[row % len(ambient), i, c]
                light[SPECULAR + c] = on * specular[row % len(specular), i, c]
                light[FALLOFF + c] = falloff[row % len(falloff), i, c]
