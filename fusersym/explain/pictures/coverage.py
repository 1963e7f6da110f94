"""Who touches each cell of a window on a tensor, among any number of iterations.

The iterations are halved again and again. A half is dropped if its bounds show that it can add
nothing to the window, and is listed once it is small.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fusersym.explain.iterations import Box
from fusersym.explain.pictures.grids import GUARDED, OUTSIDE, UNKNOWN, UNTOUCHED
from fusersym.kernel_ir import Iterations
from fusersym.symbolic import Condition, Expr

#: A tensor with one axis is drawn in rows of this length.
ROW = 32
#: So many iterations are listed at once, and so many boxes of them are looked at for one access.
LISTED, BOXES = 1 << 13, 6000


@dataclass(frozen=True)
class Visits:
    """The iterations of one access, with formulas for the cell of each and whether it runs."""

    space: Box
    row: Expr
    column: Expr
    #: Whether the cell stands for that iteration's coordinates, even if they are out of range.
    placed: Condition
    runs: Condition
    owners: Mapping[str, Expr]
    #: How many iterations, of this access and of earlier ones, come before.
    rank: Expr
    #: The coordinate, if the tensor has one axis that is drawn in rows of ``ROW``.
    wrapped: Expr | None


class Coverage:
    """For the cells from ``origin`` on, the first iteration to touch each, and how many do."""

    def __init__(self, origin: tuple[int, int], exists: NDArray[np.bool_]) -> None:
        self.origin = origin
        self.blank = np.where(exists, UNTOUCHED, OUTSIDE)
        self.touches: NDArray[np.int64] = np.zeros(exists.shape, np.int64)
        self.is_complete = True
        self._first = np.full(exists.shape, math.inf, object)
        self._owners: dict[str, NDArray[np.int64]] = {}

    @property
    def panels(self) -> dict[str, NDArray[np.int64]]:
        blank = self.blank
        if not self.is_complete:
            blank = np.where(blank == OUTSIDE, OUTSIDE, UNKNOWN)
        return {name: np.where(self.touches, x, blank) for name, x in self._owners.items()}

    def add(self, visits: Visits) -> None:
        """Take in one access."""
        for name in visits.owners:
            self._owners.setdefault(name, np.zeros_like(self.touches))
        # Two steps of a loop that changes nothing show all that it does.
        placing = visits.row.free_symbols | visits.column.free_symbols
        used = placing | visits.placed.free_symbols | visits.runs.free_symbols
        ranges = {i: x if i in used else x[:2] for i, x in visits.space.ranges.items()}
        pending = [replace(visits.space, ranges=ranges)]
        for _ in range(BOXES):
            if not pending:
                return
            if (settled := self._settled(visits, box := pending.pop())).all():
                continue
            if box.count <= LISTED:
                self._list(visits, box.iterations)
            else:  # Where some cells are settled, try to part them from the others.
                pending += reversed(box.halves(placing if settled.any() else ()))
        self.is_complete &= not pending

    def _settled(self, visits: Visits, box: Box) -> NDArray[np.bool_]:
        """For each cell that the box may reach, whether it has nothing to add there."""
        (top, left), (height, width) = self.origin, self.touches.shape
        rows = box.among(visits.row, range(top, top + height))
        columns = box.among(visits.column, range(left, left + width))
        r, c = (x.ravel() for x in np.meshgrid(rows, columns))
        if visits.wrapped is not None:
            reached = np.isin(r * ROW + c, box.among(visits.wrapped, range(left, height * ROW)))
            r, c = r[reached], c[reached]
        cells = r - top, c - left
        touches = self.touches[cells]
        if not touches.size or box.never(visits.placed):
            return np.ones(0, bool)
        if box.never(visits.runs):
            return (touches > 0) | (self.blank[cells] == GUARDED)
        return (touches > 1) & (self._first[cells] < box.bounds(visits.rank)[0])

    def _list(self, visits: Visits, box: Iterations) -> None:
        (top, left), (height, width) = self.origin, self.touches.shape
        r, c, runs = box[visits.row] - top, box[visits.column] - left, box[visits.runs]
        inside = box[visits.placed] & (r >= 0) & (r < height) & (c >= 0) & (c < width)
        cell: NDArray[Any] = np.where(inside, r * width + c, 0).astype(np.int64)
        self.blank.flat[cell[inside & ~runs]] = GUARDED
        running = np.flatnonzero(inside & runs)
        touched, first, counts = np.unique(cell[running], return_index=True, return_counts=True)
        self.touches.flat[touched] += counts
        firsts = running[first]
        rank = box[visits.rank][firsts]
        if (earlier := rank < self._first.flat[touched]).any():
            self._first.flat[touched[earlier]] = rank[earlier]
            for name, owner in visits.owners.items():
                self._owners[name].flat[touched[earlier]] = box[owner][firsts[earlier]]
