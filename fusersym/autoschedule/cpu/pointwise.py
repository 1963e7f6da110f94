"""Everything without a reduction, on a CPU: rows for the cores, and a plain loop along each.

That loop has stride 1 or 0 wherever the layout allows, so LLVM turns it into vector code.
"""

from dataclasses import dataclass, field
from itertools import pairwise
from math import prod

from fusersym.autoschedule import transposes
from fusersym.autoschedule.anchors import anchor
from fusersym.autoschedule.cpu import tiles
from fusersym.autoschedule.problem import Problem, Reasons
from fusersym.autoschedule.steps import arrange, fork_outputs, real_axes
from fusersym.caches import cached_on_argument
from fusersym.indexing import Indexer
from fusersym.ir import Fusion, Tensor
from fusersym.schedule import Schedule
from fusersym.symbolic import Expr, conjuncts, less

#: A longer row is cut into pieces, so that even a single one can use every core.
PIECE = 1 << 15
#: A joined row is taken a part at a time if the first has so many elements.
MIN_PART = 8

Shape = tuple[Expr, ...]


@dataclass(frozen=True)
class CpuPointwise:
    """The shapes of the outputs whose rows are long, and any tiles.

    A long row is cut into pieces of so many elements. For some shapes, ``parts`` has a length at
    whose multiples a row goes from one operand of a join to another. A loop that stays between two
    needs no masks.
    """

    long_rows: frozenset[Shape]
    parts: frozenset[tuple[Shape, Expr]]
    tiled: tiles.CpuTiles | None
    piece: int = PIECE
    reasons: Reasons = field(default_factory=dict, compare=False)


def parameters(fusion: Fusion, problem: Problem) -> CpuPointwise:
    long_rows = frozenset(
        shape
        for shape, start in _anchored(fusion)[1].items()
        if not start or prod(map(problem.value, shape[start:])) > PIECE
    )
    seams = _anchored(fusion)[2].items()
    parts = frozenset(
        (shape, n) for shape, n in seams if shape not in long_rows and problem.value(n) >= MIN_PART
    )
    across = tiles.find(fusion, problem)
    reasons = {
        "long_rows": f"a sole row, or one longer than {PIECE:,}, is cut up to use every core",
        "parts": f"a row is split where a join's parts meet, if that is every {MIN_PART} or more",
        "tiled": transposes.reason(fusion, across.operands if across else ()),
    }
    return CpuPointwise(long_rows, parts, across, reasons=reasons)


def loops(fusion: Fusion, p: CpuPointwise) -> Schedule:
    (s, starts, _), copies = _anchored(fusion), set[Tensor]()
    s, copies = p.tiled.anchored(fusion) if p.tiled else (s, copies)
    for tensor in filter(real_axes, s.fusion.computed):
        shape = tensor.extents
        if p.tiled and p.tiled.shape == shape:
            s = p.tiled.loops(s, tensor, is_copy=tensor in copies)
            continue
        start = starts[shape]
        s = arrange(s, tensor, [tuple(range(start)), tuple(range(start, len(shape)))])
        if shape in p.long_rows:
            s = s.split(tensor, -1, p.piece)
            s = s.merge(tensor, 0) if start else s
        elif (part := dict(p.parts).get(shape)) is not None:
            s = s.assume(less(0, part)).split(tensor, -1, part)
        s = s.parallelize(tensor, 0, "BIDx")
    return s.inline([x for x in s.fusion.computed if x not in copies]) if copies else s.inline()


@cached_on_argument
def _anchored(fusion: Fusion) -> tuple[Schedule, dict[Shape, int], dict[Shape, Expr]]:
    """The anchors, and by their shapes the axis at which a row starts, and a part's length."""
    s, _ = anchor(fork_outputs(Schedule(fusion)), (), lambda site: site.extents)
    indexer, starts, parts = Indexer(s), dict[Shape, int](), dict[Shape, Expr]()
    for tensor in filter(real_axes, s.fusion.computed):
        starts[tensor.extents] = max(starts.get(tensor.extents, 0), _row_start(indexer, tensor))
        if (part := _part(indexer, tensor)) is not None:
            parts[tensor.extents] = part
    return s, starts, parts


def _part(indexer: Indexer, tensor: Tensor) -> Expr | None:
    """The length of which every seam along the last axis is a multiple, if the first is such."""
    site, axes = indexer.sites[tensor], real_axes(tensor)
    i, sizes, seams = site.variables[axes[-1]], indexer.fusion.size_symbols, list[Expr]()
    choices = (choice for step in indexer.recipes[site].steps for choice in step.choices)
    for test in (c for choice in choices for c in conjuncts(choice) if i in c.free_symbols):
        is_seam = test.is_Relational and test.rel_op == "<" and test.lhs == i
        if not (is_seam and test.rhs.free_symbols <= set(sizes)):
            return None
        seams.append(test.rhs)
    fits = len(axes) > 1 and seams and all((n / seams[0]).is_Integer for n in seams)
    return seams[0] if fits else None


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
