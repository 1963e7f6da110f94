"""Where a running sum carries, so that its error does not grow with its length.

Each addition rounds to the size of the sum so far, and one float32 stops counting ones at 2**24.
So an accumulator takes only a short run of terms. Then it *carries*: it is added to a total, and
starts the next run with what that addition rounded off. This is Kahan's summation, a run at a
time, which needs no wider type and few more instructions.
"""

from typing import NamedTuple

from sympy import Mul, S

from fusersym.indexing import Indexer
from fusersym.indexing.sites import Site
from fusersym.ir import DType, Fusion, Reduction, Tensor, compute_type
from fusersym.ir.dtypes import HALVES
from fusersym.lowering.memory.vectors import uses_tensor_cores, vector_position
from fusersym.symbolic import Condition, Expr, Mod, all_of, less, less_equal

#: How many terms are added in turn. NumPy's pairwise sum has runs of 16.
RUN = 8
#: So many terms, added in float32, lose less than a 16-bit result does by its one rounding.
HALF_RUN = 1024


class Carry(NamedTuple):
    """Sums carry before those steps of the loop at ``position`` for which ``condition`` holds."""

    position: int
    condition: Condition


def carry_of(indexer: Indexer, site: Site) -> Carry | None:
    """The innermost folded loop with too many terms for one run. No run ends inside a vector."""
    if uses_tensor_cores(site):
        return None
    steps = {
        k: indexer.extents[site.loops[k]]
        for k in site.folded
        if not site.loops[k].parallel.is_hardware and site.variables[k] != 0
    }
    results = indexer.fusion.definition(site.tensor).outputs
    is_short = all(is_for_halves(indexer.fusion, y) for y in results)
    if is_short and indexer.sizes.proves(less_equal(Mul(*steps.values()), HALF_RUN)):
        return None
    lanes = vector_position(indexer, site)
    terms = S.One if lanes is None else steps.pop(lanes, S.One)
    for position, extent in reversed(steps.items()):
        if not is_one_run(terms * extent):
            step = site.variables[position]
            has_terms = less(0, step) if position == min(steps) else S.true
            return Carry(position, all_of(has_terms, starts_a_run(step, int(terms))))
        terms *= extent
    return None


def is_for_halves(fusion: Fusion, total: Tensor) -> bool:
    """Whether it is a 16-bit float, or is only read for some, as a mean's total is."""
    is_inside = not fusion.is_output(total)
    return total.dtype in HALVES or (
        is_inside and all(x.dtype in HALVES for x in fusion.consumers(total))
    )


def accumulator_type(fusion: Fusion, tensor: Tensor) -> DType:
    """The type that an output of a reduction is computed in."""
    operation = fusion.definition(tensor)
    assert isinstance(operation.core, Reduction)
    fold = next(f for f, _, kept in operation.core.parts() if tensor in {*operation.outputs[kept]})
    return fold.precision or compute_type(tensor.dtype)


def is_one_run(terms: Expr) -> bool:
    return bool(terms.is_Integer and terms <= RUN)


def starts_a_run(step: Expr, terms: int = 1) -> Condition:
    """Whether a new run starts at this step of a loop, each of which adds so many terms."""
    return less(Mod(step, max(RUN // terms, 1)), 1)
