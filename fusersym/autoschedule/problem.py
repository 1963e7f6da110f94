"""What a scheduler is told about one call, and what it is asked for."""

from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass, fields
from math import prod
from typing import Any, NamedTuple, Protocol

from sympy import Basic, Symbol

from fusersym.ir import Fusion, Tensor
from fusersym.ir.sizes import size_value
from fusersym.schedule import Schedule
from fusersym.symbolic import Condition, Expr
from fusersym.target import H100, VECTOR_BYTES, Target

#: Why each field of some parameters has its value. It takes no part in their equality.
Reasons = Mapping[str, str]


@dataclass(frozen=True)
class Problem:
    """The value of each size and stride, each input's alignment in bytes, and the device."""

    sizes: Mapping[Symbol, int]
    alignments: Mapping[Tensor, int]
    target: Target = H100

    def value(self, formula: Expr | Condition) -> int:
        return size_value(formula, self.sizes)

    def elements(self, tensor: Tensor) -> int:
        return prod(map(self.value, tensor.extents))

    def alignment(self, tensor: Tensor) -> int:
        """Outputs, and tensors between kernels, are always fully aligned."""
        return self.alignments.get(tensor, VECTOR_BYTES)


class Decision(NamedTuple):
    """A parameter, its value as words or formulas, and why the scheduler chose that."""

    name: str
    values: tuple[str | Basic, ...]
    reason: str


def decisions(parameters: Any) -> Iterator[Decision]:
    """Those of a dataclass with ``reasons``, and of any in its fields; or of a tuple of them."""
    for part in parameters if isinstance(parameters, tuple) else (parameters,):
        for name in (field.name for field in fields(part) if field.name in part.reasons):
            value = getattr(part, name)
            is_nested = hasattr(value, "reasons")
            yield Decision(name, ("yes",) if is_nested else _words(value), part.reasons[name])
            yield from decisions(value) if is_nested else ()


def _words(value: Any) -> tuple[str | Basic, ...]:
    if isinstance(value, tuple | frozenset):
        return tuple(word for part in value for word in _words(part))
    if isinstance(value, Tensor):
        return (value.name or "a tensor",)
    return () if value is None else (value if isinstance(value, Basic) else str(value),)


class Scheduler(Protocol):
    """Cuts a fusion into kernels, then schedules each in two steps.

    Equal parameters give the same schedule, so its kernel can be reused.
    """

    def segments(self, fusion: Fusion, problem: Problem) -> tuple[Fusion, ...]: ...

    def parameters(self, fusion: Fusion, problem: Problem) -> Hashable: ...

    def schedule(self, fusion: Fusion, parameters: Any) -> Schedule: ...
