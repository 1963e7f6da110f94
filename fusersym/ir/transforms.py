"""The steps that turn a tensor's axes into its loops.

A transform is a change of coordinates. ``backward`` gives the indices of its inputs from those
of its outputs, and ``forward`` is the inverse. Every analysis is written against this interface.
"""

from abc import ABC, abstractmethod
from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Self

from sympy import S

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
    """``source = outer * extent(inner) + inner``. The factor is one of the two extents.

    A partial split leaves out the first ``start`` and the last ``stop`` positions. Promotion may
    widen the inner axis by a halo of ``before`` and ``after``, so that the tiles overlap.
    A misaligned vector makes the tiles start ``skew`` positions early, which is at most ``slack``.
    """

    source: IterDomain
    outer: IterDomain
    inner: IterDomain
    factor: Expr
    factor_is_inner: bool
    start: int = 0
    stop: int = 0
    before: Expr = S.Zero
    after: Expr = S.Zero
    skew: Expr = S.Zero
    slack: int = 0

    @classmethod
    def of(
        cls, source: IterDomain, factor: Expr, *, inner: bool = True, start: int = 0, stop: int = 0
    ) -> Self:
        expanded = None if source.expanded is None else CeilDiv(source.expanded, factor)
        rest = IterDomain(CeilDiv(source.extent - start - stop, factor), source.type, expanded)
        part = IterDomain(factor, source.type)
        return cls(source, *((rest, part) if inner else (part, rest)), factor, inner, start, stop)

    def skewed(self, skew: Expr, slack: int) -> Self:
        """The same inner split, with enough tiles to start up to ``slack`` positions early."""
        count = CeilDiv(self.source.extent - self.start - self.stop + slack, self.factor)
        return replace(self, outer=replace(self.outer, extent=count), skew=skew, slack=slack)

    @property
    def stride(self) -> Expr:
        """How far one tile is from the next."""
        return self.inner.extent - self.before - self.after

    @property
    def origin(self) -> Expr:
        """Where the first tile starts."""
        return self.start - self.before - self.skew

    @property
    def inputs(self) -> Axes:
        return (self.source,)

    @property
    def outputs(self) -> Axes:
        return (self.outer, self.inner)

    @property
    def signature(self) -> Hashable:
        offsets = self.start, self.stop, self.before, self.after, self.skew, self.slack
        return ("split", self.factor, self.factor_is_inner, *offsets)

    def replay(self, *inputs: IterDomain) -> "Split":
        [source] = inputs
        if source.extent != self.source.extent or source.expanded != self.source.expanded:
            offsets = {"start": self.start, "stop": self.stop}
            split = Split.of(source, self.factor, inner=self.factor_is_inner, **offsets)
            return split.skewed(self.skew, self.slack) if self.slack else split
        # A reshape knows its extents exactly, and a replay should not round them up again.
        outer, inner = (replace(axis, type=source.type) for axis in self.outputs)
        return replace(self, source=source, outer=outer, inner=inner)

    def trimmed(self, start: int, stop: int) -> "Split":
        """The same split, leaving out other positions."""
        if (start, stop) == (self.start, self.stop):
            return self
        return Split.of(
            self.source, self.factor, inner=self.factor_is_inner, start=start, stop=stop
        )

    def backward(self, *outputs: Expr) -> tuple[Expr, ...]:
        outer, inner = outputs
        return (outer * self.stride + inner + self.origin,)

    def forward(self, *inputs: Expr) -> tuple[Expr, ...]:
        offset = inputs[0] - self.start + self.skew
        return Div(offset, self.stride), Mod(offset, self.stride) + self.before

    def __repr__(self) -> str:
        kind = "split" if self.factor_is_inner else "outer split"
        kind = f"partial {kind}" if self.start or self.stop else kind
        return f"{kind} {self.source} by {formula(self.factor)} -> {self.outer}, {self.inner}"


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
