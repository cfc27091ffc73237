"""A task's spec, as `describe` gives it, in tables for people to read."""

import re

from haltere.inspection.description import Row
from haltere.inspection.tables import Table, markdown
from haltere.observation.stages import STAGES


def page_of_specs(specs: list[Row]) -> str:
    """One page of Markdown, with a section for each task."""
    names = [described["name"] for described in specs]
    links = ", ".join(f"[{name}](#{name.lower().replace('/', '')})" for name in names)
    sections = [re.sub("(?m)^#", "##", markdown(spec_tables(described))) for described in specs]
    source = "`haltere spec --markdown` writes this page from live environments."
    return "\n\n".join(["# Task specifications", source, links, *sections])


def spec_tables(spec: Row) -> list[Table]:
    """`spec` is what `describe` returns, and the task's "name"."""
    timing = f"A step is {spec['dt']:g} s: {_count(spec['physics_steps'], 'physics step')}."
    return [
        Table(spec["name"], note=f"{spec['doc']} {timing}".strip()),
        _action(spec["action"]),
        *_motors(spec["motors"]),
        *(_group(name, group) for name, group in spec["observations"].items()),
        *_blocks(spec),
        _info(spec["info"]),
        _rewards(spec["rewards"]),
        _terminations(spec),
        *_listed("Metrics", spec["metrics"]),
        *_listed("Curriculum", spec["curriculum"]),
        *_changes(spec["model_changes"]),
    ]


def _action(columns: list[Row]) -> Table:
    rows = [
        [
            str(index),
            column["name"],
            _interval(column["low"], column["high"]),
            f"{column['meaning']} = "
            + (f"{column['offset']:g} + " if column["offset"] else "")
            + (f"{column['scale']:g} × " if column["scale"] != 1 else "")
            + "action",
            column["unit"],
            _interval(*column["delay_step"]) if any(column["delay_step"]) else "",
        ]
        for index, column in enumerate(columns)
    ]
    header = ["Column", "Name", "Range", "Meaning", "Unit", "Delay in steps"]
    return Table(f"Action: {_shape([len(columns)])} float32", header, rows)


def _motors(motors: list[Row]) -> list[Table]:
    numbers = {
        "stall_torque": "Stall torque",
        "no_load_speed": "No-load speed",
        "ki": "Integral gain",
        "imax": "Integral limit",
        "slewmax": "Slew rate",
    }
    rows = [
        [
            motor["name"],
            *(_number(motor.get(key, "")) for key in numbers),
            _interval(*motor["delay_sec"]) if "delay_sec" in motor else "",
        ]
        for motor in motors
    ]
    return [Table("Motors", ["Joint", *numbers.values(), "Delay, s"], rows)] if rows else []


def _group(name: str, group: Row) -> Table:
    terms = group["terms"]
    flat = group["shape"] is not None
    rows = [
        [t["name"], _shape(t["shape"]), "" if flat else t["dtype"], t["unit"], _stages(t), t["doc"]]
        for t in terms
    ]
    note = ""
    if any(term["history_len"] > 1 for term in terms):
        grouping = "frame by frame" if group["history_layout"] == "frames" else "term by term"
        fill = "zeros" if group["history_fill"] == "zeros" else "its first frame"
        order = group["history_order"].replace("_", " ")
        note = f"History is {f'{grouping}, ' * flat}{order}. An episode starts with {fill} there."
    title = f"Observation {name!r}: " + (f"{_shape(group['shape'])} float32" if flat else "a dict")
    return Table(title, ["Term", "Shape", "Type", "Raw unit", "Processing", "Meaning"], rows, note)


def _blocks(spec: Row) -> list[Table]:
    if not spec["blocks"]:
        return []
    blocks = [
        [b["name"], f"{b['period']:g} s" if b["period"] else "", b["doc"]] for b in spec["blocks"]
    ]
    tables = [Table("Blocks, innermost first", ["Block", "Period", "Meaning"], blocks)]
    leaves = [[" / ".join(k["key"]), _shape(k["shape"]), k["dtype"]] for k in spec["output"]]
    policy = spec["observations"].get("policy", {"terms": []})
    if leaves != [[t["name"], _shape(t["shape"]), t["dtype"]] for t in policy["terms"]]:
        tables.append(Table("Observation after the blocks", ["Key", "Shape", "Type"], leaves))
    return tables


def _stages(term: Row) -> str:
    normalize = term["normalize"]
    sensor = [f"{key}={_number(value)}" for key, value in (term["sensor"] or {}).items() if value]
    others = term.get("other_stages", {})
    texts = {
        "scale": f"× {_number(term['scale'])}" * (term["scale"] != 1),
        "noise": f"noise {_interval(*term['noise'])}" * any(term["noise"]),
        "normalize": f"{'running' if normalize is True else 'fixed'} mean and std"
        * (normalize != [0, 1]),
        "clip": f"clip {_interval(*term['clip'])}" * (term["clip"] != [None, None]),
    }
    parts = [f"sensor ({', '.join(sensor)})" * bool(sensor)]
    for stage in STAGES:
        parts.append(texts.get(stage.key, ""))
        parts += [f"{name} {_number(others[name])}" for name in stage.idle if name in others]
    parts.append(f"{term['history_len']} frames" * (term["history_len"] > 1))
    return ", ".join(filter(None, parts))


def _info(keys: list[Row]) -> Table:
    rows = [
        [" / ".join(k["key"]), _shape(k["shape"]), k["dtype"], k["when"], k["doc"]] for k in keys
    ]
    return Table("Info", ["Key", "Shape", "Type", "When", "Meaning"], rows)


def _rewards(terms: list[Row]) -> Table:
    rows = [[t["name"], f"{t['weight']:g}", t["unit"], _meaning(t)] for t in terms]
    note = f"Weights are per {terms[0]['per']}." if terms else "There are no reward terms."
    if terms and "floor" in terms[0]:
        note += f" A step's reward is at least {terms[0]['floor']:g}."
    return Table("Rewards", ["Term", "Weight", "Unit", "Meaning"], rows, note)


def _terminations(spec: Row) -> Table:
    rows = [[term["name"], term["sets"], _meaning(term)] for term in spec["terminations"]]
    if (steps := spec["max_episode_steps"]) is not None:
        spread = spec["max_episode_random_scaling"]
        limit = f"{_count(steps, 'step')} ({steps * spec['dt']:g} s)"
        rows.append(
            ["time limit", "truncated", f"After {limit}{f' ± {spread:.0%}' * (spread > 0)}."]
        )
    rows.append(["fault", "truncated", "Physics diverged, or a term is not finite."])
    return Table("Terminations", ["Term", "Sets", "Meaning"], rows)


def _listed(title: str, terms: list[Row]) -> list[Table]:
    rows = [[term["name"], term["unit"], _meaning(term)] for term in terms]
    return [Table(title, ["Term", "Unit", "Meaning"], rows)] if rows else []


def _changes(changes: list[str]) -> list[Table]:
    rows = [[change] for change in changes]
    return [Table("What Haltere changed in the model", ["Change"], rows)] if rows else []


def _meaning(term: Row) -> str:
    params = ", ".join(f"{key}={_number(value)}" for key, value in term["params"].items())
    return f"{term['doc']} ({params})" if params else str(term["doc"])


def _number(value: object) -> str:
    if isinstance(value, list | tuple):
        shown = [_number(v) for v in value[:4]] + ["..."] * (len(value) > 4)
        return f"({', '.join(shown)})"
    return f"{value:.4g}" if isinstance(value, float) else "∞" if value is None else str(value)


def _interval(low: object, high: object) -> str:
    if low is None:
        return "any" if high is None else f"up to {_number(high)}"
    if isinstance(high, float) and low == -high:
        return f"±{_number(high)}"
    return _number(low) if low == high else f"{_number(low)} to {_number(high)}"


def _shape(shape: list[int]) -> str:
    return str(tuple(shape))


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"
