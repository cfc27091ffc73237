"""`Caster`: what a bundle of rays sees in each environment."""

from collections.abc import Sequence
from typing import NamedTuple

import mujoco
import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from haltere._util.checks import Array, EnvIndices, env_indices, integer, numeric
from haltere._util.names import Patterns, match
from haltere.physics.model.scene import names_in
from haltere.physics.rays.bundle import Rays
from haltere.physics.rays.carried import CarriedMeshes
from haltere.physics.rays.layout import ALPHA, BLACK_SKY, HFIELD, MESH, SKYBOX, WHITE_SKY
from haltere.physics.rays.scenery import (
    Appearance,
    Geometry,
    Scenery,
    lights_of,
    lights_vary,
)
from haltere.physics.rays.shading.looks import layers_of, looks_of, looks_vary, texture_table
from haltere.physics.rays.shapes.height_fields import grids_of
from haltere.physics.rays.shapes.meshes import Meshes
from haltere.physics.rays.shapes.trees import forest_of
from haltere.physics.rays.source import Source, frozen
from haltere.physics.rays.tracing import Results, require_castable, trace

MAX_GEOMS = 1_000_000
_PLACEMENT = ("geom_pos", "geom_quat", "body_pos", "body_quat")


class Hits(NamedTuple):
    """What each ray met, as `(environments, *rays.shape)`."""

    distance: Array
    """float32, in the model's unit of length. A miss has the ray's `far`."""
    geom: Array
    """int32 ids, and -1 for a miss."""


class Caster:
    """Casts rays at the geoms of a `World`, or of a `Single` simulation, as they now stand.

        caster = Caster(world, exclude="head")
        hits = caster.cast(Rays(directions), world.xpos[:, head], world.xmat[:, head])

    An environment's results do not depend on the others or on the number of threads. A geom whose
    alpha is 0 is not seen. One that is transparent stops a ray in `cast`, as in `mj_ray`, and is
    seen through in `colours`. What has a pose that is not finite sees nothing and is not seen.

    Args:
        source: The simulations.
        groups: The geom groups that are seen, from 0 to 5; by default all.
        exclude: Names or patterns of bodies whose geoms are not seen.
        hidden: A mask of further geoms that are not seen.
        static: See only geoms that collide and that no joint moves: the ground and its obstacles.
        white_sky: Where the model has no skybox, a miss is white and not black.
        carrier: The id of the body that the rays are fixed to. It changes no result, and spares
            casting at that body's meshes again and again.

    Attributes:
        geoms: The ids of the geoms that those leave.
    """

    def __init__(
        self,
        source: Source,
        *,
        groups: Sequence[int] | None = None,
        exclude: Patterns | None = None,
        hidden: Array | None = None,
        static: bool = False,
        white_sky: bool = False,
        carrier: int | None = None,
    ) -> None:
        self.source, self._bare_sky = source, WHITE_SKY if white_sky else BLACK_SKY
        model = source.compiled
        if model.ngeom > MAX_GEOMS:
            raise ValueError(f"rays can see at most {MAX_GEOMS:,} geoms, not {model.ngeom:,}")
        self.geoms = chosen_geoms(model, groups, exclude, static)
        if hidden is not None:
            self.geoms = self.geoms[~hidden[self.geoms]]
        self._kinds = model.geom_type.copy()
        kinds, bodies = self._kinds[self.geoms], model.geom_bodyid[self.geoms]
        self._has_height_fields = bool((kinds == HFIELD).any())
        self._height_fields: tuple[Array, ...] | None = None
        self._meshes: Meshes | None = None
        self._carrier: CarriedMeshes | None = None
        if (kinds >= MESH).any():
            self._meshes = Meshes(forest_of(model), frozen(model.geom_dataid))
        if carrier is not None:
            welded = (kinds >= MESH) & (model.body_weldid[bodies] == model.body_weldid[carrier])
            self._carrier = CarriedMeshes(self.geoms[welded]) if welded.any() else None
        self._looks: tuple[Array, Array, tuple[Array, Array] | None] | None = None
        self._textures: tuple[Array, Array, int] | None = None
        self._lights: Array | None = None
        self._lights_move = bool(model.light_bodyid.any() or model.light_mode.any())
        # Reading any pose makes a world compute all of them at every step. Terrain needs none.
        self._fixed: tuple[Array, Array] | None = None
        mocap = model.body_mocapid[model.body_rootid[bodies]] >= 0
        if not (_jointed(model)[bodies] | mocap).any():
            data = mujoco.MjData(model)
            mujoco.mj_kinematics(model, data)
            self._fixed = data.geom_xpos[None].copy(), data.geom_xmat[None].copy()

    def cast(
        self, rays: Rays, pos: ArrayLike, mat: ArrayLike, *, envs_idx: EnvIndices = None
    ) -> Hits:
        """The nearest geom along each ray.

        Args:
            rays: The bundle.
            pos: `(n, 3)`: where its frame is in each of the `n` environments that are cast for.
            mat: `(n, 3, 3)` or `(n, 9)`: that frame's rotation matrix, as in MuJoCo's `xmat`.
            envs_idx: Those environments; by default all.
        """
        rows, frames = self._frames(rays, pos, mat, envs_idx)
        distance, geom = (np.empty((len(rows), rays.size), t) for t in (np.float32, np.int32))
        self._trace(self.scenery(rows), rays, frames, Results((distance, geom)))
        return Hits(distance.reshape(len(rows), *rays.shape), geom.reshape(len(rows), *rays.shape))

    def colours(
        self,
        rays: Rays,
        pos: ArrayLike,
        mat: ArrayLike,
        *,
        envs_idx: EnvIndices = None,
        shadows: bool = False,
        dtype: DTypeLike = np.float32,
    ) -> Array:
        """`(n, *rays.shape, 3)` red, green and blue: float32 up to 1, or uint8 up to 255.

        A miss shows the model's skybox, or else black. The other arguments are those of `cast`.
        """
        if np.dtype(dtype) not in (np.float32, np.uint8):
            raise ValueError(f"colours are float32 or uint8, not {np.dtype(dtype)}")
        rows, frames = self._frames(rays, pos, mat, envs_idx)
        scenery = self.scenery(rows, lit=True, shadows=shadows)
        colour = np.empty((len(rows), rays.size, 3), dtype)
        self._trace(scenery, rays, frames, Results(colour=colour))
        return colour.reshape(len(rows), *rays.shape, 3)

    def scenery(self, rows: Array, *, lit: bool = False, shadows: bool = False) -> Scenery:
        """Some environments as they now stand, for `trace`. Colours need them `lit`."""
        source = self.source
        if self._fixed is None or any(map(source.varies, _PLACEMENT)):
            xpos, xmat = source.current("geom_xpos"), source.current("geom_xmat")
        else:
            xpos, xmat = self._fixed
        radii = source.compiled.geom_rbound
        if self._has_height_fields:
            resized = source.varies("hfield_size")
            if self._height_fields is None or resized or source.varies("hfield_data"):
                self._height_fields = grids_of(source)
            if resized:
                radii = np.where(self._kinds == HFIELD, np.inf, radii)
        if self._looks is None or looks_vary(source):
            looks = looks_of(source)
            self._looks = looks, looks[..., ALPHA] > 0, layers_of(looks)
        looks, visible, layers = self._looks
        poses, sizes = (frozen(xpos), frozen(xmat)), frozen(source.current("geom_size"))
        geometry = Geometry(self.geoms, self._kinds, frozen(radii), *poses, sizes, visible)
        look = self._appearance(looks, layers, rows, shadows) if lit else None
        return Scenery(rows, geometry, self._height_fields, self._meshes, look)

    def steady(self) -> bool:
        """Whether only poses change, so that a `scenery` stays true and suits any environment."""
        source, shapes = self.source, ("geom_size", "hfield_size", "hfield_data", *_PLACEMENT)
        varied = any(map(source.varies, shapes)) or looks_vary(source) or lights_vary(source)
        return not (varied or self._lights_move)

    def _trace(self, scenery: Scenery, rays: Rays, frames: Array, results: Results) -> None:
        if self._carrier is not None and len(frames):
            scenery = self._carrier.add_to(scenery, rays, frames)
        trace(scenery, rays, frames, results, self.source.num_threads)

    def _appearance(
        self, looks: Array, layers: tuple[Array, Array] | None, rows: Array, shadows: bool
    ) -> Appearance:
        model = self.source.compiled
        if self._textures is None:
            has_uv = (self._kinds >= MESH) & (model.geom_dataid >= 0)
            has_uv[has_uv] = model.mesh_texcoordadr[model.geom_dataid[has_uv]] >= 0
            skies = np.flatnonzero(model.tex_type == SKYBOX).tolist()
            self._textures = has_uv, texture_table(model), [*skies, self._bare_sky][0]
        has_uv, table, sky = self._textures
        if shadows or self._lights_move or lights_vary(self.source):
            lights = lights_of(self.source, rows, shadows)
        else:
            if self._lights is None:
                self._lights = lights_of(self.source, np.zeros(1, np.intp), False)[0]
            lights = self._lights.repeat(len(rows), axis=0), 0
        return Appearance(has_uv, looks, table, frozen(model.tex_data), sky, *lights, layers)

    def _frames(
        self, rays: Rays, pos: ArrayLike, mat: ArrayLike, envs_idx: EnvIndices
    ) -> tuple[Array, Array]:
        if not isinstance(rays, Rays):
            raise ValueError(f"rays must be a bundle made by Rays(directions), got {rays!r:.80}")
        rows = np.array(env_indices(envs_idx, self.source.num_envs))
        count, pos, mat = len(rows), numeric("pos", pos), numeric("mat", mat)
        require_castable(count, rays.size)
        if pos.shape != (count, 3) or mat.shape not in ((count, 3, 3), (count, 9)):
            raise ValueError(
                f"for {count} environments, pos must be ({count}, 3) and mat ({count}, 3, 3) or "
                f"({count}, 9); got {pos.shape} and {mat.shape}"
            )
        frames = np.empty((count, 4, 3))
        frames[:, :3], frames[:, 3] = mat.reshape(count, 3, 3), pos
        return rows, frames


def _jointed(model: mujoco.MjModel) -> Array:
    """For each body, whether some joint moves it."""
    return model.body_dofnum[model.body_weldid] > 0


def chosen_geoms(
    model: mujoco.MjModel, groups: Sequence[int] | None, exclude: Patterns | None, static: bool
) -> Array:
    """The ids of the geoms that a `Caster` with these arguments sees."""
    seen = np.ones(model.ngeom, np.bool_)
    if static:
        seen = (model.geom_contype | model.geom_conaffinity) != 0
        seen[model.pair_geom1] = seen[model.pair_geom2] = True
        seen &= ~_jointed(model)[model.geom_bodyid]
    if groups is not None:
        if np.ndim(groups) != 1:
            raise ValueError(f"groups must be a list of geom groups such as (0, 1), got {groups!r}")
        last = mujoco.mjNGROUP - 1
        wanted = [integer("a geom group", group, 0, last) for group in groups]
        seen &= np.isin(model.geom_group.clip(0, last), wanted)
    if exclude is not None and exclude not in ([], ()):
        hidden = match("body", exclude, names_in(model, "body"))
        seen &= ~np.isin(model.geom_bodyid, hidden)
    return np.flatnonzero(seen)
