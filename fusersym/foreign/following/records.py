"""What following a kernel finds, each thing with the loops and branches that lead to it."""

from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias

from fusersym.foreign.following.values import Memory
from fusersym.symbolic.reading.integers import Need
from fusersym.symbolic.terms import Atom, Poly

Mode: TypeAlias = Literal["read", "write", "atomic"]


@dataclass(frozen=True, eq=False)
class Loop:
    """A variable that counts from 0. The lanes of a block in Triton run `at_once`."""

    variable: Atom
    extent: Poly
    at_once: bool = False


Path: TypeAlias = tuple[Poly | Loop, ...]
"""Conditions and loops, the outermost first."""


@dataclass(frozen=True)
class Visit:
    """An access to `size` bytes from `offset` on, in pieces of `piece` bytes."""

    memory: Memory
    offset: Poly
    size: int
    piece: int
    mode: Mode
    at: int
    subscripts: tuple[tuple[Poly, Poly], ...] = ()


@dataclass(frozen=True)
class Wait:
    """A barrier."""

    at: int


@dataclass(frozen=True)
class Gap:
    """Something that is not understood, and all that it might do."""

    at: int
    cause: str
    memories: frozenset[Memory] | None = None
    """Those that it may access. None stands for all."""
    mode: Mode = "write"
    orders: bool = False
    """Whether it may order the accesses of threads, so that a race found here may be none."""
    waits: bool = False
    """Whether it may be a barrier."""
    jumps: bool = False
    """Whether it may change which statements run."""
    wanted: frozenset[str] = frozenset()
    is_access: bool = False
    """Whether it is one access, whose address is not known."""

    @property
    def is_harmless(self) -> bool:
        """Whether a proof that ignores it still holds."""
        return self.memories == frozenset() and not (self.waits or self.jumps)


class Record(NamedTuple):
    path: Path
    event: Visit | Wait | Gap | Need


def conditions(path: Path) -> list[Poly]:
    return [step for step in path if isinstance(step, Poly)]
