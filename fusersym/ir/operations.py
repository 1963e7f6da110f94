"""The operations of a fusion. They are data; each pass matches on the kinds that it knows."""

from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from fusersym.ir.scalar import Scalar
from fusersym.ir.tensor import Tensor

#: A literal is a NumPy scalar, already of the type in which the operation computes with it.
Operand = Tensor | Scalar | np.generic


@dataclass(frozen=True, eq=False)
class Operation:
    """Computes ``outputs`` from ``operands``."""

    outputs: tuple[Tensor, ...]
    operands: tuple[Operand, ...]

    @property
    def producers(self) -> tuple[Tensor, ...]:
        """The operands that are tensors, without repeats."""
        return tuple(dict.fromkeys(x for x in self.operands if isinstance(x, Tensor)))

    def placement(self, producer: Tensor) -> tuple[int | None, ...]:
        """The output axis that each of the producer's axes becomes, if any.

        Unless an operation says otherwise, axes line up from the right, as in NumPy.
        """
        rank = len(self.outputs[0].domain.root)
        return tuple(range(rank - len(producer.extents), rank))


@dataclass(frozen=True, eq=False)
class Elementwise(Operation):
    """A NumPy function, by name, of operands that are first converted to ``types``.

    The name is a ufunc's, or ``where``, ``clip``, ``copy`` or ``astype``.
    """

    function: str
    types: tuple[np.dtype[Any], ...]


@dataclass(frozen=True, eq=False)
class Broadcast(Operation):
    """Inserts broadcast axes at the flagged positions of the output."""

    new: tuple[bool, ...]

    def placement(self, producer: Tensor) -> tuple[int | None, ...]:
        return tuple(position for position, new in enumerate(self.new) if not new)


@dataclass(frozen=True, eq=False)
class Expand(Operation):
    """Gives broadcast axes, and new leading ones, an expanded size but no storage."""


AnyOperation = TypeVar("AnyOperation", bound=Operation)


def define(operation: AnyOperation) -> AnyOperation:
    """Record ``operation`` as the origin of its fresh outputs."""
    for output in operation.outputs:
        output.origin = operation
    return operation


def copy_into(output: Tensor, source: Tensor) -> Elementwise:
    """The operation ``output = source.copy()``."""
    return Elementwise((output,), (source,), "copy", (source.dtype,))
