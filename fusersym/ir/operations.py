"""The operations of a fusion. They are data; each pass matches on the kinds that it knows."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from fusersym.ir import limits
from fusersym.ir.facts import strongest
from fusersym.ir.tensor import Operation, Placement, Tensor
from fusersym.symbolic import Condition

#: A power with one of these literal exponents is computed as a root, with no ``pow``.
ROOTS = {0.5: "sqrt", -0.5: "rsqrt"}
#: With these it is a product. Each multiplication adds to the error, which stays below 4 ulp.
SMALL_EXPONENTS = range(-3, 7)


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
class Rearrange(Operation):
    """The same elements under other axes: ``transpose``, ``squeeze`` or ``reshape``.

    ``places`` is the placement. A reshape goes on from the roots by the output's frozen transforms.
    """

    function: str
    places: Placement

    def placement(self, producer: Tensor) -> Placement:
        return self.places


@dataclass(frozen=True, eq=False)
class Unpack(Operation):
    """Views each element as a vector of narrower ones, along a new last axis, low bytes first."""

    def placement(self, producer: Tensor) -> Placement:
        return tuple(range(len(producer.extents)))


@dataclass(frozen=True, eq=False)
class LoadStore(Operation):
    """A copy by a special instruction: ``async`` to shared memory, or ``matrix`` from it."""

    instruction: str


@dataclass(frozen=True, eq=False)
class Full(Operation):
    """Every element is the one operand, a number."""


@dataclass(frozen=True, eq=False)
class ARange(Operation):
    """``start + i*step``, for the two operands, computed in the type ``through``."""

    through: np.dtype[Any]


@dataclass(frozen=True, eq=False)
class Random(Operation):
    """Uniform on ``[0, 1)``, by Philox from the operand (a seed), ``stream`` and the flat index."""

    stream: int


#: The stream of a draw that is left to its fusion to number.
UNNUMBERED = -1


AnyOperation = TypeVar("AnyOperation", bound=Operation)


def define(operation: AnyOperation) -> AnyOperation:
    """Record ``operation`` as the origin of its fresh outputs."""
    producers, first = operation.producers, operation.outputs[0]
    depth = 1 + max((x._depth for x in producers), default=0)
    limits.RANK.check(first.ndim)
    limits.OPERATIONS.check(depth)
    if first._witness is not None:
        first._witness.count_operation()
    facts = strongest(inherited_facts(producers) + operation.facts)
    for output in operation.outputs:
        output._origin, output._depth, output._facts = operation, depth, facts
    return operation


def inherited_facts(tensors: Iterable[Tensor]) -> tuple[Condition, ...]:
    """What the operations that lead to these tensors rely on."""
    return tuple(fact for tensor in tensors for fact in tensor._facts)


def copy_into(output: Tensor, source: Tensor) -> Elementwise:
    """The operation ``output = source.copy()``."""
    return Elementwise((output,), (source,), "copy", (source.dtype,))
