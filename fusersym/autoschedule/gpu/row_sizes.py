"""How many threads, vectors and blocks a row gets on a GPU, for each way of going over it."""

from dataclasses import replace

from fusersym.autoschedule.gpu.reduction_loops import GpuReduction, because
from fusersym.autoschedule.row_loops import Measures
from fusersym.autoschedule.steps import ceildiv, power_of_two
from fusersym.lowering.memory.precision import HALF_RUN
from fusersym.target import MAX_THREADS, SECTOR_BYTES, VECTOR_BYTES, WARP, Target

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
#: From so many bytes on, the two ends of a skewed run cost less than narrow loads, and than keeping
#: narrow elements in shared memory.
SKEWED_ROW, SKEWED_RUN = 2048, 512
#: What a block should keep of a row that several share, and the least that is worth a block.
PART_BYTES, LEAST_BYTES = 56 << 10, 16 << 10
#: How many elements of a row each thread of a strip folds, before threads combine theirs.
STRIP_STEPS = 16
#: The shared memory that is left for partial results, and that the tiles of short rows may take.
SPARE_BYTES, TILE_BYTES = 8 << 10, 32 << 10


def along_rows(m: Measures, lanes: int) -> GpuReduction:
    """One pass: as few threads to a row as leave each a whole step."""
    if _is_narrow(m, lanes) and m.run * m.itemsize >= SKEWED_ROW:
        return _skewed(along_rows(m, m.widest))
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
    if _is_narrow(m, lanes) or (vectors := ceildiv(m.columns, lanes)) > PERSISTENT_VECTORS:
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
    longest = (FLAT_ROW if tile_bytes else NARROW_ROW) if _is_narrow(m, lanes) else 0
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


def in_shared_memory(m: Measures, lanes: int, kept: int, target: Target) -> GpuReduction | None:
    """Each element takes ``kept`` bytes. Two blocks must fit on a multiprocessor."""
    room = target.max_shared_bytes // 2 - SPARE_BYTES
    most = power_of_two(target.multiprocessors + 1) // 2  # So many blocks can always run at once.
    if not m.inner:  # Two kernels are quicker than a team, or than a cluster of narrow loads.
        most = min(target.max_cluster, 4 if _is_narrow(m, lanes) else most)
    p = _along_part(m, lanes) if m.inner else _strip(m, lanes)
    size = m.columns * kept * (1 if m.inner else p.rows * p.lanes)
    size += size * 2 * p.skew // m.run
    blocks, why = 1, f"one has room for {size:,} bytes"
    if size > room:
        blocks = power_of_two(
            ceildiv(size, min(room, PART_BYTES << (not m.inner and lanes == m.widest)))
        )
        blocks = min(
            blocks, most, target.max_cluster if size <= room * target.max_cluster else most
        )
        why = f"{size:,} bytes are kept by a cluster, up to {room:,} in each block"
    if size > room * blocks:
        return None
    few = power_of_two(ceildiv(2 * target.multiprocessors, row_blocks(m, p)))
    if (spread := min(few, power_of_two(size // LEAST_BYTES + 1) // 2, most)) > blocks:
        blocks, why = spread, f"too few rows fill {target.multiprocessors} multiprocessors"
    part = m.columns // blocks
    if m.inner:
        is_large = size // blocks > PART_BYTES and blocks <= target.max_cluster
        threads = min(power_of_two(ceildiv(part, 12 * p.lanes)), THREADS << is_large)
        p = replace(p, unroll=2) if p.skewed and threads > THREADS else p
        p = replace(p, threads=threads, rows=1 if blocks > 1 else max(THREADS // 2 // threads, 1))
    else:
        threads = min(power_of_two(ceildiv(part, STRIP_STEPS)), THREADS // p.rows)
        p = replace(p, threads=max(threads, min(THREADS // 2 // p.rows, power_of_two(part))))
    p = replace(p, blocks_per_row=blocks)
    # A buffer holds whole steps, which must not cost the second block its room.
    while p.unroll > 1 and size * _rounded(m.columns, p) > (room + SPARE_BYTES * 7 // 8) * blocks:
        p = replace(p, unroll=p.unroll // 2)
    bound = HALF_RUN // 2 * blocks * p.threads
    is_bounded = m.itemsize == 2 and m.columns <= bound
    return because(
        replace(p, shared=True, most=bound * is_bounded),
        shared="a row is too long for registers, so each pass finds its inputs in shared memory",
        blocks_per_row=why,
    )


def _rounded(columns: int, p: GpuReduction) -> float:
    """How many times longer a row is, once rounded up to whole steps."""
    step = p.unroll * p.width
    return ceildiv(columns + p.skew, step) * step / columns


def _along_part(m: Measures, lanes: int) -> GpuReduction:
    if lanes < m.widest and m.run * m.itemsize >= SKEWED_RUN:
        return _skewed(_along_part(m, m.widest))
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


def _skewed(p: GpuReduction) -> GpuReduction:
    return because(
        replace(p, skewed=True, unroll=min(p.unroll, 2)),
        lanes="a whole vector, as rows are skewed",
        skewed="a row is not whole vectors, so they start early and only its ends are masked",
    )


def _is_narrow(m: Measures, lanes: int) -> bool:
    return lanes * m.itemsize < VECTOR_BYTES // 2


def _whole_sectors(m: Measures, lanes: int) -> int:
    """The threads to a row with which each wide load uses all of the sectors that it touches."""
    return min(power_of_two(ceildiv(m.columns, lanes)), 4) if lanes == m.widest else 1
