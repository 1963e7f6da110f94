"""The same formulas at many other shapes, to find the cliffs that a few workloads would miss."""

import math
import random
from collections.abc import Callable

from sympy import nextprime

from fusersym.bench.contenders import EAGER, NVFUSER, OURS, installed
from fusersym.bench.jobs import measure_all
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
from fusersym.bench.workloads import WORKLOADS, Workload

LEAST_BYTES = 64 * 2**20
WORST = 20
#: The workloads whose formulas ``nvfuser_numpy`` can run.
FOR_NVFUSER = {workload.name for workload in WORKLOADS}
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
    jobs = [(shape, OURS) for shape in everything] + [
        (s, peer) for s in sample for peer in peers if peer != NVFUSER or s.name in FOR_NVFUSER
    ]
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
    wanted = least_bytes * draw.uniform(1, 2)
    short = {"short first": 0, "short last": rank - 1, "short any": draw.randrange(rank)}.get(kind)
    rounded = ROUNDINGS[kind if short is None else "lopsided"]
    small = {workload.axes.index(axis): limit for axis, limit in workload.limits.items()}
    bounded = {axis: _up_to(limit, rounded, draw) for axis, limit in small.items()}
    base = [bounded.get(axis, unit) for axis, unit in enumerate(units)]
    # The array that counts is the largest once the other axes have grown, here by 1,024 each.
    grown = workload.resized(*(n if axis in bounded else n << 10 for axis, n in enumerate(base)))
    count = wanted / (grown.largest_bytes >> 10 * (rank - len(bounded)))
    extents = dict.fromkeys(bounded, 1)
    if short is not None and not bounded:
        extents[short] = max(workload.least, round(2 ** draw.uniform(1, 7)))

    # Each other axis takes a random share of the logarithm of what is left. The one with the
    # largest share comes last, and makes up the count.
    shares = {axis: draw.uniform(1, 2.5) for axis in range(rank) if axis not in extents}
    for axis in sorted(shares, key=shares.__getitem__):
        left, total = count / math.prod(extents.values()), sum(shares.values())
        extents[axis] = rounded(max(workload.least, math.ceil(left ** (shares.pop(axis) / total))))
    return workload.resized(*(unit * extents[axis] for axis, unit in enumerate(base)))


def _up_to(limit: int, rounded: Callable[[int], int], draw: random.Random) -> int:
    """An extent of its kind, drawn evenly in the logarithm."""
    while (extent := rounded(round(2 ** draw.uniform(1, math.log2(limit))))) > limit:
        pass
    return extent
