"""Compiling many kernels at once, in other processes, ahead of their first launch.

Numba holds the interpreter's lock, so threads could not. A process takes seconds to import numba
and fill its tables, so one does that, and the other workers are forks of it. A worker only fills
the disk cache, and a kernel that no worker has begun is compiled as usual. So a worker that fails
costs only time.
"""

import os
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from multiprocessing import Pipe
from multiprocessing.connection import Connection

from fusersym.backends.cpu.compiler import build_library, compile_for_cpu
from fusersym.backends.cpu.workers import CORES
from fusersym.backends.cuda.compiler import build_ptx, cubin
from fusersym.backends.cuda.toolchain import link
from fusersym.backends.garbage import rare_collections
from fusersym.target import Target

#: The workers take as long to start as so many lines take to compile.
WORTH_STARTING = 600
MOST_WORKERS = 8 if hasattr(os, "fork") else 0
#: A worker ends after so many seconds with nothing to do.
IDLE_SECONDS = 60
#: The first worker compiles this before it forks.
_SAMPLE = """
from fusersym.backends.language import Array, Divisor, float32, kernel, serial

@kernel(index_bits=32)
def fused(x: Array[float32], n: Divisor):
    for i in serial(n):
        if 0 < i and i <= n - 2:
            x[i] = x[2*i // n + i % n] * x[i] / x[0] + x[1] - x[2]
"""

Job = tuple[str, Target]


class _Queue:
    """Workers take the longest source first, which leaves the short ones to whoever needs them."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._waiting: dict[str, Target] = {}
        self._begun: set[str] = set()
        self._has_workers = False

    def add(self, source: str, target: Target) -> None:
        with self._changed:
            if source not in self._begun:
                self._waiting[source] = target
            self._changed.notify_all()
            if sum(x.count("\n") for x in self._waiting) >= WORTH_STARTING:
                self.start(target)

    def start(self, target: Target) -> None:
        """Unless there are workers already."""
        with self._changed:
            if (count := min(CORES - 1, MOST_WORKERS)) and not self._has_workers:
                self._has_workers = True
                _started(self._employ, count, target)

    def claim(self, source: str) -> None:
        """Returns once no worker has it, or ever will."""
        with self._changed:
            self._waiting.pop(source, None)
            self._changed.wait_for(lambda: source not in self._begun)

    def _employ(self, count: int, target: Target) -> None:
        with suppress(OSError):
            ours, theirs = zip(*(Pipe() for _ in range(count)), strict=True)
            handles, nowhere = [x.fileno() for x in theirs], subprocess.DEVNULL
            command = [sys.executable, "-P", "-c", f"import {__name__} as x; x.work({handles})"]
            own = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
            with subprocess.Popen(
                command, env=own, pass_fds=handles, stdin=nowhere, stdout=nowhere, stderr=nowhere
            ):
                for end in theirs:
                    end.close()
                with suppress(OSError):
                    ours[0].send(target)
                for thread in [_started(self._serve, end) for end in ours]:
                    thread.join()
        with self._changed:
            self._has_workers = False
            self._changed.notify_all()

    def _serve(self, worker: Connection) -> None:
        with worker, suppress(OSError, EOFError):
            worker.recv()
            while job := self._next():
                try:
                    worker.send(job)
                    worker.recv()
                finally:
                    with self._changed:
                        self._begun.remove(job[0])
                        self._changed.notify_all()

    def _next(self) -> Job | None:
        with self._changed:
            if not self._changed.wait_for(lambda: self._waiting, IDLE_SECONDS):
                return None
            self._begun.add(source := max(self._waiting, key=len))
            return source, self._waiting.pop(source)


def _started(function: Callable[..., None], *arguments: object) -> threading.Thread:
    thread = threading.Thread(target=function, args=arguments, name="fusersym worker", daemon=True)
    thread.start()
    return thread


@rare_collections()
def work(handles: list[int]) -> None:
    """The workers' life. Each has one connection, on which it says when it is ready for a job."""
    ends: list[Connection] = [*map(Connection, handles)]
    if (target := ends[0].recv()).is_gpu:
        link(build_ptx(_SAMPLE, target), target.capability)
    else:
        build_library(_SAMPLE, True)
    while len(ends) > 1:
        ends = ends[1:] if os.fork() else ends[:1]  # A connection closes when it is dropped.
    with suppress(EOFError):
        while True:
            ends[0].send(None)
            _compile(*ends[0].recv())


def _compile(source: str, target: Target) -> None:
    if target.is_gpu:
        cubin(source, target)
    else:
        compile_for_cpu(source, True)


QUEUE = _Queue()
if hasattr(os, "register_at_fork"):  # A child has none of the threads.
    os.register_at_fork(after_in_child=QUEUE.__init__)  # type: ignore[misc]
