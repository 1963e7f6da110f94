"""Where each local or shared buffer is allocated, and how it is laid out."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property, reduce

from sympy import Mul, S

from fusersym.analysis.loops import Loop
from fusersym.errors import ScheduleError
from fusersym.indexing.sites import Site, backward
from fusersym.ir import (
    IterDomain,
    MemoryType,
    Merge,
    ParallelType,
    Split,
    Swizzle,
    SwizzleMode,
    Tensor,
    TensorDomain,
)
from fusersym.schedule import Schedule
from fusersym.schedule.storage import padding
from fusersym.symbolic import Expr, Mod


@dataclass(frozen=True, eq=False)
class Storage:
    """A local or shared buffer: row-major over the loops that it spans.

    It lives inside the first ``depth`` loops of ``site``, and spans the others. No buffer spans
    blocks or reductions. A shared one spans threads, wherever their loops are, and a local one
    never does. One that is double-buffered along ``pipeline`` has a half for each parity of it.
    ``padding`` has the unused places that follow a loop's own, by the loop's position.
    A compact one is row-major over the axes that those loops were made from instead.
    """

    site: Site
    memory: MemoryType
    depth: int
    swizzles: tuple[tuple[Swizzle, IterDomain, IterDomain], ...] = ()
    pipeline: Loop | None = None
    padding: Mapping[int, int] = field(default_factory=dict)
    is_compact: bool = False

    @cached_property
    def spanned(self) -> tuple[int, ...]:
        """The positions of the leaves that take up space."""
        return tuple(k for k, kind in self._elements.items() if self._spans(k, kind))

    @cached_property
    def private(self) -> tuple[int, ...]:
        """The positions of the leaves along which each block or thread has its own elements."""
        kinds = self._elements.items()
        return tuple(k for k, kind in kinds if kind.is_hardware and k not in self.spanned)

    @property
    def scope(self) -> Loop | None:
        """The loop in whose body the buffer is allocated."""
        depth = self.pipeline.depth if self.pipeline else self.depth
        return self.site.loops[depth - 1] if depth else None

    @property
    def size(self) -> Expr:
        return Mul(2 if self.pipeline else 1, *self.lengths.values())

    @cached_property
    def lengths(self) -> dict[IterDomain, Expr]:
        """How many places each axis of the buffer takes up, the outermost first."""
        domain = self.site.domain
        if not self.is_compact:
            leaves = ((domain.leaves[k], self.padding.get(k, 0)) for k in self.spanned)
            return {leaf: leaf.extent + padding for leaf, padding in leaves}
        inside, kept = {domain.leaves[k] for k in self.spanned}, []
        for step in reversed(domain.transforms):
            is_plain = type(step) in (Split, Merge) and step not in domain.frozen
            if is_plain and inside.issuperset(step.outputs):
                inside.update(step.inputs)
            else:
                kept.append(step)
        order = reduce(TensorDomain.transformed, reversed(kept), TensorDomain.of(domain.root))
        return {axis: axis.extent for axis in order.leaves if axis in inside}

    def address(self, leaves: tuple[Expr, ...]) -> Expr:
        """The offset of the element with these leaf indices."""
        for swizzle, x, y in self.swizzles:
            leaves = self.permuted(leaves, swizzle, x, y)
        offset = Mod(self.site.variables[self.pipeline.depth], 2) if self.pipeline else S.Zero
        index = dict(zip(self.site.domain.leaves, leaves, strict=True))
        index = backward(self.site.domain, index) if self.is_compact else index
        for axis, length in self.lengths.items():
            offset = offset * length + index[axis]
        return offset

    def permuted(
        self, leaves: tuple[Expr, ...], swizzle: Swizzle, x: IterDomain, y: IterDomain
    ) -> tuple[Expr, ...]:
        """Go back to the swizzled axes, permute their indices, and come forwards again."""
        domain = self.site.domain
        index = backward(domain, dict(zip(domain.leaves, leaves, strict=True)))
        index[x], index[y] = swizzle.kind.apply(index[x], index[y], x.extent, y.extent)
        later = domain.downstream([x, y])
        for step in filter(later.__contains__, domain.transforms):
            outputs = step.forward(*(index[axis] for axis in step.inputs))
            index.update(zip(step.outputs, outputs, strict=True))
        return tuple(index[leaf] for leaf in domain.leaves)

    @cached_property
    def _elements(self) -> dict[int, ParallelType]:
        """The loops along which the tensor has different elements."""
        leaves = enumerate(zip(self.site.domain.leaves, self.site.loops, strict=True))
        return {
            k: x.parallel for k, (leaf, x) in leaves if not (leaf.is_broadcast or leaf.is_reduction)
        }

    def _spans(self, position: int, kind: ParallelType) -> bool:
        if kind.is_hardware:
            return kind.is_thread and self.memory is MemoryType.Shared
        return position >= self.depth


def storage_of(
    schedule: Schedule, tensor: Tensor, site: Site, extents: Mapping[Loop, Expr]
) -> Storage:
    """The buffer of a tensor that is read. An output is read from a local copy."""
    memory = MemoryType.Shared if tensor in schedule._in_shared_memory else MemoryType.Local
    pipeline = _pipeline(schedule, site, extents) if tensor in schedule._double_buffered else None
    depth = schedule.position(tensor)
    # Outside an unrolled nest, so that the steps of that nest can overlap.
    for loop in reversed(site.loops[:depth]):
        if loop is pipeline or not (loop.parallel.is_hardware or extents[loop].is_Integer):
            break
        depth = loop.depth if loop.parallel is ParallelType.Unroll else depth
    data = tuple(s for s in site.promoted.swizzles if s[0].mode is SwizzleMode.Data)
    is_compact, name = tensor in schedule._compact, schedule.fusion.names[tensor]
    result = Storage(site, memory, depth, data, pipeline, padding(schedule, tensor), is_compact)
    if is_compact and (memory is MemoryType.Local or site.promoted.swizzles or result.padding):
        raise ScheduleError(
            f"Cannot compact {name}: only a buffer in shared memory, with no swizzle and no "
            f"padding, can be. Use memory({name!r}, 'shared'), and leave those out."
        )
    _check_permutations(result, name)
    for k in sorted({*result.padding} - {*result.spanned}):
        raise ScheduleError(
            f"Cannot pad axis {k} of {name}: its buffer does not span that loop, as it is inlined "
            f"or {site.loops[k].parallel}. Put {name} in shared memory, and inline it outside the "
            "padded axis."
        )
    return result


def _pipeline(schedule: Schedule, site: Site, extents: Mapping[Loop, Expr]) -> Loop | None:
    """The loop that a double buffer runs ahead of; None if that has a single step."""
    fusion, tensor = schedule.fusion, site.tensor
    name, position = fusion.names[tensor], schedule.position(tensor)
    serial = [loop for loop in site.loops[:position] if not loop.parallel.is_hardware]
    loop = next((x for x in reversed(serial) if extents[x] != 1), None)
    inside = [p for p in fusion.producers(tensor) if loop and any(p is t for t in loop.members)]
    if not serial:
        cause = f"it is not inlined in a serial loop. Use inline({name!r}, position) first"
    elif loop and inside:
        cause = (
            f"its producer {fusion.names[inside[0]]} is computed in the loop of axis {loop.depth}, "
            "which it would have to run ahead of. Inline that producer less deeply"
        )
    elif any(len(loop.members) > 1 for loop in site.loops[position:]):
        cause = f"other tensors share its loops from axis {position} on. Inline it that deep too"
    else:
        return loop
    raise ScheduleError(f"Cannot double-buffer {name}: {cause}.")


def _check_permutations(storage: Storage, name: str) -> None:
    """A permutation must stay within what one buffer spans, or wholly outside it."""
    site, domain = storage.site, storage.site.domain
    permuted = domain.downstream(axis for _, *axes in storage.swizzles for axis in axes)
    outside = [k for k in range(len(site.loops)) if k not in storage.spanned]
    private = {site.variables[k] for k in storage.spanned} - {0}
    for k in outside:
        if domain.leaves[k] in permuted or not private.isdisjoint(site.leaves[k].free_symbols):
            raise ScheduleError(
                f"Cannot swizzle axis {k} of {name}: its buffer does not span that loop, as it is "
                f"inlined or {site.loops[k].parallel}. Put {name} in shared memory, and inline it "
                "outside the swizzled axes."
            )
