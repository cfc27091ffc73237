"""Where settings come from: a task's class, a TOML file and the command line."""

import inspect
import json
import re
import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from haltere.env.finding import Task

MAX_FILE = 1 << 20
_KEY = re.compile(r"[^.\s]+(\.[^.\s]+){0,15}")
_FRACTION = re.compile(r"[+-]?(\d+\.|\.\d+)([eE][+-]?\d+)?")  # .5 and 5., which TOML lacks


def merged(below: Mapping[str, Any], above: Mapping[str, Any]) -> dict[str, Any]:
    """`above` wins. Tables such as `env` are merged key by key."""
    result = dict(below)
    for key, value in above.items():
        both = isinstance(value, Mapping) and isinstance(result.get(key), Mapping)
        result[key] = merged(result[key], value) if both else value
    return result


def lineage(task: Task) -> tuple[type, ...]:
    """A task's class, and then its bases."""
    return inspect.getmro(task if isinstance(task, type) else type(task))


def stated_by(task: Task) -> dict[str, dict[str, Any]]:
    """The `training_settings` of each of a task's classes, the furthest base first.

    Then come the `own_training_settings` of its very class. They are for what a subclass could
    make untrue without knowing, such as a symmetry.
    """
    stated: dict[str, dict[str, Any]] = {}
    sources = [(kind, "training_settings") for kind in reversed(lineage(task))]
    for kind, name in [*sources, (lineage(task)[0], "own_training_settings")]:
        where = f"{kind.__name__}.{name}"
        own = vars(kind).get(name, {})
        if not isinstance(own, dict):
            raise ValueError(f"{where} must be a dict, got {own!r:.80}")
        if own:  # a subclass may have the name of its base
            stated[where] = merged(stated.get(where, {}), _plain(where, own))
    return stated


def require_small(file: Path) -> None:
    """For a file that holds settings."""
    if file.stat().st_size > MAX_FILE:
        raise ValueError(f"{file} is larger than {MAX_FILE >> 20} MB")


def read_settings(file: Path) -> dict[str, Any]:
    require_small(file)
    try:
        table = tomllib.loads(file.read_text("utf-8-sig"))
    except ValueError as error:
        raise ValueError(f"{file} is not TOML in UTF-8: {error}") from None
    return _plain(str(file), table)


def from_command_line(assignments: Iterable[str], flags: Mapping[str, object]) -> dict[str, Any]:
    """Each `--set KEY=VALUE`, with options such as `--seed`. None of them may overrule another."""
    values = {key: value for key, value in flags.items() if value is not None}
    for assignment in assignments:
        key, equals, text = (part.strip() for part in assignment.partition("="))
        if not (equals and text and _KEY.fullmatch(key)):
            raise ValueError(f"--set needs KEY=VALUE, such as gamma=0.97, got {assignment!r:.80}")
        value = _value(key, text)
        if values.get(key, value) != value:
            raise ValueError(f"{key} is given twice: as {values[key]!r:.80} and as {value!r:.80}")
        for other in values:
            if f"{key}.".startswith(f"{other}.") != f"{other}.".startswith(f"{key}."):
                raise ValueError(f"--set {other} and --set {key} overlap: give one of them")
        values[key] = value
    table: dict[str, Any] = {}
    for key, value in values.items():
        first, *inner = key.split(".")
        for name in reversed(inner):
            value = {name: value}
        table = merged(table, {first: value})
    return table


def _value(key: str, text: str) -> object:
    """TOML, or else a bare word. Python's spellings must not become text, which would be true."""
    if text in ("True", "False"):
        return text == "True"
    if text == "None":
        raise ValueError(f"--set {key}: TOML has no None. Leave the setting out, or quote the word")
    if _FRACTION.fullmatch(text):
        return float(text)
    try:
        [value] = tomllib.loads(f"value = {text}").values()
    except (RecursionError, ValueError):
        if text[0] in "[{(\"'" or "\n" in text:
            raise ValueError(
                f"--set {key}: {text!r:.80} is not a TOML value. Write a list as [128,128] and a "
                "table as {rows=4}, and quote the whole argument if it has spaces"
            ) from None
        return text
    return _plain(f"--set {key}", {key: value})[key]


def _plain(where: str, table: dict[str, Any]) -> dict[str, Any]:
    """The table as it will come back from `run.json`."""
    try:
        return dict(json.loads(json.dumps(table)))
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"{where} may hold only numbers, text, true, false, lists and tables: {error}"
        ) from None
