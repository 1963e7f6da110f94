"""The threads that share a large launch. A kernel holds no lock while it runs, not even the GIL.

The caller does whatever no helper has taken. So a launch ends even if the helpers are busy with
another, or could not be started. An executor of ``concurrent.futures`` would refuse all work once
the main thread has ended.
"""

import os
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache, partial
from queue import SimpleQueue
from threading import Lock, Thread

from numba import config

CORES: int = config.NUMBA_NUM_THREADS

Jobs = SimpleQueue[Callable[[], None]]


def _serve(jobs: Jobs) -> None:
    while True:
        jobs.get()()


@cache
def _helpers(process: int) -> Jobs:
    """Some for each process, since a forked child has none of its parent's threads."""
    jobs = Jobs()
    with suppress(RuntimeError):  # no thread can start once Python has begun to exit
        for _ in range(CORES - 1):
            Thread(target=_serve, args=[jobs], name="fusersym", daemon=True).start()
    return jobs


def run_together(task: Callable[[int, int], None], ranges: Sequence[tuple[int, int]]) -> None:
    """Calls ``task`` on every range, several at once. No call outlasts this one."""
    pending, errors = deque(ranges), list[Exception]()
    busy = [Lock() for _ in ranges]

    def work(lock: Lock) -> None:
        with lock:
            while True:
                try:
                    bounds = pending.popleft()
                except IndexError:
                    return
                try:
                    task(*bounds)
                except Exception as error:
                    errors.append(error)

    def finish() -> None:
        """Even after an interrupt: the caller is about to free memory that the helpers write."""
        try:
            pending.clear()
            for lock in busy:
                with lock:
                    pass
        except BaseException:
            finish()
            raise

    try:
        for lock in busy[1:]:
            _helpers(os.getpid()).put(partial(work, lock))
        work(busy[0])
        finish()
    except BaseException:
        finish()
        raise
    if errors:
        raise errors[0]
