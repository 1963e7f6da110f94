"""What a scheduler is told about one call, and what it is asked for."""

from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass, fields, replace
from math import prod
from numbers import Integral
from typing import Any, NamedTuple, Protocol, TypeVar, cast

from sympy import Basic, Symbol

from fusersym.errors import ScheduleError
from fusersym.ir import Fusion, Tensor
from fusersym.ir.sizes import size_value
from fusersym.schedule import Schedule
from fusersym.symbolic import Condition, Expr
from fusersym.target import H100, VECTOR_BYTES, Target

#: Why each field of some parameters has its value. It takes no part in their equality.
Reasons = Mapping[str, str]
_Reasoned = TypeVar("_Reasoned")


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
    for part in filter(None, parameters if isinstance(parameters, tuple) else (parameters,)):
        for name in (field.name for field in fields(part) if field.name in part.reasons):
            value = getattr(part, name)
            is_nested = hasattr(value, "reasons")
            yield Decision(name, ("yes",) if is_nested else _words(value), part.reasons[name])
            yield from decisions(value) if is_nested else ()


#: These fields say how the arrays lie. They are no choice.
_GIVEN = {"fastest", "inner", "axis", "on_gpu", "least", "most", "fetched"}
#: Larger values would only make long code, or use up memory. The others stop at 65,536.
_MOST = {"lanes": 16, "unroll": 256, "vectors": 256, "ahead": 256, "factor": 256, "piece": 1 << 30}
_POWERS_OF_TWO = {"lanes", "load", "store", "height", "share", "breadth"}


def settings(parameters: Any) -> dict[str, Any]:
    """The numbers and switches among some parameters, and among those nested in them."""
    own = parameters[0] if isinstance(parameters, tuple) else parameters
    found: dict[str, Any] = {}
    for name in (x.name for x in fields(own) if x.name not in _GIVEN) if own else ():
        value = getattr(own, name)
        found |= settings(value) if hasattr(value, "reasons") else {}
        found |= {name: value} if isinstance(value, int) else {}
    return found


def check_changes(parameters: Any, changes: Mapping[str, Any]) -> None:
    known = settings(parameters)
    for name, value in changes.items():
        if name not in known:
            names = ", ".join(known) or "none, as it was scheduled by hand"
            raise ScheduleError(f"This kernel has no parameter {name!r}. It has {names}.")
        if isinstance(known[name], bool):
            fits, kind = isinstance(value, bool), "True or False"
        else:
            values = range(name != "break_point", _MOST.get(name, 1 << 16) + 1)
            fits = type(value) is not bool and isinstance(value, Integral) and int(value) in values
            fits = fits and not (name in _POWERS_OF_TWO and value & (value - 1))
            kind = "a power of two" if name in _POWERS_OF_TWO else "a positive integer"
            kind += f" of at most {values[-1]:,}"
        if not fits:
            raise ScheduleError(f"The parameter {name} must be {kind}, not {value!r}.")


def with_settings(own: Any, changes: Mapping[str, Any], reason: str = "it was asked for") -> Any:
    """One dataclass of parameters, with other values for some `settings`."""
    values = {x.name: getattr(own, x.name) for x in fields(own)}
    new = {name: type(x)(changes[name]) for name, x in values.items() if name in changes}
    nested = {
        k: with_settings(x, changes, reason) for k, x in values.items() if hasattr(x, "reasons")
    }
    return replace(own, **new, **nested, reasons={**own.reasons, **dict.fromkeys(new, reason)})


def because(parameters: _Reasoned, **reasons: str) -> _Reasoned:
    """One dataclass of parameters, with more reasons."""
    own: Any = parameters
    return cast(_Reasoned, replace(own, reasons={**own.reasons, **reasons}))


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

    def changed(
        self, fusion: Fusion, problem: Problem, old: Any, changes: Mapping[str, Any]
    ) -> Hashable: ...

    def schedule(self, fusion: Fusion, parameters: Any) -> Schedule: ...
