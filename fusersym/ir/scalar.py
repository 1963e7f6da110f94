"""Numbers that are passed to a kernel by value."""

import operator
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
from sympy import Basic

from fusersym.ir import limits
from fusersym.ir.ancestry import Derived
from fusersym.symbolic.size import Operators


class Witness(Protocol):
    """Knows the sizes and numbers of one call, and records what the function asks about them."""

    #: Whether the function has returned, and whether its fusion has been built too.
    finished: bool
    closed: bool

    def count_operation(self) -> None:
        """Told of each operation that is defined, so that it can refuse an endless loop."""


@dataclass(frozen=True, eq=False, repr=False)
class Scalar(Operators, Derived):
    """A number that the host knows at each call: an argument, or a function of other numbers.

    ``kind`` is a NumPy dtype, or Python's ``bool``, ``int`` or ``float``, which adapt to the
    tensor beside them. An operand is a Scalar, a size formula or a literal. ``_witness`` knows
    the value while a function is being traced, and records whatever is asked about it. The
    frontend attaches the methods of a number.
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

    @property
    def is_size(self) -> bool:
        """Whether it is a formula of sizes, as a number."""
        [source, *rest] = self.operands or [None]
        if type(source) is Scalar:
            return source.name == self.name and source.is_size and len(self._sources()) == 1
        return self.function is operator.index and isinstance(source, Basic) and not rest

    @property
    def canonical(self) -> "Scalar":
        """One object for all the scalars that are the same size in the same type."""
        if not self.is_size:
            return self
        operands = (x.canonical if type(x) is Scalar else x for x in self.operands)
        return _interned(self.name, self.kind, self.function, *operands)

    def _sources(self) -> list["Scalar"]:
        return [x for x in self.operands if type(x) is Scalar]

    __hash__ = object.__hash__

    @property
    def _traced(self) -> bool:
        """Whether it passes for the number itself, as it does except while its fusion is built."""
        return self._witness is not None and (self._witness.closed or not self._witness.finished)

    if not TYPE_CHECKING:

        @property
        def __class__(self):
            """What ``isinstance`` tries after the real type."""
            return getattr(self.kind, "type", self.kind) if self._traced else type(self)


@lru_cache(maxsize=1024, typed=True)
def _interned(name: str, kind: Any, function: Any, *operands: Any) -> Scalar:
    return Scalar(name, kind, function, operands)
