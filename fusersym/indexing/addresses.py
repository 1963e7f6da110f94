"""From an element's coordinates to its place in memory."""

from collections.abc import Iterable

from sympy import Add, S

from fusersym.analysis import ContigIDs
from fusersym.analysis.promoted import Stretch
from fusersym.indexing.sites import Element, Indices, Site
from fusersym.ir import Fusion, IterDomain, Merge, Transform
from fusersym.ir.offsets import OffsetSplit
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
    strides = fusion.strides(tensor)
    stored = [k for k in tensor.domain.allocation or range(tensor.ndim) if strides[k] != 0]
    flags = [not fusion.is_input(tensor) or tensor.domain.contiguity[k] for k in stored]
    axes = [axis if element.axes.count(axis) == 1 else None for axis in element.axes]
    runs = ContigIDs(site.domain, [axes[k] for k in stored], flags).runs
    return {merged: [axes.index(axis) for axis in run] for merged, run in runs.items()}


class Lookup:
    """Finds the iteration of the writer's loops that made an element, in the reader's variables.

    The coordinates are pushed forwards through the writer's DAG. If the writer splits an axis by
    4, coordinate ``c`` was made in iteration ``(c // 4, c % 4)``. But if the reader splits it by 4
    too, those are just the indices of the reader's two axes. So for as long as the two DAGs match,
    each axis is mapped to the reader's, and takes that one's index without a division.
    """

    def __init__(self, writer: Site, element: Element, reader: Site) -> None:
        self.writer, self.reader = writer, reader
        self.index: Indices = dict.fromkeys(writer.domain.axes, S.Zero)
        #: For an axis, the reader's axis that it is, and how far the writer has stretched it since.
        self.map: dict[IterDomain, tuple[IterDomain, Stretch]] = {}
        for axis, index, image in zip(
            writer.domain.shown, element.coordinates, element.axes, strict=True
        ):
            self.index[axis] = index
            if image is not None and not axis.is_trivial:
                self.map[axis] = image, Stretch()
        tiled = [s for x in writer.promoted.tiles.values() if (s := x.get(reader.tensor))]
        known = [image for image, _ in self.map.values()] + [split.source for split in tiled]
        #: The reader's axes that have something of the writer's in them.
        self._present = reader.domain.downstream(known)

    def leaves(self) -> tuple[Expr, ...]:
        writer, domain = self.writer, self.writer.domain
        for step in domain.transforms:
            if step not in domain.frozen:
                self._push(step)
        for leaf in domain.leaves:
            self._image(leaf)
        shared = {*writer.loops} & {*self.reader.loops}
        own = zip(domain.leaves, writer.loops, writer.leaves, strict=True)
        return tuple(index if loop in shared else self.index[leaf] for leaf, loop, index in own)

    def _push(self, step: Transform) -> None:
        promoted, images = self.writer.promoted, tuple(map(self._image, step.inputs))
        self.index.update(
            zip(step.outputs, step.forward(*(self.index[a] for a in step.inputs)), strict=True)
        )
        if isinstance(step, Merge) and any(axis in promoted.virtual for axis in step.inputs):
            kept = step.inner if step.outer in promoted.virtual else step.outer
            if kept in self.map:
                image, stretch = self.map[kept]
                self.map[step.fused] = image, stretch.through(step, kept)
            return
        other = self.reader.domain.use(images[0]) if images[0] else None
        if other and other.inputs == images and self._same(step, other):
            self._adopt(step.outputs, other.outputs)
        elif isinstance(step, OffsetSplit) and (
            tile := promoted.tiles.get(step, {}).get(self.reader.tensor)
        ):
            # With a halo an element is in several tiles. The reader's own is the one at hand.
            self._adopt([step.outer], [tile.outer])
            start = self.index[step.outer] * step.stride + step.origin
            self.index[step.inner] = self.index[step.source] - start

    def _same(self, step: Transform, other: Transform) -> bool:
        """A split that follows its consumers' tiles may have another number of them."""
        follows = step in self.writer.promoted.tiles or other in self.reader.promoted.tiles
        alike = step.outputs[0].extent == other.outputs[0].extent or not follows
        return step.signature == other.signature and alike

    def _adopt(self, axes: Iterable[IterDomain], images: Iterable[IterDomain]) -> None:
        for axis, image in zip(axes, images, strict=True):
            self.map[axis], self.index[axis] = (image, Stretch()), self.reader.index[image]

    def _image(self, axis: IterDomain) -> IterDomain | None:
        """The reader's axis that has the same index, if any. The axis then takes that index.

        Say the writer has ``N`` merged with a virtual ``M``. Then follow the reader's ``N`` through
        its merges with axes that the writer lacks, until those have added ``M`` as well.
        """
        if axis not in self.map:
            return None
        (image, wanted), stretch = self.map[axis], Stretch()
        while stretch != wanted:
            step = self.reader.domain.use(image)
            if not isinstance(step, Merge) or self._present.issuperset(step.inputs):
                return None
            image, stretch = step.fused, stretch.through(step, image)
        self.index[axis] = self.reader.index[image]
        return image
