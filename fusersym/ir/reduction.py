"""Operations that fold along axes."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from fusersym.ir.composite import Composite
from fusersym.ir.folds import Fold
from fusersym.ir.tensor import Operation, Placement, Tensor


@dataclass(frozen=True, eq=False)
class Reduction(Operation):
    """Folds the roots of type Reduction. Several folds share their loops and synchronisation.

    The outputs are siblings. The roots are the axes of the operands, which all have that rank and
    broadcast to them.
    """

    folds: tuple[Fold, ...]

    def placement(self, producer: Tensor) -> Placement:
        return tuple(range(len(producer.extents)))

    def parts(self) -> Iterator[tuple[Fold, slice, slice]]:
        """Each fold, with its share of the operands and of the outputs."""
        read = written = 0
        for fold in self.folds:
            reads, writes = len(fold.operands), len(fold.initial)
            yield fold, slice(read, read + reads), slice(written, written + writes)
            read, written = read + reads, written + writes

    def partials(self) -> Iterator[tuple[int, str]]:
        """For each result of a first stage, the output that it is like and a suffix to its name."""
        for fold, _, kept in self.parts():
            yield from ((position, "") for position in range(kept.start, kept.stop))
            if fold.partial is not fold:
                yield kept.start, "_residue"

    def stages(self, whole: Operation, partials: tuple[Tensor, ...]) -> list[Operation]:
        """The operation whose core this is, as one that gives partials and one that merges them."""
        folds = tuple(fold.partial for fold in self.folds)
        first: Operation = replace(self, outputs=partials, folds=folds)
        if isinstance(whole, Composite):
            first = replace(whole, outputs=partials, body=(*whole.body[:-1], first))
        return [first, Reduction(whole.outputs, partials, tuple(f.merging for f in self.folds))]


@dataclass(frozen=True, eq=False)
class Scan(Operation):
    """Folds along an axis in order, and keeps each partial result. The fold need not commute.

    Each line's state begins as ``start``, which may be no identity. The outputs are siblings.
    """

    fold: Fold
    axis: int
    start: tuple[np.generic, ...]


@dataclass(frozen=True, eq=False)
class Product(Operation):
    """``[batch, M, K] @ [batch, K, N]``, by BLAS or cuBLAS. No schedule can run it."""

    def placement(self, producer: Tensor) -> Placement:
        return None, None, None
