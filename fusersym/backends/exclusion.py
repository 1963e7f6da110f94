"""Keeping compilations whole, among other threads, interrupts and forks."""

import functools
import os
import threading
from collections.abc import Callable
from queue import SimpleQueue
from typing import Any, ParamSpec, TypeVar

from fusersym.backends.garbage import rare_collections
from fusersym.backends.numba_internals.compiling import compiler_lock

P = ParamSpec("P")
T = TypeVar("T")

#: Held from a trace to a launch that is ready. That is all Python, so threads could not overlap it.
PREPARING = threading.RLock()

if hasattr(os, "register_at_fork"):
    # A child has only the thread that forked, so no other may be in the middle of either task.
    # The handlers that are registered last run first.
    for _lock in (compiler_lock, PREPARING):
        os.register_at_fork(
            before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
        )


def compiler_task(function: Callable[P, T]) -> Callable[P, T]:
    """Runs ``function`` under numba's lock, on a thread that no interrupt reaches.

    An exception in the wrong place leaves numba's tables half filled, or its locks held, for the
    life of the process. So an interrupt stops only the waiting, and the work goes on to its end.
    """
    locked = compiler_lock(rare_collections()(function))

    @functools.wraps(function)
    def run(*args: P.args, **kwargs: P.kwargs) -> T:
        if compiler_lock.is_locked():  # by this thread, which another would wait for
            return function(*args, **kwargs)
        outcome: SimpleQueue[tuple[Any, BaseException | None]] = SimpleQueue()

        def work() -> None:
            try:
                outcome.put((locked(*args, **kwargs), None))
            except BaseException as error:
                outcome.put((None, error))

        try:
            threading.Thread(target=work, name="fusersym compiler").start()
        except RuntimeError:  # no thread can start once Python has begun to exit
            work()
        result, error = outcome.get()
        if error is not None:
            raise error
        return result

    return run
