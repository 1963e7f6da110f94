"""Who touches each cell of a window on a tensor, among any number of iterations.

The iterations are halved again and again. A half is dropped if its bounds show that it can add
nothing to the window, and is listed once it is small.
"""

import math
from collections.abc import Container, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from math import prod
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sympy import Symbol, false

from fusersym.explain.pictures.grids import GUARDED, OUTSIDE, UNKNOWN, UNTOUCHED
from fusersym.kernel_ir import Iterations
from fusersym.symbolic import Condition, Expr, conjuncts
from fusersym.symbolic.algebra import common_factor
from fusersym.symbolic.bridge import expand, read
from fusersym.symbolic.intervals import Interval, NumericIntervals

#: A tensor with one axis is drawn in rows of this length.
ROW = 32
#: So many iterations are listed at once, and so many boxes of them are looked at for one access.
LISTED, BOXES = 1 << 13, 6000


@dataclass(frozen=True)
class Box:
    """Every combination of some variables' values, the first variable being slowest."""

    ranges: Mapping[Symbol, range]
    sizes: Mapping[Symbol, int]

    @property
    def count(self) -> int:
        return prod(values.stop - values.start for values in self.ranges.values())

    @cached_property
    def iterations(self) -> Iterations:
        found = Iterations(self.sizes)
        for variable, steps in self.ranges.items():
            found = found.over(variable, steps)
        return found

    def corner(self, most: int) -> Self:
        """At most so many of the iterations. The longest loops are cut short."""
        box = self
        while box.count > most:
            box = box._cut(max(box.ranges, key=lambda i: box.ranges[i].stop))[0]
        return box

    def halves(self, preferred: Container[Symbol]) -> tuple[Self, Self]:
        """The halves of the slowest loop that has several steps, a preferred one if possible."""
        long = [i for i, x in self.ranges.items() if x.start + 1 < x.stop]
        return self._cut(next((i for i in long if i in preferred), long[0]))

    def bounds(self, formula: Expr) -> Interval[int]:
        """Numbers that a formula stays between. They need not be reached."""
        return self._intervals.of(read(formula))

    def among(self, formula: Expr, values: range) -> NDArray[np.int64]:
        """Those of the values that a formula may take, by its bounds and its stride."""
        (low, high), x = self.bounds(formula), read(formula)
        stride = common_factor(x) or 1
        first = values.start if low is None else max(low, values.start)
        stop = values.stop if high is None else min(high + 1, values.stop)
        return np.array(range(first + (x.offset - first) % stride, stop, stride), np.int64)

    def never(self, condition: Condition) -> bool:
        """Whether the bounds show that a condition fails in every iteration."""
        tests = (expand(read(test)).atom for test in conjuncts(condition))
        highs = (self._intervals.of(x.args[1])[1] for x in tests if x and x.op in ("<=", "=="))
        return condition is false or any(high is not None and high < 0 for high in highs)

    def _cut(self, variable: Symbol) -> tuple[Self, Self]:
        whole = self.ranges[variable]
        middle = (whole.start + whole.stop + 1) // 2
        first, second = range(whole.start, middle), range(middle, whole.stop)
        return (
            replace(self, ranges={**self.ranges, variable: first}),
            replace(self, ranges={**self.ranges, variable: second}),
        )

    @cached_property
    def _intervals(self) -> NumericIntervals:
        ends = {i: (x.start, x.stop - 1) for i, x in self.ranges.items()}
        return NumericIntervals.within({size: (n, n) for size, n in self.sizes.items()} | ends)


@dataclass(frozen=True)
class Visits:
    """The iterations of one access, with formulas for the cell of each and whether it runs."""

    space: Box
    row: Expr
    column: Expr
    #: Whether the iteration has a cell. One past the end of a middle axis has none.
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
        # If a loop moves neither the cell nor the guard, two steps show that it repeats.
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
        """For each cell that the box may reach, whether the box cannot change what is drawn."""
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
