"""The cheaper choices of physics that apply to a task's model."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import mujoco
import numpy as np

from haltere._util.checks import Array
from haltere.env.batch import BatchEnv
from haltere.inspection.profiling.replay import Activity
from haltere.physics.model.colliding import solid_geoms
from haltere.physics.model.partners import partners_of
from haltere.physics.model.scene import Scene, names_in

_OPTION = "self.scene.option"
_ITERATIONS = 4, 2, 1
_LINE_SEARCH = 5
_CONTACT = mujoco.mjtSensor.mjSENS_CONTACT.value


@dataclass(frozen=True)
class Choice:
    """A change to the physics.

    Attributes:
        subject: What it changes. Choices with the same subject are alternatives.
        line: The Python that makes it, at the end of the task's `config()`.
        edit: What that line does.
        is_argument: Whether `line` is an argument of `super().__init__` instead.
    """

    name: str
    subject: str
    line: str
    edit: Callable[[Scene], object]
    is_argument: bool = False


def choices_for(env: BatchEnv, activity: Activity, given_timestep: float) -> list[Choice]:
    """For a batch that has run. `given_timestep` is the one that it had before `config()`."""
    model = env.world.compiled
    return [
        *_timesteps(env, given_timestep),
        *_contacts(model, activity),
        *_pairs(model, activity),
        *_solver(model, activity),
        *_integrator(model),
        *_sensors(model, env.world.sensors_read),
    ]


def _option(name: str, key: str, value: object) -> Choice:
    is_number = type(value) in (int, float)
    text = repr(value) if is_number else f"mujoco.{value}"
    line = f"{_OPTION}.{key} = {text}"
    return Choice(name, key, line, lambda scene: setattr(scene.option, key, value))


def _timesteps(env: BatchEnv, given: float) -> Iterator[Choice]:
    """Those that divide the task's ticks, from about twice the present one up to a whole tick."""
    steps, now = env.timing.tick, env.timing.timestep
    for count in sorted({steps // 2, steps // 4, 2, 1}, reverse=True):
        if 0 < count < steps:
            timestep = float(f"{steps * now / count:.12g}")
            name = f"Timestep {1000 * timestep:.3g} ms, from {1000 * now:.3g}"
            choice = _option(name, "timestep", timestep)
            if given == now:  # or else `config()` sets it, and would overrule an argument
                choice = Choice(name, "timestep", f"timestep={timestep!r}", choice.edit, True)
            yield choice


def _contacts(model: mujoco.MjModel, activity: Activity) -> Iterator[Choice]:
    if activity.touching and model.opt.cone == mujoco.mjtCone.mjCONE_ELLIPTIC.value:
        yield _option("Pyramidal friction cone", "cone", mujoco.mjtCone.mjCONE_PYRAMIDAL)
    dimensions = np.append(model.geom_condim[solid_geoms(model)], model.pair_dim)
    if activity.touching and (largest := dimensions.max(initial=0)) > 3:
        line = (
            "for part in [*self.scene.spec.geoms, *self.scene.spec.pairs]: "
            "part.condim = min(part.condim, 3)"
        )
        yield Choice(f"condim 3, from {largest}", "condim", line, _slide_only)
    if activity.has_friction_loss:
        line = f"{_OPTION}.disableflags |= mujoco.mjtDisableBit.mjDSBL_FRICTIONLOSS.value"
        yield Choice("No joint friction", "frictionloss", line, _no_friction_loss)


def _slide_only(scene: Scene) -> None:
    for part in [*scene.spec.geoms, *scene.spec.pairs]:
        part.condim = min(part.condim, 3)


def _no_friction_loss(scene: Scene) -> None:
    scene.option.disableflags |= mujoco.mjtDisableBit.mjDSBL_FRICTIONLOSS.value


def _pairs(model: mujoco.MjModel, activity: Activity) -> Iterator[Choice]:
    """Of the robot, which is taken to be the tree with most joints."""
    if not model.njnt:
        return
    root = np.bincount(model.body_rootid[model.jnt_bodyid]).argmax()
    own = solid_geoms(model) & (model.body_rootid[model.geom_bodyid] == root)
    if any((partners_of(model, geom) & own).any() for geom in np.flatnonzero(own).tolist()):
        base = names_in(model, "body")[root]
        line = f"self.scene.disable_self_collision({base!r})"
        edit = partial(Scene.disable_self_collision, body=base)
        yield Choice("No self-collision", "self-collision", line, edit)
    needed = own & (np.isin(np.arange(model.ngeom), list(activity.touching)) | _sensed(model))
    if 0 < needed.sum() < own.sum():
        geoms = np.array(names_in(model, "geom"))[needed].tolist()
        name = f"Only {needed.sum()} of {own.sum()} geoms collide"
        line = f"self.scene.collide_only(geoms={geoms!r})"
        yield Choice(name, "geoms", line, partial(Scene.collide_only, geoms=geoms))


def _sensed(model: mujoco.MjModel) -> Array:
    """A mask of the geoms whose contacts are measured. A reward or an ending may wait for one."""
    contact = model.sensor_type == _CONTACT
    kinds = np.append(model.sensor_objtype[contact], model.sensor_reftype[contact])
    ids = np.append(model.sensor_objid[contact], model.sensor_refid[contact])
    bodies = np.append(
        ids[kinds == mujoco.mjtObj.mjOBJ_BODY.value],
        model.site_bodyid[ids[kinds == mujoco.mjtObj.mjOBJ_SITE.value]],
    )
    sensed = np.isin(model.geom_bodyid, bodies)
    sensed[ids[kinds == mujoco.mjtObj.mjOBJ_GEOM.value]] = True
    return sensed


def _solver(model: mujoco.MjModel, activity: Activity) -> Iterator[Choice]:
    option, solvers = model.opt, mujoco.mjtSolver
    if not activity.most_iterations:
        return
    if option.solver == solvers.mjSOL_NEWTON.value:
        yield _option("The CG solver", "solver", solvers.mjSOL_CG)
    else:
        yield _option("The Newton solver", "solver", solvers.mjSOL_NEWTON)
    for limit in [n for n in _ITERATIONS if n < activity.most_iterations][:2]:
        name = f"Solver iterations {limit}, from {option.iterations}"
        yield _option(name, "iterations", limit)
    if option.ls_iterations > _LINE_SEARCH and option.solver != solvers.mjSOL_PGS.value:
        name = f"Line search iterations {_LINE_SEARCH}, from {option.ls_iterations}"
        yield _option(name, "ls_iterations", _LINE_SEARCH)
    if option.noslip_iterations:
        yield _option("No NoSlip pass", "noslip_iterations", 0)


def _integrator(model: mujoco.MjModel) -> Iterator[Choice]:
    kinds = mujoco.mjtIntegrator
    if model.opt.integrator in (kinds.mjINT_RK4.value, kinds.mjINT_IMPLICIT.value):
        yield _option("The implicitfast integrator", "integrator", kinds.mjINT_IMPLICITFAST)
    elif model.opt.integrator != kinds.mjINT_EULER.value:
        yield _option("The Euler integrator", "integrator", kinds.mjINT_EULER)


def _sensors(model: mujoco.MjModel, read: set[int]) -> Iterator[Choice]:
    if model.opt.disableflags & mujoco.mjtDisableBit.mjDSBL_SENSOR.value:
        return
    unread = [model.sensor(i).name for i in range(model.nsensor) if i not in read]
    if names := [name for name in unread if name]:
        line = f"for name in {names!r}: self.scene.spec.delete(self.scene.spec.sensor(name))"
        name = f"Without {len(names)} unread sensor{'s' * (len(names) > 1)}"
        yield Choice(name, "sensors", line, partial(_delete_sensors, names=names))


def _delete_sensors(scene: Scene, names: list[str]) -> None:
    for name in names:
        scene.spec.delete(scene.spec.sensor(name))
