"""The loops of a walk over the rows on a GPU, which reduces their columns on the way.

A few blocks for each multiprocessor take the rows in turn. Each thread keeps to the same columns,
whose partial results stay in its registers. So few blocks cannot hide the latency of memory by
taking turns, so each copies its next rows to shared memory while it works on these.
"""

from dataclasses import dataclass, field, replace

from sympy import Mul

from fusersym.autoschedule.cutting.columns import Table, Turns, first_stage
from fusersym.autoschedule.cutting.rows import Places, rows_of
from fusersym.autoschedule.problem import Reasons
from fusersym.autoschedule.row_loops import anchors
from fusersym.autoschedule.steps import ceildiv, merge_from_right, tile
from fusersym.ir import Fusion, Tensor
from fusersym.lowering.loops.async_copies import LEAST_COPY_BYTES
from fusersym.schedule import Schedule
from fusersym.symbolic import less_equal


@dataclass(frozen=True)
class GpuWalk:
    """The shape of the loops. The number of blocks is part of the fusion, as an output has it.

    Attributes:
        lanes, unroll: the elements of a vector, and how many vectors of a row a thread has.
        rows, threads: how many threads of a block have different rows, and how many share one.
        batch: how many rows a thread takes in one step.
        ahead: whether the ``dense`` operands are copied to shared memory, a step ahead.
        persistent: whether what several passes need stays in registers, or is computed again.
        skewed: whether a row's vectors start early, so as to be aligned whatever its length.
        fetched: the elements of such a vector. If ``lanes`` is less, only the copies have them.
        least: a row has at least so many columns, which then need no guard.
        most: there are at most so many rows, so that sums for 16-bit results need not carry.
    """

    lanes: int
    rows: int
    threads: int
    unroll: int
    batch: int = 1
    ahead: bool = False
    persistent: bool = True
    skewed: bool = False
    fetched: int = 1
    dense: tuple[Tensor, ...] = ()
    least: int = 0
    most: int = 0
    reasons: Reasons = field(default_factory=dict, compare=False)

    @property
    def width(self) -> int:
        """The columns of a row that its threads take with one vector each."""
        return self.threads * self.lanes

    @property
    def skew(self) -> int:
        """By how many columns a row may start early."""
        return max(self.lanes, self.fetched) - 1 if self.skewed else 0


def stage_of(fusion: Fusion) -> tuple[Tensor, Table, Turns]:
    """The first stage of a walk's reductions, what it reduces, and how blocks share that."""
    part = first_stage(fusion)
    assert part is not None
    return part, Table.of(fusion.definition(part)), Turns.of(part)


def reduces_rows(fusion: Fusion) -> bool:
    return rows_of(fusion).first is not first_stage(fusion)


def loops(fusion: Fusion, p: GpuWalk) -> Schedule:
    """If no row is reduced, a block need not have whole rows, and takes a strip of columns."""
    (part, table, turns), whole_rows = stage_of(fusion), reduces_rows(fusion)
    own_lanes = copies = p
    if p.skewed and whole_rows and p.lanes < p.fetched:
        own_lanes = replace(p, skewed=False)
        copies = replace(p, lanes=p.fetched, unroll=ceildiv(p.unroll * p.lanes, p.fetched))
    tiled = [x for x in p.dense if p.ahead and copies.lanes * x.dtype.itemsize >= LEAST_COPY_BYTES]
    copied = dict.fromkeys(tiled, "async")
    s, found = anchors(fusion, table.columns[-1], persistent=p.persistent, copied=copied)
    count, length = (Mul(*(table.shape[k] for k in x)) for x in (table.rows, table.columns))
    s = s.assume(less_equal(length, p.unroll * p.width - p.skew)) if whole_rows else s
    s = s.assume(less_equal(p.least, length)) if p.least else s
    s = s.assume(less_equal(count, p.most)) if p.most else s

    # Where a block's rows are adjacent, so are those of a warp's threads.
    step = [(p.rows, "TIDy"), (p.batch, "Serial")][:: 1 if turns.rows == 1 else -1]
    stored = {y for x in fusion.definition(part).outputs for y in fusion.consumers(x)}
    for anchor in found:
        tensor = anchor.tensor
        if tensor is part or tensor in stored:
            real = tuple(k for k, n in enumerate(s.extents(tensor)) if n != 1)
            rows, columns = real[: -len(table.columns)], real[-len(table.columns) :]
            s = _ordered(s, tensor, rows, columns)
        else:
            own = anchor if whole_rows else table
            s, columns = _ordered(s, tensor, own.rows, own.columns), own.columns
            s = turns.taken(s, tensor, len(own.rows))
        if columns:
            along = copies if anchor.role == "copy in" else own_lanes
            along = replace(along, skewed=False) if tensor in stored else along
            s = _along_a_row(s, tensor, len(columns), along, "Serial" if whole_rows else "BIDx")
        if tensor not in stored:
            s = s.reorder(tensor, {1: 0})
            s = tile(s.merge(tensor, 1) if turns.rows > 1 else s, tensor, 1, "Serial", step)
        s = s.parallelize(tensor, 0, "BIDx" if whole_rows else "BIDy")
        if not whole_rows:
            inner = sum(n > 1 for n in (p.unroll, p.threads, p.lanes))
            s = s.reorder(tensor, {-1 - inner: 0})

    s = s.inline(position=2 + (p.rows > 1 and turns.rows == 1) + (not whole_rows))
    for copy in (anchor.tensor for anchor in found if anchor.role == "copy in"):
        s = s.memory(copy, "shared").double_buffer(copy)
    return s


def _ordered(s: Schedule, tensor: Tensor, rows: Places, columns: Places) -> Schedule:
    """The rows' axes first, where all share their loops, and the columns' last."""
    others = [k for k in range(len(s.extents(tensor))) if k not in rows + columns]
    order = [*rows, *others, *columns]
    return s if order == sorted(order) else s.reorder(tensor, order)


def _along_a_row(s: Schedule, tensor: Tensor, axes: int, p: GpuWalk, rest: str) -> Schedule:
    """Deal out the last axes. All of a block's rows start alike, so one skew aligns them all."""
    first = len(s.extents(tensor)) - axes
    vector = "MisalignedVectorize" if p.skewed else "Vectorize"
    s = merge_from_right(s, tensor, range(first, first + axes))
    return tile(
        s, tensor, first, rest, [(p.unroll, "Serial"), (p.threads, "TIDx"), (p.lanes, vector)]
    )
