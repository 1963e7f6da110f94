"""A printed kernel, and what the host has to pass to it."""

from dataclasses import dataclass
from enum import Enum

from fusersym.backends.printing.storage import Workspace
from fusersym.kernel_ir import Buffer
from fusersym.symbolic import Expr


class Passing(Enum):
    """How a number reaches the kernel. The value is its annotation in the source."""

    INDEX = "Index"
    DIVISOR = "Divisor"
    WIDE = "int64"


@dataclass(frozen=True)
class HostValue:
    """A parameter that is a formula in the program's sizes and derived symbols."""

    formula: Expr
    passing: Passing


@dataclass(frozen=True)
class Listing:
    """The kernel takes addresses, arguments, whatever its device adds, and then ``host_values``.

    ``scratch_bytes`` is for the whole grid on the GPU, and for each worker on the CPU. A checked
    kernel reports a fault by the buffer's position in ``checked_buffers``.
    """

    text: str
    index_bits: int
    host_values: tuple[HostValue, ...]
    shared_bytes: Expr
    scratch_bytes: Expr
    workspace: Workspace
    checked_buffers: tuple[Buffer, ...] = ()
