"""From a plan to the text of a task. The recipe is `walk.py.txt`, scaled to the robot."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from string import Template
from typing import Any

from haltere.robots.legged.plan import Plan
from haltere.robots.legged.timestep import DT

_TEMPLATE = Path(__file__).with_name("walk.py.txt")
_WIDTH = 120
_LEG = 0.42  # m. The recipe's numbers suit a leg of this length
_TRAINING: dict[str, Any] = {
    "symmetry": "network",
    "hidden": [128, 128],
    "activation": "swish",
    "gamma": 0.975,
    "lam": 0.9,
}
_MANY_LEGS = {
    "iterations": 330,
    "steps_per_env": 12,
    "learning_rate": 3e-3,
    "desired_kl": 0,
    "anneal": 0.8,
}
_TWO_LEGS = {
    "iterations": 900,
    "num_envs": 256,
    "desired_kl": 0.04,
    "init_std": 0.6,
}


def task_text(plan: Plan, out: Path) -> str:
    """Speeds and times go with the root of a leg's length, as they do among animals."""
    is_biped = len(plan.phases) == 2
    size = plan.leg_length / _LEG
    speed = min(size**0.5, 1.0)
    motors = {"scale": plan.scale, "kp": plan.kp, "kv": plan.kv, "max_force": plan.max_force}
    gait = {"period": round((0.54 if is_biped else 0.46) * size**0.5, 2), "phases": plan.phases}
    training = _TRAINING | (_TWO_LEGS if is_biped else _MANY_LEGS)
    if not plan.is_symmetric:
        training |= {"symmetry": "none", "iterations": 2 * training["iterations"]}
    values = {
        "stance": plan.stance,
        "motors": {name: value for name, value in motors.items() if value is not None},
        "feet": plan.feet.names,
        "gait": gait | ({"duty": 0.55} if is_biped else {}),
        "forward": _rounded(speed),
        "sideways": _rounded(speed / 2),
        "training": training,
        "base": plan.base,
        "start": round(plan.start + 0.02 * plan.leg_length, 3),
        "joints": plan.joints,
        "soles": plan.soles,
        "trunk": plan.trunk,
        # A quadruped must practise sudden reversals of its command, or it tips.
        "lasting": 5 if is_biped else 2,
        "push": _rounded(speed / 2),
        "sensitivity": _rounded(0.15 * speed**2),
        "lift": _rounded((0.11 if is_biped else 0.16) * plan.leg_length),
        "height": round(plan.height - 0.03 * plan.leg_length, 3),
        "height_weight": _rounded(-40 / size**2),
        "rhythm_weight": 2.0 if is_biped else 1.0,
        "lift_weight": -4.0 if is_biped else -2.0,
        "lowest": round(plan.height - 0.35 * plan.leg_length, 3),
    }
    steps = round(DT / plan.stepping.timestep)
    code = {
        "model": _model(plan, out),
        "timestep": f"{DT} / {steps}" if steps % 3 == 0 else f"{plan.stepping.timestep:g}",
        "scene": "\n".join(f"        {line}" for line in _scene(plan)),
        "keyframe": f', "keyframe": {_literal(plan.keyframe)}' if plan.keyframe else "",
        "feet_keyword": plan.feet.keyword,
    }
    literals = {name: _literal(value) for name, value in values.items()}
    literals["training"] = _wrapped(training, 24, 4)
    for name in "stance", "motors":
        literals[name] = _wrapped(values[name], len(name) + 10)
    return Template(_TEMPLATE.read_text("utf-8")).substitute(literals | code)


def _scene(plan: Plan) -> list[str]:
    calls = {"add_floor": "add_floor()", "replace_floor": 'replace_floor("ground")'}
    floor = [f"self.scene.{calls[plan.floor]}"] if plan.floor else []
    if plan.floor_masks:
        floor = [f"floor = {floor[0]}", *(f"floor.{k} = {v}" for k, v in plan.floor_masks.items())]
    integrator = f"mujoco.mjtIntegrator.mjINT_{plan.stepping.integrator.upper()}"
    if plan.feet.keyword == "geoms":
        colliding = "geoms=FEET"
    else:
        colliding = f"bodies={'FEET' if plan.feet.keyword == 'bodies' else _literal(plan.soles)}"
    return [
        *floor,
        f"self.scene.option.integrator = {integrator}",
        f"self.scene.collide_only({colliding})  # quicker, and enough on flat ground",
    ]


def _model(plan: Plan, out: Path) -> str:
    file = plan.file
    options: dict[str, object] = {"args": dict(file.args), "repair_inertia": file.repair_inertia}
    given = [f"{name}={_literal(value)}" for name, value in options.items() if value]
    if file.packages:
        folders = (
            f"{_literal(name)}: {_path(folder, out)}" for name, folder in file.packages.items()
        )
        given.append(f"packages={{{', '.join(folders)}}}")
    path = _path(file.path, out)
    return f"ht.ModelFile({', '.join([path, *given])})" if given else path


def _path(path: str | os.PathLike[str], out: Path) -> str:
    """Relative to the task where the two are near, so that their folder can move."""
    whole = Path(os.path.normpath(Path(path).expanduser().absolute()))
    folder = out.resolve().parent
    for ups, above in enumerate([folder, *folder.parents][:2]):
        if whole.is_relative_to(above) and above != above.parent:
            start = "Path(__file__).resolve()" + ".parent" * (ups + 1)
            return f"{start} / {_literal(whole.relative_to(above).as_posix())}"
    return f"Path({_literal(str(whole))})"


def _literal(value: object) -> str:
    """Python for a plain value. A name from the file stays text, whatever it holds."""
    if isinstance(value, Mapping):
        return f"{{{', '.join(f'{_literal(k)}: {_literal(v)}' for k, v in value.items())}}}"
    if isinstance(value, list):
        return f"[{', '.join(map(_literal, value))}]"
    if isinstance(value, str) and value.isprintable():
        return json.dumps(value, ensure_ascii=False)
    return repr(value)


def _wrapped(value: object, taken: int, indent: int = 0) -> str:
    """Like `_literal`, but a dict that is too long for one line fills several."""
    if not isinstance(value, Mapping) or taken + len(_literal(value)) <= _WIDTH:
        return _literal(value)
    margin = " " * (indent + 4)
    lines = [""]
    for key, inner in value.items():
        item = f"{_literal(key)}: {_wrapped(inner, len(margin) + len(key) + 5, indent + 4)},"
        if lines[-1] and (isinstance(inner, Mapping) or len(margin + lines[-1] + item) >= _WIDTH):
            lines.append("")
        lines[-1] = f"{lines[-1]} {item}".lstrip()
    return "{\n" + "".join(f"{margin}{line}\n" for line in lines) + " " * indent + "}"


def _rounded(value: float) -> float:
    return float(f"{value:.2g}")
