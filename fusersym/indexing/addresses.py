"""From an element's coordinates to its offset in memory."""

from dataclasses import dataclass
from functools import cached_property

from sympy import Add, Mul, S

from fusersym.analysis import ContigIDs
from fusersym.analysis.promotion import NONE, absorbed
from fusersym.indexing.sites import Element, Indices, Site
from fusersym.ir import Fusion, IterDomain, MemoryType, Merge, ParallelType
from fusersym.symbolic import Expr


def global_address(fusion: Fusion, element: Element, site: Site) -> Expr:
    """Coordinates times strides. A contiguous merge stands in for all the axes in it."""
    tensor = element.tensor
    strides = fusion.strides(tensor)
    stored = [k for k, stride in enumerate(strides) if stride != 0]
    flags = [not fusion.is_input(tensor) or tensor.domain.contiguity[k] for k in stored]
    coordinates = list(element.coordinates)
    for merged, run in ContigIDs(
        site.domain, [element.axes[k] for k in stored], flags
    ).runs.items():
        for axis in run:
            coordinates[element.axes.index(axis)] = site.index[merged] if axis is run[-1] else 0
    return Add(*(coordinates[k] * strides[k] for k in stored))


@dataclass(frozen=True, eq=False)
class Storage:
    """A local or shared buffer: row-major over the loops that it spans.

    It is allocated inside the first ``depth`` loops of ``site``, and spans the others. No buffer
    spans blocks. A shared one spans threads, wherever their loops are, and a local one never does.
    """

    site: Site
    memory: MemoryType
    depth: int

    @cached_property
    def spanned(self) -> tuple[int, ...]:
        """The positions of the leaves that take up space."""
        return tuple(
            k
            for k, (leaf, loop) in enumerate(self._leaves)
            if not leaf.is_broadcast and self._spans(k, loop)
        )

    @cached_property
    def private(self) -> tuple[int, ...]:
        """The positions of the leaves along which each block or thread has its own elements."""
        return tuple(
            k
            for k, (leaf, kind) in enumerate(self._leaves)
            if kind.is_hardware and not leaf.is_broadcast and k not in self.spanned
        )

    @property
    def size(self) -> Expr:
        return Mul(*(self.site.domain.leaves[k].extent for k in self.spanned))

    def address(self, leaves: tuple[Expr, ...]) -> Expr:
        """The offset of the element with these leaf indices."""
        offset = S.Zero
        for k in self.spanned:
            offset = offset * self.site.domain.leaves[k].extent + leaves[k]
        return offset

    @property
    def _leaves(self) -> list[tuple[IterDomain, ParallelType]]:
        kinds = (loop.parallel for loop in self.site.loops)
        return list(zip(self.site.domain.leaves, kinds, strict=True))

    def _spans(self, position: int, kind: ParallelType) -> bool:
        if kind.is_hardware:
            return kind.is_thread and self.memory is MemoryType.Shared
        return position >= self.depth


def leaf_indices(writer: Site, element: Element, reader: Site) -> tuple[Expr, ...]:
    """The iteration of the writer's loops that made an element, in the reader's variables.

    The coordinates are pushed forwards through the writer's DAG. For as long as the reader's DAG
    does the same, each axis has a *twin* there, whose index needs no division.
    """
    ours, theirs = writer.domain, reader.domain
    index: Indices = dict.fromkeys(ours.root, S.Zero)
    index.update(zip(ours.logical, element.coordinates, strict=True))
    pairs = zip(ours.logical, element.axes, strict=True)
    twins = {axis: (twin, NONE) for axis, twin in pairs if twin and not axis.is_broadcast}
    relevant = theirs.downstream(twin for twin, _ in twins.values())
    virtual = set(writer.promoted.virtual)

    def twin_of(axis: IterDomain) -> IterDomain | None:
        """Climb the reader's merges with axes that the writer lacks, up to the writer's padding."""
        if axis not in twins:
            return None
        (twin, wanted), padding = twins[axis], NONE
        while padding != wanted:
            step = theirs.use(twin)
            if not isinstance(step, Merge) or relevant.issuperset(step.inputs):
                return None
            twin, padding = step.fused, padding.times(absorbed(step, twin))
        index[axis] = reader.index[twin]
        return twin

    for step in ours.transforms:
        if step in ours.frozen:
            continue
        if isinstance(step, Merge) and not virtual.isdisjoint(step.inputs):
            kept = step.inner if step.outer in virtual else step.outer
            if kept in twins:
                twins[step.fused] = twins[kept][0], twins[kept][1].times(absorbed(step, kept))
            other = None
        else:
            found = tuple(map(twin_of, step.inputs))
            other = theirs.use(found[0]) if found[0] else None
            if other and (other.inputs != found or other.signature != step.signature):
                other = None
        if other:
            twins.update(zip(step.outputs, ((axis, NONE) for axis in other.outputs), strict=True))
            outputs = tuple(reader.index[axis] for axis in other.outputs)
        else:
            outputs = step.forward(*(index[axis] for axis in step.inputs))
        index.update(zip(step.outputs, outputs, strict=True))

    for leaf in ours.leaves:
        twin_of(leaf)
    shared = {*writer.loops} & {*reader.loops}
    return tuple(
        variable if loop in shared else index[leaf]
        for leaf, loop, variable in zip(ours.leaves, writer.loops, writer.variables, strict=True)
    )
