"""A symbolic tensor: the handle that users compute with and that schedules name."""

import math
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import TYPE_CHECKING, Any, NoReturn, Self

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from fusersym.errors import DefinitionError
from fusersym.ir.ancestry import Derived
from fusersym.ir.domain import TensorDomain
from fusersym.ir.witness import Witness
from fusersym.symbolic import Condition, Expr, formula

if TYPE_CHECKING:
    from fusersym.ir.operations import Operation


def _ops() -> ModuleType:
    """The layer that gives the operators their meaning. It is built on this one."""
    import fusersym.ops

    return fusersym.ops


def _method(function: Callable[..., Any]) -> Callable[..., "Tensor"]:
    """The method that is NumPy's function with the tensor for its first argument."""
    return lambda *args, **kwargs: _ops().call_function(function, args, kwargs)


class _MissingMethodError(DefinitionError, AttributeError):
    """Also an AttributeError, so that ``hasattr`` works on a hand-built tensor."""


#: What can be assigned to on an array.
_SETTABLE = frozenset({"data", "dtype", "flat", "imag", "real", "shape", "strides"})


class Tensor(NDArrayOperatorsMixin, Derived):
    """A tensor with symbolic sizes, hashed by identity. NumPy's operators make new ones.

    ``domain`` and ``_origin`` record how it was defined. A schedule holds its own versions of
    both, so the handle stays valid however the tensor is scheduled. ``witness`` answers
    questions about sizes while a function is being traced.
    """

    def __init__(
        self,
        domain: TensorDomain,
        dtype: np.dtype[Any],
        name: str | None = None,
        witness: Witness | None = None,
    ) -> None:
        self.domain = domain
        self.dtype = dtype
        self.name = name
        self._witness = witness
        self._origin: Operation | None = None
        #: The length of the longest chain of operations that leads here, and what they all rely on.
        self._depth = 0
        self._facts: tuple[Condition, ...] = ()

    def _sources(self) -> tuple["Tensor", ...]:
        return () if self._origin is None else self._origin.producers

    @property
    def extents(self) -> tuple[Expr, ...]:
        """The shape, as plain SymPy."""
        return self.domain.shape

    def named(self, name: str) -> Self:
        """Label this tensor in the fusions that are built from now on."""
        self.name = _ops().checked_name(name)
        return self

    @property
    def shape(self) -> tuple[Any, ...]:
        """The shape, as sizes that follow Python's arithmetic."""
        return _ops().shape(self)

    @property
    def ndim(self) -> int:
        return len(self.domain.shown)

    @property
    def size(self) -> Any:
        return math.prod(self.shape)

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    @property
    def real(self) -> Self:
        return self

    def astype(self, dtype: Any, **options: Any) -> "Tensor":
        return _ops().astype(self, dtype, **options)

    def copy(self, order: str = "C") -> "Tensor":
        return _ops().copy(self)

    def __copy__(self) -> "Tensor":
        return self.copy()

    def __deepcopy__(self, memo: dict[int, Any]) -> "Tensor":
        return self.copy() if self._traced else super().__deepcopy__(memo)

    def view(self, dtype: Any = None) -> "Tensor":
        return _ops().view(self, dtype)

    def reshape(self, *shape: Any, **options: Any) -> "Tensor":
        return _method(np.reshape)(self, shape[0] if len(shape) == 1 else shape, **options)

    def transpose(self, *axes: Any) -> "Tensor":
        return _method(np.transpose)(self, axes[0] if len(axes) == 1 else axes or None)

    @property
    def T(self) -> "Tensor":
        return self.transpose()

    @property
    def mT(self) -> "Tensor":
        return self.swapaxes(-2, -1)

    clip, round, repeat = _method(np.clip), _method(np.round), _method(np.repeat)
    ravel = flatten = _method(np.ravel)
    squeeze, swapaxes = _method(np.squeeze), _method(np.swapaxes)
    sum, prod, any, all = _method(np.sum), _method(np.prod), _method(np.any), _method(np.all)
    max, min = _method(np.max), _method(np.min)
    mean, var, std = _method(np.mean), _method(np.var), _method(np.std)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **kwargs: Any) -> Any:
        return _ops().call_ufunc(ufunc, method, args, kwargs)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return _ops().call_function(function, args, kwargs)

    def __getitem__(self, index: Any) -> "Tensor":
        return _ops().getitem(self, index)

    def __setitem__(self, index: Any, value: Any) -> None:
        _ops().setitem(self, index, value)

    def __pow__(self, exponent: Any) -> Any:
        """As for an array, ``x**2`` is ``np.square(x)``, which promotes booleans less."""
        squared = type(exponent) is int and exponent == 2
        return np.square(self) if squared else super().__pow__(exponent)

    def __eq__(self, other: object) -> Any:
        return _ops().compare(np.equal, self, other)

    def __ne__(self, other: object) -> Any:
        return _ops().compare(np.not_equal, self, other)

    __hash__ = object.__hash__

    def __bool__(self) -> bool:
        return _ops().truth(self)

    def __iter__(self) -> Iterator["Tensor"]:
        return (self[k] for k in range(len(self)))

    def __len__(self) -> int:
        if not self.ndim:
            raise DefinitionError("A zero-dimensional tensor has no len().")
        return int(self.shape[0])

    def __array__(self, dtype: Any = None, copy: Any = None) -> NoReturn:
        raise DefinitionError(
            f"{self!r} is symbolic, so it cannot become a NumPy array, and NumPy lets no one "
            "intercept np.asarray, np.array or np.ascontiguousarray. Use the tensor as it is, "
            "or call .copy() or .astype(dtype) on it."
        )

    def item(self) -> NoReturn:
        raise DefinitionError(
            f"{self!r} is symbolic, so it has no value to turn into a number. "
            "Use NumPy's functions on it, not Python's or those of math."
        )

    __float__ = __int__ = __index__ = item

    @property
    def _traced(self) -> bool:
        """Whether it stands for an array in a function that is running."""
        witness = vars(self).get("_witness")
        return witness is not None and not witness.finished

    if not TYPE_CHECKING:

        @property
        def __class__(self):
            """What ``isinstance`` tries after the real type. A trace must take NumPy's branch."""
            return np.ndarray if self._traced else type(self)

        def __getattr__(self, name):
            if name.startswith("_") or not hasattr(np.ndarray, name):
                raise AttributeError(f"A symbolic tensor has no attribute {name!r}.")
            cause = f".{name} is not supported on symbolic tensors."
            if not self._traced:
                raise _MissingMethodError(cause)

            def refuse(*args, **kwargs):
                raise DefinitionError(cause)

            # To hasattr, a traced tensor must have all that an array has.
            return refuse if callable(getattr(np.ndarray, name)) else refuse()

        def __setattr__(self, name, value):
            if name in _SETTABLE and (name != "dtype" or self._traced):
                _ops().set_attribute(self, name, value)
            else:
                object.__setattr__(self, name, value)

    def __repr__(self) -> str:
        shape = ", ".join(formula(size) for size in self.extents)
        return f"{self.name or 'tensor'}: {self.dtype}[{shape}]"
