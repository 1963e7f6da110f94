"""Loops for a stencil of many rows: each thread goes down a column, and shares their loads.

Otherwise the cache would serve each row of the input once for each row of the stencil.
"""

from dataclasses import dataclass, field
from math import gcd

from fusersym.autoschedule.problem import Problem, Reasons
from fusersym.autoschedule.steps import arrange, ceildiv, power_of_two, real_axes, tile
from fusersym.caches import cached_on_argument
from fusersym.ir import Fusion, Remap, Tensor
from fusersym.schedule import Schedule
from fusersym.symbolic import Expr

#: The cache keeps up with a stencil of fewer rows, or of fewer still if it has vectors of so many
#: lanes, which its rows do not align.
TALL, TALL_IF_UNALIGNED, NARROW_LANES = 5, 3, 8
#: A thread has so many elements, in at most so many rows.
SHARE, MOST_DEPTH = 16, 8
#: A row so long has few warps with a last, partial vector, which is slow.
LONG_ROW = 2048


@dataclass(frozen=True)
class Columns:
    """For the outputs of one shape, each thread has ``breadth`` elements in ``depth`` rows."""

    shape: tuple[Expr, ...]
    depth: int
    breadth: int
    reasons: Reasons = field(default_factory=dict, compare=False)

    def loops(self, s: Schedule, tensor: Tensor, threads: int) -> Schedule:
        """``[BIDx, TIDx, Unroll, Vectorize]``."""
        s = arrange(s, tensor, [[axis] for axis in real_axes(tensor)[-2:]])
        s = s.split(tensor, -2, self.depth).split(tensor, -1, self.breadth)
        *outer, depth, vectors, lane = range(len(s.extents(tensor)))
        s = arrange(s, tensor, [[*outer, vectors], [depth], [lane]])
        s = s.parallelize(tensor, 1, "Unroll").parallelize(tensor, 2, "Vectorize", where_legal=True)
        return tile(s, tensor, 0, "BIDx", [(threads, "TIDx")])


def find(fusion: Fusion, problem: Problem, lanes: int) -> Columns | None:
    """Those for the largest output, if each of its rows needs several of an input."""
    output = max(fusion.outputs, key=problem.elements)
    if (
        len(axes := real_axes(output)) < 2
        or (span := _rows_read(fusion, output)) < TALL_IF_UNALIGNED
    ):
        return None
    rows, row = (problem.value(output.extents[axis]) for axis in axes[-2:])
    inputs = (x for x in fusion.input_tensors if len(real_axes(x)) > 1)
    breadth = gcd(lanes, row, *(problem.value(fusion.strides(x)[real_axes(x)[-2]]) for x in inputs))
    if span < TALL and (breadth == lanes or lanes < NARROW_LANES):
        return None
    # A last, partial column is slow, so it must be a small part of the rows.
    depth = min(MOST_DEPTH, ceildiv(SHARE, breadth), max(power_of_two(rows // 4), 2))
    reasons = {
        "depth": f"each row needs {span} of an input, and shares most with the next",
        "breadth": f"the widest vector, of up to {lanes}, that divides every row",
    }
    wanted = min(SHARE // depth, lanes)
    if row >= LONG_ROW and lanes < NARROW_LANES and breadth < wanted:
        breadth, reasons["breadth"] = wanted, "neighbours share loads, even if they go one by one"
    return Columns(output.extents, depth, breadth, reasons)


@cached_on_argument
def _rows_read(fusion: Fusion, output: Tensor) -> int:
    """How many adjacent rows of an input one element of an output needs."""
    if sum(isinstance(x, Remap) for x in fusion.operations) < TALL - 1:
        return 1
    s = Schedule(fusion).recompute(*(x for x in fusion.computed if not fusion.is_output(x)))
    whole, rows = s.fusion.definition(output), real_axes(output)[-2]
    near = (
        x for p in whole.producers for x in zip(whole.placement(p), whole.reach(p), strict=True)
    )
    return max((high - low + 1 for place, (low, high) in near if place == rows), default=1)
