"""Seeded shapes of the kinds that nobody tunes for."""

import math
import random
from collections.abc import Callable

from sympy import nextprime

from fusersym.bench.workloads import Workload

#: How an extent is rounded up, for each kind of shape. A lopsided one has one very short axis.
ROUNDINGS: dict[str, Callable[[int], int]] = {
    "odd": lambda n: n | 1,
    "prime": lambda n: int(nextprime(n - 1)),
    "round": lambda n: n + -n % 8,
    "lopsided": lambda n: n,
}
KINDS = ("odd", "prime", "short first", "short last", "round", "odd", "prime", "short any")


def other_shapes(workload: Workload, least_bytes: int, seed: int = 0) -> list[Workload]:
    """One shape of each of ``KINDS``, whose largest array has at least ``least_bytes``."""
    draw = random.Random(f"{workload.name} {seed}")
    return [_shape(workload, kind, least_bytes, draw) for kind in KINDS]


def _shape(workload: Workload, kind: str, least_bytes: int, draw: random.Random) -> Workload:
    """Extents are counted in the workload's units, so that its reshapes still divide."""
    units, rank = workload.units, len(workload.units)
    count = least_bytes * draw.uniform(1, 2) / workload.resized(*units).largest_bytes
    short = {"short first": 0, "short last": rank - 1, "short any": draw.randrange(rank)}.get(kind)
    extents = {} if short is None else {short: round(2 ** draw.uniform(1, 7))}
    rounded = ROUNDINGS[kind if short is None else "lopsided"]

    # Each other axis takes a random share of the logarithm of what is left. The one with the
    # largest share comes last, and makes up the count.
    shares = {axis: draw.uniform(1, 2.5) for axis in range(rank) if axis not in extents}
    for axis in sorted(shares, key=shares.__getitem__):
        left, total = count / math.prod(extents.values()), sum(shares.values())
        extents[axis] = rounded(max(2, math.ceil(left ** (shares.pop(axis) / total))))
    return workload.resized(*(unit * extents[axis] for axis, unit in enumerate(units)))
