"""One axis of a tensor or of a loop nest, and the ways in which a loop may run."""

from dataclasses import dataclass
from enum import Enum
from typing import Self

from sympy import S

from fusersym.errors import ScheduleError
from fusersym.symbolic import Expr, formula


class NamedEnum(Enum):
    """An enumeration whose members may also be given by name, in any case."""

    @classmethod
    def of(cls, value: Self | str) -> Self:
        for member in cls:
            if value is member or str(value).lower() in (member.name.lower(), member.value):
                return member
        names = ", ".join(member.name for member in cls)
        raise ScheduleError(f"{value!r} is not a {cls.__name__}. Use one of {names}.")

    def __str__(self) -> str:
        return self.name


class IterType(NamedEnum):
    """What an axis stands for. The value is the letter that it prints with."""

    Iteration = "i"
    Broadcast = "b"
    Reduction = "r"


class ParallelType(NamedEnum):
    """How a loop runs. The value of a block or thread type names its hardware index."""

    Serial = "serial"
    BIDx = "bx"
    BIDy = "by"
    BIDz = "bz"
    TIDx = "tx"
    TIDy = "ty"
    TIDz = "tz"
    Unroll = "unroll"
    Unswitch = "unswitch"
    Vectorize = "vectorize"
    MisalignedVectorize = "vectorize misaligned"
    Group = "group"
    Mma = "mma"

    @property
    def is_vector(self) -> bool:
        return self in (ParallelType.Vectorize, ParallelType.MisalignedVectorize)

    def excludes(self, other: "ParallelType") -> bool:
        """A tensor has at most one loop on each hardware index, and one of vector lanes."""
        return (self.is_hardware and self is other) or (self.is_vector and other.is_vector)

    @property
    def is_block(self) -> bool:
        return self in BLOCK_TYPES

    @property
    def is_thread(self) -> bool:
        return self in THREAD_TYPES

    @property
    def is_hardware(self) -> bool:
        return self.is_block or self.is_thread


BLOCK_TYPES = (ParallelType.BIDx, ParallelType.BIDy, ParallelType.BIDz)
THREAD_TYPES = (ParallelType.TIDx, ParallelType.TIDy, ParallelType.TIDz)


class MemoryType(NamedEnum):
    """Who can see a buffer: everyone, one block, or one thread."""

    Global = "global"
    Shared = "shared"
    Local = "local"


@dataclass(frozen=True, eq=False, repr=False)
class IterDomain:
    """An axis with indices ``0 <= i < extent``, compared by identity.

    A broadcast axis stores one element, whatever it is stretched to. ``expanded`` is the size
    that it shows to its consumers, if it has been given one. The first ``start`` and the last
    ``stop`` positions are invalid: they are not computed, and they read as zero.
    """

    extent: Expr
    type: IterType = IterType.Iteration
    expanded: Expr | None = None
    start: int = 0
    stop: int = 0

    @classmethod
    def of_size(cls, size: Expr) -> Self:
        """A fresh axis. As in NumPy, a size of exactly 1 broadcasts."""
        return cls(S.One, IterType.Broadcast) if size == 1 else cls(size)

    @property
    def is_broadcast(self) -> bool:
        return self.type is IterType.Broadcast

    @property
    def is_reduction(self) -> bool:
        return self.type is IterType.Reduction

    @property
    def is_trivial(self) -> bool:
        """A broadcast, or a reduction of one element: nothing varies along it."""
        return self.is_broadcast or (self.is_reduction and self.extent == 1)

    @property
    def size(self) -> Expr:
        """What the axis adds to its tensor's shape."""
        return self.extent if self.expanded is None else self.expanded

    def __repr__(self) -> str:
        shown = "" if self.expanded is None else f" as {formula(self.expanded)}"
        shown += f" less {self.start}, {self.stop}" if self.start or self.stop else ""
        return f"{self.type.value}{{{formula(self.extent)}{shown}}}"
