"""Numbers that are passed to a kernel by value."""

import operator
from collections.abc import Callable
from dataclasses import dataclass, field
from types import ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np

from fusersym.ir import limits
from fusersym.ir.ancestry import Derived
from fusersym.ir.witness import Witness
from fusersym.symbolic.size import Operators


def _ops() -> ModuleType:
    """The layer that gives the operators their meaning. It is built on this one."""
    import fusersym.ops

    return fusersym.ops


@dataclass(frozen=True, eq=False, repr=False)
class Scalar(Operators, Derived):
    """A number that the host knows at each call: an argument, or a function of other numbers.

    ``kind`` is a NumPy dtype, or Python's ``bool``, ``int`` or ``float``, which adapt to the
    tensor beside them. An operand is a Scalar, a size formula or a literal. ``_witness`` knows
    the value while a function is being traced, and records whatever is asked about it.
    """

    name: str
    kind: np.dtype[Any] | type
    function: Callable[..., Any] | None = None
    operands: tuple[Any, ...] = ()
    _witness: Witness | None = None
    _depth: int = field(init=False, default=0)

    def __post_init__(self) -> None:
        depth = max((x._depth + 1 for x in self._sources()), default=0)
        limits.OPERATIONS.check(depth)
        object.__setattr__(self, "_depth", depth)

    def _sources(self) -> list["Scalar"]:
        return [x for x in self.operands if type(x) is Scalar]

    def _apply(self, function: Callable[..., Any], *operands: Any) -> Any:
        return _ops().arithmetic(function, *operands)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **kwargs: Any) -> Any:
        return _ops().call_ufunc(ufunc, method, args, kwargs)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return _ops().call_function(function, args, kwargs)

    def __bool__(self) -> bool:
        return _ops().truth(self)

    def __float__(self) -> float:
        return float(_ops().value_of(self))

    def __int__(self) -> int:
        return int(_ops().value_of(self))

    def __index__(self) -> int:
        return operator.index(_ops().value_of(self))

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        return np.array(_ops().value_of(self), dtype)

    @property
    def _traced(self) -> bool:
        """Whether it passes for the number itself, as it does except while its fusion is built."""
        return self._witness is not None and (self._witness.closed or not self._witness.finished)

    def __hash__(self) -> int:
        return hash(_ops().value_of(self)) if self._traced else object.__hash__(self)

    def __format__(self, style: str) -> str:
        return format(_ops().value_of(self) if self._traced else self.name, style)

    def __str__(self) -> str:
        return format(self)

    def __repr__(self) -> str:
        return repr(_ops().value_of(self)) if self._traced else self.name

    def __copy__(self) -> "Scalar":
        return self

    def __deepcopy__(self, memo: dict[int, Any]) -> "Scalar":
        return self if self._traced else super().__deepcopy__(memo)

    def __reduce_ex__(self, protocol: Any) -> Any:
        if self._traced:
            return operator.itemgetter(0), ((_ops().value_of(self),),)
        return super().__reduce_ex__(protocol)

    if not TYPE_CHECKING:

        @property
        def __class__(self):
            """What ``isinstance`` tries after the real type."""
            return getattr(self.kind, "type", self.kind) if self._traced else type(self)

        def __getattr__(self, name):
            if name.startswith("_") or not hasattr(self.__class__, name):
                raise AttributeError(f"A symbolic scalar has no attribute {name!r}.")
            return self.kind if name == "dtype" else getattr(_ops().value_of(self), name)
