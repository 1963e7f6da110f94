"""Splits whose tiles do not simply lie end to end from position 0."""

from collections.abc import Hashable
from dataclasses import dataclass, replace

from sympy import S

from fusersym.ir.axis import IterDomain
from fusersym.ir.transforms import Split
from fusersym.symbolic import CeilDiv, Div, Expr, Mod


@dataclass(frozen=True)
class Trim:
    """A partial split leaves out the first ``start`` and the last ``stop`` positions."""

    start: int = 0
    stop: int = 0


@dataclass(frozen=True)
class Halo:
    """The positions on each side of a tile that it shares with its neighbours, for a stencil."""

    before: Expr = S.Zero
    after: Expr = S.Zero


@dataclass(frozen=True)
class Skew:
    """To align vectors, the tiles start ``by`` positions early, which is ``most`` at most."""

    by: Expr = S.Zero
    most: int = 0


@dataclass(frozen=True, eq=False, repr=False)
class OffsetSplit(Split):
    """``source = outer * stride + inner + origin``."""

    trim: Trim = Trim()
    halo: Halo = Halo()
    skew: Skew = Skew()

    @staticmethod
    def like(split: Split) -> "OffsetSplit":
        """Any split as one of these. A plain one has offsets of 0."""
        return split if isinstance(split, OffsetSplit) else OffsetSplit(**vars(split))

    def trimmed(self, trim: Trim) -> "OffsetSplit":
        """The same split, leaving out other positions."""
        if trim == self.trim:
            return self
        rest = replace(self.source, extent=self.source.extent - trim.start - trim.stop)
        outer, inner = Split.of(rest, self.factor, inner=self.factor_is_inner).outputs
        return OffsetSplit(self.source, outer, inner, self.factor_is_inner, trim)

    def widened(self, halo: Halo) -> "OffsetSplit":
        inner = replace(self.inner, extent=self.stride + halo.before + halo.after)
        return replace(self, inner=inner, halo=halo)

    def skewed(self, skew: Skew) -> "OffsetSplit":
        """The same inner split, with enough tiles to start that much earlier."""
        length = self.source.extent - self.trim.start - self.trim.stop + skew.most
        outer = replace(self.outer, extent=CeilDiv(length, self.factor))
        return replace(self, outer=outer, skew=skew)

    @property
    def stride(self) -> Expr:
        return self.inner.extent - self.halo.before - self.halo.after

    @property
    def origin(self) -> Expr:
        """Where the first tile starts."""
        return self.trim.start - self.halo.before - self.skew.by

    @property
    def kind(self) -> str:
        return "partial " * (self.trim != Trim()) + super().kind

    @property
    def signature(self) -> Hashable:
        offsets = {self.trim, self.halo, self.skew} - {Trim(), Halo(), Skew()}
        return (super().signature, frozenset(offsets)) if offsets else super().signature

    def replay(self, *inputs: IterDomain) -> Split:
        split = super().replay(*inputs)
        if isinstance(split, OffsetSplit):  # The extent is the same, so all was copied.
            return split
        trimmed = OffsetSplit.like(split).trimmed(self.trim)
        return trimmed.skewed(self.skew) if self.skew.most else trimmed

    def backward(self, *outputs: Expr) -> tuple[Expr, ...]:
        outer, inner = outputs
        return (outer * self.stride + inner + self.origin,)

    def forward(self, *inputs: Expr) -> tuple[Expr, ...]:
        """A position in a halo is in two tiles. This gives the one that owns it."""
        offset = inputs[0] - self.origin - self.halo.before
        return Div(offset, self.stride), Mod(offset, self.stride) + self.halo.before
