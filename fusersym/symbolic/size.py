"""Sizes as users compute with them: Python's integer operators, with their integer meaning."""

from __future__ import annotations

import numbers
import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import sympy

from fusersym.errors import FormulaError
from fusersym.symbolic.conditions import COMPARISONS, Condition
from fusersym.symbolic.convert import raised, to_expr
from fusersym.symbolic.functions import Div, Expr, Max, Mod, size_symbol
from fusersym.symbolic.names import split_names
from fusersym.symbolic.styles import formula


class Witness(Protocol):
    """Knows the sizes of one call, and can record what was asked about them."""

    finished: bool

    def decide(self, condition: Condition) -> bool:
        """Whether `condition` holds."""

    def value(self, expr: Expr) -> int:
        """The value of `expr`."""

    def count_operation(self) -> None:
        """Told of each operation that is defined, so that it can refuse an endless loop."""


@dataclass(frozen=True, slots=True, repr=False)
class Comparison:
    """The result of comparing sizes: a fact to assume, or something to branch on."""

    condition: Condition
    _witness: Witness | None = None

    def __bool__(self) -> bool:
        if self.condition is sympy.true or self.condition is sympy.false:
            return bool(self.condition)
        if self._witness is not None:
            return self._witness.decide(self.condition)
        if self.condition.rel_op in ("==", "!="):  # the two sides are different formulas
            return self.condition.rel_op == "!="
        raise FormulaError(f"Cannot tell whether {self}: the sizes are symbolic.")

    def _sympy_(self) -> Condition:
        return self.condition

    def __repr__(self) -> str:
        return formula(self.condition)


def _arithmetic(
    symbolic: Callable[[Expr, Expr], Expr] | None, real: Callable[[Any, Any], Any]
) -> tuple[Callable[[Size, Any], Any], Callable[[Size, Any], Any]]:
    """An operator and its reflection: `symbolic` for integers, and `real` for all else."""

    def apply(size: Size, other: Any, order: int) -> Any:
        if symbolic and (expr := _integer(other)) is not None:
            return Size(symbolic(*(size.expr, expr)[::order]), _witness_of(size, other))
        if isinstance(other, Size | numbers.Number):
            return real(*(int(size), int(other) if isinstance(other, Size) else other)[::order])
        return NotImplemented

    return lambda size, other: apply(size, other, 1), lambda size, other: apply(size, other, -1)


def _comparison(sign: str, real: Callable[[Any, Any], Any]) -> Callable[[Size, Any], Any]:
    def compare(size: Size, other: Any) -> Any:
        if (expr := _integer(other)) is not None:
            return Comparison(COMPARISONS[sign](size.expr, expr), _witness_of(size, other))
        known = size.expr.is_Integer or size._witness is not None
        if isinstance(other, numbers.Real) and (known or sign not in ("==", "!=")):
            return real(int(size), other)
        return NotImplemented

    return compare


class Size:
    """A symbolic integer. SymPy's own ``//``, ``%`` and ``==`` would not mean what they should."""

    __slots__ = ("_witness", "expr")
    __array_priority__ = 1.0  # so that NumPy's scalars leave an operation with a size to us

    def __init__(self, expr: Any, witness: Witness | None = None) -> None:
        self.expr: Expr = to_expr(expr)
        self._witness = witness

    __add__, __radd__ = _arithmetic(operator.add, operator.add)
    __sub__, __rsub__ = _arithmetic(operator.sub, operator.sub)
    __mul__, __rmul__ = _arithmetic(operator.mul, operator.mul)
    __floordiv__, __rfloordiv__ = _arithmetic(Div, operator.floordiv)
    __mod__, __rmod__ = _arithmetic(Mod, operator.mod)
    __truediv__, __rtruediv__ = _arithmetic(None, operator.truediv)
    _real_power, __rpow__ = _arithmetic(None, operator.pow)

    __lt__ = _comparison("<", operator.lt)
    __le__ = _comparison("<=", operator.le)
    __gt__ = _comparison(">", operator.gt)
    __ge__ = _comparison(">=", operator.ge)
    __eq__ = _comparison("==", operator.eq)
    __ne__ = _comparison("!=", operator.ne)

    def __pow__(self, exponent: Any) -> Any:
        if isinstance(exponent, Size | numbers.Integral) and int(exponent) >= 0:
            return Size(raised(self.expr, int(exponent)), _witness_of(self, exponent))
        return self._real_power(exponent)

    def __divmod__(self, other: Any) -> tuple[Any, Any]:
        return self // other, self % other

    def __neg__(self) -> Size:
        return Size(-self.expr, self._witness)

    def __pos__(self) -> Size:
        return self

    def __abs__(self) -> Size:
        return Size(Max(self.expr, -self.expr), self._witness)

    def __bool__(self) -> bool:
        return bool(self != 0)

    def __index__(self) -> int:
        if self.expr.is_Integer:
            return int(self.expr)
        if self._witness is None:
            raise FormulaError(f"The size {self} is symbolic, so it has no numeric value.")
        return self._witness.value(self.expr)

    __int__ = __index__

    def __float__(self) -> float:
        return float(int(self))

    def __hash__(self) -> int:
        return hash(self.expr)

    def _sympy_(self) -> Expr:
        return self.expr

    def __repr__(self) -> str:
        return formula(self.expr)

    def _repr_latex_(self) -> str:
        return f"${formula(self.expr, 'latex')}$"


def sizes(names: str) -> Any:
    """Symbolic sizes: a tuple for ``sizes("M N")``, and a single `Size` for one name.

    As in a formula, a name between backquotes may have any characters.
    """
    words = split_names(names) if isinstance(names, str) else []
    if not words:
        raise FormulaError(f'Name the sizes in one string, as in sizes("M N"), not {names!r}.')
    made = tuple(Size(size_symbol(word)) for word in words)
    return made if len(made) > 1 else made[0]


def _integer(value: Any) -> Expr | None:
    if isinstance(value, Size):
        return value.expr
    if isinstance(value, sympy.Expr):
        return to_expr(value)
    return to_expr(int(value)) if isinstance(value, numbers.Integral) else None


def _witness_of(size: Size, other: Any) -> Witness | None:
    return other._witness if size._witness is None and isinstance(other, Size) else size._witness
