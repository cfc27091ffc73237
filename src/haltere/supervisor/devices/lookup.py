"""Webots' lookup tables, from what a sensor measures to what it reports."""

import math

import numpy as np

from haltere._util.checks import Array
from haltere._util.jit import kernel
from haltere.physics.rays.layout import DISTANCE, GEOM, NORMAL, TILE

GENERIC, INFRA_RED, SONAR, LASER = range(4)
_ECHO = math.cos(math.pi / 8)  # a sonar hears nothing back from a surface at a greater slant


def lookup_table(name: str, flat: object) -> Array:
    """Rows of a value, the response to it, and Gaussian noise as a share of that response."""
    given = np.asarray(flat).ravel().astype(float)
    rising = (np.diff(given[::3]) > 0).all() and np.isfinite(given).all()
    if len(given) % 3 or len(given) == 3 or not rising:
        raise ValueError(
            f"{name}.lookupTable needs two or more rows of a value, a response and a noise, "
            "in order of value"
        )
    return given.reshape(-1, 3)


@kernel
def respond(table: Array, value: float, normal: float) -> float:
    """Between rows, both the response and its noise are linear."""
    i = 1
    while i < len(table) - 1 and table[i, 0] <= value:
        i += 1
    share = (value - table[i - 1, 0]) / (table[i, 0] - table[i - 1, 0])
    share = 0.0 if share < 0 else 1.0 if share > 1 else share
    response = table[i - 1, 1] + share * (table[i, 1] - table[i - 1, 1])
    return response * (1 + normal * (table[i - 1, 2] + share * (table[i, 2] - table[i - 1, 2])))


@kernel
def respond_to_rays(
    hits: Array,
    lanes: Array,
    rays: Array,
    colours: Array,
    surfaces: Array,
    sensors: Array,
    sensitivities: Array,
    tables: Array,
    normals: Array,
    instant: int,
    out: Array,
) -> None:
    """What each distance sensor reports.

    Args:
        hits, lanes: As the ray caster lays them out, and each ray's place in that.
        rays: Each one's direction and weight.
        colours, surfaces: What each ray sees, and each geom's red and roughness.
        sensors: The start of its rays and of its table, the ends of both, and its type.
        sensitivities: To red, of each sensor.
    """
    for s in range(len(sensors)):
        table, kind = tables[sensors[s, 1] : sensors[s, 3]], sensors[s, 4]
        mean, reflected, nearest = 0.0, 0.0, table[-1, 0]
        for ray in range(sensors[s, 0], sensors[s, 2]):
            hit = hits[0, lanes[ray] // TILE, :, lanes[ray] % TILE]
            distance, geom, share = hit[DISTANCE], int(hit[GEOM]), 1.0
            if geom >= 0 and kind == INFRA_RED:
                red = surfaces[geom, 0] if surfaces[geom, 0] >= 0 else colours[0, ray, 0]
                share = 0.2 + 0.8 * red * (1 - surfaces[geom, 1] / 2)
            mean += rays[ray, 3] * distance
            reflected += rays[ray, 3] * share
            if geom >= 0 and kind >= SONAR and distance < nearest:
                x, y, z = hit[NORMAL], hit[NORMAL + 1], hit[NORMAL + 2]
                facing = abs(x * rays[ray, 0] + y * rays[ray, 1] + z * rays[ray, 2])
                if kind == LASER or facing > _ECHO * math.sqrt(x * x + y * y + z * z):
                    nearest = distance
        if kind == INFRA_RED and sensitivities[s] > 0:
            mean /= reflected * sensitivities[s]
        out[s] = respond(table, nearest if kind >= SONAR else mean, normals[instant, sensors[s, 0]])
