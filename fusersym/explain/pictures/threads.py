"""Which block, thread and vector lane touches each element of a tensor."""

from collections.abc import Sequence
from dataclasses import replace
from math import prod

import numpy as np
from sympy import S, Symbol

from fusersym.explain import phrases
from fusersym.explain.pictures import grids
from fusersym.explain.pictures.coverage import ROW, Box, Coverage, Visits
from fusersym.explain.pictures.grids import CORNER, CROPPED, TRIMMED, Grids
from fusersym.indexing.sites import Element, Site
from fusersym.ir.sizes import Sizes
from fusersym.kernel_ir import Iterations
from fusersym.kernel_ir.iterations import scattered
from fusersym.lowering.loops.collectives import MixedRadix
from fusersym.lowering.memory.vectors import vector_position
from fusersym.lowering.questions import Question
from fusersym.symbolic import Condition, Div, Expr, Max, Min, Mod, all_of, formula, less, less_equal
from fusersym.symbolic.conditions import replaced
from fusersym.symbolic.evaluation import value_of

ONE_AXIS = "start of the row", "position in the row"
#: The rows and the columns that are drawn beyond each edge of a tensor, where guards are off.
MARGIN = 2, 4
#: Beyond this many iterations of an access, those that are guarded off are counted in a sample.
SAMPLED = 1 << 18


def thread_grids(question: Question, sizes: Sizes) -> Grids:
    """An input that is read in several ways is shown for its first reader, with all its reads."""
    fusion, accesses = question.indexer.fusion, question.accesses()
    site, first = accesses[0]
    shape = [value_of(extent, sizes) for extent in question.tensor.extents]
    roles = _roles(question, site)
    extents = {i: question.indexer.ranges[i] for role in roles.values() for i in role}
    space = Box({i: range(value_of(extent, sizes)) for i, extent in extents.items()}, sizes)
    reads = (_visits(question, site, x, shape, space) for reader, x in accesses if reader is site)
    found = [replace(x, rank=x.rank + n * space.count) for n, x in enumerate(reads)]
    sample = space.corner(SAMPLED).iterations
    coverage, is_cropped, overshoots = _window(found, sample, shape)
    for visits in found:
        coverage.add(visits)

    counts = {f"{name}s": prod(space.ranges[i].stop for i in role) for name, role in roles.items()}
    factors = " \N{MULTIPLICATION SIGN} ".join(
        f"{n:,} {name}" for name, n in (counts | {"reads": len(found)}).items() if n > 1
    )
    listed, total = len(sample) * len(found), space.count * len(found)
    off = listed - sum(int(sample[visits.runs].sum()) for visits in found)
    notes = [
        f"{total:,} iterations{factors and ': '}{factors}.",
        f"Guarded off: {off:,}" + f" of the {listed:,} that were sampled" * (listed < total) + ".",
    ]
    repeated = coverage.touches > 1
    if overshoots and not is_cropped:
        notes.append(TRIMMED)
    if is_cropped:
        notes.append(CROPPED)
    if repeated.any():
        notes.append("Where several iterations touch an element (a dot), the first is shown.")
    if not coverage.is_complete:
        notes.append("Too many iterations to search: any element may be touched by a later one.")

    last = len(shape) - 1
    labels = ("axis 0" if last == 1 else f"axes 0 to {last - 1}", f"axis {last}")
    labels, step = (labels, 1) if last > 0 else (ONE_AXIS, ROW)
    if question.tensor in fusion.names:
        access = phrases.access(fusion, question.tensor, site, first)
    else:
        access = f"{question.name}, recomputed in {fusion.names[site.tensor]}"
    return Grids(
        coverage.panels,
        *labels,
        repeated,
        coverage.origin,
        step,
        title=f"{access}: shape {tuple(shape)}",
        notes=notes,
        meanings={_title(name, role): _meaning(role, space) for name, role in roles.items()},
    )


def _meaning(variables: Sequence[Symbol], space: Box) -> str:
    """How a panel's numbers are made, and how many there are."""
    digits = [(i, S(space.ranges[i].stop)) for i in variables if space.ranges[i].stop > 1]
    made = f" = {formula(MixedRadix.of(digits).index)}" if len(variables) > 1 and digits else ""
    count = prod(int(extent) for _, extent in digits)
    return f"{made}, of {count:,}" if count > 1 else ", the only one"


def _roles(question: Question, site: Site) -> dict[str, list[Symbol]]:
    """The variables that number the blocks, threads, steps and lanes, the slowest first."""
    indexer = question.indexer
    blocks = [i for kind, i in indexer.hardware.items() if kind.is_block][::-1]
    threads = [i for kind, i in indexer.hardware.items() if kind.is_thread][::-1]
    position = vector_position(indexer, site)
    lanes = [] if position is None else [site.variables[position]]
    steps = [i for i in site.variables if i != 0 and i not in (*blocks, *threads, *lanes)]
    roles = {"block": blocks, "thread": threads, "serial step": steps, "vector lane": lanes}
    return {name: role for name, role in roles.items() if role}


def _visits(
    question: Question, site: Site, element: Element | None, shape: list[int], space: Box
) -> Visits:
    def number(variables: Sequence[Symbol]) -> Expr:
        return MixedRadix.of((i, S(space.ranges[i].stop)) for i in variables).index

    indexer = question.indexer
    tickets = {  # as if the blocks arrived in order
        last_block.ticket: number([indexer.hardware[kind] for kind in reversed(last_block.kinds)])
        for last_block in indexer.last_blocks.values()
    }
    for symbol, index in indexer.recipes[site].indices.items():
        tickets[symbol] = scattered(index.extent, index.position)
    for _ in indexer.recipes[site].indices:  # One index may be loaded at another.
        tickets = {name: replaced(x, tickets) for name, x in tickets.items()}
    at = [replaced(x, tickets) for x in (element or site.element(site.domain.shown)).coordinates]
    # A kept reduction axis has one element, which all its steps fold into.
    kept = [S.Zero if n == 1 else x for x, n in zip(at, question.tensor.extents, strict=True)]
    runs = replaced(all_of(*question.tests(site, element)), tickets)
    owners = {_title(name, role): number(role) for name, role in _roles(question, site).items()}
    cell, rank = _cell(kept or [S.Zero], shape), number(list(space.ranges))
    wrapped = kept[0] if len(kept) == 1 else None
    return Visits(space, *cell, runs, owners or {"thread": S.Zero}, rank, wrapped)


def _title(name: str, variables: list[Symbol]) -> str:
    return f"{name} ({', '.join(variable.name for variable in variables)})"


def _cell(at: list[Expr], shape: list[int]) -> tuple[Expr, Expr, Condition]:
    """An element's row and column, and whether it has any. The last axis runs across.

    An index past the first or last axis is drawn in the margin. One past a middle axis would land
    on another element, so it is not drawn.
    """
    row, placed = at[0], []
    if len(at) == 1:  # A negative index, as in a halo, goes to the left of the first row.
        return Div(Max(row, 0), ROW), Mod(Max(row, 0), ROW) + Min(row, 0), S.true
    for coordinate, extent in zip(at[1:-1], shape[1:-1], strict=True):
        row = row * extent + coordinate
        placed += [less_equal(0, coordinate), less(coordinate, extent)]
    return row, at[-1], all_of(*placed)


def _window(
    found: list[Visits], sample: Iterations, shape: list[int]
) -> tuple[Coverage, bool, bool]:
    """The cells to draw, whether they leave elements out, and whether the sample goes further."""
    length = prod(shape)
    columns = shape[-1] if len(shape) > 1 else ROW
    rows = -(-length // columns)
    row = np.concatenate([sample[x.row][sample[x.placed]] for x in found])
    column = np.concatenate([sample[x.column][sample[x.placed]] for x in found])
    ends, margins = (rows, min(columns, length)), MARGIN if len(shape) > 1 else (0, ROW // 4)
    spans, overshoots = [], False
    for x, end, margin in zip((row, column), ends, margins, strict=True):
        first, stop = int(x.min(initial=0)), max(end, int(x.max(initial=0)) + 1)
        spans.append((max(first, -margin), min(stop, end + margin)))
        overshoots |= spans[-1] != (first, stop)
    (top, bottom), (left, right) = spans
    height, width = bottom - top, right - left
    if height > grids.MAX_ROWS or width > grids.MAX_COLUMNS:
        height, width = min(height, CORNER[0]), min(width, CORNER[1])
    r, c = np.indices((height, width)) + np.array([top, left])[:, None, None]
    exists = (r >= 0) & (c >= 0) & (c < columns) & (r * columns + c < length)
    return Coverage((top, left), exists), int(exists.sum()) < length, overshoots
