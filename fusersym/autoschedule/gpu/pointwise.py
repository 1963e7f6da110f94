"""Everything without a reduction, on a GPU.

All the axes of an output are merged, and each thread takes whole vectors of it. A vector crosses
rows, so an odd row length costs the contiguous tensors nothing. Any other operand is read as
widely as the sizes allow, at worst lane by lane from the cache. Some things need more. An
operand that lies in memory across the output goes through tiles in shared memory, and so does a
join of awkward widths. In a stencil of many rows, each thread goes down a column. So it does
where rows share tables that are costly to load.
"""

from dataclasses import dataclass, field

from fusersym.autoschedule import transposes
from fusersym.autoschedule.anchors import anchor
from fusersym.autoschedule.gpu import joins, stencils, tables, transposed
from fusersym.autoschedule.gpu.stencils import Columns
from fusersym.autoschedule.gpu.tables import Periods
from fusersym.autoschedule.gpu.tiles import Tiles
from fusersym.autoschedule.problem import Problem, Reasons
from fusersym.autoschedule.steps import arrange, real_axes, tile
from fusersym.ir import Fusion
from fusersym.schedule import Schedule
from fusersym.symbolic import Condition
from fusersym.target import VECTOR_BYTES, WARP

THREADS = 128
#: Two vectors a thread keep enough loads in flight to hide long arithmetic behind them.
VECTORS = 2
#: Tables with so many bytes for each element, as a batch norm's, cost as much as a large tensor.
TABLE_BYTES = 16


@dataclass(frozen=True)
class GpuPointwise:
    """The elements of a vector, a block's threads and their vectors, and any tiles or columns.

    The ``facts`` keep each vector within one part of a join.
    """

    lanes: int
    threads: int
    vectors: int
    tiles: Tiles | None
    columns: Columns | Periods | None
    facts: tuple[Condition, ...]
    reasons: Reasons = field(default_factory=dict, compare=False)


def parameters(fusion: Fusion, problem: Problem) -> GpuPointwise:
    """The widest of the tensors with most axes sets the lanes, at 16 bytes an access."""
    used = list(filter(fusion.consumers, fusion.input_tensors))
    rank = max((len(real_axes(x)) for x in used), default=0)
    large = [*(x for x in used if len(real_axes(x)) == rank), *fusion.outputs]
    output = max(fusion.outputs, key=problem.elements)
    shared = tables.tables_of(fusion, problem, output)
    large += shared if sum(x.dtype.itemsize for x in shared) >= TABLE_BYTES else ()
    itemsize = max(t.dtype.itemsize for t in large)
    lanes = VECTOR_BYTES // itemsize
    across = transposed.find(fusion, problem, lanes)
    joined = None if across else joins.find(fusion, problem, lanes)
    stencil = None if across or joined else stencils.find(fusion, problem, lanes)
    columns = stencil or (None if across or joined else tables.find(output, shared, problem, lanes))
    reasons = {
        "lanes": f"the largest tensors have elements of up to {itemsize} bytes, and an access "
        f"has {VECTOR_BYTES}",
        "threads": "small blocks leave little idle at the end",
        "vectors": "so many to a thread keep enough loads in flight",
        "tiles": "the parts of a join have awkward widths"
        if joined
        else transposes.reason(fusion, across.operands if across else ()),
    }
    if columns:
        why = "a stencil reads each row for several" if stencil else "rows share their tables"
        reasons["columns"] = why
    facts = joins.whole_rows(fusion, problem, lanes)
    return GpuPointwise(lanes, THREADS, VECTORS, across or joined, columns, facts, reasons)


def loops(fusion: Fusion, p: GpuPointwise) -> Schedule:
    # Each output is computed in registers first, so that a thread's loads precede its stores.
    tiles = p.tiles
    s, staged = transposes.with_tiles(fusion, tiles.operands if tiles else ())
    values = [s.fusion.producers(y)[0] for y in s.fusion.new_outputs]
    # Threads load a tile in another order than they do all else, so it shares nothing.
    s, _ = anchor(s, {*values, *staged}, lambda site: None if site in staged else site.extents)

    # With tiles, every output must take the block as rows of one warp.
    block = [(p.threads // WARP, "TIDy"), (WARP, "TIDx")] if tiles else [(p.threads, "TIDx")]
    for tensor in s.fusion.computed:
        if tiles and tensor.extents == tiles.shape:
            s = tiles.filling(s, tensor) if tensor in staged else tiles.using(s, tensor)
        elif p.columns and tensor.extents == p.columns.shape:
            s = p.columns.loops(s, tensor, p.threads)
        elif real_axes(tensor):
            parts = [(p.vectors, "Serial"), *block, (p.lanes, "Vectorize")]
            s = arrange(s, tensor, [tuple(range(len(tensor.extents)))])
            s = tile(s, tensor, 0, "Serial", parts).split(tensor, 0, 1)
            s = s.parallelize(tensor, 1, "Unswitch").parallelize(tensor, 0, "BIDx")
    for fact in (*p.facts, *(tiles.facts if tiles else ())):
        s = s.assume(fact)
    return s.inline(position=1 if tiles else 2)
