"""From an element's coordinates to its place in memory."""

from collections.abc import Iterable

from sympy import Add, S

from fusersym.analysis import ContigIDs
from fusersym.analysis.widening import NONE, Padding, absorbed
from fusersym.indexing.sites import Element, Indices, Site
from fusersym.ir import Fusion, IterDomain, Merge, Split, Transform
from fusersym.symbolic import Expr


def global_address(fusion: Fusion, element: Element, site: Site) -> Expr:
    """Coordinates times strides. A contiguous merge stands in for all the axes in it."""
    coordinates = list(element.coordinates)
    for merged, run in contiguous_runs(fusion, element, site).items():
        for k in run:
            coordinates[k] = site.index[merged] if k == run[-1] else 0
    pairs = zip(coordinates, fusion.strides(element.tensor), strict=True)
    return Add(*(coordinate * stride for coordinate, stride in pairs))


def contiguous_runs(fusion: Fusion, element: Element, site: Site) -> dict[IterDomain, list[int]]:
    """Each merge of the site that walks the element's memory, with the axes that it covers."""
    tensor = element.tensor
    stored = [k for k, stride in enumerate(fusion.strides(tensor)) if stride != 0]
    flags = [not fusion.is_input(tensor) or tensor.domain.contiguity[k] for k in stored]
    axes = [axis if element.axes.count(axis) == 1 else None for axis in element.axes]
    runs = ContigIDs(site.domain, [axes[k] for k in stored], flags).runs
    return {merged: [axes.index(axis) for axis in run] for merged, run in runs.items()}


class Lookup:
    """Finds the iteration of the writer's loops that made an element, in the reader's variables.

    The coordinates are pushed forwards through the writer's DAG. For as long as the reader's DAG
    does the same, each axis has a *twin* there, whose index needs no division.
    """

    def __init__(self, writer: Site, element: Element, reader: Site) -> None:
        self.writer, self.reader = writer, reader
        self.index: Indices = dict.fromkeys(writer.domain.axes, S.Zero)
        #: For an axis, the reader's axis with its index but for some padding, and that padding.
        self.twins: dict[IterDomain, tuple[IterDomain, Padding]] = {}
        for axis, index, twin in zip(
            writer.domain.shown, element.coordinates, element.axes, strict=True
        ):
            self.index[axis] = index
            if twin is not None and not axis.is_trivial:
                self.twins[axis] = twin, NONE
        tiled = [s for x in writer.promoted.tiles.values() if (s := x.get(reader.tensor))]
        known = [twin for twin, _ in self.twins.values()] + [split.source for split in tiled]
        self.relevant = reader.domain.downstream(known)

    def leaves(self) -> tuple[Expr, ...]:
        writer, domain = self.writer, self.writer.domain
        for step in domain.transforms:
            if step not in domain.frozen:
                self._push(step)
        for leaf in domain.leaves:
            self._twin(leaf)
        shared = {*writer.loops} & {*self.reader.loops}
        own = zip(domain.leaves, writer.loops, writer.leaves, strict=True)
        return tuple(index if loop in shared else self.index[leaf] for leaf, loop, index in own)

    def _push(self, step: Transform) -> None:
        promoted, found = self.writer.promoted, tuple(map(self._twin, step.inputs))
        self.index.update(
            zip(step.outputs, step.forward(*(self.index[a] for a in step.inputs)), strict=True)
        )
        if isinstance(step, Merge) and any(axis in promoted.virtual for axis in step.inputs):
            kept = step.inner if step.outer in promoted.virtual else step.outer
            if kept in self.twins:
                twin, padding = self.twins[kept]
                self.twins[step.fused] = twin, padding.times(absorbed(step, kept))
            return
        other = self.reader.domain.use(found[0]) if found[0] else None
        if other and other.inputs == found and self._same(step, other):
            self._adopt(step.outputs, other.outputs)
        elif isinstance(step, Split) and (
            tile := promoted.tiles.get(step, {}).get(self.reader.tensor)
        ):
            # With a halo an element is in several tiles. The reader's own is the one at hand.
            self._adopt([step.outer], [tile.outer])
            start = self.index[step.outer] * step.stride + step.origin
            self.index[step.inner] = self.index[step.source] - start

    def _same(self, step: Transform, other: Transform) -> bool:
        follows = step in self.writer.promoted.tiles or other in self.reader.promoted.tiles
        alike = step.outputs[0].extent == other.outputs[0].extent or not follows
        return step.signature == other.signature and alike

    def _adopt(self, axes: Iterable[IterDomain], twins: Iterable[IterDomain]) -> None:
        for axis, twin in zip(axes, twins, strict=True):
            self.twins[axis], self.index[axis] = (twin, NONE), self.reader.index[twin]

    def _twin(self, axis: IterDomain) -> IterDomain | None:
        """Climb the reader's merges with axes that the writer lacks, up to the writer's padding."""
        if axis not in self.twins:
            return None
        (twin, wanted), padding = self.twins[axis], NONE
        while padding != wanted:
            step = self.reader.domain.use(twin)
            if not isinstance(step, Merge) or self.relevant.issuperset(step.inputs):
                return None
            twin, padding = step.fused, padding.times(absorbed(step, twin))
        self.index[axis] = self.reader.index[twin]
        return twin
