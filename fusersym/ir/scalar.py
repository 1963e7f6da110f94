"""Numbers that are passed to a kernel by value."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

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
