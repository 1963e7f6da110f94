"""The steps that turn a tensor's axes into its loops.

A transform is a change of coordinates. ``backward`` gives the indices of its inputs from those
of its outputs, and ``forward`` is the inverse. Every analysis is written against this interface.
"""

from abc import ABC, abstractmethod
from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Self

from fusersym.ir.axis import IterDomain
from fusersym.symbolic import CeilDiv, Div, Expr, Mod, formula

Axes = tuple[IterDomain, ...]


class Transform(ABC):
    """A node of the transform DAG, compared by identity."""

    @property
    @abstractmethod
    def inputs(self) -> Axes: ...

    @property
    @abstractmethod
    def outputs(self) -> Axes: ...

    @property
    @abstractmethod
    def signature(self) -> Hashable:
        """Equal for transforms of the same kind and parameters."""

    @abstractmethod
    def replay(self, *inputs: IterDomain) -> "Transform":
        """The same transform of other axes, with fresh outputs."""

    @abstractmethod
    def backward(self, *outputs: Expr) -> tuple[Expr, ...]: ...

    @abstractmethod
    def forward(self, *inputs: Expr) -> tuple[Expr, ...]: ...


@dataclass(frozen=True, eq=False, repr=False)
class Split(Transform):
    """``source = outer * extent(inner) + inner``. The factor is one of the two extents."""

    source: IterDomain
    outer: IterDomain
    inner: IterDomain
    factor_is_inner: bool

    @staticmethod
    def of(source: IterDomain, factor: Expr, *, inner: bool = True) -> "Split":
        expanded = None if source.expanded is None else CeilDiv(source.expanded, factor)
        rest = IterDomain(CeilDiv(source.extent, factor), source.type, expanded)
        part = IterDomain(factor, source.type)
        return Split(source, *((rest, part) if inner else (part, rest)), inner)

    @property
    def stride(self) -> Expr:
        """How far one tile is from the next."""
        return self.inner.extent

    @property
    def factor(self) -> Expr:
        return self.stride if self.factor_is_inner else self.outer.extent

    @property
    def kind(self) -> str:
        return "split" if self.factor_is_inner else "outer split"

    @property
    def inputs(self) -> Axes:
        return (self.source,)

    @property
    def outputs(self) -> Axes:
        return (self.outer, self.inner)

    @property
    def signature(self) -> Hashable:
        return ("split", self.factor, self.factor_is_inner)

    def replay(self, *inputs: IterDomain) -> "Split":
        [source] = inputs
        if source.extent != self.source.extent or source.expanded != self.source.expanded:
            return Split.of(source, self.factor, inner=self.factor_is_inner)
        # A reshape knows its extents exactly, and a replay should not round them up again.
        outer, inner = (replace(axis, type=source.type) for axis in self.outputs)
        return replace(self, source=source, outer=outer, inner=inner)

    def backward(self, *outputs: Expr) -> tuple[Expr, ...]:
        outer, inner = outputs
        return (outer * self.inner.extent + inner,)

    def forward(self, *inputs: Expr) -> tuple[Expr, ...]:
        return Div(inputs[0], self.inner.extent), Mod(inputs[0], self.inner.extent)

    def __repr__(self) -> str:
        return f"{self.kind} {self.source} by {formula(self.factor)} -> {self.outer}, {self.inner}"


@dataclass(frozen=True, eq=False, repr=False)
class Merge(Transform):
    """``fused = outer * extent(inner) + inner``."""

    outer: IterDomain
    inner: IterDomain
    fused: IterDomain

    @classmethod
    def of(cls, outer: IterDomain, inner: IterDomain) -> Self:
        yields = outer.is_broadcast or (outer.is_trivial and not inner.is_broadcast)
        kind = inner.type if yields else outer.type
        extent, size = outer.extent * inner.extent, outer.size * inner.size
        expanded = size if size != extent and outer.is_broadcast and inner.is_broadcast else None
        return cls(outer, inner, IterDomain(extent, kind, expanded))

    @staticmethod
    def allows(outer: IterDomain, inner: IterDomain) -> bool:
        """A loop either folds or does not, so a real reduction merges only with another."""
        folding = [axis for axis in (outer, inner) if axis.is_reduction]
        return len(folding) != 1 or folding[0].is_trivial

    @property
    def inputs(self) -> Axes:
        return (self.outer, self.inner)

    @property
    def outputs(self) -> Axes:
        return (self.fused,)

    @property
    def signature(self) -> Hashable:
        return ("merge",)

    def replay(self, *inputs: IterDomain) -> "Merge":
        return Merge.of(*inputs)

    def backward(self, *outputs: Expr) -> tuple[Expr, ...]:
        return Div(outputs[0], self.inner.extent), Mod(outputs[0], self.inner.extent)

    def forward(self, *inputs: Expr) -> tuple[Expr, ...]:
        outer, inner = inputs
        return (outer * self.inner.extent + inner,)

    def __repr__(self) -> str:
        return f"merge {self.outer}, {self.inner} -> {self.fused}"
