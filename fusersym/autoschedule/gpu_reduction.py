"""Reductions and normalisations on a GPU.

Threads along x always step through memory, a vector each. So if the fastest axis is folded, they
share a row, and y counts rows; otherwise they have a row each, and y shares the folding. Where
the rows are too few to fill the device, blocks along y share them too.
"""

from dataclasses import dataclass

from sympy import Mul

from fusersym.autoschedule.problem import VECTOR_BYTES, Problem
from fusersym.autoschedule.row_loops import Anchor, Measures, anchors, arrange, rows_of
from fusersym.autoschedule.steps import ceildiv, power_of_two, tile
from fusersym.ir import Fusion
from fusersym.schedule import Schedule
from fusersym.symbolic import less_equal

THREADS = 256
MAX_THREADS = 1024
#: What a thread loads in one step, so that enough is in flight to hide the latency of memory.
STEP_BYTES = 64
MAX_UNROLL = 16
#: The elements of a row that a thread keeps in registers between passes.
PERSISTENT = 32
#: Blocks for each multiprocessor: enough to fill it, and so few that one is missed.
FULL, STARVED = 8, 2
#: Below this many bytes, one more launch costs more than idle multiprocessors do.
WORTH_SPREADING = 1 << 21


@dataclass(frozen=True)
class Parameters:
    """Each count is a power of two.

    Attributes:
        lanes: the elements of a vector, which lie along the ``fastest`` axis.
        rows, threads: how many threads of a block have different rows, and how many share one.
        unroll: the vectors that a thread loads in one step.
        blocks: how many blocks share a row.
        persistent: whether a row is one step, and stays in registers for later passes.
    """

    fastest: int
    inner: bool
    lanes: int
    rows: int
    threads: int
    unroll: int
    blocks: int = 1
    persistent: bool = False
    misaligned: bool = False
    unswitch: bool = False


def parameters(fusion: Fusion, problem: Problem) -> Parameters:
    m, single_pass = Measures.of(fusion, problem), rows_of(fusion).is_single_pass
    lanes = min(m.run & -m.run, VECTOR_BYTES // m.itemsize)
    if m.inner and m.rows == 1:
        lanes = VECTOR_BYTES // m.itemsize  # One row starts aligned, whatever its length.
    unroll = min(STEP_BYTES // (lanes * m.itemsize), MAX_UNROLL)
    if m.inner:
        vectors = power_of_two(ceildiv(m.columns, lanes))
        persistent = not single_pass and vectors * lanes <= PERSISTENT * MAX_THREADS
        if persistent:
            unroll = max(unroll, vectors // MAX_THREADS)
        # A load instruction of a warp should cover whole sectors of each row that it touches.
        least = min(vectors, 4) if lanes * m.itemsize == VECTOR_BYTES else 1
        threads = min(max(vectors // unroll, least), THREADS if single_pass else MAX_THREADS)
        rows, steps = max(THREADS // 2 // threads, 1), vectors
        teams = ceildiv(m.rows, rows)
    else:
        persistent, steps = False, power_of_two(m.columns)
        across = power_of_two(ceildiv(m.rows, lanes))
        threads = min(THREADS // min(across, 32), max(steps // unroll, 1))
        rows = min(THREADS // threads, across)
        teams = ceildiv(m.rows, rows * lanes)
    unroll = min(unroll, max(steps // threads, 1))
    blocks = 1
    if single_pass and m.traffic >= WORTH_SPREADING // 8:
        wanted = power_of_two(FULL * problem.multiprocessors // teams + 1) // 2 or 1
        blocks = min(wanted, max(steps // (threads * unroll * 2), 1))
    return Parameters(m.fastest, m.inner, lanes, rows, threads, unroll, blocks, persistent)


def is_starved(fusion: Fusion, problem: Problem) -> bool:
    """Whether one block for each row would leave the device idle for long."""
    m, p = Measures.of(fusion, problem), parameters(fusion, problem)
    teams = ceildiv(m.rows, p.rows * (1 if p.inner else p.lanes))
    few = teams * p.rows * p.threads < STARVED * THREADS * problem.multiprocessors
    return few and m.traffic >= WORTH_SPREADING


def loops(fusion: Fusion, p: Parameters) -> Schedule:
    s, found = anchors(fusion, p.fastest, persistent=p.persistent)
    if p.persistent:
        rows = rows_of(fusion)
        length = Mul(*(rows.shape[k] for k in rows.folded))
        s = s.assume(less_equal(length, p.unroll * p.threads * p.lanes))
    for anchor in found:
        s = _schedule(s, anchor, p)
    return s


def _schedule(s: Schedule, anchor: Anchor, p: Parameters) -> Schedule:
    """The rows' loops, then the columns', with the vector innermost."""
    tensor, vector = (
        anchor.tensor,
        [(p.lanes, "MisalignedVectorize" if p.misaligned else "Vectorize")],
    )
    # In a persistent kernel each step has a guard of its own, so unswitching would gain nothing.
    step = [
        (p.blocks, "BIDy"),
        (p.unroll, "Serial" if p.persistent and not p.unswitch else "Unroll"),
    ]
    if p.inner:
        rows, columns = [(p.rows, "TIDy")], [*step, (p.threads, "TIDx"), *vector]
    else:
        rows, columns = [(p.rows, "TIDx"), *vector], [*step, (p.threads, "TIDy")]
    s = arrange(s, tensor, [anchor.rows, anchor.columns])
    last = len(s.extents(tensor)) - 1
    if anchor.columns:
        s = tile(s, tensor, last, "Serial", columns)
    if anchor.rows:
        first = last - bool(anchor.columns)
        s = tile(s, tensor, first, "BIDx", rows)
        if not p.inner and p.lanes > 1:
            s = s.reorder(tensor, {first + 1 + (p.rows > 1): -1})
    return s
