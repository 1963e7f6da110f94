"""The index of every axis of a tensor, at the place where it is computed."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

from sympy import S

from fusersym.analysis.loops import Loop
from fusersym.analysis.promotion import Promoted
from fusersym.ir import Axes, IterDomain, Tensor, TensorDomain
from fusersym.symbolic import Context, Expr

Indices = dict[IterDomain, Expr]


def backward(domain: TensorDomain, leaves: Mapping[IterDomain, Expr]) -> Indices:
    """Walk a DAG from its leaves to its roots. A broadcast axis has index 0."""
    index = dict.fromkeys(domain.root, S.Zero) | dict(leaves)
    for step in reversed(domain.transforms):
        inputs = step.backward(*(index[axis] for axis in step.outputs))
        index.update(zip(step.inputs, inputs, strict=True))
    return index


@dataclass(frozen=True, eq=False)
class Site:
    """A computed tensor inside its loops. ``context`` knows the ranges of their variables."""

    tensor: Tensor
    promoted: Promoted
    loops: tuple[Loop, ...]
    variables: tuple[Expr, ...]
    context: Context

    @property
    def domain(self) -> TensorDomain:
        return self.promoted.domain

    @cached_property
    def index(self) -> Indices:
        leaves = zip(self.domain.leaves, self.variables, strict=True)
        return backward(self.domain, {leaf: i for leaf, i in leaves if not leaf.is_broadcast})

    def element(self, axes: Iterable[IterDomain]) -> "Element":
        """The element that is being computed, by its root or its logical axes."""
        axes = tuple(axes)
        return Element(self.tensor, tuple(self.index[axis] for axis in axes), axes)

    @property
    def roots(self) -> Axes:
        """The tensor's own roots, which promotion lists first."""
        return self.domain.root[: self.promoted.rank]


@dataclass(frozen=True)
class Element:
    """One element of a tensor, as a site sees it.

    For each logical axis there is a coordinate, and the site's axis with that index, if any.
    """

    tensor: Tensor
    coordinates: tuple[Expr, ...]
    axes: tuple[IterDomain | None, ...]
