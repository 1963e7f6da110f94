"""The iterations of one access at given sizes, as arrays, a box of them at a time."""

from collections.abc import Container, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from math import gcd, prod
from typing import Self

import numpy as np
from numpy.typing import NDArray
from sympy import Symbol, false

from fusersym.kernel_ir import Iterations
from fusersym.symbolic import Condition, Expr, conjuncts
from fusersym.symbolic.bridge import expand, read
from fusersym.symbolic.intervals import Interval, NumericIntervals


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
        stride = gcd(*(c for m, c in x.terms.items() if m)) or 1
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
