"""Large matrix products: by NumPy's BLAS on the CPU, and by cuBLAS on a GPU.

cuBLAS is the one that torch, CuPy or JAX has loaded, or else the one that is installed.
"""

import ctypes
import threading
from collections.abc import Sequence
from ctypes import c_int, c_int64, c_void_p
from functools import cache
from importlib import import_module
from typing import Any

import numpy as np

from fusersym.backends.cuda.driver import on_device, outside_capture
from fusersym.backends.executable import Launch
from fusersym.errors import LaunchError
from fusersym.ir import compute_type
from fusersym.ir.layout import Layout, array_at

#: cuBLAS's numbers for each type, and for arithmetic in full float32 or float64.
_TYPES = {"float32": 0, "float64": 1, "float16": 2, "bfloat16": 14}
_ARITHMETIC = {"float32": 68, "float64": 70}
_NO_REDUCED_PRECISION = 16
#: What NVIDIA recommends for its recent GPUs.
_WORKSPACE_BYTES = 32 << 20


def product(layouts: Sequence[Layout], gpu: int | None) -> Launch:
    """For ``[batch, M, K]``, ``[batch, K, N]`` and a contiguous result."""
    return _OnCpu(layouts) if gpu is None else _OnGpu(layouts, gpu)


class _OnCpu(Launch):
    def __init__(self, layouts: Sequence[Layout]) -> None:
        self._layouts, self._type = layouts, compute_type(layouts[0].dtype)

    def __call__(
        self, addresses: Sequence[int], arguments: Sequence[Any], stream: int = 0, scratch: int = 0
    ) -> None:
        a, b, result = map(array_at, addresses, self._layouts)
        with np.errstate(all="ignore"):
            if result.dtype == self._type:
                np.matmul(a, b, out=result)
            else:
                result[...] = a.astype(self._type) @ b.astype(self._type)


@cache
def _library() -> Any:
    finder = import_module("cuda.pathfinder")
    try:
        library = ctypes.CDLL(finder.load_nvidia_dynamic_lib("cublas").abs_path)
    except finder.DynamicLibNotFoundError:
        raise LaunchError(
            "A large matrix product on the GPU needs cuBLAS. Install torch or CuPy, or else "
            "pip install 'cuda-toolkit[cublas]'."
        ) from None
    matrix: list[Any] = [c_void_p, c_int, c_int64, c_int64]
    head: list[Any] = [c_void_p, c_int, c_int, c_int64, c_int64, c_int64, c_void_p]
    library.cublasGemmStridedBatchedEx_64.argtypes = [
        *head,
        *matrix,
        *matrix,
        c_void_p,
        *matrix,
        c_int64,
        c_int,
        c_int,
    ]
    library.cublasSetStream_v2.argtypes = c_void_p, c_void_p
    library.cublasSetWorkspace_v2.argtypes = c_void_p, c_void_p, ctypes.c_size_t
    return library


def _call(name: str, *arguments: Any) -> None:
    if status := getattr(_library(), name)(*arguments):
        raise LaunchError(f"{name} failed with status {status}.")


@cache
def _handle(gpu: int) -> tuple[c_void_p, threading.Lock]:
    """All threads share it, so they take turns to set its stream and queue their work."""
    handle = c_void_p()
    with on_device(gpu), outside_capture():
        _call("cublasCreate_v2", ctypes.byref(handle))
        _call("cublasSetMathMode", handle, _NO_REDUCED_PRECISION)
    return handle, threading.Lock()


class _OnGpu(Launch):
    """cuBLAS has matrices in columns, so it is asked for the transpose: ``B.T @ A.T``."""

    scratch_bytes = _WORKSPACE_BYTES

    def __init__(self, layouts: Sequence[Layout], gpu: int) -> None:
        a, b, _ = layouts
        (self._batch, m, k), n, wide = a.shape, b.shape[2], compute_type(a.dtype)
        self._gpu, (self._handle, self._lock) = gpu, _handle(gpu)
        self._shape = *(int(x.strides[2] != 1) for x in (b, a)), n, m, k
        self._matrices = [(_TYPES[x.dtype.name], max(x.strides[1:]), x.strides[0]) for x in layouts]
        self._factors, self._arithmetic = np.array([1, 0], wide), _ARITHMETIC[wide.name]
        self._one, self._zero = (self._factors[k:].ctypes.data for k in (0, 1))

    def __call__(
        self, addresses: Sequence[int], arguments: Sequence[Any], stream: int = 0, scratch: int = 0
    ) -> None:
        a, b, result = ((x, *rest) for x, rest in zip(addresses, self._matrices, strict=True))
        operands = *self._shape, self._one, *b, *a, self._zero, *result, self._batch
        with self._lock, on_device(self._gpu):
            _call("cublasSetStream_v2", self._handle, stream)
            _call("cublasSetWorkspace_v2", self._handle, scratch, self.scratch_bytes)
            _call("cublasGemmStridedBatchedEx_64", self._handle, *operands, self._arithmetic, -1)
