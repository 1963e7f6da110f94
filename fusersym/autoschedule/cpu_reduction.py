"""Reductions and normalisations on a CPU.

The innermost loop always runs along memory, into an array of accumulators, so that LLVM can use
vector code without reordering a sum. If that axis is folded, a second stage folds the array.
"""

from dataclasses import dataclass, field

from fusersym.autoschedule.problem import Problem, Reasons
from fusersym.autoschedule.row_loops import (
    Anchor,
    Measures,
    anchors,
    arrange,
    rows_of,
    trailing_run,
)
from fusersym.autoschedule.steps import ceildiv, fresh_name
from fusersym.ir import Fusion
from fusersym.schedule import Schedule

#: How many accumulators a folded run gets, and the least length that pays for folding them.
LANES, MIN_RUN = 256, 512
#: How many adjacent rows are reduced side by side.
WIDTH = 2048
#: About how many elements a block takes, where blocks share a row. That also bounds rounding.
PIECE = 1 << 16
#: Fewer blocks than this may not keep every core busy.
MIN_BLOCKS = 64


@dataclass(frozen=True)
class Parameters:
    """``lanes``: whether a folded run has an array of accumulators. ``spread``: whether blocks
    share a row."""

    fastest: int
    inner: bool
    lanes: bool
    spread: bool
    reasons: Reasons = field(default_factory=dict, compare=False)


def parameters(fusion: Fusion, problem: Problem) -> Parameters:
    m = Measures.of(fusion, problem)
    reasons = m.reasons()
    lanes, reasons["lanes"] = False, "adjacent rows are reduced side by side"
    if m.inner:
        lanes = m.run >= MIN_RUN
        reasons["lanes"] = f"a folded run has {m.run:,} elements, and an array pays from {MIN_RUN}"
    if not rows_of(fusion).is_single_pass:
        spread, reasons["spread"] = False, "a later pass needs the whole row's result"
    elif spread := is_starved(fusion, problem):
        reasons["spread"] = f"the rows make fewer than {MIN_BLOCKS} blocks, with much to do in each"
    else:
        reasons["spread"] = "the rows make enough blocks, or each has little to do"
    return Parameters(m.fastest, m.inner, lanes, spread, reasons)


def is_starved(fusion: Fusion, problem: Problem) -> bool:
    """Whether there are few blocks, with much for each to do."""
    m = Measures.of(fusion, problem)
    blocks = m.rows if m.inner else m.rows // m.run * ceildiv(m.run, WIDTH)
    return blocks < MIN_BLOCKS and m.traffic // m.itemsize > 4 * PIECE * blocks


def loops(fusion: Fusion, p: Parameters) -> Schedule:
    s, found = anchors(fusion, p.fastest, persistent=False)
    length = len(trailing_run(rows_of(fusion), p.fastest))
    for anchor in found:
        s = (_along_rows if p.inner else _across_rows)(s, anchor, p, length)
    return s


def _along_rows(s: Schedule, anchor: Anchor, p: Parameters, length: int) -> Schedule:
    """``[rows, other columns, run]``, where the run is the last ``length`` columns."""
    tensor, others, run = anchor.tensor, anchor.columns[:-length], anchor.columns[-length:]
    s = arrange(s, tensor, [anchor.rows, others, run])
    first = len(s.extents(tensor)) - bool(others) - bool(run)
    s = s.parallelize(tensor, first - 1, "BIDx") if anchor.rows else s
    if p.spread and run:
        s = s.split(tensor, -1, PIECE)
        s = (s.merge(tensor, first) if others else s).parallelize(tensor, first, "BIDy")
    if not (p.lanes and run and s.domain(tensor).leaves[-1].is_reduction):
        return s
    s = s.split(tensor, -1, LANES)
    serial = range(first + p.spread, len(s.extents(tensor)) - 1)
    s = s.rfactor(tensor, serial, name := fresh_name(s, tensor, "lanes"))
    # The array is folded in a tree, whose steps are vector code too.
    s = s.split(tensor, -1, 16)
    return s.rfactor(tensor, -2, f"{name}_folded")


def _across_rows(s: Schedule, anchor: Anchor, p: Parameters, length: int) -> Schedule:
    """``[other rows and pieces of the run, columns, WIDTH rows]``."""
    tensor, cut = anchor.tensor, max(len(anchor.rows) - length, 0)
    if not anchor.rows:
        return s
    s = arrange(s, tensor, [anchor.columns, anchor.rows[:cut], anchor.rows[cut:]])
    s = s.split(tensor, -1, WIDTH)
    s = (s.merge(tensor, -3) if cut else s).parallelize(tensor, -2, "BIDx")
    if not anchor.columns:
        return s
    s = s.reorder(tensor, {-3: -2})
    return s.split(tensor, -2, PIECE // 64).parallelize(tensor, -3, "BIDy") if p.spread else s
