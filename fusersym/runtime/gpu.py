"""The few things that the runtime asks of CUDA itself, for arrays that no library looks after."""

import threading
from typing import Any

from fusersym.backends.cuda.driver import call, on_device
from fusersym.backends.cuda.extra import driver, numba_cuda
from fusersym.errors import LaunchError
from fusersym.ir import DType

_NUMBA_LOCK = threading.Lock()  # numba lists its devices at first use, which threads must not share


def stream_handle(stream: Any) -> int:
    """The raw handle of a torch, CuPy or numba stream."""
    if isinstance(stream, int):
        return stream
    if hasattr(stream, "__cuda_stream__"):
        return int(stream.__cuda_stream__()[1])
    for attribute in ("cuda_stream", "ptr"):
        if isinstance(handle := getattr(stream, attribute, None), int):
            return handle
    raise LaunchError(f"{stream!r} is not a stream. Pass torch's, CuPy's, numba's, or a handle.")


def owner(address: int) -> int:
    """The ordinal of the GPU that holds this address. An empty array's may be null."""
    if not address:
        with _NUMBA_LOCK:
            return numba_cuda().current_context().device.id
    attribute = driver().CUpointer_attribute.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL
    return int(call("cuPointerGetAttribute", attribute, address))


def wait(stream: int, producer: int, device: int) -> None:
    """Hold later work on ``stream`` until what is queued on ``producer`` is done."""
    with on_device(device):
        event = call("cuEventCreate", driver().CUevent_flags.CU_EVENT_DISABLE_TIMING)
        try:
            call("cuEventRecord", event, producer)
            call("cuStreamWaitEvent", stream, event, 0)
        finally:
            call("cuEventDestroy", event)


def finish(device: int) -> None:
    """Wait for all the work that is queued on a GPU."""
    with on_device(device):
        call("cuCtxSynchronize")


def allocate(shape: tuple[int, ...], dtype: DType, device: int, stream: int) -> tuple[Any, int]:
    """A numba array that names ``stream`` as its own, and its address."""
    cuda = numba_cuda()
    with _NUMBA_LOCK, cuda.gpus[device]:
        queue = cuda.external_stream(stream) if stream else 0
        array = cuda.device_array(shape, dtype, stream=queue)
    return array, array.__cuda_array_interface__["data"][0] or 0


def zero(address: int, count: int, device: int, stream: int) -> None:
    """Queue the clearing of some bytes."""
    with on_device(device):
        call("cuMemsetD8Async", address, 0, count, stream)


def upload(target: int, source: int, count: int, device: int) -> None:
    """Copy bytes from the host. Any stream may read them once this returns."""
    with on_device(device):
        call("cuMemcpyHtoD", target, source, count)
        call("cuStreamSynchronize", 0)


def download(target: int, source: int, count: int, device: int, stream: int) -> None:
    """Copy bytes to the host, after the work that is queued on ``stream``."""
    with on_device(device):
        call("cuStreamSynchronize", stream)
        call("cuMemcpyDtoH", target, source, count)
