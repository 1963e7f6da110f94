"""Reductions and normalisations on a CPU.

The innermost loop always runs along memory, into an array of accumulators, so that LLVM can use
vector code without reordering a sum. If that axis is folded, later stages fold the array.
A short row is instead added a run at a time, so that the processor can overlap its runs.
"""

from dataclasses import dataclass, field

from fusersym.autoschedule.cutting.rows import rows_of
from fusersym.autoschedule.problem import Problem, Reasons
from fusersym.autoschedule.row_loops import Anchor, Measures, anchors, trailing_run
from fusersym.autoschedule.steps import arrange, ceildiv, fresh_name
from fusersym.ir import Fusion
from fusersym.lowering.memory.precision import RUN
from fusersym.schedule import Schedule

#: How many accumulators a folded run gets, and the least length that pays for folding them.
LANES, MIN_RUN = 256, 512
#: How many adjacent rows are reduced side by side.
WIDTH = 2048
#: About how many elements a block takes, where blocks share a row.
PIECE = 1 << 16
#: Fewer blocks than this may not keep every core busy.
MIN_BLOCKS = 64


@dataclass(frozen=True)
class CpuReduction:
    """With ``lanes``, a run has an array of accumulators. With ``spread``, blocks share a row.

    The ``width`` is the length of that array, or else how many rows lie side by side.
    """

    fastest: int
    inner: bool
    lanes: bool
    spread: bool
    width: int
    reasons: Reasons = field(default_factory=dict, compare=False)


def parameters(fusion: Fusion, problem: Problem) -> CpuReduction:
    m = Measures.of(fusion, problem)
    reasons = m.reasons()
    lanes, reasons["lanes"] = False, "adjacent rows are reduced side by side"
    if m.inner:
        lanes = m.run >= MIN_RUN
        reasons["lanes"] = f"a folded run has {m.run:,} elements, and an array pays from {MIN_RUN}"
    if not rows_of(fusion).is_single_pass:
        spread, reasons["spread"] = False, "a later pass needs the whole row's result"
    elif spread := has_few_rows(fusion, problem):
        reasons["spread"] = f"the rows make fewer than {MIN_BLOCKS} blocks, with much to do in each"
    else:
        reasons["spread"] = "the rows make enough blocks, or each has little to do"
    return CpuReduction(m.fastest, m.inner, lanes, spread, LANES if m.inner else WIDTH, reasons)


def reloads(fusion: Fusion, problem: Problem) -> bool:
    """Whether a second pass costs more than rescaling would. A core's own cache has the row."""
    return False


def has_few_rows(fusion: Fusion, problem: Problem) -> bool:
    """Whether there are few blocks, with much for each to do."""
    m = Measures.of(fusion, problem)
    blocks = m.rows if m.inner else m.rows // m.run * ceildiv(m.run, WIDTH)
    return blocks < MIN_BLOCKS and m.traffic // m.itemsize > 4 * PIECE * blocks


def loops(fusion: Fusion, p: CpuReduction) -> Schedule:
    s, found = anchors(fusion, p.fastest, persistent=False)
    length = len(trailing_run(rows_of(fusion), p.fastest))
    for anchor in found:
        s = (_along_rows if p.inner else _across_rows)(s, anchor, p, length)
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
