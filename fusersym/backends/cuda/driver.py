"""CUDA's optional packages, imported at first use, and the few things asked of its driver."""

import ctypes
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from fusersym.backends.numba_internals.compiling import compiler_lock, import_cuda
from fusersym.backends.out_of_memory import OutOfMemoryError
from fusersym.errors import LaunchError

#: What the extras ``cuda12`` and ``cuda`` install.
CUDA_12, CUDA_13 = (f"pip install 'numba-cuda[cu{major}]==0.30.*'" for major in (12, 13))
#: The functions that are called directly have the parameters of CUDA 12.0.
_VERSION = 12000
_FORK = " A process that was forked after CUDA started cannot use it: start it with spawn."
_STICKY = tuple(
    f"CUDA_ERROR_{name}"
    for name in ("ILLEGAL_ADDRESS", "MISALIGNED_ADDRESS", "LAUNCH_FAILED", "ASSERT")
)
_ADVICE: dict[str | tuple[str, ...], str] = {
    "CUDA_ERROR_NOT_INITIALIZED": _FORK,
    ("CUDA_ERROR_SYSTEM", "CUDA_ERROR_STUB"): " Reinstall the NVIDIA driver, and restart.",
    "CUDA_ERROR_STREAM_CAPTURE": " To capture a call, pass torch, CuPy or numba GPU arrays.",
    _STICKY: " An earlier kernel failed, and CUDA stays unusable until the process restarts.",
}


def require_extra() -> None:
    if find_spec("numba_cuda") is None:
        raise LaunchError(f"GPU kernels need the cuda extra: {CUDA_13}")


@cache
def driver() -> Any:
    """The bindings of CUDA's driver API."""
    require_extra()
    return import_module("cuda.bindings.driver")


@compiler_lock
@cache
def numba_cuda() -> Any:
    require_extra()
    return import_cuda()


def call(name: str, *arguments: Any) -> Any:
    """Calls the driver, and gives back its result, if it has one."""
    status, *results = getattr(driver(), name)(*arguments)
    if status:
        raise failure(name, status)
    return results[0] if results else None


@cache
def direct(name: str, *parameters: Any) -> Callable[..., int]:
    """The driver's own function, which takes microseconds less to call than its binding."""
    address = call("cuGetProcAddress", name.encode(), _VERSION, 0)
    return ctypes.CFUNCTYPE(ctypes.c_int, *parameters)(int(address))


def failure(name: str, status: Any) -> LaunchError:
    status = driver().CUresult(status)
    description = driver().cuGetErrorString(status)[1] or b"no description"
    advice = next((text for start, text in _ADVICE.items() if status.name.startswith(start)), "")
    kind = OutOfMemoryError if status.name == "CUDA_ERROR_OUT_OF_MEMORY" else LaunchError
    return kind(f"CUDA's {name} failed with {status.name}: {description.decode()}.{advice}")


@cache
def device(ordinal: int) -> Any:
    """The driver's handle of a GPU."""
    bindings = driver()
    try:
        (status,) = bindings.cuInit(0)
    except RuntimeError:  # how the bindings say that the machine has no driver that they can use
        raise LaunchError(
            "There is no GPU here with an NVIDIA driver for CUDA 12 or later. Install the driver, "
            'or run with device="cpu".'
        ) from None
    if status not in (0, bindings.CUresult.CUDA_ERROR_NO_DEVICE):
        raise failure("cuInit", status)
    count = 0 if status else call("cuDeviceGetCount")
    if not 0 <= ordinal < count:
        raise LaunchError(
            f"There is no GPU {ordinal}: this process can use {count} of them. "
            'Check CUDA_VISIBLE_DEVICES, or run with device="cpu".'
        )
    return call("cuDeviceGet", ordinal)


@cache
def primary_context(ordinal: int) -> Any:
    """The context that torch, CuPy and numba all use. It is kept for the life of the process."""
    return call("cuDevicePrimaryCtxRetain", device(ordinal))


@contextmanager
def on_device(ordinal: int) -> Iterator[None]:
    """Makes a device current in this thread, and then leaves things as they were."""
    call("cuCtxPushCurrent", primary_context(ordinal))
    try:
        yield
    finally:
        call("cuCtxPopCurrent")


@contextmanager
def outside_capture() -> Iterator[None]:
    """Lets this thread allocate and wait while a graph is captured. Neither joins the graph."""
    relaxed = driver().CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED
    before = call("cuThreadExchangeStreamCaptureMode", relaxed)
    try:
        yield
    finally:
        call("cuThreadExchangeStreamCaptureMode", before)
