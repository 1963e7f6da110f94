"""The two kinds of node in a fusion: a symbolic tensor, and the operation that defines it."""

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from fusersym.errors import DefinitionError
from fusersym.ir.ancestry import Derived
from fusersym.ir.domain import TensorDomain
from fusersym.ir.scalar import Scalar, Witness
from fusersym.symbolic import Condition, Expr, formula


class Tensor(NDArrayOperatorsMixin, Derived):
    """A tensor with symbolic sizes, hashed by identity. NumPy's operators make new ones.

    ``domain`` and ``_origin`` record how it was defined. A schedule holds its own versions of
    both, so the handle stays valid however the tensor is scheduled. ``witness`` answers
    questions about sizes while a function is being traced. The frontend attaches the methods
    of an array.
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
        self.name = checked_name(name)
        return self

    @property
    def ndim(self) -> int:
        return len(self.domain.shown)

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    __hash__ = object.__hash__

    @property
    def _traced(self) -> bool:
        """Whether it stands for an array in a function that is running."""
        witness = vars(self).get("_witness")
        return witness is not None and not witness.finished

    if TYPE_CHECKING:  # What the frontend attaches.

        def __array__(self, dtype: Any = None, copy: Any = None) -> Any: ...
        def __array_ufunc__(self, ufunc: Any, method: Any, /, *args: Any, **kwargs: Any) -> Any: ...
        def __getattr__(self, name: str) -> Any: ...
        def __getitem__(self, index: Any) -> Any: ...
        def __iter__(self) -> Any: ...
        def __len__(self) -> int: ...

    else:

        @property
        def __class__(self):
            """What ``isinstance`` tries after the real type. A trace must take NumPy's branch."""
            return np.ndarray if self._traced else type(self)

    def _outline(self) -> str:
        shape = ", ".join(formula(size) for size in self.extents)
        return f"{self.name or 'tensor'}: {self.dtype}[{shape}]"

    __repr__ = _outline


def checked_name(name: str) -> str:
    if not isinstance(name, str) or not name:
        raise DefinitionError(f"A name must be non-empty text, not {name!r}.")
    return name


#: A literal is a NumPy scalar, already of the type in which the operation computes with it.
Operand = Tensor | Scalar | np.generic
Placement = tuple[int | None, ...]
Reach = tuple[tuple[int, int], ...]


@dataclass(frozen=True, eq=False)
class Operation:
    """Computes ``outputs`` from ``operands``, for sizes that satisfy ``facts``."""

    outputs: tuple[Tensor, ...]
    operands: tuple[Operand, ...]
    facts: tuple[Condition, ...] = field(default=(), kw_only=True)

    @property
    def producers(self) -> tuple[Tensor, ...]:
        """The operands that are tensors, without repeats."""
        return tuple(dict.fromkeys(x for x in self.operands if isinstance(x, Tensor)))

    @property
    def core(self) -> "Operation":
        """The operation that gives the outputs, less any that were folded into it."""
        return self

    def reach(self, producer: Tensor) -> Reach:
        """For each placed axis, the least and greatest offset at which the producer is read."""
        return ((0, 0),) * len(producer.extents)

    def reading(self, old: Tensor, new: Tensor) -> Self:
        """The same operation on another operand of the same shape."""
        return replace(self, operands=tuple(new if x is old else x for x in self.operands))

    def placement(self, producer: Tensor) -> Placement:
        """The root axis of the output that each of the producer's axes becomes, if any.

        Unless an operation says otherwise, axes line up from the right, as in NumPy.
        """
        rank = len(self.outputs[0].extents)
        return tuple(range(rank - len(producer.extents), rank))
