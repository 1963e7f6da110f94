"""What a kernel is being compiled for."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

Capability = tuple[int, int]


@dataclass(frozen=True)
class Target:
    """The width of an index, and the GPU's compute capability, or None for the CPU."""

    index_bits: int
    capability: Capability | None = None

    @property
    def is_gpu(self) -> bool:
        return self.capability is not None


# Numba calls back into the language while it compiles, and has no argument to carry this.
_current: ContextVar[Target] = ContextVar("target")


def target() -> Target:
    return _current.get()


@contextmanager
def compiling_for(new: Target) -> Iterator[None]:
    token = _current.set(new)
    try:
        yield
    finally:
        _current.reset(token)
