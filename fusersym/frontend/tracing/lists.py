"""A list of numbers as an argument: a list in all that lists do, and otherwise an array.

As an array it is an input like any other. Once it is used as a list, the trace holds only for those
numbers.
"""

import operator
from collections.abc import Callable
from numbers import Integral
from typing import Any

import numpy as np

from fusersym.frontend.ops.dispatch import call_function, call_ufunc
from fusersym.frontend.ops.registry import FUNCTIONS
from fusersym.frontend.state.snapshots import same
from fusersym.ir import Tensor
from fusersym.symbolic.size import RELATIONS, Operators

_METHODS = (
    "__contains__ __delitem__ __iter__ __repr__ __reversed__ __setitem__ "
    "append clear copy count extend index insert pop remove reverse sort"
)


def frozen(numbers: Any) -> Any:
    """A copy of nested lists, to compare others with."""
    if isinstance(numbers, list):
        return list(map(frozen, list.__iter__(numbers)))
    return tuple(map(frozen, numbers)) if isinstance(numbers, tuple) else numbers


class NumberList(Operators, list[Any]):
    """Stands for a list, whose numbers ``tensor`` holds."""

    def __init__(self, numbers: list[Any], tensor: Tensor) -> None:
        super().__init__(numbers)
        self._tensor = tensor
        #: What it held when it was first used as a list.
        self.seen: list[Any] | None = None

    def _open(self) -> None:
        if self.seen is None:
            self.seen = frozen(self)

    def _opened(self) -> list[Any]:
        self._open()
        return list.copy(self)

    @property
    def is_changed(self) -> bool:
        return self.seen is not None and not same(frozen(self), self.seen)

    @property
    def _witness(self) -> Any:
        return self._tensor._witness

    def _plain(self) -> Any:
        """What an operation on arrays takes."""
        return self._opened() if self.is_changed or not self._tensor._traced else self._tensor

    def _apply(self, function: Callable[..., Any], *operands: Any) -> Any:
        other = operands[operands[0] is self] if len(operands) == 2 else None
        if not _is_for_lists(function, other):
            return function(*(x._as_array() if type(x) is NumberList else x for x in operands))
        if function is operator.add and type(operands[0]) is not NumberList:
            self._open()
            return NotImplemented  # the other list joins us on, in place if it was asked to
        return function(*(x._opened() if type(x) is NumberList else x for x in operands))

    def _as_array(self) -> Any:
        value = self._plain()
        return value if isinstance(value, Tensor) else np.asarray(value)

    def __iadd__(self, other: Any) -> Any:  # type: ignore[misc]
        if isinstance(other, np.ndarray) or not np.iterable(other):
            return self + other
        self.extend(other)
        return self

    def __imul__(self, other: Any) -> Any:  # type: ignore[misc]
        if not isinstance(other, Integral):
            return self * other
        self[:] = self * other
        return self

    def __len__(self) -> int:
        is_open = self.seen is not None or not self._tensor._traced
        return list.__len__(self) if is_open else len(self._tensor)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, tuple) or index is None or index is ...:
            return self._as_array()[index]
        self._open()
        return list.__getitem__(self, index)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(f"'list' object has no attribute {name!r}")
        return getattr(self._as_array(), name)

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        return list, (self._opened(),)

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        return np.array(self._opened(), dtype)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **kwargs: Any) -> Any:
        return call_ufunc(ufunc, method, args, kwargs)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        unwrap = NumberList._plain if function in FUNCTIONS else NumberList._opened

        def unwrapped(value: Any) -> Any:
            if type(value) in (list, tuple):
                return type(value)(map(unwrapped, value))
            return unwrap(value) if value is self else value

        named = {key: unwrapped(value) for key, value in kwargs.items()}
        return call_function(function, unwrapped(args), named)


def _is_for_lists(function: Callable[..., Any], other: Any) -> bool:
    """Whether Python gives this operator a meaning for a list beside ``other``."""
    if function is operator.mul:
        return isinstance(other, Integral)
    if function in (operator.eq, operator.ne):
        return not isinstance(other, np.ndarray | np.generic)
    return (function is operator.add or function in RELATIONS) and isinstance(other, list)


def _opening(name: str) -> Callable[..., Any]:
    def method(self: NumberList, *args: Any, **kwargs: Any) -> Any:
        self._open()
        return getattr(list, name)(self, *args, **kwargs)

    return method


for _name in _METHODS.split():
    setattr(NumberList, _name, _opening(_name))
