"""The threads that share a large launch. A kernel holds no lock while it runs, not even the GIL."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cache

from numba.core import config

CORES: int = config.NUMBA_NUM_THREADS


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One for each process, since a forked child has none of its parent's threads."""
    return ThreadPoolExecutor(CORES, thread_name_prefix="fusersym")


def run_together(task: Callable[[int, int], None], ranges: Sequence[tuple[int, int]]) -> None:
    """Calls ``task`` on every range at once, with this thread taking the first."""
    others = [_pool(os.getpid()).submit(task, *bounds) for bounds in ranges[1:]]
    try:
        task(*ranges[0])
    finally:
        # Even after an interrupt: the caller is about to free memory that the others still write.
        wait(others)
    for future in others:
        future.result()
