"""Arguments that overlap in memory. Once one is written, all become views of one flat input."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import networkx as nx
from sympy import Add, Integer

from fusersym.errors import DefinitionError
from fusersym.frontend.ops.trace import Trace
from fusersym.ir import IterDomain, Remap, Source, Tensor, TensorDomain
from fusersym.ir.layout import Layout, overlap
from fusersym.ir.operations import define
from fusersym.ir.remap import coordinates


class Shared(NamedTuple):
    """The arguments in some ``slots``, at ``offsets`` in bytes from their lowest element."""

    slots: tuple[int, ...]
    offsets: tuple[int, ...]
    layouts: tuple[Layout, ...]

    @property
    def flat(self) -> Layout:
        """All the elements from the lowest to the highest."""
        first, size = self.layouts[0], self.layouts[0].dtype.itemsize
        end = max(
            offset + x.span.stop for offset, x in zip(self.offsets, self.layouts, strict=True)
        )
        alignment = min(first.alignment, self.offsets[0] & -self.offsets[0] or first.alignment)
        return Layout(first.dtype, (end // size,), (1,), alignment, first.gpu)


def shared(
    addresses: Sequence[int], layouts: Sequence[Layout], written: Collection[int]
) -> list[Shared]:
    """Each group of arguments that overlap, if one of them is written."""
    spans = sorted(
        (a + x.span.start, a + x.span.stop, k)
        for k, (a, x) in enumerate(zip(addresses, layouts, strict=False))
        if not x.empty
    )
    pairs = []
    for n, (_, end, a) in enumerate(spans):
        for start, _, b in (spans[later] for later in range(n + 1, len(spans))):
            if start >= end:
                break
            pairs += [(a, b)] * overlap((addresses[a], layouts[a]), (addresses[b], layouts[b]))
    groups = []
    for slots in sorted(map(sorted, nx.connected_components(nx.Graph(pairs)))) if pairs else ():
        if any(slot in written for slot in slots):
            lowest = min(addresses[k] + layouts[k].span.start for k in slots)
            slots.sort(key=lambda k: addresses[k] + layouts[k].span.start)
            offsets = tuple(addresses[k] - lowest for k in slots)
            groups.append(Shared(tuple(slots), offsets, tuple(layouts[k] for k in slots)))
    return sorted(groups, key=lambda group: group.slots)


class Sharing:
    """Watches the writes to the arguments of a trace.

    Attributes:
        groups: those that were found, in the order of their inputs, which follow the arguments.
    """

    def __init__(self, trace: Trace, addresses: Sequence[int], layouts: Sequence[Layout]) -> None:
        self._trace, self._layouts, self._count = trace, layouts, len(trace.inputs)
        self._addresses = addresses
        self.arguments = [x for x in trace.inputs if isinstance(x, Tensor)]
        self._slots = {x: slot for slot, x in enumerate(self.arguments)}
        self.groups: list[Shared] = []
        trace.before_write = self._before_write

    def written(self) -> dict[int, Tensor]:
        """The inputs that were written to, by their slots."""
        inputs = (x for x in self._trace.inputs if isinstance(x, Tensor))
        return {k: x for k, x in enumerate(inputs) if x in self._trace.memory.latest}

    def _before_write(self, argument: Tensor) -> None:
        if (slot := self._slots.get(argument)) is None:
            return
        groups = shared(self._addresses, self._layouts, [slot])
        for k in groups[0].slots if groups else [slot]:
            if not self._layouts[k].is_nested:
                raise DefinitionError(
                    f"Some elements of the argument {self.arguments[k].name} are one in memory, so "
                    "a write would change several. Pass a copy of it."
                )
        for group in groups:
            self._join(group)

    def _join(self, group: Shared) -> None:
        trace, size = self._trace, group.flat.dtype.itemsize
        members = [self.arguments[slot] for slot in group.slots]
        if len({x.dtype for x in members}) > 1 or any(offset % size for offset in group.offsets):
            raise DefinitionError(
                f"The arguments {' and '.join(str(x.name) for x in members)} overlap as different "
                "types, and one is written. Pass a copy of one."
            )
        axis = IterDomain.of_size(Integer(group.flat.shape[0]))
        flat = Tensor(TensorDomain.of([axis]), members[0].dtype, trace.unused("memory"), trace)
        trace.inputs.insert(self._count + len(self.groups), flat)
        self.groups.append(group)
        for member, offset, layout in zip(members, group.offsets, group.layouts, strict=True):
            for extent in member.extents:
                trace.value(extent)
            # The input stays, for its sizes. The tensor that the function holds becomes a view.
            position = [x is member for x in trace.inputs].index(True)
            trace.inputs[position] = Tensor(member.domain, member.dtype, member.name, trace)
            member.name, member.domain = (
                None,
                TensorDomain.of(map(IterDomain.of_size, member.extents)),
            )
            steps = zip(coordinates(member.extents), layout.strides, strict=True)
            index = Add(offset // size, *(i * stride for i, stride in steps))
            define(Remap((member,), (flat,), "strided", (Source((index,)),)))
        trace.memory.relink()
