"""What a scheduler is told about one call, and what it is asked for."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import Any, Protocol

from sympy import Symbol

from fusersym.ir import Fusion, Tensor
from fusersym.schedule import Schedule
from fusersym.symbolic import Condition, Expr, evaluate

VECTOR_BYTES = 16


@dataclass(frozen=True)
class Problem:
    """The value of each size and stride, each input's alignment in bytes, and the GPU."""

    sizes: Mapping[Symbol, int]
    alignments: Mapping[Tensor, int]
    multiprocessors: int = 132
    l2_bytes: int = 50 * 2**20

    def value(self, formula: Expr | Condition) -> int:
        return self.sizes[formula] if formula.is_Symbol else evaluate(formula, **self._by_name)

    def elements(self, tensor: Tensor) -> int:
        return prod(map(self.value, tensor.extents))

    def alignment(self, tensor: Tensor) -> int:
        """Outputs, and tensors between kernels, are always fully aligned."""
        return self.alignments.get(tensor, VECTOR_BYTES)

    @cached_property
    def _by_name(self) -> dict[str, int]:
        return {size.name: value for size, value in self.sizes.items()}


class Scheduler(Protocol):
    """Cuts a fusion into kernels, then schedules each in two steps.

    Equal parameters give the same schedule, so its kernel can be reused.
    """

    def segments(self, fusion: Fusion, problem: Problem) -> tuple[Fusion, ...]: ...

    def parameters(self, fusion: Fusion, problem: Problem) -> Hashable: ...

    def schedule(self, fusion: Fusion, parameters: Any) -> Schedule: ...
