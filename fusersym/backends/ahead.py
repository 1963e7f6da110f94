"""Compiling many kernels at once, in other processes, ahead of their first launch.

Numba holds the interpreter's lock, so threads could not. A worker only fills the disk cache, and a
kernel that no worker has begun is compiled as usual. So a worker that fails costs only time.
"""

import os
import pickle
import subprocess
import sys
import threading
from contextlib import suppress
from typing import Any

from fusersym.backends.cpu.compiler import compile_for_cpu
from fusersym.backends.cpu.workers import CORES
from fusersym.backends.cuda.compiler import cubin
from fusersym.target import Target

#: A worker takes as long to start as so many lines take to compile.
LINES_PER_WORKER = 600
MOST_WORKERS = 8
#: A worker ends after so many seconds with nothing to do.
IDLE_SECONDS = 5


class _Queue:
    """Workers take the longest source first, which leaves the short ones to whoever needs them."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._waiting: dict[str, Target] = {}
        self._begun: set[str] = set()
        self._workers = 0

    def add(self, source: str, target: Target) -> None:
        with self._changed:
            self._waiting[source] = target
            self._changed.notify_all()
            lines = sum(x.count("\n") for x in self._waiting)
            if self._workers < min(CORES - 1, MOST_WORKERS, lines // LINES_PER_WORKER):
                self._workers += 1
                threading.Thread(target=self._serve, name="fusersym worker", daemon=True).start()

    def claim(self, source: str) -> None:
        """Returns once no worker has it, or ever will."""
        with self._changed:
            self._waiting.pop(source, None)
            self._changed.wait_for(lambda: source not in self._begun)

    def _serve(self) -> None:
        command = [sys.executable, "-P", "-c", f"import {__name__} as x; x.work()"]
        paths = {"PYTHONPATH": os.pathsep.join(sys.path)}
        pipes: Any = {
            "stdin": subprocess.PIPE,
            "stdout": subprocess.PIPE,
            "stderr": subprocess.DEVNULL,
        }
        with (
            suppress(OSError),
            subprocess.Popen(command, env=os.environ | paths, **pipes) as worker,
        ):
            is_alive = worker.stdout is not None and worker.stdout.readline()
            while is_alive and (job := self._next()):
                try:
                    is_alive = _asked(worker, job)
                finally:
                    with self._changed:
                        self._begun.remove(job[0])
                        self._changed.notify_all()
        with self._changed:
            self._workers -= 1

    def _next(self) -> tuple[str, Target] | None:
        with self._changed:
            if not self._changed.wait_for(lambda: self._waiting, IDLE_SECONDS):
                return None
            self._begun.add(source := max(self._waiting, key=len))
            return source, self._waiting.pop(source)


def _asked(worker: Any, job: tuple[str, Target]) -> bytes:
    pickle.dump(job, worker.stdin)
    worker.stdin.flush()
    return worker.stdout.readline()


def work() -> None:
    """A worker's life. It writes a line whenever it is ready for another source."""
    with suppress(EOFError):
        while True:
            print(flush=True)
            source, target = pickle.load(sys.stdin.buffer)
            if target.is_gpu:
                cubin(source, target)
            else:
                compile_for_cpu(source, True)


QUEUE = _Queue()
if hasattr(os, "register_at_fork"):  # A child has none of the threads.
    os.register_at_fork(after_in_child=QUEUE.__init__)  # type: ignore[misc]
