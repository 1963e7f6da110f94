"""What makes a symbolic tensor an array to NumPy and Python, and a symbolic scalar a number.

In a trace, ``==`` and ``bool`` are about values. Elsewhere tensors are also handles, so that
``y in k.outputs`` must work: the truth of ``a == b`` is then whether they are the same object.
"""

import math
import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from types import MethodType
from typing import TYPE_CHECKING, Any, NoReturn, Self

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from fusersym.attaching import attach
from fusersym.errors import DefinitionError
from fusersym.frontend.ops.blame import label
from fusersym.frontend.ops.dispatch import call_function, call_ufunc, unsupported
from fusersym.frontend.ops.elementwise import apply_ufunc, astype, copy, in_c_order, plain_copy
from fusersym.frontend.ops.reshape import view
from fusersym.frontend.ops.scalars import Number, arithmetic, value_of
from fusersym.frontend.ops.shapes import shape
from fusersym.frontend.ops.sizing import Sizing
from fusersym.frontend.ops.subscripts import set_attribute, setitem, subscript
from fusersym.frontend.ops.trace import trace_of
from fusersym.ir import Elementwise, Scalar, Tensor
from fusersym.ir.ancestry import Derived


def _method(function: Callable[..., Any]) -> Callable[..., Tensor]:
    """The method that is NumPy's function with the tensor for its first argument."""
    if isinstance(function, np.ufunc):
        return lambda *args: function(*args)
    return lambda *args, **kwargs: call_function(function, args, kwargs)


class _MissingMethodError(DefinitionError, AttributeError):
    """Also an AttributeError, so that ``hasattr`` works on a hand-built tensor."""


#: The methods that are NumPy's function of that name, with the array for its first argument.
_LIKE_FUNCTIONS = frozenset(
    {"all", "any", "argmax", "argmin", "choose", "clip", "conj", "conjugate", "cumprod", "cumsum"}
    | {"diagonal", "dot", "max", "mean", "min", "prod", "put", "ravel", "repeat", "round", "std"}
    | {"searchsorted", "squeeze", "sum", "swapaxes", "take", "trace", "var"}
)
#: What can be assigned to on an array.
_SETTABLE = frozenset({"data", "dtype", "flat", "imag", "real", "shape", "strides"})


@dataclass(frozen=True, repr=False)
class _Incomparable:
    """``a == b`` for handles whose shapes do not broadcast. It has a truth, but no elements."""

    truth: bool
    reason: str

    def __bool__(self) -> bool:
        return self.truth

    def __repr__(self) -> str:
        return f"a comparison that failed. {self.reason}"


def compare(ufunc: np.ufunc, tensor: Tensor, other: Any) -> Any:
    """``tensor == other`` or ``tensor != other``."""
    if other is None or isinstance(other, str):
        return NotImplemented
    if trace_of(tensor, other) or isinstance(other, Number | np.ndarray):
        return apply_ufunc(ufunc, tensor, other)
    if not isinstance(other, Tensor):
        return NotImplemented
    try:
        return apply_ufunc(ufunc, tensor, other)
    except DefinitionError as error:
        return _Incomparable(ufunc is np.not_equal, str(error))


def truth(value: Tensor | Scalar) -> bool:
    """``bool(value)``."""
    if isinstance(value, Scalar) and value._traced:
        return value._witness.ask(value, bool)  # type: ignore[union-attr]
    if not trace_of(value):
        match value._origin if isinstance(value, Tensor) else value:
            case (
                Elementwise(
                    function=test, operands=(Tensor() | Scalar() as a, Tensor() | Scalar() as b)
                )
                | Scalar(function=test, operands=(Scalar() as a, Scalar() as b))
            ) if test in _SAME and (a is b or (_is_handle(a) and _is_handle(b))):
                return (a is b) == _SAME[test]
    raise DefinitionError(
        f"Cannot branch on the value of {value!r}, which is not known until the kernel runs. "
        "Use np.where for if, np.maximum for max, and & and | for and and or."
    )


def _is_handle(value: Tensor | Scalar) -> bool:
    """Whether a fusion could list it, as it does its tensors and the scalars among its inputs."""
    return isinstance(value, Tensor) or value.function is None


_SAME: dict[Any, bool] = {"equal": True, operator.eq: True, "not_equal": False, operator.ne: False}


@attach(Tensor, Scalar)
class _Dispatched:
    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **kwargs: Any) -> Any:
        return call_ufunc(ufunc, method, args, kwargs)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return call_function(function, args, kwargs)

    __bool__ = truth


@attach(Tensor)
class _Array(Tensor):
    @property
    def shape(self) -> tuple[Any, ...]:
        """The shape, as sizes that follow Python's arithmetic."""
        return shape(self)

    @property
    def size(self) -> Any:
        return math.prod(self.shape)

    @property
    def real(self) -> Self:
        return self

    def astype(self, dtype: Any, **options: Any) -> Tensor:
        return astype(self, dtype, **options)

    def copy(self, order: str | None = None) -> Tensor:
        return copy(self, order) if order else in_c_order(plain_copy(self))

    def fill(self, value: Any) -> None:
        setitem(self, ..., value)

    def flatten(self, order: str = "C") -> Tensor:
        return copy(self.ravel(order), "C")

    @property
    def imag(self) -> Any:
        return np.zeros_like(self)

    def __repr__(self) -> str:
        if not self._traced:
            return self._outline()
        return f"{label(self)}: {self.dtype}[{', '.join(map(Sizing(self).show, self.extents))}]"

    def __copy__(self) -> Tensor:
        return self.copy("K")

    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        return self.copy() if self._traced else Derived.__deepcopy__(self, memo)

    def view(self, dtype: Any = None) -> Tensor:
        return view(self, dtype)

    def reshape(self, *shape: Any, **options: Any) -> Tensor:
        return _method(np.reshape)(self, shape[0] if len(shape) == 1 else shape, **options)

    def transpose(self, *axes: Any) -> Tensor:
        return _method(np.transpose)(self, axes[0] if len(axes) == 1 else axes or None)

    @property
    def T(self) -> Tensor:
        return self.transpose()

    @property
    def mT(self) -> Tensor:
        return self.swapaxes(-2, -1)

    def __getitem__(self, index: Any) -> Any:
        return subscript(self, index)

    def __setitem__(self, index: Any, value: Any) -> None:
        setitem(self, index, value)

    def __pow__(self, exponent: Any) -> Any:
        """As for an array, ``x**2`` is ``np.square(x)``, which promotes booleans less."""
        squared = type(exponent) is int and exponent == 2
        return np.square(self) if squared else NDArrayOperatorsMixin.__pow__(self, exponent)

    def __eq__(self, other: object) -> Any:
        return compare(np.equal, self, other)

    def __ne__(self, other: object) -> Any:
        return compare(np.not_equal, self, other)

    def __iter__(self) -> Iterator[Tensor]:
        return (self[k] for k in range(len(self)))

    def __len__(self) -> int:
        if not self.ndim:
            raise DefinitionError("A zero-dimensional tensor has no len().")
        return int(self.shape[0])

    def __array__(self, dtype: Any = None, copy: Any = None) -> NoReturn:
        raise DefinitionError(
            f"{self!r} is symbolic, so it cannot become a real array, index one or be written to "
            "one. If that is an array from outside the function, pass it as an argument, or use "
            "np.take(table, indices). If a library wants it, call that outside the fusion. For a "
            "new dtype, use .astype(dtype)."
        )

    def item(self) -> NoReturn:
        raise DefinitionError(
            f"{self!r} is symbolic, so it has no value to turn into a number. "
            "Leave out float() or int(), and use NumPy's functions on it, not those of math. "
            "To write it into an array from outside, make your own first, with np.array(outside)."
        )

    __float__ = __int__ = __index__ = item

    if not TYPE_CHECKING:

        def __getattr__(self, name):
            if name.startswith("_") or not hasattr(np.ndarray, name):
                raise AttributeError(f"A symbolic tensor has no attribute {name!r}.")
            if name in _LIKE_FUNCTIONS:
                return MethodType(_method(getattr(np, name)), self)
            if not self._traced:
                raise _MissingMethodError(*unsupported(f".{name}").args)

            def refuse(*args, **kwargs):
                raise unsupported(f".{name}", self)

            # To hasattr, a traced tensor must have all that an array has.
            return refuse if callable(getattr(np.ndarray, name)) else refuse()

        def __setattr__(self, name, value):
            if name in _SETTABLE and (name != "dtype" or self._traced):
                set_attribute(self, name, value)
            else:
                object.__setattr__(self, name, value)


@attach(Scalar)
class _Number(Scalar):
    def _apply(self, function: Callable[..., Any], *operands: Any) -> Any:
        return arithmetic(function, *operands)

    def __float__(self) -> float:
        return float(value_of(self))

    def __int__(self) -> int:
        return int(value_of(self))

    def __index__(self) -> int:
        return operator.index(value_of(self))

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        return np.array(value_of(self), dtype)

    def __hash__(self) -> int:
        return hash(value_of(self)) if self._traced else object.__hash__(self)

    def __format__(self, style: str) -> str:
        return format(value_of(self) if self._traced else self.name, style)

    def __str__(self) -> str:
        return format(self)

    def __repr__(self) -> str:
        return repr(value_of(self)) if self._traced else self.name

    def __copy__(self) -> Scalar:
        return self

    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        return self if self._traced else Derived.__deepcopy__(self, memo)

    def __reduce_ex__(self, protocol: Any) -> Any:
        if self._traced:
            return operator.itemgetter(0), ((value_of(self),),)
        return object.__reduce_ex__(self, protocol)

    if not TYPE_CHECKING:

        def __getattr__(self, name):
            if name.startswith("_") or not hasattr(self.__class__, name):
                raise AttributeError(f"A symbolic scalar has no attribute {name!r}.")
            return self.kind if name == "dtype" else getattr(value_of(self), name)
