"""The operations of a fusion. They are data; each pass matches on the kinds that it knows."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self, TypeVar

import numpy as np

from fusersym.ir.scalar import Scalar
from fusersym.ir.tensor import Tensor

#: A literal is a NumPy scalar, already of the type in which the operation computes with it.
Operand = Tensor | Scalar | np.generic
Placement = tuple[int | None, ...]


@dataclass(frozen=True, eq=False)
class Operation:
    """Computes ``outputs`` from ``operands``."""

    outputs: tuple[Tensor, ...]
    operands: tuple[Operand, ...]

    @property
    def producers(self) -> tuple[Tensor, ...]:
        """The operands that are tensors, without repeats."""
        return tuple(dict.fromkeys(x for x in self.operands if isinstance(x, Tensor)))

    def reading(self, old: Tensor, new: Tensor) -> Self:
        """The same operation on another operand of the same shape."""
        return replace(self, operands=tuple(new if x is old else x for x in self.operands))

    def placement(self, producer: Tensor) -> Placement:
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

    def placement(self, producer: Tensor) -> Placement:
        return tuple(position for position, new in enumerate(self.new) if not new)


@dataclass(frozen=True, eq=False)
class Expand(Operation):
    """Gives broadcast axes, and new leading ones, an expanded size but no storage."""


@dataclass(frozen=True, eq=False)
class Composite(Operation):
    """The last of ``body``, with the others evaluated wherever it needs their elements.

    The tensors in between, which ``names`` labels, have neither loops nor storage.
    """

    body: tuple[Operation, ...]
    names: Mapping[Tensor, str]

    def reading(self, old: Tensor, new: Tensor) -> Self:
        body = tuple(operation.reading(old, new) for operation in self.body)
        return replace(super().reading(old, new), body=body)

    def placement(self, producer: Tensor) -> Placement:
        return self._placements[producer]

    @cached_property
    def _placements(self) -> dict[Tensor, Placement]:
        """Compose the placements along each path, and keep those on which all paths agree."""
        found: dict[Tensor, Placement] = {}
        for operation in reversed(self.body):
            domain = operation.outputs[0].domain
            outer: Placement = tuple(range(len(domain.root)))
            if operation is not self.body[-1]:
                logical = dict(zip(domain.logical, found[operation.outputs[0]], strict=True))
                outer = tuple(map(logical.get, domain.root))
            for producer in operation.producers:
                new = [None if k is None else outer[k] for k in operation.placement(producer)]
                both = zip(new, found.get(producer, new), strict=True)
                found[producer] = tuple(a if a == b else None for a, b in both)
        return found


AnyOperation = TypeVar("AnyOperation", bound=Operation)


def define(operation: AnyOperation) -> AnyOperation:
    """Record ``operation`` as the origin of its fresh outputs."""
    for output in operation.outputs:
        output.origin = operation
    return operation


def copy_into(output: Tensor, source: Tensor) -> Elementwise:
    """The operation ``output = source.copy()``."""
    return Elementwise((output,), (source,), "copy", (source.dtype,))
