"""Running a drawn function's GPU kernels: on a GPU, or in checked mode where there is none."""

import ctypes
from contextlib import contextmanager
from functools import partial
from unittest.mock import patch

import numpy as np

from fusersym.autoschedule.tuned import ON_GPU
from fusersym.runtime.plan import Plan


class Mirror:
    """A copy on the GPU with the strides and the alignment of a host array."""

    def __init__(self, x):
        from numba import cuda

        low, high = np.lib.array_utils.byte_bounds(x)
        start = low - low % 16
        self.memory = cuda.to_device(np.frombuffer(ctypes.string_at(start, high - start), np.uint8))
        address = self.memory.__cuda_array_interface__["data"][0] + x.ctypes.data - start
        self.__cuda_array_interface__ = {
            "shape": x.shape,
            "strides": x.strides,
            "typestr": x.dtype.str,
            "data": (address, True),
            "version": 3,
        }


@contextmanager
def imitating_a_gpu(device="cpu", caller="fusersym.fused"):
    """The ``caller`` schedules as it would for a GPU, and runs the kernels in checked mode."""
    if device == "cuda":
        yield
        return
    with (
        patch("fusersym.autoschedule.ON_CPU", ON_GPU),
        patch(f"{caller}.Plan", partial(Plan, checked=True)),
    ):
        yield


def called(fused, arguments, device):
    """Arrays that a GPU could not hold as they are go there by ``device=``."""
    if device == "checked":
        with imitating_a_gpu():
            return fused(*arguments)
    arrays = [x for x in arguments if isinstance(x, np.ndarray)]
    if device == "cpu" or not all(x.size and x.flags.aligned and x.dtype.isnative for x in arrays):
        return fused(*arguments, device=device)
    mirrored = [Mirror(x) if isinstance(x, np.ndarray) else x for x in arguments]
    return [y.copy_to_host() for y in fused(*mirrored)]
