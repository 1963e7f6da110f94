"""How many threads and vectors a row gets on a GPU, if it streams by or stays in registers."""

from dataclasses import replace

from fusersym.autoschedule.gpu.reduction_loops import GpuReduction
from fusersym.autoschedule.problem import because
from fusersym.autoschedule.row_loops import Measures
from fusersym.autoschedule.steps import ceildiv, power_of_two, power_of_two_within
from fusersym.target import MAX_THREADS, VECTOR_BYTES, WARP

THREADS = 256
#: What a thread loads in one step, so that enough is in flight to hide the latency of memory.
STEP_BYTES = 64
#: The most vectors of a row that stay in registers: four each for 512 threads. Two such blocks fit
#: on a multiprocessor, so one can load while the other computes. From half as many, more blocks
#: fit if the row is in shared memory.
PERSISTENT_VECTORS = 2048
#: How many narrow vectors a thread may keep. Each number is a kernel of its own.
LEVELS = 0, 1, 2, 3, 4, 6, 8, 10, 12, 16, 20, 24, 28, 32
#: The longest row with narrow vectors that stays in registers, and that is moved end to end.
NARROW_ROW, FLAT_ROW = 6144, 512
#: From so many bytes on, the two ends of a skewed run cost less than narrow loads do.
SKEWED_ROW = 2048
#: The most that the tiles of short rows may take.
TILE_BYTES = 32 << 10


def along_rows(m: Measures, lanes: int) -> GpuReduction:
    """One pass: as few threads to a row as leave each a whole step."""
    if is_narrow(lanes, m.itemsize) and m.run * m.itemsize >= SKEWED_ROW:
        return skewed(along_rows(m, m.widest))
    vectors = power_of_two(ceildiv(m.columns, lanes))
    unroll = min(STEP_BYTES // (lanes * m.itemsize), 16)
    threads = min(max(vectors // unroll, _whole_sectors(m, lanes)), THREADS)
    return because(
        _inner(m, lanes, threads, min(unroll, vectors // threads)),
        threads=f"as few as leave each a whole step of a row's {vectors:,} vectors, rounded up, "
        f"and use whole sectors; at most {THREADS}",
        unroll=f"a step loads up to {STEP_BYTES} bytes, to hide the latency of memory",
        persistent="one pass is enough",
    )


def in_registers(m: Measures, lanes: int) -> GpuReduction | None:
    """A row of wide vectors, four or six to a thread."""
    if is_narrow(lanes, m.itemsize) or (vectors := ceildiv(m.columns, lanes)) > PERSISTENT_VECTORS:
        return None
    threads = max(power_of_two(ceildiv(vectors, 6)), _whole_sectors(m, lanes))
    unroll = next(n for n in (1, 2, 4, 6) if n * threads >= vectors)
    return because(
        replace(_inner(m, lanes, threads, unroll), persistent=True),
        threads=f"as few as hold a row's {vectors:,} vectors, six at most each, in whole sectors",
        unroll="the fewest of 1, 2, 4 and 6 vectors with which those threads cover a row",
        persistent=f"a row of at most {PERSISTENT_VECTORS:,} vectors stays in registers",
    )


def one_by_one(m: Measures, lanes: int, *, tile_bytes: int = 0) -> GpuReduction | None:
    """A row of narrow vectors in registers. If it has tiles, it takes so many bytes of them."""
    longest = (FLAT_ROW if tile_bytes else NARROW_ROW) if is_narrow(lanes, m.itemsize) else 0
    if tile_bytes and lanes < m.widest:
        # Tiles beat even half vectors where those use little of a sector, unless a row is one.
        longest = max(longest, 2 * WARP) * (m.columns * m.itemsize > VECTOR_BYTES // 2)
    if m.columns > longest:
        return None
    lanes, each = (1, 32) if tile_bytes else (lanes, 16)
    threads = min(power_of_two(ceildiv(m.columns, each)), THREADS)
    level = next(k for k, n in enumerate(LEVELS) if n * threads * lanes >= m.columns)
    p = _inner(m, lanes, threads, LEVELS[level])
    p = because(
        replace(p, persistent=True, least=LEVELS[level - 1] * p.width),
        threads=f"vectors are narrow, so each thread keeps about {each} elements",
        unroll=f"the fewest of {LEVELS[1:]} vectors with which those threads cover a row",
        persistent=f"a row of at most {NARROW_ROW:,} elements stays in registers",
    )
    if not tile_bytes:
        return p
    rows = max(p.rows, m.widest)
    if rows * p.batch * tile_bytes > TILE_BYTES:
        return None
    return because(
        replace(p, rows=rows, flat=True),
        lanes="threads take single elements from shared memory",
        flat=f"rows of {m.columns} are not whole vectors, but {rows * p.batch} of them are",
    )


def in_passes(m: Measures, lanes: int) -> GpuReduction:
    """Later passes find the row in the cache. Of its several steps, only the last is guarded."""
    vectors = power_of_two(ceildiv(m.columns, lanes))
    unroll = min(STEP_BYTES // 2 // (lanes * m.itemsize), 8)
    threads = min(max(vectors // (8 * unroll), min(vectors // unroll, 16), 1), MAX_THREADS)
    return because(
        _inner(m, lanes, threads, min(unroll, vectors // threads)),
        threads=f"about eight steps each over a row's {vectors:,} vectors, rounded up",
        unroll=f"a step loads up to {STEP_BYTES // 2} bytes",
        persistent="a row is too long to keep on chip, or is no view of an input",
    )


def across_rows(m: Measures, lanes: int) -> GpuReduction:
    """Threads share the folding only if it is long, or to fill a block where rows are few."""
    across, steps = power_of_two(ceildiv(m.rows, lanes)), power_of_two(m.columns)
    unroll = min(steps, 4 if lanes >= 8 else 16 if lanes * m.itemsize < 4 else 8)
    threads = max(min(steps // 512, THREADS // WARP), THREADS // across)
    threads = max(threads, WARP) if steps <= 512 and across <= 4096 else threads
    threads = max(min(threads, steps // unroll), 1)
    return because(
        GpuReduction(m.fastest, False, lanes, min(THREADS // threads, across), threads, unroll),
        rows=f"the rest of {THREADS} threads, for {across:,} vectors of rows, rounded up",
        threads="threads share the folding only if it is long, or rows are few",
        unroll="a step loads 4 to 16 vectors, by their width, to hide the latency of memory",
    )


def with_few_rows(m: Measures, p: GpuReduction) -> GpuReduction:
    """If a few long rows lie across memory, hardly any thread should be left without one."""
    if p.lanes > 1 or m.rows > WARP or m.columns < MAX_THREADS * THREADS:
        return p
    rows = next(n for n in LEVELS if n >= m.rows)
    return because(
        replace(p, rows=rows, threads=power_of_two_within(2 * THREADS // rows)),
        rows=f"the fewest of {LEVELS[1:]} that take all {m.rows} rows",
        threads=f"the rest of at most {2 * THREADS}, so that few blocks share the rows",
    )


def row_blocks(m: Measures, p: GpuReduction) -> int:
    """How many blocks have different rows."""
    return ceildiv(m.rows, p.batch * p.rows * (1 if p.inner else p.lanes))


def _inner(m: Measures, lanes: int, threads: int, unroll: int) -> GpuReduction:
    rows, size = max(THREADS // 2 // threads, 1), unroll * lanes * m.itemsize
    batch = (
        max(VECTOR_BYTES * (1 + (lanes == 1)) // power_of_two(size), 1)
        if m.rows >= THREADS * MAX_THREADS
        else 1
    )
    return because(
        GpuReduction(m.fastest, True, lanes, rows, threads, unroll, batch),
        rows=f"enough for a block to have {THREADS // 2} threads",
        batch=f"where there are rows to spare, a thread loads {VECTOR_BYTES} bytes or more",
    )


def skewed(p: GpuReduction) -> GpuReduction:
    return because(
        replace(p, skewed=True, unroll=min(p.unroll, 2)),
        lanes="a whole vector, as rows are skewed",
        skewed="a row is not whole vectors, so they start early and only its ends are masked",
    )


def is_narrow(lanes: int, itemsize: int) -> bool:
    return lanes * itemsize < VECTOR_BYTES // 2


def _whole_sectors(m: Measures, lanes: int) -> int:
    """The threads to a row with which each wide load uses all of the sectors that it touches."""
    return min(power_of_two(ceildiv(m.columns, lanes)), 4) if lanes == m.widest else 1
