"""`Running`: a compiled world and its state. And taking that state over into the next one."""

import mujoco
import numpy as np

from haltere._util.checks import Array
from haltere.physics.model.scene import Scene, names_in
from haltere.physics.plain.simulation import PlainSimulation
from haltere.supervisor.scene.drives import install_drives
from haltere.supervisor.scene.impacts import Impacts
from haltere.supervisor.wbt.building.built import Built
from haltere.supervisor.wbt.frames import INVERSE, axes_of, product

_FREE = int(mujoco.mjtJoint.mjJNT_FREE)


class Running:
    """One model, from when it is built until the tree next changes.

    Attributes:
        bodies: Their ids, by name.
        start_state: A copy of `state`, as the file has it.
    """

    def __init__(self, spec: mujoco.MjSpec, built: Built, *, is_wbt: bool) -> None:
        written = Scene(spec).compile()
        # Only this integrator is stable for a spring that swings within a few steps.
        stiffness = written.jnt_stiffness[written.dof_jntid] * written.opt.timestep**2
        if is_wbt and (stiffness * written.dof_invweight0 > 1).any():
            spec.option.integrator = mujoco.mjtIntegrator.mjINT_DISCRETE
        install_drives(spec, written, [declared for declared, _ in built.devices])
        self.model = model = Scene(spec).compile()
        self.bodies = {name: i for i, name in enumerate(names_in(written, "body"))}
        for name, rates in built.dampings.items():
            first = model.body(name).dofadr[0]
            dofs = slice(first, first + 6)
            model.dof_damping[dofs] = np.repeat(rates, 3) * model.dof_M0[dofs]
        self.physics = PlainSimulation(model)
        self.data = self.physics.data
        self._placed = model.body_pos.copy(), model.body_quat.copy()
        self._axes = model.jnt_pos.copy(), model.jnt_axis.copy()
        self.impacts = Impacts(model, self.data, built.loose) if built.loose else None
        self._lenses = model.cam_fovy.copy()
        self._start = self._start_velocities(built.velocities)
        self.data.qvel = self._start
        self.start_state = {key: live.copy() for key, live in self.state(0).items()}

    def reset(self) -> None:
        """Put every body back, those without a joint too."""
        self.model.body_pos[:], self.model.body_quat[:] = self._placed
        self.model.jnt_pos[:], self.model.jnt_axis[:] = self._axes
        self.physics.reset()
        if self.impacts is not None:
            self.impacts.reset()
        self.data.qvel = self._start

    def free_joint(self, body: int) -> int | None:
        joint = int(self.model.body_jntadr[body])
        return joint if joint >= 0 and self.model.jnt_type[joint] == _FREE else None

    def placement(self, body: int) -> tuple[Array, Array]:
        """The live position and quaternion that place a body in its parent."""
        if (joint := self.free_joint(body)) is not None:
            qpos = self.data.joint(joint).qpos
            return qpos[:3], qpos[3:]
        if (mocap := self.model.body_mocapid[body]) >= 0:
            return self.data.mocap_pos[mocap], self.data.mocap_quat[mocap]
        return self.model.body_pos[body], self.model.body_quat[body]

    def subtree(self, body: int) -> list[int]:
        """The body and all that it carries, which MuJoCo numbers next."""
        end, parents = body + 1, self.model.body_parentid
        while end < len(self.bodies) and parents[end] >= body:
            end += 1
        return list(range(body, end))

    def state(self, body: int) -> dict[tuple[str, str], Array]:
        """Live views of where a body and all that it carries are, and how they move, by name."""
        names, views = list(self.bodies), {}
        for i in self.subtree(body):
            views["pos", names[i]], views["quat", names[i]] = self.placement(i)
            for j in range(self.model.body_jntnum[i]):
                joint = self.data.joint(self.model.body_jntadr[i] + j)
                views["qpos", joint.name], views["qvel", joint.name] = joint.qpos, joint.qvel
                views["anchor", joint.name] = self.model.jnt_pos[joint.id]
                views["axis", joint.name] = self.model.jnt_axis[joint.id]
        return views

    def start_of(self, body: str) -> tuple[Array, Array]:
        """Its position and quaternion in its parent."""
        return self._placed[0][self.bodies[body]], self._placed[1][self.bodies[body]]

    def lens_of(self, camera: str) -> float:
        """The field of view that it started with."""
        return float(self._lenses[self.model.camera(camera).id])

    def take_over(self, before: "Running") -> None:
        """What is in both models goes on as it was. What has a new start moves with that."""
        old, new = before.state(0), self.state(0)
        for key in old.keys() & new.keys():
            is_line = key[0] in ("anchor", "axis")
            is_as_built = is_line and np.array_equal(old[key], before.start_state[key])
            if old[key].shape == new[key].shape and not is_as_built:
                new[key][:] = old[key]
        for name in self.bodies.keys() & before.bodies.keys():
            self.data.body(name).xfrc_applied = before.data.body(name).xfrc_applied
            (pos, quat), (old_pos, old_quat) = self.start_of(name), before.start_of(name)
            if (pos != old_pos).any() or (quat != old_quat).any():
                turn = product(quat, old_quat * INVERSE)
                new["pos", name][:] = pos + axes_of(turn) @ (old["pos", name] - old_pos)
                new["quat", name][:] = product(turn, old["quat", name])
        for name in {*names_in(self.model, "camera")} & {*names_in(before.model, "camera")}:
            if self.lens_of(name) == before.lens_of(name):
                self.model.camera(name).fovy = before.model.camera(name).fovy
        if self.model.nhistory == before.model.nhistory:
            self.data.history = before.data.history
        self.data.time = before.data.time

    def _start_velocities(self, velocities: dict[str, tuple[float, ...]]) -> Array:
        """Each body's joints do what they can to give its centre of mass its velocity."""
        model, qvel = self.model, np.zeros(self.model.nv)
        jacobian = np.empty((6, model.nv))
        for name, wanted in velocities.items():  # parents come first
            body = model.body(name)
            own = slice(body.dofadr[0], body.dofadr[0] + body.dofnum[0])
            if body.dofnum[0]:
                mujoco.mj_jacBodyCom(
                    model, self.physics.posed(), jacobian[:3], jacobian[3:], body.id
                )
                qvel[own] = np.linalg.lstsq(jacobian[:, own], wanted - jacobian @ qvel)[0]
        return qvel
