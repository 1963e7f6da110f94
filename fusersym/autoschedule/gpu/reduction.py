"""Reductions and normalisations on a GPU.

Threads along x always step through memory, a vector each. So if the fastest axis is folded, they
share a row, and y counts rows; otherwise they have a row each, and y shares the folding. Where
the rows are too few to fill the device, blocks along y share them too.
"""

from dataclasses import replace

from fusersym.autoschedule.cutting.rows import rows_of
from fusersym.autoschedule.gpu.reduction_loops import GpuReduction, loops
from fusersym.autoschedule.problem import Problem
from fusersym.autoschedule.row_loops import Measures
from fusersym.autoschedule.steps import ceildiv, power_of_two
from fusersym.errors import ScheduleError
from fusersym.ir import Fusion
from fusersym.target import MAX_THREADS, VECTOR_BYTES, WARP

__all__ = ["GpuReduction", "covering", "has_few_rows", "loops", "parameters", "reloads"]

THREADS = 256
#: What a thread loads in one step, so that enough is in flight to hide the latency of memory.
STEP_BYTES = 64
#: The most vectors of a row that stay in registers: four each for 512 threads. Two such blocks fit
#: on a multiprocessor, so one can load while the other computes.
PERSISTENT_VECTORS = 2048
#: The most elements that a thread can be asked to keep.
MAX_KEPT = 256
#: Without whole vectors, so many elements of a short row still stay with one thread.
SHORT_ROW = 16
#: Blocks for each multiprocessor: enough to fill it, and the fewest that keep it busy.
FULL, BUSY = 8, 2
#: Below this many bytes, one more launch costs more than idle multiprocessors do.
WORTH_SPREADING = 1 << 21


def parameters(fusion: Fusion, problem: Problem) -> GpuReduction:
    m, single_pass = Measures.of(fusion, problem), rows_of(fusion).is_single_pass
    widest = VECTOR_BYTES // m.itemsize
    # Each row must start aligned, which a single one does whatever its length.
    if m.inner and m.rows == 1:
        lanes, why = widest, "a single row starts aligned, whatever its length"
    else:
        lanes = min(m.run & -m.run, widest)
        why = f"the widest vector, of up to {widest}, that divides a run of {m.run:,}"
    if not m.inner:
        p = _across_rows(m, lanes)
    elif single_pass:
        p = _along_rows(m, lanes)
    else:
        p = _persistent(m, lanes) or _in_passes(m, lanes)
    p = _because(p, **m.reasons(), lanes=why)
    if not single_pass:
        return _because(p, blocks_per_row="a later pass needs the whole row's result")
    if m.traffic < WORTH_SPREADING // 8:
        return _because(p, blocks_per_row=f"{m.traffic:,} bytes are too few to share among blocks")
    multiprocessors = problem.target.multiprocessors
    wanted = power_of_two(FULL * multiprocessors // _row_blocks(m, p) + 1) // 2
    steps = power_of_two(m.columns) // (p.threads * p.unroll * (lanes if m.inner else 1))
    why = (
        f"{wanted} to a row would fill {multiprocessors} multiprocessors, and each "
        f"should have at least two of a row's {steps} steps"
    )
    return _because(replace(p, blocks_per_row=max(min(wanted, steps // 2), 1)), blocks_per_row=why)


def _because(p: GpuReduction, **reasons: str) -> GpuReduction:
    return replace(p, reasons={**p.reasons, **reasons})


def _along_rows(m: Measures, lanes: int) -> GpuReduction:
    """One pass: as few threads to a row as leave each a whole step."""
    vectors = power_of_two(ceildiv(m.columns, lanes))
    unroll = min(STEP_BYTES // (lanes * m.itemsize), 16)
    threads = min(max(vectors // unroll, _whole_sectors(m, lanes)), THREADS)
    return _because(
        _inner(m, lanes, threads, min(unroll, vectors // threads)),
        threads=f"as few as leave each a whole step of a row's {vectors:,} vectors, rounded up, "
        f"and use whole sectors; at most {THREADS}",
        unroll=f"a step loads up to {STEP_BYTES} bytes, to hide the latency of memory",
        persistent="one pass is enough",
    )


def _persistent(m: Measures, lanes: int) -> GpuReduction | None:
    """A row in registers, four or six vectors to a thread. That pays only with wide vectors."""
    vectors = ceildiv(m.columns, lanes)
    if lanes * m.itemsize < VECTOR_BYTES // 2:
        if m.columns > SHORT_ROW:
            return None
        return _because(
            _inner(m, lanes, 1, power_of_two(vectors), persistent=True),
            threads="vectors are narrow, so one thread keeps a whole row",
            unroll=f"a row has {vectors} vectors, rounded up to a power of two",
            persistent=f"a row of at most {SHORT_ROW} elements stays in one thread's registers",
        )
    if vectors > PERSISTENT_VECTORS:
        return None
    threads = max(power_of_two(ceildiv(vectors, 6)), _whole_sectors(m, lanes))
    unroll = next(n for n in (1, 2, 4, 6) if n * threads >= vectors)
    return _because(
        _inner(m, lanes, threads, unroll, persistent=True),
        threads=f"as few as hold a row's {vectors:,} vectors, six at most each, in whole sectors",
        unroll="the fewest of 1, 2, 4 and 6 vectors with which those threads cover a row",
        persistent=f"a row of at most {PERSISTENT_VECTORS:,} vectors stays in registers",
    )


def _in_passes(m: Measures, lanes: int) -> GpuReduction:
    """Later passes find the row in the cache. Of its several steps, only the last is guarded."""
    vectors = power_of_two(ceildiv(m.columns, lanes))
    unroll = min(STEP_BYTES // 2 // (lanes * m.itemsize), 8)
    threads = min(max(vectors // (8 * unroll), min(vectors // unroll, 16), 1), MAX_THREADS)
    return _because(
        _inner(m, lanes, threads, min(unroll, vectors // threads)),
        threads=f"about eight steps each over a row's {vectors:,} vectors, rounded up",
        unroll=f"a step loads up to {STEP_BYTES // 2} bytes",
        persistent="a row is too long for registers, or its vectors too narrow for that to pay",
    )


def _inner(
    m: Measures, lanes: int, threads: int, unroll: int, *, persistent: bool = False
) -> GpuReduction:
    rows = max(THREADS // 2 // threads, 1)
    p = GpuReduction(m.fastest, True, lanes, rows, threads, unroll, persistent=persistent)
    return _because(p, rows=f"enough for a block to have {THREADS // 2} threads")


def _whole_sectors(m: Measures, lanes: int) -> int:
    """The threads to a row with which each wide load uses all of the sectors that it touches."""
    is_wide = lanes * m.itemsize == VECTOR_BYTES
    return min(power_of_two(ceildiv(m.columns, lanes)), 4) if is_wide else 1


def _across_rows(m: Measures, lanes: int) -> GpuReduction:
    """Threads share the folding only if it is long, or to fill a block where rows are few."""
    across, steps = power_of_two(ceildiv(m.rows, lanes)), power_of_two(m.columns)
    unroll = min(steps, 8)
    threads = max(min(steps // (64 * unroll), THREADS // WARP), THREADS // across)
    threads = max(min(threads, steps // unroll), 1)
    return _because(
        GpuReduction(m.fastest, False, lanes, min(THREADS // threads, across), threads, unroll),
        rows=f"the rest of {THREADS} threads, for {across:,} vectors of rows, rounded up",
        threads="threads share the folding only if it is long, or to fill a block",
        unroll="a step loads up to 8 vectors, to hide the latency of memory",
    )


def _row_blocks(m: Measures, p: GpuReduction) -> int:
    """How many blocks have different rows."""
    return ceildiv(m.rows, p.rows * (1 if p.inner else p.lanes))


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
    return _because(
        replace(p, unroll=unroll, least=(unroll * 3 // 4 if p.lanes == 1 else 0)),
        unroll="the fewest with which threads cover a row",
    )


def reloads(fusion: Fusion, problem: Problem) -> bool:
    """Whether a second pass costs more than rescaling would, as a row is too long to keep."""
    m = Measures.of(fusion, problem)
    return m.columns * m.itemsize > PERSISTENT_VECTORS * VECTOR_BYTES


def has_few_rows(fusion: Fusion, problem: Problem) -> bool:
    """Whether one block for each row would leave the device idle for long."""
    m, p = Measures.of(fusion, problem), parameters(fusion, problem)
    full = BUSY * THREADS  # The threads that keep one multiprocessor busy.
    few = _row_blocks(m, p) * min(p.rows * p.threads, full) < full * problem.target.multiprocessors
    return few and m.traffic >= WORTH_SPREADING
