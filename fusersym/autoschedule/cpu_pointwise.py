"""The default pointwise schedule for a CPU: rows for the cores, and a plain loop along each.

That loop has stride 1 or 0 wherever the layout allows, so LLVM turns it into vector code.
"""

from dataclasses import dataclass
from math import prod

from fusersym.autoschedule.problem import Problem
from fusersym.autoschedule.reference import Reference, find_reference, real_rank
from fusersym.autoschedule.steps import merge_from_right, recompute_misfits
from fusersym.ir import Fusion
from fusersym.schedule import Schedule

#: A longer row is cut into pieces, so that even a single one can use every core.
PIECE = 1 << 15


@dataclass(frozen=True)
class Parameters:
    long_rows: bool


def parameters(fusion: Fusion, problem: Problem) -> Parameters:
    reference = find_reference(fusion)
    start = _row_start(fusion, reference)
    row = prod(map(problem.value, reference.tensor.extents[start:]))
    return Parameters(long_rows=row > PIECE or (start == 0 and real_rank(reference.tensor) > 0))


def schedule(fusion: Fusion, chosen: Parameters) -> Schedule:
    reference = find_reference(fusion)
    y, start = reference.tensor, _row_start(fusion, reference)
    # A smaller tensor may lack the outer loop, and so could not be inlined.
    s = recompute_misfits(Schedule(fusion), y, rank=real_rank(y))
    if not real_rank(y):
        return s
    s = merge_from_right(s, y, range(start, len(y.extents)))
    if chosen.long_rows:
        s = s.split(y, start, PIECE)
    s = merge_from_right(s, y, range(start + chosen.long_rows))
    return s.parallelize(y, 0, "BIDx").propagate(y).inline()


def _row_start(fusion: Fusion, reference: Reference) -> int:
    """The first of the trailing axes that each tensor in memory has as one run, or not at all."""
    real = reference.real_places(reference.tensor)
    start = len(real) - 1
    while start > 0 and _adjacent_everywhere(fusion, reference, real[start - 1], real[start]):
        start -= 1
    return real[start] if start > 0 else 0


def _adjacent_everywhere(fusion: Fusion, reference: Reference, outer: int, inner: int) -> bool:
    for tensor in (*fusion.input_tensors, *fusion.outputs):
        strides = dict(zip(reference.places[tensor], fusion.strides(tensor), strict=True))
        if strides.get(outer, 0) != strides.get(inner, 0) * reference.tensor.extents[inner]:
            return False
    return True
