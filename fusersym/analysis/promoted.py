"""The DAG of the loops that a tensor really runs, which is the one that indexing walks."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from sympy import S

from fusersym.analysis.replay import Rebuild
from fusersym.analysis.roots import AxisMap, inverse
from fusersym.ir import Axes, IterDomain, Merge, Split, Swizzle, Tensor, TensorDomain, Transform
from fusersym.ir.offsets import Halo, OffsetSplit, Trim
from fusersym.symbolic import Expr


class Stretch(NamedTuple):
    """The extents of the axes that a loop merges outside and inside one axis.

    A loop over ``[M, N, K]``, merged, stretches the axis ``N`` by ``M`` outside and ``K`` inside.
    """

    outer: Expr = S.One
    inner: Expr = S.One

    def times(self, other: "Stretch") -> "Stretch":
        return Stretch(self.outer * other.outer, self.inner * other.inner)

    def over(self, other: "Stretch") -> "Stretch":
        return Stretch(self.outer / other.outer, self.inner / other.inner)

    def covers(self, other: "Stretch") -> bool:
        return self == other or all(x.as_numer_denom()[1] == 1 for x in self.over(other))

    def through(self, merge: Merge, kept: IterDomain) -> "Stretch":
        """This, and what a merge puts beside its input ``kept``."""
        is_outer = kept is merge.outer
        more = Stretch(inner=merge.inner.extent) if is_outer else Stretch(merge.outer.extent)
        return self.times(more)


class Tiling(NamedTuple):
    """How a split must change: what it leaves out, its halo, and how many tiles it has.

    ``readers`` has the matching split of each consumer that asked for that.
    """

    trim: Trim
    halo: Halo = Halo()
    number: Expr | None = None
    readers: Mapping[Tensor, Split] = {}


@dataclass(frozen=True)
class Promoted:
    """A tensor's DAG without broadcasts and swizzles, and with stretches and halos.

    ``domain.leaves`` keeps one entry for each loop. Where the tensor has nothing real, that entry
    is a broadcast that no transform touches.
    """

    domain: TensorDomain
    #: The tensor's own roots.
    roots: Axes
    #: Each swizzle, with the axes that it marks.
    swizzles: tuple[tuple[Swizzle, IterDomain, IterDomain], ...] = ()
    #: The roots that stretches added. The tensor's values do not depend on them.
    virtual: Axes = ()
    #: From each axis, as its next transform or loop sees it, to what it was before it widened.
    origin: AxisMap = field(default_factory=dict)
    #: For each split whose tiles follow the consumers', their matching splits.
    tiles: Mapping[OffsetSplit, Mapping[Tensor, Split]] = field(default_factory=dict)


def without_broadcasts(domain: TensorDomain) -> Promoted:
    """A merge with a broadcast leaves the other input as it is, and a swizzle leaves both."""
    real = {axis: axis for axis in domain.root if not axis.is_broadcast}
    if len(real) == len(domain.root) and not domain.swizzles:
        return Promoted(domain, domain.root)

    def keep_frozen(old: Split, new: Split) -> Split:
        """Consumers see the outputs of a frozen split, so those must stay as they are."""
        return replace(old, source=new.source) if old in domain.frozen else new

    rebuild = Rebuild(domain, real, keep_frozen, copy_swizzles=False)
    bare, image = rebuild.domain, rebuild.map
    leaves = tuple(IterDomain.of_size(S.One) if x.is_broadcast else x for x in bare.leaves)
    unused = (axis for axis in (*bare.logical, *leaves) if axis.is_broadcast)
    root = tuple(dict.fromkeys([*domain.root, *unused]))
    swizzles = tuple((s, image[s.inputs[0]], image[s.inputs[1]]) for s in domain.swizzles)
    return Promoted(replace(bare, root=root, leaves=leaves), domain.root, swizzles)


def widened(
    bare: Promoted, stretches: Mapping[IterDomain, Stretch], tilings: Mapping[Split, Tiling]
) -> Promoted:
    """Merge virtual axes around some axes, and give some splits other tiles."""
    if not stretches and not tilings:
        return bare
    virtual: list[IterDomain] = []
    tiles: dict[OffsetSplit, Mapping[Tensor, Split]] = {}

    def retile(old: Split, new: Split) -> Split:
        if (tiling := tilings.get(old)) is None:
            return new
        new = OffsetSplit.like(new).trimmed(tiling.trim).widened(tiling.halo)
        new = replace(new, outer=replace(new.outer, extent=tiling.number or new.outer.extent))
        tiles[new] = tiling.readers
        return new

    def stretch(old: IterDomain, axis: IterDomain) -> list[Transform]:
        merges: list[Transform] = []
        outer, inner = stretches.get(old, Stretch())
        for extent, outside in ((inner, False), (outer, True)):
            if extent != 1:
                virtual.append(extra := IterDomain(extent, axis.type))
                merges.append(Merge.of(extra, axis) if outside else Merge.of(axis, extra))
                [axis] = merges[-1].outputs
        return merges

    old = bare.domain
    rebuild = Rebuild(old, {axis: axis for axis in old.root}, retile, stretch)
    domain = replace(rebuild.domain, root=(*old.root, *virtual), logical=old.logical)
    swizzles = tuple((s, rebuild.map[x], rebuild.map[y]) for s, x, y in bare.swizzles)
    return Promoted(domain, bare.roots, swizzles, tuple(virtual), inverse(rebuild.map), tiles)
