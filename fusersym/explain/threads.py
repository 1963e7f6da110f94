"""Which block, thread and vector lane touches each element of a tensor."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sympy import S, Symbol

from fusersym.explain import grids, phrases
from fusersym.explain.grids import GUARDED, OUTSIDE, UNTOUCHED, Grids
from fusersym.explain.iterations import Iterations
from fusersym.indexing.sites import Element, Site
from fusersym.lowering.questions import Question
from fusersym.lowering.vectors import vector_position
from fusersym.symbolic import all_of, evaluate

#: A tensor with one axis is drawn in rows of this length.
ROW = 32
ONE_AXIS = "start of the row", "position in the row"
#: The corner that is drawn of a tensor too large for one picture. Its numbers can be read.
CORNER = 12, 32


@dataclass(frozen=True)
class Visits:
    """One entry for each iteration: its element's cell, whether it runs, and who runs it."""

    row: NDArray[Any]
    column: NDArray[Any]
    #: Whether the cell stands for that iteration's coordinates, even if they are out of range.
    placed: NDArray[np.bool_]
    runs: NDArray[np.bool_]
    owners: Mapping[str, NDArray[Any]]
    #: How many blocks, threads, steps and lanes there are, even if not all are listed.
    counts: Mapping[str, int]

    @classmethod
    def joined(cls, parts: list["Visits"]) -> "Visits":
        """Those of several reads in the same loops."""
        return cls(
            np.concatenate([part.row for part in parts]),
            np.concatenate([part.column for part in parts]),
            np.concatenate([part.placed for part in parts]),
            np.concatenate([part.runs for part in parts]),
            {name: np.concatenate([x.owners[name] for x in parts]) for name in parts[0].owners},
            {**parts[0].counts, "reads": len(parts)},
        )


def thread_grids(question: Question, sizes: Mapping[str, int]) -> Grids:
    """An input that is read in several ways is shown for its first reader, with all its reads."""
    fusion, accesses = question.indexer.fusion, question.accesses()
    site, first = accesses[0]
    shape = [evaluate(extent, **sizes) for extent in question.tensor.extents]
    found = [_visits(question, site, x, shape, sizes) for reader, x in accesses if reader is site]
    visits = Visits.joined(found)
    drawn, is_cropped = _grids(visits, shape)

    listed, off, total = len(visits.runs), int((~visits.runs).sum()), prod(visits.counts.values())
    factors = " \N{MULTIPLICATION SIGN} ".join(
        f"{n:,} {name}" for name, n in visits.counts.items() if n > 1
    )
    notes = [
        f"{total:,} iterations{factors and ': '}{factors}.",
        f"Guarded off: {off:,}" + f" of the {listed:,} that were sampled" * (listed < total),
    ]
    notes[1] += " (dark grey)." if any((p == GUARDED).any() for p in drawn.panels.values()) else "."
    if is_cropped:
        notes.append("Only the top left corner is drawn.")
    if drawn.repeated is not None and drawn.repeated.any():
        notes.append("Where several iterations touch an element (a dot), the first is shown.")
    title = phrases.access(fusion, question.tensor, site, first)
    return replace(drawn, title=f"{title}: shape {tuple(shape)}", notes=notes)


def _visits(
    question: Question,
    site: Site,
    element: Element | None,
    shape: list[int],
    sizes: Mapping[str, int],
) -> Visits:
    indexer = question.indexer
    blocks = [i for kind, i in indexer.hardware.items() if kind.is_block][::-1]
    threads = [i for kind, i in indexer.hardware.items() if kind.is_thread][::-1]
    position = vector_position(indexer, site)
    lanes = [] if position is None else [site.variables[position]]
    steps = [i for i in site.variables if i != 0 and i not in (*blocks, *threads, *lanes)]
    roles = {"block": blocks, "thread": threads, "serial step": steps, "vector lane": lanes}
    space = Iterations.of({i: indexer.ranges[i] for role in roles.values() for i in role}, sizes)
    for finisher in indexer.finishers.values():  # as if the blocks arrived in order
        order = [indexer.hardware[kind] for kind in reversed(finisher.kinds)]
        space = space.binding(finisher.ticket, space.number(order))

    at = [space[x] for x in (element or site.element(site.domain.shown)).coordinates]
    # A kept reduction axis has one element, which all its steps fold into.
    at = [0 * x if n == 1 else x for x, n in zip(at, question.tensor.extents, strict=True)]
    row, column, placed = _cells(at or [space[S.Zero]], shape or [1])
    runs = space[all_of(*question.tests(site, element))].astype(bool)
    owners = {_title(name, role): space.number(role) for name, role in roles.items() if role}
    counts = {
        f"{name}s": prod(space.extents[i] for i in role) for name, role in roles.items() if role
    }
    return Visits(row, column, placed, runs, owners or {"thread": space[S.Zero]}, counts)


def _title(name: str, variables: list[Symbol]) -> str:
    return f"{name} ({', '.join(variable.name for variable in variables)})"


def _cells(at: list[NDArray[Any]], shape: list[int]) -> tuple[NDArray[Any], ...]:
    """The last axis runs across, and the others down. A middle one has no room to overshoot."""
    row, placed = at[0], np.ones(len(at[0]), bool)
    if len(at) == 1:
        wrapped = np.maximum(row, 0) // ROW  # A halo before element 0 hangs off the first row.
        return wrapped, row - ROW * wrapped, placed
    for coordinate, extent in zip(at[1:-1], shape[1:-1], strict=True):
        row, placed = row * extent + coordinate, placed & (coordinate >= 0) & (coordinate < extent)
    return row, at[-1], placed


def _grids(visits: Visits, shape: list[int]) -> tuple[Grids, bool]:
    """The panels, and whether they leave out part of the tensor."""
    length = prod(shape)
    columns = shape[-1] if len(shape) > 1 else ROW
    rows = -(-length // columns)
    row, column = visits.row[visits.placed], visits.column[visits.placed]
    top, left = (max(int(x.min(initial=0)), -8) for x in (row, column))
    height = max(rows, int(row.max(initial=0)) + 1) - top
    width = max(min(columns, length), int(column.max(initial=0)) + 1) - left
    if height > grids.MAX_ROWS or width > grids.MAX_COLUMNS:
        reached = int(row.max(initial=0)) + 1 - top
        height, width = min(height, reached, CORNER[0]), min(width, CORNER[1])

    r, c = np.indices((height, width)) + np.array([top, left])[:, None, None]
    exists = (r >= 0) & (c >= 0) & (c < columns) & (r * columns + c < length)
    blank = np.where(exists, UNTOUCHED, OUTSIDE).ravel()
    r, c = visits.row - top, visits.column - left
    inside = visits.placed & (r >= 0) & (r < height) & (c >= 0) & (c < width)
    cell = r * width + c
    blank[cell[inside & ~visits.runs]] = GUARDED
    running = np.flatnonzero(inside & visits.runs)
    touched, first, counts = np.unique(cell[running], return_index=True, return_counts=True)
    panels, repeated = {}, np.zeros(height * width, bool)
    repeated[touched] = counts > 1
    for name, owner in visits.owners.items():
        panel = blank.copy()
        panel[touched] = owner[running[first]]
        panels[name] = panel.reshape(height, width)

    last = len(shape) - 1
    labels = ("axis 0" if last == 1 else f"axes 0 to {last - 1}", f"axis {last}")
    labels, step = (labels, 1) if last > 0 else (ONE_AXIS, ROW)
    drawn = Grids(panels, *labels, repeated.reshape(height, width), (top, left), step)
    return drawn, int(exists.sum()) < length
