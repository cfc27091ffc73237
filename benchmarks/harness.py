"""Ratios that hold on a noisy machine, and the table that they go into."""

import statistics
import sys
import time
from collections.abc import Callable

_missed: list[str] = []


def timed(work: Callable[..., object], *arguments: object) -> float:
    """Seconds by the wall clock."""
    start = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - start


def take_turns(works: list[Callable[[], object]], calls: int, rounds: int) -> list[list[float]]:
    """Seconds a call for each work in each round. Short turns expose all to the same noise."""

    def turn(work: Callable[[], object]) -> None:
        for _ in range(calls):
            work()

    for work in works:
        turn(work)
    times = [[timed(turn, work) / calls for work in works] for _ in range(rounds)]
    return [list(column) for column in zip(*times, strict=True)]


def median_ratio(above: list[float], below: list[float]) -> float:
    return statistics.median(a / b for a, b in zip(above, below, strict=True))


def microseconds(times: list[float], per: int = 1) -> str:
    return f"{statistics.median(times) / per * 1e6:,.1f} µs"


def report(
    work: str,
    value: float,
    form: str,
    detail: str,
    *,
    least: float | None = None,
    most: float | None = None,
) -> None:
    """Print a row of the table. `form` formats the value and its bound."""
    met = value >= least if most is None else value <= most
    target = f"≥ {form.format(least)}" if most is None else f"≤ {form.format(most)}"
    print(f"| {work} | {form.format(value)} | {target} | {'met' if met else 'MISSED'} | {detail} |")
    sys.stdout.flush()
    if not met:
        _missed.append(work)


def finish() -> None:
    sys.exit(int(bool(_missed)))
