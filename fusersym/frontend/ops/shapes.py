"""What may be asked of a tensor without its values. Its sizes pass for integers in a trace."""

import math
import operator
from collections.abc import Callable
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
import sympy

from fusersym.errors import DefinitionError, FormulaError
from fusersym.frontend.ops.dispatch import call_function, call_ufunc
from fusersym.frontend.ops.kinds import common_type, kind_of
from fusersym.frontend.ops.registry import implements
from fusersym.frontend.ops.scalars import arithmetic, plain
from fusersym.frontend.ops.trace import Trace, trace_of
from fusersym.ir import DType, Scalar, Tensor
from fusersym.symbolic import Expr, Size
from fusersym.symbolic.size import Comparison, symbolic_result


class Extent(Size):
    """A size from a shape. Where arithmetic has no formula, it gives a scalar.

    So ``x / np.sqrt(x.shape[-1])`` is one kernel for every shape.
    """

    __slots__ = ()

    def _apply(self, function: Callable[..., Any], *operands: Any) -> Any:
        if not all(isinstance(x, Size | sympy.Expr | Real) for x in operands):
            return arithmetic(function, *operands)
        result = symbolic_result(function, *operands)
        if isinstance(result, sympy.Expr) and not any(isinstance(x, np.generic) for x in operands):
            return Extent(result)
        is_condition = result is not None and not isinstance(result, sympy.Expr)
        return Comparison(result) if is_condition else arithmetic(function, *operands)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **kwargs: Any) -> Any:
        return call_ufunc(ufunc, method, args, kwargs)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return call_function(function, args, kwargs)

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        return np.array(int(self), dtype)


class TracedSize(Extent):
    """A size of one call. All that it does either stays symbolic, or is recorded by its trace.

    Outside that trace, whether later or in another function's, it is just its value.
    """

    __slots__ = ("_trace",)

    def __init__(self, expr: Expr, trace: Trace) -> None:
        super().__init__(expr)
        self._trace = trace

    @property
    def _witness(self) -> Trace | None:
        return self._trace if self._trace.is_running else None

    @property
    def expr(self) -> Expr:
        return self._expr if self._witness else sympy.Integer(int(self))

    def _plain(self) -> Any:
        return self if self._witness else int(self)

    def _apply(self, function: Callable[..., Any], *operands: Any) -> Any:
        operands, trace = tuple(map(plain, operands)), self._trace
        whole = all(type(x) in (int, bool, TracedSize) for x in operands)
        if not (self._witness and whole):
            return arithmetic(function, *operands)
        if function in (operator.floordiv, operator.mod) and not operands[1]:
            return arithmetic(function, *operands)  # which raises as Python does
        try:
            result = symbolic_result(function, *operands)
            if isinstance(result, sympy.Expr):
                return extent(result, trace)
        except FormulaError:  # it is past a limit on formulas, which integers do not have
            return function(*map(int, operands))
        return arithmetic(function, *operands) if result is None else trace.decide(result)

    def __index__(self) -> int:
        return self._trace.value(self._expr)

    def __hash__(self) -> int:
        return hash(int(self))

    def __repr__(self) -> str:
        return repr(int(self))

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        return int, (int(self),)

    def __copy__(self) -> "TracedSize":
        return self

    def __deepcopy__(self, memo: Any) -> "TracedSize":
        return self

    if not TYPE_CHECKING:

        @property
        def __class__(self):
            """What ``isinstance`` tries after the real type."""
            return int

        def __getattr__(self, name):
            if name.startswith("_") or not hasattr(int, name):
                raise AttributeError(f"'int' object has no attribute {name!r}")
            return getattr(int(self), name)


def extent(size: Expr, trace: Trace | None) -> Any:
    """A size as a function or a user sees it in a shape."""
    if size.is_Integer:
        return int(size)
    if trace is None:
        return Extent(size)
    return trace.value(size) if trace.plain_numbers else TracedSize(size, trace)


@implements(np.shape)
def shape(a: Tensor) -> tuple[Any, ...]:
    return tuple(extent(n, trace_of(a)) for n in a.extents)


@implements(np.ndim)
def ndim(a: Tensor) -> int:
    return a.ndim


@implements(np.size)
def size(a: Tensor, axis: int | None = None) -> Any:
    if axis is not None and not -a.ndim <= axis < a.ndim:
        raise DefinitionError(f"{a!r} has no axis {axis}.")
    return math.prod(a.shape) if axis is None else a.shape[axis]


@implements(np.result_type)
def result_type(*arrays_and_dtypes: Any) -> DType:
    return common_type([_kind(value) for value in arrays_and_dtypes])


def _kind(value: Any) -> DType | type:
    if isinstance(value, Tensor | Scalar | int | float):
        return kind_of(value)
    return int if isinstance(value, Size) else np.result_type(value)
