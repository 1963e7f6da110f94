"""The two ways in which inlining makes a tensor's loops longer than its axes."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from sympy import S

from fusersym.analysis.roots import AxisMap
from fusersym.analysis.skeleton import Skeleton
from fusersym.ir import Axes, IterDomain, Merge, Split, Swizzle, Tensor, TensorDomain, Transform
from fusersym.symbolic import Expr


class Padding(NamedTuple):
    """The extents of the virtual axes outside and inside an axis."""

    outer: Expr = S.One
    inner: Expr = S.One

    def times(self, other: "Padding") -> "Padding":
        return Padding(self.outer * other.outer, self.inner * other.inner)

    def over(self, other: "Padding") -> "Padding":
        return Padding(self.outer / other.outer, self.inner / other.inner)

    def covers(self, other: "Padding") -> bool:
        return self == other or all(x.as_numer_denom()[1] == 1 for x in self.over(other))


NONE = Padding()


def absorbed(merge: Merge, kept: IterDomain) -> Padding:
    """The padding that a merge puts around one of its inputs."""
    return Padding(inner=merge.inner.extent) if kept is merge.outer else Padding(merge.outer.extent)


class Tiling(NamedTuple):
    """What a split leaves out, its halo and its number of tiles, unless that is the usual one.

    ``readers`` has the matching split of each consumer that set them.
    """

    start: int
    stop: int
    before: Expr = S.Zero
    after: Expr = S.Zero
    number: Expr | None = None
    readers: Mapping[Tensor, Split] = {}


@dataclass(frozen=True)
class Promoted:
    """A skeleton with its paddings and halos: the DAG of the loops that a tensor really runs."""

    domain: TensorDomain
    #: How many of the roots are the tensor's own. They come first.
    rank: int
    #: From each axis, as its next transform or loop sees it, to the skeleton's.
    origin: AxisMap
    swizzles: tuple[tuple[Swizzle, IterDomain, IterDomain], ...]
    #: The roots that padding added. The tensor's values do not depend on them.
    virtual: Axes = ()
    #: For each split whose tiles follow the consumers', their matching splits.
    tiles: Mapping[Transform, Mapping[Tensor, Split]] = field(default_factory=dict)


def widen(
    bare: Skeleton,
    rank: int,
    paddings: Mapping[IterDomain, Padding],
    tilings: Mapping[Transform, Tiling],
) -> Promoted:
    """Merge virtual axes around those of a skeleton, widen its tiles, and rebuild the rest."""
    domain = bare.domain
    if not paddings and not tilings:
        return Promoted(domain, rank, {axis: axis for axis in domain.axes}, bare.swizzles)
    steps: list[Transform] = []
    virtual: list[IterDomain] = []
    tiles: dict[Transform, Mapping[Tensor, Split]] = {}

    def padded(axis: IterDomain, padding: Padding) -> IterDomain:
        for extent, outside in ((padding.inner, False), (padding.outer, True)):
            if extent != 1:
                virtual.append(extra := IterDomain(extent, axis.type))
                steps.append(Merge.of(extra, axis) if outside else Merge.of(axis, extra))
                axis = steps[-1].outputs[0]
        return axis

    image = {axis: padded(axis, paddings.get(axis, NONE)) for axis in domain.root}
    for step in domain.transforms:
        inputs = tuple(image[axis] for axis in step.inputs)
        rebuilt = step if inputs == step.inputs else step.replay(*inputs)
        if isinstance(rebuilt, Split) and (tiling := tilings.get(step)):
            rebuilt = rebuilt.trimmed(tiling.start, tiling.stop)
            outer = replace(rebuilt.outer, extent=tiling.number or rebuilt.outer.extent)
            inner = replace(rebuilt.inner, extent=rebuilt.stride + tiling.before + tiling.after)
            rebuilt = replace(
                rebuilt, outer=outer, inner=inner, before=tiling.before, after=tiling.after
            )
            tiles[rebuilt] = tiling.readers
        steps.append(rebuilt)
        for axis, output in zip(step.outputs, rebuilt.outputs, strict=True):
            image[axis] = padded(output, paddings.get(axis, NONE))
    leaves = tuple(image[leaf] for leaf in domain.leaves)
    return Promoted(
        replace(domain, root=(*domain.root, *virtual), leaves=leaves, transforms=tuple(steps)),
        rank,
        {new: old for old, new in image.items()},
        tuple((swizzle, image[x], image[y]) for swizzle, x, y in bare.swizzles),
        tuple(virtual),
        tiles,
    )
