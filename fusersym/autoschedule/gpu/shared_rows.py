"""How many blocks and threads a row gets on a GPU, if its inputs stay in shared memory.

Two blocks must fit on a multiprocessor, so that one can load while the other computes.
"""

from dataclasses import replace

from fusersym.autoschedule.gpu.reduction_loops import GpuReduction
from fusersym.autoschedule.gpu.row_sizes import THREADS, is_narrow, row_blocks, skewed
from fusersym.autoschedule.problem import because
from fusersym.autoschedule.row_loops import Measures
from fusersym.autoschedule.steps import ceildiv, power_of_two, power_of_two_within
from fusersym.lowering.memory.precision import HALF_RUN
from fusersym.target import SECTOR_BYTES, VECTOR_BYTES, Target

#: From so many bytes on, the two ends of a skewed run cost less than narrow elements do.
SKEWED_RUN = 512
#: What a block should keep of a row that several share, and the least that is worth a block.
PART_BYTES, LEAST_PART_BYTES = 56 << 10, 16 << 10
#: How many elements of a row each thread of a strip folds, before threads combine theirs.
STRIP_STEPS = 16
#: What is left of a block's half of the shared memory, for partial results and rounding.
SPARE_BYTES = 8 << 10
#: Up to so many blocks on a multiprocessor, each is worth more than longer steps are.
ENOUGH_BLOCKS = 3


def in_shared_memory(
    m: Measures, lanes: int, kept: int, target: Target, *, has_tables: bool
) -> GpuReduction | None:
    """Each element takes ``kept`` bytes. None if the blocks that can run together lack the room.

    If the rows share tables, a thread takes two vectors at once, and so waits for those less often.
    """
    p = _along_part(m, lanes) if m.inner else _strip(m, lanes)
    size = m.columns * kept * (1 if m.inner else p.rows * p.lanes)
    size += size * 2 * p.skew // m.run
    room = target.max_shared_bytes // 2 - SPARE_BYTES
    p = _with_blocks(m, p, size, room, target)
    if size > room * p.blocks_per_row:
        return None
    part = size // p.blocks_per_row
    p = _with_threads(m, p, is_large=part > PART_BYTES and p.blocks_per_row <= target.max_cluster)
    p = replace(p, unroll=max(p.unroll, 2)) if has_tables and m.inner else p

    def resident(unroll: int) -> int:
        """How many blocks fit on a multiprocessor, with buffers of whole steps."""
        size = part * _rounding(m.columns, replace(p, unroll=unroll)) + SPARE_BYTES // 8
        return int(target.max_shared_bytes // size)

    wanted = min(resident(1), ENOUGH_BLOCKS) if m.inner and p.lanes == m.widest else 2
    while p.unroll > 1 and resident(p.unroll) < max(wanted, 2):
        p = replace(p, unroll=p.unroll // 2)
    bound = HALF_RUN // 2 * p.blocks_per_row * p.threads
    return because(
        replace(p, shared=True, most=bound if m.itemsize == 2 and m.columns <= bound else 0),
        shared="a row is too long for registers, so each pass finds its inputs in shared memory",
    )


def _with_blocks(
    m: Measures, p: GpuReduction, size: int, room: int, target: Target
) -> GpuReduction:
    """One block if it has the room, or else a hardware cluster, or else a cooperative team."""
    most = power_of_two_within(target.multiprocessors)  # So many blocks can always run at once.
    if not m.inner:  # Two kernels are quicker than a team, or than a large cluster of narrow loads.
        most = min(target.max_cluster, 4 if is_narrow(p.lanes, m.itemsize) else most)
    blocks, why = 1, f"one has room for {size:,} bytes"
    if size > room:
        # A strip exchanges a result for each of its rows, so it is split less readily.
        wanted = min(room, PART_BYTES * (1 if m.inner or p.lanes < m.widest else 2))
        limit = min(most, target.max_cluster) if size <= room * target.max_cluster else most
        blocks = min(power_of_two(ceildiv(size, wanted)), limit)
        why = f"{size:,} bytes are kept by a cluster, up to {room:,} in each block"
    few = power_of_two(ceildiv(2 * target.multiprocessors, row_blocks(m, p)))
    if (spread := min(few, power_of_two_within(size // LEAST_PART_BYTES), most)) > blocks:
        blocks, why = spread, f"the rows are too few for {target.multiprocessors} multiprocessors"
    return because(replace(p, blocks_per_row=blocks), blocks_per_row=why)


def _with_threads(m: Measures, p: GpuReduction, *, is_large: bool) -> GpuReduction:
    """Few large blocks fit on a multiprocessor, so each gets twice the threads."""
    part = m.columns // p.blocks_per_row
    if not m.inner:
        threads = min(power_of_two(ceildiv(part, STRIP_STEPS)), THREADS // p.rows)
        return replace(p, threads=max(threads, min(THREADS // 2 // p.rows, power_of_two(part))))
    threads = min(power_of_two(ceildiv(part, 12 * p.lanes)), THREADS * (2 if is_large else 1))
    rows = 1 if p.blocks_per_row > 1 else max(THREADS // 2 // threads, 1)
    unroll = 2 if p.skewed and threads > THREADS else p.unroll
    return replace(p, threads=threads, rows=rows, unroll=unroll)


def _rounding(columns: int, p: GpuReduction) -> float:
    """How many times longer than a row its buffer is, which holds whole steps."""
    step = p.unroll * p.width
    return ceildiv(columns + p.skew, step) * step / columns


def _along_part(m: Measures, lanes: int) -> GpuReduction:
    if lanes < m.widest and m.run * m.itemsize >= SKEWED_RUN:
        return skewed(_along_part(m, m.widest))
    return because(
        GpuReduction(m.fastest, True, lanes, 1, THREADS, 1 if lanes == m.widest else 4),
        threads="about twelve vectors each, and more threads where few blocks fit",
        rows=f"enough for a block to have {THREADS // 2} threads",
        unroll="narrow vectors go four at a time",
    )


def _strip(m: Measures, lanes: int) -> GpuReduction:
    """Rows side by side: some sectors of them, or more if they are short."""
    threads = power_of_two(ceildiv(m.columns, STRIP_STEPS))
    sectors = 4 if lanes == m.widest else 8  # Unaligned strips share their outer sectors.
    rows = max(sectors * SECTOR_BYTES // (lanes * m.itemsize), THREADS // 2 // threads)
    rows = min(rows, THREADS // 2, power_of_two(ceildiv(m.rows, lanes)))
    unroll = 1 if lanes == m.widest else 2 * VECTOR_BYTES // max(lanes * m.itemsize, 2)
    return because(
        GpuReduction(m.fastest, False, lanes, rows, 1, unroll),
        rows=f"a strip is {sectors} sectors wide, or else wide enough to fill a block",
        threads=f"each folds about {STRIP_STEPS} elements of a row, or more if the row is long",
        unroll="narrow loads go several at a time",
    )
