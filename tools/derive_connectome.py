"""Derive the visual system's table of synapses from the connectome in flyvis's package.

pip download --no-deps flyvis==1.2.0
python tools/derive_connectome.py flyvis-1.2.0-py3-none-any.whl
"""

import itertools
import json
import sys
import zipfile

import numpy as np
from derive_fly import FLY, write

RADIUS = 15


def filling(listed: np.ndarray) -> list[tuple[int, int]]:
    """Unlisted points of the convex hull. flyvis leaves out those with the lowest dv."""
    if len(listed) < 3:
        return []
    low, high = listed.min(axis=0), listed.max(axis=0)
    points = np.array(list(itertools.product(*map(range, low, high + 1))))
    keep = points[:, 1] > low[1]
    for a, b in itertools.permutations(listed, 2):
        normal = np.array([a[1] - b[1], b[0] - a[0]])
        if ((listed - a) @ normal >= 0).all():
            keep &= (points - a) @ normal >= 0
    return [tuple(point) for point in points[keep].tolist() if point not in listed.tolist()]


def cells(stride: list[int]) -> set[tuple[int, int]]:
    places = itertools.product(range(-RADIUS, RADIUS + 1), repeat=2)
    return {(u, v) for u, v in places if abs(u + v) <= RADIUS and not u % stride[0] + v % stride[1]}


if __name__ == "__main__":
    with zipfile.ZipFile(sys.argv[1]) as wheel:
        source = json.loads(wheel.read("flyvis/connectome/fib25-fib19_v2.2.json"))
    strides = {node["name"]: node["pattern"][1] for node in source["nodes"]}
    table = {"strides": strides, "inputs": source["input_units"], "outputs": source["output_units"]}
    for edge in source["edges"]:
        taps = [(*shift, float(f"{count:.8g}")) for shift, count in edge["offsets"]]
        taps += [(*shift, 1) for shift in filling(np.array([tap[:2] for tap in taps]))]
        sources, targets = cells(strides[edge["src"]]), cells(strides[edge["tar"]])
        joining = [t for t in taps if any((u + t[0], v + t[1]) in targets for u, v in sources)]
        if joining:  # the sign, then du, dv and synapses for each tap
            table[f"{edge['src']} > {edge['tar']}"] = [edge["alpha"], *joining]
    write(FLY / "connectome" / "wiring.json", table)
