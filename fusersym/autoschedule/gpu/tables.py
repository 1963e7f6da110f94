"""Loops for rows that share costly *tables*, as those of ``x * w + b`` share ``w`` and ``b``.

A table is read lane by lane if it is not whole vectors, and from memory if the cache cannot hold
it. Either way, a thread that keeps to the same columns loads it once for several rows.
"""

from dataclasses import dataclass, field
from math import gcd, prod

from sympy import Mul

from fusersym.autoschedule.gpu.stencils import MOST_DEPTH, Columns
from fusersym.autoschedule.memory_order import Run, Walks, followed, runs_of
from fusersym.autoschedule.problem import Problem, Reasons
from fusersym.autoschedule.steps import arrange, ceildiv, real_axes, tile
from fusersym.ir import Fusion, Tensor
from fusersym.schedule import Schedule
from fusersym.symbolic import Expr

#: A smaller output is done as soon without.
MIN_ELEMENTS = 1 << 20
#: A thread has so many vectors. They are so many times a row's length in vectors apart, which keeps
#: a warp's accesses within whole sectors.
DEPTH, SPAN = 4, 2
#: The last rows are slow if they do not fill their threads, so there must be so many times more.
ROUNDS = 4
#: A table with fewer elements lies in few lines of the cache, so its lanes are cheap to load.
SHORT_TABLE = 512


@dataclass(frozen=True)
class Periods:
    """For the outputs of one shape, whose tables repeat after a ``period``.

    As many rows as a vector has lanes are whole vectors. So a thread's ``depth`` vectors, which
    are ``span`` times that far apart, are aligned and have the same columns.
    """

    shape: tuple[Expr, ...]
    period: Expr
    depth: int
    span: int
    lanes: int
    reasons: Reasons = field(default_factory=dict, compare=False)

    def loops(self, s: Schedule, tensor: Tensor, threads: int) -> Schedule:
        """``[BIDx, TIDx, Unroll, Vectorize]``."""
        s = arrange(s, tensor, [range(len(self.shape))]).split(tensor, 0, self.lanes)
        s = s.split(tensor, 0, self.span * self.period)
        s = arrange(s.split(tensor, 0, self.depth), tensor, [[0, 2], [1], [3]])
        s = s.parallelize(tensor, 1, "Unroll").parallelize(tensor, 2, "Vectorize", where_legal=True)
        return tile(s, tensor, 0, "BIDx", [(threads, "TIDx")])


def find(
    output: Tensor, tables: dict[Tensor, int], problem: Problem, lanes: int
) -> Columns | Periods | None:
    """Those for an output, if its tables would cost more than it does itself."""
    if problem.elements(output) < MIN_ELEMENTS or not tables:
        return None
    start, shape = min(tables.values()), [problem.value(n) for n in output.extents]
    rows, period = prod(shape[:start]), prod(shape[start:])
    size = sum(problem.elements(x) * x.dtype.itemsize for x in tables)
    if 4 * size > problem.target.l2_bytes and real_axes(output)[-1] == start:
        height = shape[real_axes(output)[-2]]
        depth, breadth = ceildiv(height, ceildiv(height, MOST_DEPTH)), gcd(lanes, period)
        reasons = {
            "depth": f"the cache cannot keep tables of {size:,} bytes from row to row",
            "breadth": f"the widest vector, of up to {lanes}, that divides every row",
        }
        # With less than a vector for each thread, too little would be in flight.
        return (
            Columns(output.extents, depth, breadth, reasons) if depth * breadth >= lanes else None
        )
    cheap = output.dtype.itemsize * (2 if period < SHORT_TABLE else 1)
    is_costly = period % lanes and sum(x.dtype.itemsize for x in tables) > cheap
    if not (is_costly and rows >= ROUNDS * DEPTH * SPAN * lanes):
        return None
    reasons = {
        "depth": f"a row of {period:,} is not whole vectors, so its tables are read lane by lane",
        "span": "a warp's vectors then start at a sector",
    }
    return Periods(output.extents, Mul(*output.extents[start:]), DEPTH, SPAN, lanes, reasons)


def tables_of(fusion: Fusion, problem: Problem, output: Tensor) -> dict[Tensor, int]:
    """The inputs that change along its last axis but not its first, each with its own first."""
    axes, found = real_axes(output), {}
    for x in filter(fusion.consumers, fusion.input_tensors):
        if 0 < len(real_axes(x)) < len(axes):
            own: Walks = {x: tuple(Run(n, 1) for n in x.extents)}
            theirs = followed(fusion, problem, own).get(output, ())
            moving = [k for k, axis in enumerate(theirs) if any(r.stride for r in runs_of([axis]))]
            if axes[-1] in moving and axes[0] not in moving:
                found[x] = moving[0]
    return found
