"""The index of every axis of a tensor, at the place where it is computed."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import NamedTuple

from sympy import S, true

from fusersym.analysis.loops import Loop
from fusersym.analysis.promoted import Promoted
from fusersym.ir import Axes, IterDomain, ParallelType, Tensor, TensorDomain
from fusersym.symbolic import Condition, Context, Expr

Indices = dict[IterDomain, Expr]


def backward(domain: TensorDomain, known: Mapping[IterDomain, Expr]) -> Indices:
    """Walk a DAG from its leaves to its roots. A broadcast axis has index 0."""
    index = dict.fromkeys(domain.root, S.Zero) | dict(known)
    for step in reversed(domain.transforms):
        inputs = step.backward(*(index[axis] for axis in step.outputs))
        index.update(zip(step.inputs, inputs, strict=True))
    return index


@dataclass(frozen=True)
class Element:
    """One element of a tensor, as a site sees it.

    For each axis there is a coordinate, and the site's axis with that index, if any. Where
    ``valid`` fails, the element may not exist, and counts as zero.
    """

    tensor: Tensor
    coordinates: tuple[Expr, ...]
    axes: tuple[IterDomain | None, ...]
    valid: Condition = true


class LoadedIndex(NamedTuple):
    """A variable in ``range(extent)`` that is read from memory. If it ``wraps``, -1 is last."""

    element: Element
    extent: Expr
    wraps: bool

    @property
    def position(self) -> Expr:
        """The element's row-major number. Iterations that agree in it have the same value."""
        pairs = zip(self.element.coordinates, self.element.tensor.extents, strict=True)
        return reduce(lambda number, pair: number * pair[1] + pair[0], pairs, S.Zero)


@dataclass(frozen=True, eq=False)
class Site:
    """A computed tensor, or several siblings, inside its loops.

    ``leaves`` has the index of each leaf: the loop's variable, unless a loop swizzle permutes it.
    ``context`` knows the ranges of the variables. ``guard`` is a user's own test of the ranges.
    """

    tensor: Tensor
    promoted: Promoted
    loops: tuple[Loop, ...]
    variables: tuple[Expr, ...]
    leaves: tuple[Expr, ...]
    context: Context
    guard: Condition | None = None

    @property
    def domain(self) -> TensorDomain:
        return self.promoted.domain

    @property
    def roots(self) -> Axes:
        return self.promoted.roots

    @cached_property
    def index(self) -> Indices:
        leaves = zip(self.domain.leaves, self.leaves, strict=True)
        return backward(self.domain, {leaf: i for leaf, i in leaves if not leaf.is_broadcast})

    @cached_property
    def folded(self) -> tuple[int, ...]:
        """The positions of the loops that a reduction folds."""
        return tuple(k for k, leaf in enumerate(self.domain.leaves) if leaf.is_reduction)

    @cached_property
    def fold_depth(self) -> int:
        """Inside how many loops a reduction starts. One instruction runs all its Mma loops."""
        whole = (k for k, loop in enumerate(self.loops) if loop.parallel is ParallelType.Mma)
        return min((*self.folded, *whole), default=len(self.loops))

    def element(self, axes: Iterable[IterDomain]) -> Element:
        """The element that is being computed, by its root or its logical axes."""
        axes = tuple(axes)
        return Element(self.tensor, tuple(self.index[axis] for axis in axes), axes)
