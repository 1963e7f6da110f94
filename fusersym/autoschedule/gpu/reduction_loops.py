"""The loops of reductions and normalisations on a GPU.

Threads along x always step through memory, a vector each. So if the fastest axis is folded, they
share a row, and y counts rows; otherwise they have a row each, and y shares the folding. Blocks
along y share a row too. If it has several passes, they are a cluster, and each keeps its part.
"""

from dataclasses import dataclass, field

from sympy import Mul

from fusersym.autoschedule.cutting.operands import reread, row_operands
from fusersym.autoschedule.cutting.rows import rows_of
from fusersym.autoschedule.problem import Reasons
from fusersym.autoschedule.row_loops import Anchor, anchors, trailing_run
from fusersym.autoschedule.steps import arrange, in_one_run, tile
from fusersym.errors import ScheduleError
from fusersym.ir import Fusion
from fusersym.schedule import Schedule
from fusersym.symbolic import less, less_equal


@dataclass(frozen=True)
class GpuReduction:
    """The shape of the loops.

    Attributes:
        lanes: the elements of a vector, which lie along the ``fastest`` axis.
        rows, threads: how many threads of a block have different rows, and how many share one.
        unroll: the vectors that a thread loads in one step.
        batch: how many rows a thread takes, one after another.
        blocks_per_row: how many blocks share a row.
        persistent: whether a row is one step, and stays in registers for later passes.
        shared: whether instead its inputs stay in shared memory.
        skewed: whether a row's vectors start early, so as to be aligned whatever its length.
        flat: whether a block's rows come and go through shared memory, as one run of vectors.
        least: a row has more elements than this, so that its first steps need no guard.
        most: it has no more than this, if that is not 0, so that a sum may need no carry.
    """

    fastest: int
    inner: bool
    lanes: int
    rows: int
    threads: int
    unroll: int
    batch: int = 1
    blocks_per_row: int = 1
    persistent: bool = False
    shared: bool = False
    skewed: bool = False
    flat: bool = False
    least: int = 0
    most: int = 0
    reasons: Reasons = field(default_factory=dict, compare=False)

    @property
    def width(self) -> int:
        """The columns of a row that its threads take with one vector each."""
        return self.blocks_per_row * self.threads * (self.lanes if self.inner else 1)

    @property
    def skew(self) -> int:
        """By how many columns a row may start early."""
        return self.lanes - 1 if self.skewed and self.inner else 0


def loops(fusion: Fusion, p: GpuReduction) -> Schedule:
    rows = rows_of(fusion)
    if p.flat and not (p.inner and rows.kept and rows.folded and p.blocks_per_row == 1):
        raise ScheduleError(
            "Only several whole rows that lie along memory can move as one run. Use flat=False."
        )
    copied = [*row_operands(fusion)] if p.flat else reread(fusion) if p.shared else []
    s, found = anchors(
        fusion,
        p.fastest,
        persistent=p.persistent and not p.shared,
        copied=dict.fromkeys(copied, "async" if p.flat or p.lanes > 1 else None),
        staged=p.flat,
    )
    length, run = Mul(*(rows.shape[k] for k in rows.folded)), len(trailing_run(rows, p.fastest))
    s = s.assume(less_equal(length, p.most)) if p.most else s
    if p.persistent:
        s = s.assume(less_equal(length, max(p.unroll * p.width - p.skew, 1)))
        s = s.assume(less(p.least, length)) if p.least > p.width else s
    for anchor in found:
        is_flat = p.flat and anchor.role in ("copy in", "copy out")
        s = _in_one_run(s, anchor, p) if is_flat else _by_rows(s, anchor, p, run)
        if anchor.role in ("copy in", "staged"):
            s = s.memory(anchor.tensor, "shared")
            s = s.compact(anchor.tensor) if p.flat else s
    return s.cluster("BIDy") if p.blocks_per_row > 1 and not rows.is_single_pass else s


def _by_rows(s: Schedule, anchor: Anchor, p: GpuReduction, run: int) -> Schedule:
    """The rows' loops, then the columns', with the vector innermost.

    The last ``run`` columns lie end to end. If a row is several such runs, each has its own skew.
    """
    tensor, is_skewed = anchor.tensor, p.skew and not p.flat
    vector = [(p.lanes, "MisalignedVectorize" if is_skewed else "Vectorize")]
    # In a persistent kernel each step has a guard of its own, so unswitching would gain nothing.
    repeated = "Serial" if p.persistent else "Unroll"
    step, batch = [(p.blocks_per_row, "BIDy"), (p.unroll, repeated)], (p.batch, repeated)
    if p.inner:
        rows, columns = [batch, (p.rows, "TIDy")], [*step, (p.threads, "TIDx"), *vector]
    else:
        rows, columns = [batch, (p.rows, "TIDx"), *vector], [*step, (p.threads, "TIDy")]
    if is_skewed and len(anchor.columns) > run and not p.persistent:
        s = arrange(s, tensor, [anchor.rows, anchor.columns[:-run], anchor.columns[-run:]])
        last = len(s.extents(tensor)) - 2
        s, columns = tile(s, tensor, last + 1, "Serial", vector).merge(tensor, last), columns[:-1]
    else:
        s = arrange(s, tensor, [anchor.rows, anchor.columns])
        last = len(s.extents(tensor)) - 1
    if anchor.columns:
        s = tile(s, tensor, last, "Serial", columns)
    if anchor.rows:
        first = last - bool(anchor.columns)
        s = tile(s, tensor, first, "BIDx", rows)
        # Rows that lie side by side go innermost, as they then do in shared memory.
        at, count = first + 1 + (p.batch > 1), (p.rows > 1) + (p.lanes > 1)
        if not p.inner and count:
            s = s.reorder(tensor, {at + k: k - count for k in range(count)})
    return s


def _in_one_run(s: Schedule, anchor: Anchor, p: GpuReduction) -> Schedule:
    """All of a block's threads move its rows, end to end."""
    tensor = anchor.tensor
    s = arrange(s, tensor, [anchor.rows, anchor.columns])
    threads = [(p.rows, "TIDy"), (p.threads, "TIDx")]
    return in_one_run(s, tensor, p.batch * p.rows, threads, len(s.extents(tensor)) - 2)
