"""The iterations of one access at given sizes, as arrays."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sympy import Basic, Symbol

from fusersym.symbolic import evaluate

#: Beyond this many iterations, the outer loops are cut short.
MAX_ITERATIONS = 1 << 18


@dataclass(frozen=True)
class Iterations:
    """Every combination of some variables, the first being slowest, or a corner of them all.

    Attributes:
        total: how many combinations there are, of which ``count`` are listed.
    """

    values: Mapping[str, Any]
    extents: Mapping[Symbol, int]
    count: int
    total: int

    @classmethod
    def of(cls, ranges: Mapping[Symbol, Basic], fixed: Mapping[str, int]) -> "Iterations":
        extents = {variable: evaluate(extent, **fixed) for variable, extent in ranges.items()}
        shape = list(extents.values())
        while prod(shape) > MAX_ITERATIONS:
            longest = shape.index(max(shape))
            shape[longest] = (shape[longest] + 1) // 2
        grid = np.indices(shape).reshape(len(shape), prod(shape))
        values = {variable.name: row for variable, row in zip(extents, grid, strict=True)}
        return cls({**fixed, **values}, extents, prod(shape), prod(extents.values()))

    def __getitem__(self, formula: Basic) -> NDArray[Any]:
        """The value of a formula in each iteration."""
        return np.broadcast_to(evaluate(formula, **self.values), self.count)

    def binding(self, name: Symbol, values: NDArray[Any]) -> "Iterations":
        return replace(self, values={**self.values, name.name: values})

    def number(self, variables: list[Symbol]) -> NDArray[Any]:
        """One number for each combination of these variables, the first being slowest."""
        number = np.zeros(self.count, np.int64)
        for variable in variables:
            number = number * self.extents[variable] + self[variable]
        return number
