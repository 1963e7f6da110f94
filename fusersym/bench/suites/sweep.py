"""The same formulas at many other shapes, to find the cliffs that a few workloads would miss."""

import math
import random
from collections.abc import Callable

from sympy import nextprime

from fusersym.bench.contenders import EAGER, OURS, installed
from fusersym.bench.results import (
    Grid,
    Options,
    Results,
    markdown,
    mean_row,
    paragraphs,
    problems,
    summary,
    table,
)
from fusersym.bench.suites.gpu import measure_all
from fusersym.bench.workloads import Workload

LEAST_BYTES = 64 * 2**20
WORST = 10
#: How an extent is rounded up, for each kind of shape. A lopsided one has one very short axis.
ROUNDINGS: dict[str, Callable[[int], int]] = {
    "odd": lambda n: n | 1,
    "prime": lambda n: int(nextprime(n - 1)),
    "round": lambda n: n + -n % 8,
    "lopsided": lambda n: n,
}
KINDS = ("odd", "prime", "short first", "short last", "round", "odd", "prime", "short any")


def run(options: Options, least_bytes: int = LEAST_BYTES) -> Results:
    families = {w.name: other_shapes(w, least_bytes) for w in options.workloads}
    # The peers compile slowly, so they get one shape of each workload, and each kind in turn.
    sample = [shapes[i % len(shapes)] for i, shapes in enumerate(families.values())]
    peers = [peer for peer in installed(options.peers) if peer != EAGER]
    everything = [shape for shapes in families.values() for shape in shapes]
    jobs = [(shape, OURS) for shape in everything] + [(s, peer) for s in sample for peer in peers]
    grid = measure_all(jobs, options.device)

    rows = []
    for name, shapes in (families | {"**All**": everything}).items():
        cells = [grid[str(shape)][OURS] for shape in shapes]
        rows.append([name, str(len(cells)), summary(cells), summary(cells, min)])
    parts = [markdown(["Fraction of copy speed", "Shapes", "Geometric mean", "Minimum"], rows)]
    parts.append(table("The slowest shapes", _slowest(grid)))
    if peers:
        sampled = {str(shape): grid[str(shape)] for shape in sample}
        mean = mean_row("Geometric mean", sampled, list(sampled))
        parts.append(table("A sample, beside the peers", sampled, [mean]))
    return Results(paragraphs(*parts, problems(grid)), grid)


def _slowest(grid: Grid) -> Grid:
    speeds = {name: speed for name, row in grid.items() if (speed := row[OURS].speed)}
    return {
        name: {OURS: grid[name][OURS]} for name in sorted(speeds, key=speeds.__getitem__)[:WORST]
    }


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
