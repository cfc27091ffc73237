"""Short patterns and round numbers, so that a written task reads as if a person had typed it."""

import itertools
import re
from collections.abc import Mapping, Sequence

import numpy as np

from haltere._util.checks import Array


def pattern_for(chosen: Sequence[str], every: Sequence[str]) -> str:
    """A pattern that selects exactly `chosen` from `every`."""
    wanted = set(chosen)
    if len(wanted) == 1:
        return chosen[0]
    candidates = {re.escape(name): {name} for name in chosen}
    groups = [chosen, *itertools.combinations(chosen, 2)]
    for pattern in dict.fromkeys([".*", *(p for group in groups for p in _shared(group))]):
        hits = {name for name in every if re.fullmatch(pattern, name)}
        if hits <= wanted:
            candidates[pattern] = hits
    parts = []
    while wanted:
        best = max(candidates, key=lambda p: (len(candidates[p] & wanted), -_clutter(p)))
        parts.append(best)
        wanted -= candidates[best]
    return "|".join(parts)


def by_pattern(values: Mapping[str, float]) -> float | dict[str, float]:
    """A manager's setting for these values: one number, or `{pattern: value}`."""
    groups: dict[float, list[str]] = {}
    for name, value in values.items():
        groups.setdefault(value, []).append(name)
    if len(groups) == 1:
        return next(iter(groups))
    setting = {pattern_for(names, list(values)): value for value, names in groups.items()}
    # The first pattern that matches counts, so the longest can be "all the others".
    if len(longest := max(setting, key=len)) > 24:
        setting[".*"] = setting.pop(longest)
    return setting


def two_digits(values: Array) -> Array:
    return np.array([float(f"{value:.2g}") for value in values])


def _shared(names: Sequence[str]) -> list[str]:
    """Patterns of the words that names have in common: at either end, or anywhere."""
    words = [re.findall(r"[A-Za-z]+|.", name, re.DOTALL) for name in names]
    start = re.escape("".join(_same_start(words)))
    end = re.escape("".join(_same_start([each[::-1] for each in words])[::-1]))
    inner = [word for word in words[0] if word.isalpha() and all(word in each for each in words)]
    patterns = [f".*{end}", f"{start}.*", f"{start}.*{end}", *(f".*{word}.*" for word in inner)]
    if len(set(map(len, names))) == 1:
        columns = zip(*names, strict=True)
        patterns.append("".join(re.escape(c[0]) if len(set(c)) == 1 else "." for c in columns))
    return patterns


def _same_start(lists: list[list[str]]) -> list[str]:
    columns = zip(*lists, strict=False)
    return [column[0] for column in itertools.takewhile(lambda c: len(set(c)) == 1, columns)]


def _clutter(pattern: str) -> int:
    return len(pattern) + 4 * pattern.count(".")
