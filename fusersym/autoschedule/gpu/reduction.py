"""The parameters of reductions and normalisations on a GPU.

One pass streams through its rows. Several passes keep a row on chip, so that each byte is read
once: a short row in registers, a long one in shared memory, and a longer one in that of a cluster.
"""

from dataclasses import replace

from fusersym.autoschedule.cutting.operands import reread, row_operands
from fusersym.autoschedule.cutting.rows import rows_of
from fusersym.autoschedule.gpu.reduction_loops import GpuReduction, loops
from fusersym.autoschedule.gpu.row_sizes import (
    PERSISTENT_VECTORS,
    THREADS,
    across_rows,
    along_rows,
    in_passes,
    in_registers,
    one_by_one,
    row_blocks,
    with_few_rows,
)
from fusersym.autoschedule.gpu.shared_rows import in_shared_memory
from fusersym.autoschedule.problem import Problem, because
from fusersym.autoschedule.row_loops import Measures
from fusersym.autoschedule.steps import ceildiv, power_of_two, power_of_two_within
from fusersym.errors import ScheduleError
from fusersym.ir import Fusion, Reduction
from fusersym.target import VECTOR_BYTES

__all__ = ["covering", "has_few_rows", "loops", "parameters", "reloads"]

#: The most elements that a thread can be asked to keep.
MAX_KEPT = 256
#: Blocks for each multiprocessor: all that it holds, enough, and the fewest that keep it busy.
FULL, ENOUGH, BUSY = 8, 3, 2
#: Below this many bytes, one more launch costs more than idle multiprocessors do.
WORTH_SPREADING = 1 << 21
#: That is unless one block would go over more than so many, which takes it as long as a launch.
BLOCK_BYTES = 1 << 17
#: The bytes of a row across memory that is too short to gain by rescaling.
SHORT_COLUMN = 1 << 11
#: Each step of a merge waits for memory, so a strip is narrowed to so many bytes to save them.
MERGE_STEPS, STRIP_BYTES = 8, 128
#: The most rows across memory for which a thread keeps several sums.
MOST_LANES = 4


def parameters(fusion: Fusion, problem: Problem) -> GpuReduction:
    m = Measures.of(fusion, problem)
    # Each row must start aligned, which a single one does whatever its length.
    if m.inner and m.rows == 1:
        lanes, why = m.widest, "a single row starts aligned, whatever its length"
    else:
        lanes = min(m.run & -m.run, m.widest)
        why = f"the widest vector, of up to {m.widest}, that divides a run of {m.run:,}"
    choose = _one_pass if rows_of(fusion).is_single_pass else _several_passes
    p = choose(fusion, problem, m, lanes)
    return replace(p, reasons={**m.reasons(), "lanes": why, **p.reasons})


def _one_pass(fusion: Fusion, problem: Problem, m: Measures, lanes: int) -> GpuReduction:
    """Where the rows are too few to fill the device, blocks share them."""
    sums = sum(len(x.outputs) for x in fusion.operations if isinstance(x, Reduction))
    if not m.inner and lanes > MOST_LANES and sums > 1 and m.traffic >= WORTH_SPREADING // 8:
        return _with_many_sums(fusion, problem, m)
    if not m.inner:
        p = across_rows(m, lanes)
    elif m.columns * m.itemsize > 2 * VECTOR_BYTES and (flat := _flat(fusion, problem, m, lanes)):
        return flat
    else:
        p = along_rows(m, lanes)
    if m.traffic < WORTH_SPREADING // 8:
        return because(p, blocks_per_row=f"{m.traffic:,} bytes are too few to share among blocks")
    multiprocessors = problem.target.multiprocessors
    if m.inner:
        wanted = power_of_two_within(FULL * multiprocessors // row_blocks(m, p))
    else:  # The last block merges a part of each of many rows, so fewer parts are better.
        p, wanted = _in_strips(m, with_few_rows(m, p), ENOUGH * multiprocessors, STRIP_BYTES)
    return _spread(m, p, wanted, multiprocessors)


def _with_many_sums(fusion: Fusion, problem: Problem, m: Measures) -> GpuReduction:
    """Across memory each lane has its own accumulators, so half vectors let more blocks fit.

    If the terms are cheap, merging the sums takes much of the time, so there are fewer blocks.
    """
    multiprocessors, p = problem.target.multiprocessors, across_rows(m, MOST_LANES)
    large = sum(problem.elements(x) >= m.rows * m.columns for x in fusion.input_tensors)
    is_cheap = not _has_exponentials(fusion)
    p = p if is_cheap and large == 1 else replace(p, unroll=min(p.unroll, 4))
    p = because(p, lanes=f"with more than {MOST_LANES}, several sums would take too many registers")
    p, wanted = _in_strips(m, p, ENOUGH * multiprocessors // (1 + is_cheap), STRIP_BYTES // 2)
    return _spread(m, p, wanted, multiprocessors)


def _spread(m: Measures, p: GpuReduction, wanted: int, multiprocessors: int) -> GpuReduction:
    """A row gets the blocks that are wanted, if it has enough steps for them."""
    steps = power_of_two(m.columns) // (p.width * p.unroll)
    why = (
        f"{wanted} to a row would fill {multiprocessors} multiprocessors, and each "
        f"should have at least two of a row's {steps} steps"
    )
    return because(replace(p, blocks_per_row=max(min(wanted, steps // 2), 1)), blocks_per_row=why)


def _in_strips(m: Measures, p: GpuReduction, blocks: int, least: int) -> tuple[GpuReduction, int]:
    """Narrower strips of rows have fewer parts each, and more threads to merge them."""
    while True:
        wanted = power_of_two(ceildiv(blocks, row_blocks(m, p)))
        parts = min(wanted, power_of_two(m.columns) // (2 * p.width * p.unroll))
        if parts <= MERGE_STEPS * p.threads or p.rows * p.lanes * m.itemsize < 2 * least:
            return p, wanted
        why = "a narrow strip leaves the last block few parts to merge"
        p = because(replace(p, rows=p.rows // 2, threads=2 * p.threads), rows=why, threads=why)


def _several_passes(fusion: Fusion, problem: Problem, m: Measures, lanes: int) -> GpuReduction:
    kept = sum(x.dtype.itemsize for x in reread(fusion))
    p = None
    if m.inner and not (kept and 2 * m.columns > PERSISTENT_VECTORS * m.widest):
        p = _flat(fusion, problem, m, lanes) or in_registers(m, lanes) or one_by_one(m, lanes)
    if kept and not p:
        used = filter(fusion.consumers, fusion.input_tensors)
        has_tables = m.rows > 1 and m.columns in map(problem.elements, used)
        p = in_shared_memory(m, lanes, kept, problem.target, has_tables=has_tables)
    p = p or (in_passes if m.inner else across_rows)(m, lanes)
    return p if p.shared else because(p, blocks_per_row="a later pass needs the whole row's result")


def _flat(fusion: Fusion, problem: Problem, m: Measures, lanes: int) -> GpuReduction | None:
    """Short rows with narrow vectors are moved end to end, if all their tiles are small."""
    rows = rows_of(fusion)
    if not (row_operands(fusion) and m.is_one_run and m.rows >= THREADS):
        return None
    tiled = [*row_operands(fusion), *(y for y in fusion.outputs if y not in rows.per_row)]
    size = sum(problem.elements(x) * x.dtype.itemsize for x in tiled) // m.rows
    return one_by_one(m, lanes, tile_bytes=size)


def covering(fusion: Fusion, problem: Problem, p: GpuReduction) -> GpuReduction:
    """If a row stays in registers, each thread takes as many vectors as that needs."""
    if not p.persistent:
        return p
    unroll = ceildiv(Measures.of(fusion, problem).columns + p.skew, p.width)
    if unroll * p.lanes > MAX_KEPT:
        raise ScheduleError(
            f"Each thread would keep {unroll * p.lanes:,} elements of a row, and registers hold at "
            f"most {MAX_KEPT}. Use more threads, or persistent=False."
        )
    return because(replace(p, unroll=unroll), unroll="the fewest with which threads cover a row")


def reloads(fusion: Fusion, problem: Problem) -> bool:
    """Whether rescaling would pay, as a long row is then not kept, or not loaded again.

    A row that fits on chip stays there if a last pass needs it, or if its passes are cheap.
    """
    m, rows = Measures.of(fusion, problem), rows_of(fusion)
    if m.columns * m.itemsize <= (PERSISTENT_VECTORS * VECTOR_BYTES if m.inner else SHORT_COLUMN):
        return False
    has_last_pass = any(y not in rows.per_row for y in fusion.outputs)
    is_cheap = not _has_exponentials(fusion)
    return not ((has_last_pass or is_cheap) and parameters(fusion, problem).shared)


def _has_exponentials(fusion: Fusion) -> bool:
    return any(getattr(x, "function", "") in ("exp", "exp2") for x in fusion.operations)


def has_few_rows(fusion: Fusion, problem: Problem) -> bool:
    """Whether the blocks of one kernel would leave the device idle for long."""
    m, p = Measures.of(fusion, problem), parameters(fusion, problem)
    full = BUSY * THREADS  # The threads that keep one multiprocessor busy.
    few = row_blocks(m, p) * min(p.rows * p.threads, full) < full * problem.target.multiprocessors
    is_long = m.traffic >= min(WORTH_SPREADING, BLOCK_BYTES * row_blocks(m, p))
    return few and is_long and not p.shared
