"""The few things that the runtime asks of CUDA itself, for arrays that no library looks after."""

from typing import Any, Self

from fusersym.backends.cuda.driver import call, device, driver, on_device, outside_capture
from fusersym.runtime.gpu_memory import allocate

_LEGACY_STREAM, _PER_THREAD_STREAM = 1, 2
_used_by_graphs: dict[int, Any] = {}


class Stream(int):
    """A raw handle, with the object that keeps it valid. The default stream is always 0."""

    keeper: Any

    def __new__(cls, handle: int, keeper: Any) -> Self:
        stream = super().__new__(cls, 0 if handle == _LEGACY_STREAM else handle)
        stream.keeper = keeper
        return stream


def current_device() -> int:
    """The ordinal of this thread's GPU, which is 0 until it has chosen one."""
    device(0)
    return int(call("cuCtxGetDevice")) if int(call("cuCtxGetCurrent")) else 0


def owner(address: int) -> int:
    """The ordinal of the GPU that holds this address."""
    device(0)
    attribute = driver().CUpointer_attribute.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL
    return int(call("cuPointerGetAttribute", attribute, address))


def need_ordering(stream: int, producer: int, device: int) -> bool:
    """Whether work on ``stream`` needs events to keep its place among that on another."""
    if is_capturing(stream) and not is_capturing(producer):
        return False  # a graph cannot depend on work outside it
    if stream and producer:
        return True
    with on_device(device):  # the default stream takes turns with each one that is blocking
        flags = call("cuStreamGetFlags", stream or producer)
    return bool(flags & driver().CUstream_flags.CU_STREAM_NON_BLOCKING)


def wait(stream: int, producer: int, device: int) -> None:
    """Hold later work on ``stream`` until what is queued on ``producer`` is done."""
    with on_device(device):
        event = call("cuEventCreate", driver().CUevent_flags.CU_EVENT_DISABLE_TIMING)
        try:
            call("cuEventRecord", event, producer)
            call("cuStreamWaitEvent", stream, event, 0)
        finally:
            call("cuEventDestroy", event)


def synchronize(stream: int, device: int) -> None:
    """Wait for the work that is queued on a stream."""
    with on_device(device):
        call("cuStreamSynchronize", stream)


def finish(device: int) -> None:
    """Wait for all the work that is queued on a GPU."""
    with on_device(device):
        call("cuCtxSynchronize")


def keep_if_captured(memory: Any, stream: int) -> None:
    """A graph may be replayed at any time, so what only it can reach is never freed."""
    if is_capturing(stream):
        _used_by_graphs[id(memory)] = memory


def is_capturing(stream: int) -> bool:
    return bool(stream and driver().cuStreamIsCapturing(stream)[1])


def zero(address: int, count: int, device: int, stream: int) -> None:
    """Queue the clearing of some bytes."""
    with on_device(device):
        call("cuMemsetD8Async", address, 0, count, stream)


def upload(source: int, count: int, offset: int, device: int) -> tuple[Any, int]:
    """Memory with a copy of host bytes at ``offset``, and its address. Any stream may read it."""
    # The default stream would wait for other streams, which is an error if one is being captured.
    with on_device(device), outside_capture():
        memory, start = allocate(offset + count, device)
        call("cuMemcpyHtoDAsync", start + offset, source, count, _PER_THREAD_STREAM)
        call("cuStreamSynchronize", _PER_THREAD_STREAM)
    return memory, start


def download(target: int, source: int, count: int, device: int, stream: int) -> None:
    """Copy bytes to the host, after the work that is queued on ``stream``."""
    synchronize(stream, device)
    with on_device(device):
        call("cuMemcpyDtoH", target, source, count)
