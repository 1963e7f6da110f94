"""A symbolic tensor: the handle that users compute with and that schedules name."""

from typing import TYPE_CHECKING, Any, Self

import numpy as np

from fusersym.ir.domain import TensorDomain
from fusersym.symbolic import Expr, Witness

if TYPE_CHECKING:
    from fusersym.ir.operations import Operation


class Tensor:
    """A tensor with symbolic sizes, compared by identity.

    ``domain`` and ``origin`` record how it was defined. A schedule holds its own versions of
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
        self.witness = witness
        self.origin: Operation | None = None

    @property
    def extents(self) -> tuple[Expr, ...]:
        """The shape, as plain SymPy."""
        return tuple(axis.size for axis in self.domain.logical)

    def named(self, name: str) -> Self:
        """Label this tensor in the fusions that are built from now on."""
        self.name = name
        return self
