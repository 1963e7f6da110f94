"""Reductions and normalisations on a CPU.

The innermost loop always runs along memory, into an array of accumulators, so that LLVM can use
vector code without reordering a sum. If that axis is folded, later stages fold the array.
A short row is instead added a run at a time, so that the processor can overlap its runs. If its
terms are dear, many such rows are first copied to lie side by side, which makes them vector code.
"""

from dataclasses import dataclass, field

from sympy import Mul

from fusersym.autoschedule.cutting.operands import row_operands
from fusersym.autoschedule.cutting.reshapes import periods
from fusersym.autoschedule.cutting.rows import rows_of
from fusersym.autoschedule.problem import Problem, Reasons
from fusersym.autoschedule.row_loops import Anchor, Measures, anchors, trailing_run
from fusersym.autoschedule.steps import arrange, ceildiv, fresh_name
from fusersym.caches import cached_on_argument
from fusersym.ir import Elementwise, Fusion, Reduction
from fusersym.lowering.memory.precision import RUN
from fusersym.schedule import Schedule
from fusersym.symbolic import Expr, Mod, equal

#: How many accumulators a folded run gets, and how many short rows are copied to lie side by side.
LANES, ABREAST = 256, 192
#: Terms are dear if each takes so many operations, as one of these polynomials does alone.
DEAR, POLYNOMIALS = 8, {"exp", "log", "sin", "cos", "tanh"}
#: How many adjacent rows are reduced side by side.
WIDTH = 2048
#: About how many elements a block takes, where blocks share a row.
PIECE = 1 << 16
#: Fewer blocks than this may not keep every core busy.
MIN_BLOCKS = 64


@dataclass(frozen=True)
class CpuReduction:
    """With ``lanes``, a run has an array of accumulators. With ``spread``, blocks share a row.

    With ``abreast``, short rows are copied to lie side by side, and their outputs are copied back.
    The ``width`` is the length of that array, or else how many rows lie side by side.
    An output's run is written a ``period`` at a time, in which no index needs a division.
    """

    fastest: int
    inner: bool
    lanes: bool
    abreast: bool
    spread: bool
    width: int
    period: Expr | None = None
    reasons: Reasons = field(default_factory=dict, compare=False)


def parameters(fusion: Fusion, problem: Problem) -> CpuReduction:
    m = Measures.of(fusion, problem)
    reasons = m.reasons()
    lanes = abreast = False
    reasons["lanes"] = reasons["abreast"] = "adjacent rows are reduced side by side"
    if m.inner:
        is_dear, least = _costs(fusion)
        lanes = m.run >= least
        reasons["lanes"] = f"a folded run has {m.run:,} elements, and an array pays from {least:,}"
        is_short = m.traffic < least * m.rows * m.itemsize
        abreast = is_dear and is_short and m.rows >= ABREAST
        reasons["abreast"] = f"it pays for {ABREAST} or more rows that are shorter, with dear terms"
    if not rows_of(fusion).is_single_pass:
        spread, reasons["spread"] = False, "a later pass needs the whole row's result"
    elif spread := has_few_rows(fusion, problem):
        reasons["spread"] = f"the rows make fewer than {MIN_BLOCKS} blocks, with much to do in each"
    else:
        reasons["spread"] = "the rows make enough blocks, or each has little to do"
    fitting = (n for n in periods(fusion) if m.run % problem.value(n) == 0)
    is_whole = m.inner and not (spread or abreast)
    if (period := min(fitting if is_whole else (), key=problem.value, default=None)) is not None:
        reasons["period"] = "a reshaped operand repeats, or stays the same, for so many elements"
    width = ABREAST if abreast else LANES if m.inner else WIDTH
    return CpuReduction(m.fastest, m.inner, lanes, abreast, spread, width, period, reasons)


@cached_on_argument
def _costs(fusion: Fusion) -> tuple[bool, int]:
    """Whether the terms are dear, and the least run that pays for folding an array of accumulators.

    That is short if the alternative is slow: dear terms, or comparisons that wait for each other.
    It is long for a fold with several parts, such as a variance, whose states are dear to merge.
    """
    rows = rows_of(fusion)
    needed = set(fusion.upstream(*rows.reductions))
    operations = [x for x in fusion.operations if x.outputs[0] in needed]
    folds = [fold for x in operations if isinstance(x, Reduction) for fold in x.folds]
    if any(len(fold.initial) > 2 for fold in folds):
        return True, 1024
    cost = DEAR * sum(len(fold.initial) - 1 for fold in folds) + sum(
        DEAR if x.function in POLYNOMIALS else 1
        for x in operations
        if isinstance(x, Elementwise) and x.outputs[0].extents == rows.shape
    )
    return cost >= DEAR, 512 if cost < DEAR and all(fold.sums for fold in folds) else 80


def reloads(fusion: Fusion, problem: Problem) -> bool:
    """Whether a second pass costs more than rescaling would. A core's own cache has the row."""
    return False


def has_few_rows(fusion: Fusion, problem: Problem) -> bool:
    """Whether there are few blocks, with much for each to do."""
    m = Measures.of(fusion, problem)
    blocks = m.rows if m.inner else m.rows // m.run * ceildiv(m.run, WIDTH)
    return blocks < MIN_BLOCKS and m.traffic // m.itemsize > 4 * PIECE * blocks


def loops(fusion: Fusion, p: CpuReduction) -> Schedule:
    if p.abreast:
        copied = dict.fromkeys(row_operands(fusion))
        s, found = anchors(fusion, p.fastest, persistent=True, copied=copied, staged=True)
        for anchor in found:
            s = _across_rows(s, anchor, p, len(anchor.rows))
            s = s.reorder(anchor.tensor, {-2: -1}) if anchor.role == "copy out" else s
        return s
    s, found = anchors(fusion, p.fastest, persistent=False)
    length = len(trailing_run(rows_of(fusion), p.fastest))
    for anchor in found:
        s = (_along_rows if p.inner else _across_rows)(s, anchor, p, length)
    s = s if p.period is None else _in_periods(s, fusion, p.fastest, p.period)
    for anchor in found if p.inner and not p.lanes else ():
        if _folds_a_run(s, anchor):
            s = s.compute_at(s.fusion.producers(anchor.tensor)[0], anchor.tensor, -1)
    return s


def _folds_a_run(s: Schedule, anchor: Anchor) -> bool:
    return bool(anchor.columns) and s.domain(anchor.tensor).leaves[-1].is_reduction


def _along_rows(s: Schedule, anchor: Anchor, p: CpuReduction, length: int) -> Schedule:
    """``[rows, other columns, run]``, where the run is the last ``length`` columns."""
    tensor, others, run = anchor.tensor, anchor.columns[:-length], anchor.columns[-length:]
    s = arrange(s, tensor, [anchor.rows, others, run])
    first = len(s.extents(tensor)) - bool(others) - bool(run)
    s = s.parallelize(tensor, first - 1, "BIDx") if anchor.rows else s
    if p.spread and run:
        s = s.split(tensor, -1, PIECE)
        s = (s.merge(tensor, first) if others else s).parallelize(tensor, first, "BIDy")
    if not _folds_a_run(s, anchor):
        return s
    if not p.lanes:
        s = s.split(tensor, -1, RUN).rfactor(tensor, -1, name := fresh_name(s, tensor, "run"))
        return s.parallelize(name, -1, "Unroll")
    s = s.split(tensor, -1, lanes := p.width)
    serial = range(first + p.spread, len(s.extents(tensor)) - 1)
    s = s.rfactor(tensor, serial, fresh_name(s, tensor, "lanes"))
    # The array is folded in a tree, each of whose steps is one run, and is vector code too.
    while (lanes := lanes // RUN) > 1:
        s = s.split(tensor, -1, lanes).reorder(tensor, {-2: -1})
        s = s.rfactor(tensor, -1, fresh_name(s, tensor, f"lanes{lanes}"))
    return s


def _in_periods(s: Schedule, fusion: Fusion, fastest: int, period: Expr) -> Schedule:
    rows = rows_of(fusion)
    run = Mul(*(rows.shape[k] for k in trailing_run(rows, fastest)))
    s = s.assume(equal(Mod(run, period), 0))
    for y in (y for y in s.fusion.outputs if y.extents == rows.shape):
        s = s.split(y, -1, period)
    return s


def _across_rows(s: Schedule, anchor: Anchor, p: CpuReduction, length: int) -> Schedule:
    """``[other rows and pieces of the run, columns, rows side by side]``."""
    tensor, cut = anchor.tensor, max(len(anchor.rows) - length, 0)
    if not anchor.rows:
        return s
    s = arrange(s, tensor, [anchor.columns, anchor.rows[:cut], anchor.rows[cut:]])
    s = s.split(tensor, -1, p.width)
    s = (s.merge(tensor, -3) if cut else s).parallelize(tensor, -2, "BIDx")
    if not anchor.columns:
        return s
    s = s.reorder(tensor, {-3: -2})
    return s.split(tensor, -2, PIECE // 64).parallelize(tensor, -3, "BIDy") if p.spread else s
