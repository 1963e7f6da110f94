"""What a kernel is being compiled for."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from fusersym.target import Target

# Numba calls back into the language while it compiles, and has no argument to carry these.
_current: ContextVar[tuple[Target, int]] = ContextVar("compiling")


def target() -> Target:
    return _current.get()[0]


def index_bits() -> int:
    return _current.get()[1]


@contextmanager
def compiling_for(target: Target, index_bits: int) -> Iterator[None]:
    token = _current.set((target, index_bits))
    try:
        yield
    finally:
        _current.reset(token)
