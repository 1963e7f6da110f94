"""What a call does for the arguments that it writes to, before its kernels and after."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np

from fusersym.errors import LaunchError
from fusersym.ir import Fusion
from fusersym.ir.layout import BYTE, Layout, array_at
from fusersym.runtime import gpu
from fusersym.runtime.arguments import Arguments
from fusersym.runtime.libraries import NUMPY
from fusersym.runtime.libraries.base import Library


def written_slots(fusion: Fusion) -> list[int]:
    targets = {*map(fusion.memory_of, fusion.outputs)}
    return [slot for slot, x in enumerate(fusion.input_tensors) if x in targets]


class Writes:
    """``names`` has those arguments by their slots, and ``targets`` the slots that kernels write.

    They differ where arguments overlap. Kernels see copies of the ``moved``.
    """

    def __init__(
        self,
        names: Mapping[int, str],
        targets: Collection[int],
        sources: Sequence[tuple[Library, Layout]],
        moved: Sequence[tuple[int, Layout]],
        device: int | None,
    ) -> None:
        self._arguments = [(slot, name, sources[slot][0]) for slot, name in names.items()]
        self._moved, self._device = [x for x in moved if x[0] in targets], device

    def check(self, arguments: Arguments) -> None:
        originals = arguments.originals
        for slot, name, library in self._arguments:
            if slot >= len(originals):  # It stands for others, which overlap.
                continue
            if cause := library.why_not_writable(originals[slot], arguments.arrays[slot]):
                raise LaunchError(
                    f"The function writes to its argument {name}, but that {cause}. Pass an array "
                    f"that can be written, or begin the function with {name} = {name}.copy()."
                )
            is_copy = library is NUMPY and not np.may_share_memory(
                originals[slot], arguments.arrays[slot]
            )
            others = (x for k, x in enumerate(originals) if k != slot and isinstance(x, np.ndarray))
            if is_copy and any(np.shares_memory(originals[slot], x) for x in others):
                raise LaunchError(
                    f"The argument {name} is written, overlaps another, and is byte-swapped or not "
                    "aligned. Pass a copy of it."
                )

    def copy_back(self, copies: Sequence[int], addresses: Sequence[int], stream: int) -> None:
        """Only the elements, since the gaps between them may belong to another argument."""
        for slot, layout in self._moved:
            source, span = copies[slot], layout.span
            if self._device is not None:
                _memory, start = NUMPY.allocator((len(span),), BYTE, None)(0)
                gpu.download(start, source + span.start, len(span), self._device, stream)
                source = start - span.start
            array_at(addresses[slot], layout)[...] = array_at(source, layout)

    def finish(self, arguments: Arguments) -> None:
        originals = arguments.originals
        for slot, _, library in self._arguments:
            if slot < len(originals):
                library.note_write(originals[slot], arguments.arrays[slot])
