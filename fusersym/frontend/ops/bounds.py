"""Bounds on the elements of an integer tensor, from how it was made."""

import operator
from typing import Any, NamedTuple

import numpy as np
from sympy import Basic, Integer, S

from fusersym.frontend.ops.sizing import Sizing
from fusersym.ir import ARange, Elementwise, Full, Reduction, Remap, Scalar, Take, Tensor
from fusersym.ir.views import is_view
from fusersym.symbolic import Div, Expr, less_equal

#: How many operations are looked at. Past those, a tensor has the range of its type.
_MOST = 64


class Range(NamedTuple):
    """The least and the greatest value, as formulas in the sizes."""

    low: Expr
    high: Expr


def range_of(tensor: Tensor, sizing: Sizing) -> Range:
    """Whatever it takes for granted of the sizes is recorded as a fact."""
    return _Bounds(sizing).of(tensor, tensor.dtype)


class _Bounds:
    def __init__(self, sizing: Sizing) -> None:
        self._sizing, self._left = sizing, _MOST

    def of(self, value: Any, dtype: np.dtype[Any]) -> Range:
        """As a `dtype`. A range that might not fit could have wrapped, and so tells nothing."""
        limits = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        every = Range(*map(Integer, limits))
        self._left -= 1
        found = self._of(value) if self._left > 0 else None
        fits = found and self._is(every.low, found.low) and self._is(found.high, every.high)
        return found if found and fits else every

    def _is(self, a: Expr, b: Expr) -> bool:
        """Whether ``a <= b``. No size comes near the ends of an int64, so that takes no fact."""
        gap, rest = (b - a).as_coeff_Add()
        if abs(gap) >= 1 << 62 and (rest.is_Symbol or (-rest).is_Symbol):
            return bool(gap > 0)
        return self._sizing.holds(less_equal(a, b))

    def _least(self, *values: Expr) -> Expr:
        return (
            values[0]
            if len(values) < 2
            else self._least(values[not self._is(*values[:2])], *values[2:])
        )

    def _most(self, *values: Expr) -> Expr:
        return -self._least(*(-x for x in values))

    def _of(self, value: Any) -> Range | None:
        if not isinstance(value, Tensor):
            return None if (number := self._number(value)) is None else Range(number, number)
        if value.dtype.kind not in "biu" or any(x.start or x.stop for x in value.domain.shown):
            return None
        trace, dtype = self._sizing.trace, value.dtype
        if trace and (constant := trace.constants.get(value)) is not None and constant.size:
            return Range(Integer(int(constant.min())), Integer(int(constant.max())))
        match operation := value._origin:
            case Elementwise(function=function, types=types) if all(t.kind in "biu" for t in types):
                return self._applied(function, *map(self.of, operation.operands, types))
            case Reduction(folds=[fold]) if fold.step.name in ("argmax", "argmin"):
                return (
                    self.of(operation.operands[1], dtype) if value is operation.outputs[1] else None
                )
            case ARange(operands=(start, step)):
                first, stride = self._number(start), self._number(step)
                if first is not None and stride is not None:
                    return self._hull(first, first + stride * (value.extents[0] - 1))
            case Remap() | Full():
                operands = (
                    operation.operands[-1:] if isinstance(operation, Take) else operation.operands
                )
                return self._hull(*(end for x in operands for end in self.of(x, dtype)))
            case _ if operation and is_view(operation) and operation.producers[0].dtype == dtype:
                return self.of(operation.producers[0], dtype)
        return self.of(None, dtype)

    def _hull(self, *values: Expr) -> Range:
        return Range(self._least(*values), self._most(*values))

    def _applied(self, function: str, a: Range, *others: Range) -> Range | None:
        b, c = (*others, a, a)[:2]
        match function:
            case "copy" | "astype":
                return a
            case "add":
                return Range(a.low + b.low, a.high + b.high)
            case "subtract":
                return Range(a.low - b.high, a.high - b.low)
            case "multiply":
                return self._hull(*(x * y for x in a for y in b))
            case "minimum":
                return Range(*map(self._least, a, b))
            case "maximum":
                return Range(*map(self._most, a, b))
            case "clip":
                return Range(*map(self._least, map(self._most, a, b), c))
            case "where":
                return self._hull(*b, *c)
            case "remainder" if self._is(S.One, b.low):
                return Range(S.Zero, b.high - 1)
            case "floor_divide" if b.low == b.high and self._is(S.One, b.low):
                return Range(Div(a.low, b.low), Div(a.high, b.low))
            case "right_shift" if b.low == b.high and b.low in range(64):
                return Range(Div(a.low, 2**b.low), Div(a.high, 2**b.low))
            case "bitwise_and" if masks := [x.high for x in (a, b) if self._is(S.Zero, x.low)]:
                return Range(S.Zero, self._least(*masks))
        return None

    def _number(self, value: Any) -> Expr | None:
        """A literal, or a scalar that is a formula in the sizes."""
        if isinstance(value, Basic):
            return value
        if not isinstance(value, Scalar):
            return Integer(int(value)) if isinstance(value, int | np.integer | np.bool_) else None
        self._left -= 1
        numbers: list[Any] = [*map(self._number, value.operands)] if self._left > 0 else [None]
        if any(x is None for x in numbers):
            return None
        if value.function is operator.index:
            return numbers[0]
        if value.function in (min, max):
            return (self._least if value.function is min else self._most)(*numbers)
        return None
