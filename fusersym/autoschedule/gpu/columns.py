"""A walk over the rows on a GPU, which reduces their columns on the way.

A few blocks for each multiprocessor take the rows in turn. Each thread keeps to the same columns,
whose partial results stay in its registers. So few blocks cannot hide the latency of memory by
taking turns, so each copies its next rows to shared memory while it works on these.
"""

from dataclasses import dataclass, field, replace
from math import prod

from sympy import Mul

from fusersym.autoschedule.anchors import readers
from fusersym.autoschedule.cutting.columns import Table, in_two_stages, walk_of
from fusersym.autoschedule.cutting.rows import Places, rows_of
from fusersym.autoschedule.memory_order import fastest_axes
from fusersym.autoschedule.problem import Problem, Reasons
from fusersym.autoschedule.row_loops import anchors
from fusersym.autoschedule.steps import (
    ceildiv,
    fork_outputs,
    fresh_name,
    merge_from_right,
    power_of_two,
    tile,
)
from fusersym.errors import ScheduleError
from fusersym.ir import Fusion, Rearrange, Reduction, Tensor
from fusersym.schedule import Schedule
from fusersym.symbolic import Mod, equal, less_equal
from fusersym.target import VECTOR_BYTES

BLOCKS = 2
LEAST = 1
LEAST_BYTES = 1 << 22


@dataclass(frozen=True)
class GpuWalk:
    lanes: int
    threads: int
    unroll: int
    rows: int
    depth: int
    ahead: bool
    persistent: bool
    dense: tuple[Tensor, ...]
    skewed: bool = False
    least: int = 0
    reasons: Reasons = field(default_factory=dict, compare=False)


def cut(fusion: Fusion, problem: Problem) -> tuple[Fusion, Fusion] | None:
    if not (walk := walk_of(fusion)):
        return None
    return in_two_stages(walk, BLOCKS * problem.target.multiprocessors)


def first_stage(fusion: Fusion) -> Tensor | None:
    """The output that has a part of a reduction for each block, if there is one."""
    found = (x.outputs[0] for x in fusion.operations if isinstance(x, Reduction))
    return next((y for y in found if y.domain.frozen), None)


def _table(fusion: Fusion) -> Table:
    return Table.of(fusion.definition(first_stage(fusion)))


def _reduces_rows(fusion: Fusion) -> bool:
    return rows_of(fusion).first is not first_stage(fusion)


def parameters(fusion: Fusion, problem: Problem) -> GpuWalk:
    table = _table(fusion)
    n = prod(problem.value(table.shape[k]) for k in table.columns)
    dense = _dense(fusion, problem)
    itemsize = max(x.dtype.itemsize for x in fusion.input_tensors if fusion.consumers(x))
    lanes = min(n & -n, VECTOR_BYTES // itemsize)
    threads = min(power_of_two(ceildiv(n, 2 * lanes)), 512)
    p = GpuWalk(lanes, threads, 2, max(256 // threads, 1), 1, True, True, dense)
    return covering(fusion, problem, p)


def covering(fusion: Fusion, problem: Problem, p: GpuWalk) -> GpuWalk:
    if not _reduces_rows(fusion):
        return p
    table = _table(fusion)
    n = prod(problem.value(table.shape[k]) for k in table.columns)
    width = p.threads * p.lanes
    return replace(p, unroll=ceildiv(n + (p.lanes - 1) * p.skewed, width), least=n // width if LEAST else 0)


def _dense(fusion: Fusion, problem: Problem) -> tuple[Tensor, ...]:
    """The tensors that are the whole table in memory, aligned and in order, and read in place."""
    shape, rows, found = _table(fusion).shape, rows_of(fusion), []

    def has_loops(x: Tensor) -> bool:
        return fusion.is_output(x) or isinstance(fusion.definition(x), Reduction)

    for x in fusion.input_tensors:
        if all(x.domain.contiguity) and problem.alignment(x) >= VECTOR_BYTES:
            views = (y for y in fusion.consumers(x) if _is_reshape(fusion, y))
            found += (y for y in (x, *views) if y.extents == shape and not fusion.is_output(y))
    tables = readers(fusion, lambda x, _: x in found or (not fusion.is_input(x) and has_loops(x)))
    return tuple(
        x
        for x in found
        if tables[x]
        and all(ok and y not in found and rows.rows(y) == rows.kept for y, ok in tables[x].items())
    )


def _is_reshape(fusion: Fusion, tensor: Tensor) -> bool:
    operation = fusion.definition(tensor)
    return isinstance(operation, Rearrange) and operation.function == "reshape"


def loops(fusion: Fusion, p: GpuWalk) -> Schedule:
    table, parts, reduces_rows = _table(fusion), first_stage(fusion), _reduces_rows(fusion)
    assert parts is not None
    copied = dict.fromkeys(p.dense if p.ahead else (), "async")
    keeps = p.persistent or not copied
    s, found = anchors(fusion, table.columns[-1], persistent=keeps, copied=copied)
    length, width = Mul(*(table.shape[k] for k in table.columns)), p.threads * p.lanes
    if reduces_rows:
        s = s.assume(less_equal(length, p.unroll * width - (p.lanes - 1) * p.skewed))
        s = s.assume(less_equal(p.least * width, length)) if p.least else s
    count = Mul(*(table.shape[k] for k in table.rows))
    s = s.assume(less_equal(count, 512 * _blocks(parts) * p.rows))
    results = [y for x in fusion.definition(parts).outputs for y in fusion.consumers(x)]
    for tensor, rows, columns in ((x.tensor, x.rows, x.columns) for x in found):
        rows, columns = (rows, columns) if reduces_rows else (table.rows, table.columns)
        if tensor is parts or tensor in results:
            real = tuple(k for k, n in enumerate(s.extents(tensor)) if n != 1)
            rows, columns = real[: -len(table.columns)], real[-len(table.columns) :]
        s = _ordered(s, tensor, rows, columns)
        if tensor is not parts and tensor not in results:
            s = merge_from_right(s, tensor, range(len(rows))).split(tensor, 0, _blocks(parts))
        s = s if tensor in results else s.reorder(tensor, {1: 0})
        s = s.parallelize(tensor, 0, "BIDx" if reduces_rows else "BIDy")
        if columns:
            last = len(s.extents(tensor)) - len(columns)
            s = merge_from_right(s, tensor, range(last, last + len(columns)))
            kind = "MisalignedVectorize" if p.skewed and tensor not in results else "Vectorize"
            steps = [(p.unroll, "Serial"), (p.threads, "TIDx"), (p.lanes, kind)]
            s = tile(s, tensor, last, "Serial" if reduces_rows else "BIDx", steps)
            s = s if reduces_rows else s.reorder(tensor, {last: 0})
        if tensor not in results:
            steps = [(p.rows, "TIDy"), (p.depth, "Serial")]
            s = tile(s, tensor, 2 - reduces_rows, "Serial", steps)
    s = s.inline(position=2 + (p.rows > 1) + (not reduces_rows))
    for x in (x.tensor for x in found if x.role == "copy in"):
        s = s.memory(x, "shared").double_buffer(x)
    return s


def _blocks(parts: Tensor) -> int:
    return int(parts.domain.frozen[-1].outputs[1].extent)


def _ordered(s: Schedule, tensor: Tensor, rows: Places, columns: Places) -> Schedule:
    """The rows' axes first and the columns' last, with those of size 1 between."""
    others = [k for k in range(len(s.extents(tensor))) if k not in rows + columns]
    order = [*rows, *others, *columns]
    return s if order == sorted(order) else s.reorder(tensor, order)
