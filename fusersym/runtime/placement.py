"""Where a call runs, and the copies of host arrays that it may need to run there."""

import ctypes
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fusersym import backends
from fusersym.compile import Stage
from fusersym.errors import LaunchError
from fusersym.ir.layout import BYTE, MAX_ALIGNMENT, Layout, dense_strides
from fusersym.kernel_ir import Program
from fusersym.runtime import gpu
from fusersym.runtime.libraries import NUMPY
from fusersym.target import CPU, Target

DEVICES = ("cpu", "cuda")


@dataclass(frozen=True)
class Placement:
    """``gpu`` is the ordinal that runs the kernels. ``staged`` arrays go there from the host."""

    gpu: int | None
    staged: bool = False

    @property
    def device(self) -> str:
        return "cpu" if self.gpu is None else "cuda"

    @property
    def target(self) -> Target:
        return CPU if self.gpu is None else backends.gpu_target(self.gpu)

    def program(self, stage: Stage, checked: bool = False) -> Program:
        """Indices have 32 bits on a GPU, and in checked mode, if the sizes allow. Else 64."""
        narrow = (checked or self.gpu is not None) and stage.lowered.index_bits(stage.sizes) == 32
        return (stage.lowered if narrow else stage.lowered.wide).program


def checked_device(device: Any) -> str | None:
    if device is not None and not (isinstance(device, str) and device in DEVICES):
        raise LaunchError(f'The device must be "cpu", "cuda" or None, not {device!r}.')
    return device


def place(layouts: Sequence[Layout], device: str | None) -> Placement:
    """Kernels run where the arrays are, unless ``device`` sends host arrays to the GPU."""
    homes = dict.fromkeys(layout.gpu for layout in layouts)
    if len(homes) > 1:
        names = " and ".join("cpu" if home is None else f"cuda:{home}" for home in homes)
        raise LaunchError(f"The arrays are on different devices, {names}. Move them to one.")
    home = next(iter(homes), None)
    if checked_device(device) == "cpu" and home is not None:
        raise LaunchError('The device is "cpu", but the arrays are on a GPU. Copy them first.')
    return Placement(0, staged=True) if device == "cuda" and home is None else Placement(home)


def relocate(address: int, layout: Layout, device: int | None) -> tuple[Any, int]:
    """Copy a host array with its strides kept and element 0 aligned. Gives owner and address."""
    span = layout.span
    offset = span.start % MAX_ALIGNMENT
    if device is None:
        memory, start = NUMPY.allocator((offset + len(span),), BYTE, None)(0)
        ctypes.memmove(start + offset, address + span.start, len(span))
    else:
        memory, start = gpu.upload(address + span.start, len(span), offset, device)
    return memory, start + offset - span.start


class Constant:
    """An array that a trace keeps. Each GPU gets one copy, when it first needs it."""

    def __init__(self, array: np.ndarray[Any, Any]) -> None:
        self.layout = Layout(array.dtype, array.shape, dense_strides(array.shape))
        self._copies: dict[int | None, tuple[Any, int]] = {None: (array, array.ctypes.data)}

    def address(self, device: int | None) -> int:
        if device not in self._copies and not self.layout.empty:
            self._copies[device] = relocate(self.address(None), self.layout, device)
        return self._copies.get(device, (None, 0))[1]
