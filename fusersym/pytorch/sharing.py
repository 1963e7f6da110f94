"""Calls in which an input that is written shares memory with another.

A functional graph reads all its inputs as they were, and writes them last. Torch looks for overlaps
only in the call that it traces. If it finds some, it merges those inputs into one, and can then
rebuild their views from the wrong offsets. So such calls run the user's own graph instead, which
has each write in its turn.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch.fx import GraphModule

from fusersym.ir.layout import Layout, overlap
from fusersym.pytorch.nodes import written_afterwards


class Sharing:
    """What the passes of a user's graph take for granted about the memory of its inputs."""

    def __init__(self, inputs: Sequence[Any]) -> None:
        self._slots = [k for k, x in enumerate(inputs) if _has_memory(x)]
        self._written: set[int | None] = set()
        self.needs_eager = False

    def note(self, module: GraphModule, written: Sequence[int]) -> None:
        """A pass has ``written`` some inputs itself, and gives torch new values for others."""
        given = [x.meta.get("desc") for x in module.graph.find_nodes(op="placeholder")]
        self.needs_eager |= any(hasattr(x, "base_of") for x in given)
        inside, outside = (given[k] for k in written), written_afterwards(module.graph)
        self._written.update(getattr(x, "idx", None) for x in (*inside, *outside))

    def guarded(self, compiled: Callable[..., Any], module: GraphModule) -> Callable[..., Any]:
        if self.needs_eager:
            return module.forward
        if self._written.isdisjoint(self._slots):
            return compiled
        return lambda *values: (compiled if self._are_apart(values) else module)(*values)

    def _are_apart(self, values: Sequence[Any]) -> bool:
        tensors = [values[k] for k in self._slots]
        # A storage that can be resized owns its memory. Any other may have part of another's.
        storages = {x.untyped_storage() for x in tensors}
        is_apart = len(storages) == len(tensors) and all(x.resizable() for x in storages)
        return is_apart or not meet(tensors, [k in self._written for k in self._slots])


def _has_memory(x: Any) -> bool:
    is_plain = type(x) in (torch.Tensor, torch.nn.Parameter)
    return is_plain and x.layout == torch.strided and not x.is_nested and torch._C._has_storage(x)


def meet(tensors: Sequence[Any], writes: Sequence[bool]) -> bool:
    """Whether one that is written overlaps another. Only neighbours in memory are compared."""
    places = sorted(zip(map(_place, tensors), writes, strict=True), key=lambda x: x[0][0])
    reaching: list[tuple[tuple[int, Layout], bool]] = []
    for place, is_written in places:
        reaching = [x for x in reaching if x[0][0] + x[0][1].span.stop > place[0]]
        if any((is_written or theirs) and overlap(place, other) for other, theirs in reaching):
            return True
        reaching.append((place, is_written))
    return False


def _place(x: Any) -> tuple[int, Layout]:
    return x.data_ptr(), Layout(np.dtype(f"V{x.element_size()}"), tuple(x.shape), x.stride())
