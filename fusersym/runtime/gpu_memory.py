"""GPU memory of our own, and keeping anyone's memory until a stream has finished with it.

Freeing waits for the GPU, and spoils a CUDA graph that the same thread is capturing. So one thread
in the background does all the waiting, and is exempt from the rules of captures.
"""

import atexit
import functools
import threading
import weakref
from collections.abc import Callable
from contextlib import suppress
from queue import SimpleQueue
from typing import Any

from fusersym.backends.cuda.driver import call, driver, on_device, outside_capture
from fusersym.backends.out_of_memory import OutOfMemoryError
from fusersym.errors import LaunchError

#: With this many bytes still to be released, a call waits for the GPU to catch up.
_BACKLOG = 1 << 30
#: Anything smaller counts as this much, which also bounds the number of things waiting.
_LEAST_BYTES = 1 << 20

# A finalizer may run in the middle of anything, so these two are used with no lock.
_chores: SimpleQueue[Callable[[], None]] = SimpleQueue()
_backlog: dict[Callable[[], None], int] = {}


class Memory:
    """Freed once nothing refers to it, and all the work that was queued by then is done."""

    def __init__(self, count: int, device: int) -> None:
        self.address = 0
        if not count:
            return
        _keep_pace()
        with on_device(device), outside_capture():
            try:
                self.address = int(call("cuMemAlloc", count))
            except OutOfMemoryError:
                settle()
                self.address = int(call("cuMemAlloc", count))
        # The driver's own free waits for every stream, even one that was destroyed since.
        free = functools.partial(call, "cuMemFree", self.address)
        weakref.finalize(self, _later, free, count, device).atexit = False


def allocate(count: int, device: int, stream: int = 0) -> tuple[Memory, int]:
    """Some bytes that any stream may use at once, and their address."""
    memory = Memory(count, device)
    return memory, memory.address


def hold(owners: list[Any], count: int, stream: int, device: int) -> None:
    """Keep the owners of ``count`` bytes alive until what is queued on a stream is done."""
    flags = driver().CUevent_flags
    with on_device(device):
        event = call("cuEventCreate", flags.CU_EVENT_DISABLE_TIMING | flags.CU_EVENT_BLOCKING_SYNC)
        call("cuEventRecord", event, stream)

    def release() -> None:
        call("cuEventSynchronize", event)
        call("cuEventDestroy", event)
        owners.clear()

    try:
        _keep_pace()
    finally:  # even after an interrupt
        _later(release, count, device)


def settle() -> None:
    """Wait until all that was let go of so far has been released."""
    for _ in range(2):  # what was held may be our own memory, which then joins the queue
        if _backlog and _worker().is_alive() and _worker() is not threading.current_thread():
            done = threading.Event()
            _chores.put(done.set)
            done.wait()


def _keep_pace() -> None:
    _worker()
    if sum(_backlog.copy().values()) > _BACKLOG:
        settle()


def _later(release: Callable[[], None], count: int, device: int) -> None:
    def chore() -> None:
        with suppress(LaunchError), on_device(device), outside_capture():
            release()  # if CUDA has failed, the caller's next use of it says so

    _backlog[chore] = max(count, _LEAST_BYTES)
    _chores.put(chore)


@functools.cache
def _worker() -> threading.Thread:
    thread = threading.Thread(target=_work, name="fusersym memory", daemon=True)
    with suppress(RuntimeError):  # no thread can start once Python has begun to exit
        thread.start()
    atexit.register(settle)  # so that it is not inside the driver when that is unloaded
    return thread


def _work() -> None:
    while True:
        chore = _chores.get()
        chore()
        _backlog.pop(chore, None)
        del chore
