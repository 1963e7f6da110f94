"""An index out of range on a GPU, reported as torch's own kernels report one.

A fused function waits for its test of the indices, so that it can raise. In a model that would
stop the host from running ahead of the GPU, so the test ends in an assertion on the device.
"""

from collections.abc import Sequence
from typing import Any

import torch

from fusersym.runtime.checks import Checker
from fusersym.runtime.libraries.base import Allocator


class Asserter(Checker):
    def allocator(self, position: int) -> Allocator:
        def allocate(stream: int) -> tuple[Any, int]:
            cell = torch.empty((), dtype=torch.int64, device=self._device)
            self._slot = (self._slot or {}) | {position: cell}
            return cell, cell.data_ptr()

        return allocate

    def mark(self, _: Sequence[int], numbers: Sequence[Any], stream: int, scratch: int) -> None:
        cells, self._slot = self._slot, None
        for position, cell in cells.items():
            size = self._checks.sizes[position]
            torch._assert_async(cell.logical_not(), f"An index is out of bounds for size {size}.")
