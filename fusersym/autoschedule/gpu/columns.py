"""When a walk over the rows pays on a GPU, and its parameters."""

from dataclasses import dataclass, replace
from itertools import product
from math import prod

from fusersym.autoschedule.anchors import readers
from fusersym.autoschedule.cutting.columns import (
    RowWalk,
    Table,
    Turns,
    first_stage,
    in_two_stages,
    walk_of,
)
from fusersym.autoschedule.cutting.reshapes import is_reshape
from fusersym.autoschedule.cutting.rows import rows_of
from fusersym.autoschedule.cutting.two_pass import without_welford
from fusersym.autoschedule.gpu.column_loops import GpuWalk, loops, reduces_rows, stage_of
from fusersym.autoschedule.gpu.row_sizes import is_narrow
from fusersym.autoschedule.memory_order import fastest_axes
from fusersym.autoschedule.problem import Problem, because
from fusersym.autoschedule.steps import ceildiv, power_of_two
from fusersym.caches import cached_on_argument
from fusersym.errors import ScheduleError
from fusersym.ir import Fusion, Reduction, Tensor, compute_type
from fusersym.ir.dtypes import HALVES
from fusersym.lowering.loops.nests import MAX_PEELED
from fusersym.lowering.memory.precision import HALF_RUN
from fusersym.target import DEFAULT_SHARED_BYTES, VECTOR_BYTES, WARP, Target

__all__ = ["covering", "cut", "first_stage", "loops", "parameters"]

#: The fewest threads of a block, and the most blocks for each multiprocessor.
THREADS, BLOCKS = 128, 3
#: How many threads may share a row. Registers are given out to four warps at a time.
SHARERS = 8, 16, 32, 64, 128, 256, 384, 512, 768, 1024
#: The registers of a multiprocessor, those that a thread can have, and those that any thread needs.
REGISTERS, OWN_REGISTERS, OVERHEAD = 1 << 16, 255, 40
#: The most elements of a row that a thread has. The more, the fewer exchanges there are for each.
ELEMENTS = 40
#: Of a skewed row it has a multiple of so many, since each number is a kernel of its own.
GRAIN = 4
#: What a multiprocessor should have in flight, to hide the latency of memory.
FLIGHT_BYTES = 32 << 10
#: A walk pays from so many bytes in all, and from so many turns for each block.
WORTH_WALKING, LEAST_TURNS = 1 << 22, 4
#: A row of so many bytes uses most of what is fetched for it.
LINE_BYTES = 128
#: A row that is written lane by lane must have so many times that, or two kernels are quicker.
SKEWED_LINES = 3


@dataclass(frozen=True)
class _Measures:
    """The sizes of a walk in one call.

    Attributes:
        itemsize: that of the widest tensor in memory with the table's shape.
        read: the bytes that are read for each element.
        held: the registers of a column's partial results.
    """

    rows: int
    columns: int
    itemsize: int
    read: int
    held: int
    whole_rows: bool
    has_passes: bool

    @property
    def is_short(self) -> bool:
        """Whether a row is so short that a block must take adjacent ones."""
        return self.columns * self.itemsize < LINE_BYTES


def cut(fusion: Fusion, problem: Problem) -> tuple[Fusion, Fusion] | None:
    """The kernel of a walk and the rest of the fusion, if there is one that pays."""
    given = sum(problem.elements(x) * x.dtype.itemsize for x in fusion.input_tensors)
    if given < WORTH_WALKING or not (walk := walk_of(fusion)):
        return None
    # The first kernel is measured to choose its number of blocks, so any will do for now.
    first, _ = _stages(walk, Turns(BLOCKS * problem.target.multiprocessors))
    m, last = _measures(first, problem), walk.table.columns[-1]
    least = WORTH_WALKING * (1 if m.whole_rows else 4)  # Strips must pay for one more launch.
    is_large = m.rows * m.columns * m.read >= least
    part, _, _ = stage_of(first)
    operands = fastest_axes(first, problem)
    in_order = all(operands.get(x, last) == last for x in first.producers(part))
    if not (is_large and in_order and (found := _planned(first, problem, m))):
        return None
    return _stages(walk, found[1]) if m.rows >= LEAST_TURNS * prod(found[1]) else None


def _stages(walk: RowWalk, turns: Turns) -> tuple[Fusion, Fusion]:
    """A row is on chip, so a variance may as well go over it twice."""
    first, rest = in_two_stages(walk, turns)
    return without_welford(first), rest


def parameters(fusion: Fusion, problem: Problem) -> GpuWalk:
    found = _planned(fusion, problem, m := _measures(fusion, problem))
    assert found is not None
    return _bounded(fusion, found[0], m)


def covering(fusion: Fusion, problem: Problem, p: GpuWalk) -> GpuWalk:
    """If a block has whole rows, each thread takes as many vectors as that needs."""
    if (m := _measures(fusion, problem)).whole_rows:
        p = replace(p, unroll=ceildiv(m.columns + p.skew, p.width))
        p = because(p, unroll="the fewest with which threads cover a row")
    if p.unroll * p.lanes > OWN_REGISTERS:
        raise ScheduleError(
            f"Each thread would keep {p.unroll * p.lanes:,} columns, and has at most "
            f"{OWN_REGISTERS} registers. Use more threads."
        )
    return _bounded(fusion, p, m)


def _bounded(fusion: Fusion, p: GpuWalk, m: _Measures) -> GpuWalk:
    most = HALF_RUN // 2 * stage_of(fusion)[2].blocks * p.rows
    grain = p.threads * _in_grains(1, p.lanes, p.skew)
    least = min(m.columns - 1, p.unroll * p.width - 1) // grain * grain if m.whole_rows else 0
    return replace(p, least=least, most=most if m.rows <= most else 0)


def _planned(fusion: Fusion, problem: Problem, m: _Measures) -> tuple[GpuWalk, Turns] | None:
    """The parameters and how blocks share the rows, if a block has room for its rows."""
    target, dense = problem.target, _dense(fusion, problem)
    widest = VECTOR_BYTES // m.itemsize
    lanes = min(m.columns & -m.columns, widest)
    skewed = is_narrow(lanes, m.itemsize) and bool(dense)
    # The two ends of a skewed row would hold up every pass, so there only the copies are skewed.
    lanes = widest if skewed and not m.has_passes else lanes
    if m.is_short and (skewed or not m.whole_rows):
        return None
    if skewed and m.has_passes and m.columns * m.itemsize < SKEWED_LINES * LINE_BYTES:
        return None
    if not (p := (_whole_rows if m.whole_rows else _strips)(m, lanes, (widest - 1) * skewed)):
        return None
    step = p.rows * p.unroll * p.width * sum(x.dtype.itemsize for x in dense)
    registers = min(_registers(m, p.unroll * lanes, 3 * p.persistent), OWN_REGISTERS)
    most = BLOCKS if m.has_passes else BLOCKS - 1  # Only work on rows gains by more blocks.
    resident = max(min(most, REGISTERS // (p.rows * p.threads * registers)), 1)
    room = _shared_room(target)
    if ahead := bool(dense) and 2 * step <= room:
        resident = min(resident, room // (2 * step))
    # Blocks that meet at every row, and then wait for the next, are slower than two kernels.
    if m.whole_rows and not (ahead and sum(x.dtype.itemsize for x in dense) >= m.read):
        return None
    batch, most_batch = 1, 4 if m.is_short or not m.has_passes else 1
    while batch < most_batch and 0 < 2 * batch * step * resident <= FLIGHT_BYTES:
        batch *= 2
    blocks = resident * target.multiprocessors
    if not m.whole_rows:
        blocks = max(blocks // ceildiv(m.columns, p.unroll * p.width), 2)
    # A block's rows are then a whole number of vectors apart.
    blocks = max(blocks - blocks % widest, widest) if skewed else blocks
    turns = Turns(blocks, p.rows * batch if m.is_short else 1)
    reasons = {
        "lanes": f"the widest vector, of up to {widest}, that a row of {m.columns:,} can align",
        "rows": f"enough for a block to have {THREADS} threads, or twice that if rows are short",
        "batch": f"a multiprocessor should have {FLIGHT_BYTES:,} bytes in flight",
        "ahead": "it takes asynchronous copies, dense operands, and shared memory for two steps",
        "skewed": "only narrow vectors divide a row" if skewed else "a row has whole vectors",
    }
    p = replace(p, batch=batch, ahead=ahead, skewed=skewed, fetched=widest, dense=dense)
    return because(p, **reasons), turns


def _whole_rows(m: _Measures, lanes: int, skew: int) -> GpuWalk | None:
    """As few threads as have the registers for a row."""
    vectors, most = ceildiv(m.columns + skew, lanes), min(ELEMENTS, MAX_PEELED * lanes)
    block = THREADS * (1 + m.is_short)
    for persistent, threads in product((True, False), SHARERS):
        threads = min(threads, power_of_two(vectors))
        elements = _in_grains(ceildiv(vectors, threads) * lanes, lanes, skew)
        room = min(OWN_REGISTERS, REGISTERS // threads)
        if elements <= most and _registers(m, elements, 2 * persistent) <= room:
            p = GpuWalk(lanes, max(block // threads, 1), threads, elements // lanes)
            reasons = {
                "threads": f"as few as have the registers for a row's {vectors:,} vectors",
                "unroll": "the fewest vectors with which those threads cover a row",
                "persistent": f"registers have {'' if persistent else 'no '}room for more than "
                "the columns' partial results",
            }
            return replace(p, persistent=persistent, reasons=reasons)
    return None


def _in_grains(elements: int, lanes: int, skew: int) -> int:
    """Rounded up to a number that a thread can have."""
    return elements + -elements % max(lanes, GRAIN if skew else 1)


def _strips(m: _Measures, lanes: int, skew: int) -> GpuWalk | None:
    """Narrow strips, so that few blocks share a column and leave few parts."""
    threads = min(power_of_two(ceildiv(m.columns + skew, lanes)), 2 * WARP)
    reasons = {
        "threads": "a strip of columns is narrow, so that few blocks share it",
        "unroll": "no row is reduced, so one vector is enough",
        "persistent": "what several results need stays in registers",
    }
    return GpuWalk(lanes, 2 * THREADS // threads, threads, 1, reasons=reasons)


def _registers(m: _Measures, elements: int, kept: int) -> int:
    """Several passes need about two more values of each element, and take three if they can."""
    return OVERHEAD + elements * (m.held + kept * m.has_passes)


def _shared_room(target: Target) -> int:
    """For rows that are copied ahead. The rest is for exchanges. The CPU imitates an H100."""
    has_copies = target.is_ampere_or_later or not target.is_gpu
    return target.max_shared_bytes - DEFAULT_SHARED_BYTES if has_copies else 0


def _sizes(table: Table, problem: Problem) -> tuple[int, int]:
    rows, columns = (
        prod(problem.value(table.shape[k]) for k in x) for x in (table.rows, table.columns)
    )
    return rows, columns


def _measures(fusion: Fusion, problem: Problem) -> _Measures:
    part, table, _ = stage_of(fusion)
    rows, columns = _sizes(table, problem)
    used = [x for x in fusion.input_tensors if fusion.consumers(x)]
    large = [x for x in (*used, *fusion.outputs) if problem.elements(x) >= rows * columns]
    later = {*fusion.downstream(part)}
    large = [x for x in large if x not in later]
    itemsize = max((x.dtype.itemsize for x in large), default=4)
    read = sum(x.dtype.itemsize for x in large if fusion.is_input(x))
    # A float sum has a total beside it, unless it is for a 16-bit result.
    types = [y.dtype for y in fusion.definition(part).outputs]
    held = sum(
        ceildiv(compute_type(x).itemsize, 4) * (1 + (x.kind == "f" and x not in HALVES))
        for x in types
    )
    whole_rows = reduces_rows(fusion)
    has_passes = whole_rows and _has_passes(fusion)
    return _Measures(rows, columns, itemsize, read, held, whole_rows, has_passes)


@cached_on_argument
def _has_passes(fusion: Fusion) -> bool:
    """Whether anything with columns waits for a row's result."""
    rows = rows_of(fusion)
    return any(x not in rows.per_row for x in rows.places)


def _dense(fusion: Fusion, problem: Problem) -> tuple[Tensor, ...]:
    return tuple(x for x, source in _in_place(fusion) if problem.alignment(source) >= VECTOR_BYTES)


@cached_on_argument
def _in_place(fusion: Fusion) -> list[tuple[Tensor, Tensor]]:
    """Contiguous inputs, or their reshapes, that are read only in place; each with its input."""
    shape, rows, found = stage_of(fusion)[1].shape, rows_of(fusion), dict[Tensor, Tensor]()
    for x in (x for x in fusion.input_tensors if all(x.domain.contiguity)):
        views = (y for y in fusion.consumers(x) if is_reshape(fusion.definition(y)))
        found |= {y: x for y in (x, *views) if y.extents == shape and not fusion.is_output(y)}
    folded = {y for x in fusion.operations if isinstance(x, Reduction) for y in x.outputs}
    tables = readers(fusion, lambda x, _: x in found or x in folded or fusion.is_output(x))

    def is_alike(reader: Tensor) -> bool:
        return reader not in found and rows.rows(reader) == rows.kept

    return [
        (x, source)
        for x, source in found.items()
        if tables[x] and all(tables[x].values()) and all(map(is_alike, tables[x]))
    ]
