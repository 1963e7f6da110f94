"""Operations that fold axes away."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from fusersym.ir.composite import Composite
from fusersym.ir.tensor import Operation, Placement, Tensor

#: How many operands each kind of fold has. A ufunc has one.
_OPERANDS = {"welford_merge": 4, "mma": 2}


@dataclass(frozen=True)
class Fold:
    """One reduction: a function, and the value of each output before any element is seen.

    The function is an associative, commutative ufunc, computed in the output's type; or
    ``welford``, which gives mean, summed squared deviations and count; or ``welford_merge``, which
    combines its partial results; or ``mma``, which sums the products of two operands.
    """

    function: str
    initial: tuple[np.generic, ...]

    @property
    def arity(self) -> tuple[int, int]:
        """How many operands and outputs it has."""
        return _OPERANDS.get(self.function, 1), len(self.initial)

    @property
    def is_welford(self) -> bool:
        return self.function in ("welford", "welford_merge")

    @property
    def partial(self) -> "Fold":
        """The fold whose results will be merged. Welford's adds what rounding took off its mean."""
        if not self.is_welford:
            return self
        return Fold(self.function, (*self.initial[:3], self.initial[0]))

    @property
    def merging(self) -> "Fold":
        """The fold that combines partial results of this one."""
        function = {"welford": "welford_merge", "mma": "add"}.get(self.function, self.function)
        return Fold(function, self.initial)


@dataclass(frozen=True, eq=False)
class Reduction(Operation):
    """Folds the roots of type Reduction. Several folds share their loops and synchronisation.

    The outputs are siblings. The roots are the axes of the operands, which all have that rank and
    broadcast to them. Each initial value must be an identity, as every partial result starts there.
    """

    folds: tuple[Fold, ...]

    def placement(self, producer: Tensor) -> Placement:
        return tuple(range(len(producer.extents)))

    def parts(self) -> Iterator[tuple[Fold, slice, slice]]:
        """Each fold, with its share of the operands and of the outputs."""
        read = written = 0
        for fold in self.folds:
            reads, writes = fold.arity
            yield fold, slice(read, read + reads), slice(written, written + writes)
            read, written = read + reads, written + writes

    def partials(self) -> Iterator[tuple[int, str]]:
        """For each result of a first stage, the output that it is like and a suffix to its name."""
        for fold, _, kept in self.parts():
            yield from ((position, "") for position in range(kept.start, kept.stop))
            if fold.partial.arity != fold.arity:
                yield kept.start, "_residue"

    def stages(self, whole: Operation, partials: tuple[Tensor, ...]) -> list[Operation]:
        """The operation whose core this is, as one that gives partials and one that merges them."""
        folds = tuple(fold.partial for fold in self.folds)
        first: Operation = replace(self, outputs=partials, folds=folds)
        if isinstance(whole, Composite):
            first = replace(whole, outputs=partials, body=(*whole.body[:-1], first))
        return [first, Reduction(whole.outputs, partials, tuple(f.merging for f in self.folds))]
