"""Everything without a reduction, on a CPU: rows for the cores, and a plain loop along each.

That loop has stride 1 or 0 wherever the layout allows, so LLVM turns it into vector code.
"""

from dataclasses import dataclass, field
from itertools import pairwise
from math import prod

from fusersym.autoschedule import transposes
from fusersym.autoschedule.anchors import anchor
from fusersym.autoschedule.problem import Problem, Reasons
from fusersym.autoschedule.steps import arrange, fork_outputs, real_axes
from fusersym.caches import cached_on_argument
from fusersym.indexing import Indexer
from fusersym.ir import Fusion, Tensor
from fusersym.schedule import Schedule
from fusersym.symbolic import Expr

#: A longer row is cut into pieces, so that even a single one can use every core.
PIECE = 1 << 15
#: A tile's lines of a transposed operand stay in the first-level cache while it is swept.
TILE = 16, 256

Shape = tuple[Expr, ...]


@dataclass(frozen=True)
class CpuPointwise:
    """The shapes of the outputs whose rows are long, and the one to tile, with its other axis.

    A long row is cut into pieces of so many elements. A tile has ``height`` rows of ``width``.
    """

    long_rows: frozenset[Shape]
    tiled: tuple[Shape, int] | None
    piece: int = PIECE
    height: int = TILE[0]
    width: int = TILE[1]
    reasons: Reasons = field(default_factory=dict, compare=False)


def parameters(fusion: Fusion, problem: Problem) -> CpuPointwise:
    long_rows = frozenset(
        shape
        for shape, start in _anchored(fusion)[1].items()
        if not start or prod(map(problem.value, shape[start:])) > PIECE
    )
    across = transposes.find(fusion, problem)
    reasons = {
        "long_rows": f"a sole row, or one longer than {PIECE:,}, is cut up to use every core",
        "tiled": transposes.reason(fusion, across.operands if across else ()),
    }
    return CpuPointwise(long_rows, (across.shape, across.axis) if across else None, reasons=reasons)


def loops(fusion: Fusion, p: CpuPointwise) -> Schedule:
    s, starts = _anchored(fusion)
    for tensor in filter(real_axes, s.fusion.computed):
        shape = tensor.extents
        if p.tiled and p.tiled[0] == shape:
            s = transposes.tiled(s, tensor, p.tiled[1], p.height, p.width)
            continue
        start = starts[shape]
        s = arrange(s, tensor, [tuple(range(start)), tuple(range(start, len(shape)))])
        if shape in p.long_rows:
            s = s.split(tensor, -1, p.piece)
            s = s.merge(tensor, 0) if start else s
        s = s.parallelize(tensor, 0, "BIDx")
    return s.inline()


@cached_on_argument
def _anchored(fusion: Fusion) -> tuple[Schedule, dict[Shape, int]]:
    """The anchors, and for each of their shapes the axis at which a row starts."""
    s, _ = anchor(fork_outputs(Schedule(fusion)), (), lambda site: site.extents)
    indexer, starts = Indexer(s), dict[Shape, int]()
    for tensor in filter(real_axes, s.fusion.computed):
        starts[tensor.extents] = max(starts.get(tensor.extents, 0), _row_start(indexer, tensor))
    return s, starts


def _row_start(indexer: Indexer, tensor: Tensor) -> int:
    """The first of the trailing axes that can be one loop, as every read runs straight on in them.

    In ``x + 1`` that is all of a contiguous ``x``. In ``x + b`` it is only the last axis, since the
    index of ``b`` starts again with each row.
    """
    site, axes = indexer.sites[tensor], real_axes(tensor)
    recipe = indexer.recipes[site]
    addresses = [
        indexer.read_address(site, x) for x in recipe.loads if indexer.fusion.is_input(x.tensor)
    ]
    tested = {s for step in recipe.steps for test in step.choices for s in test.free_symbols}
    for outer, inner in reversed(list(pairwise(axes))):
        i, j = site.variables[outer], site.variables[inner]
        carried = {i: i + 1, j: j - tensor.extents[inner]}
        if {i, j} & tested or any((a.xreplace(carried) - a).expand() != 0 for a in addresses):
            return inner
    return 0
