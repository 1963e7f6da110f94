"""The statements of the kernel IR that stand for one special GPU instruction each.

The matrix instructions are the work of a warp. The block is made of whole warps, and as with a
barrier, all its threads get there. Below, ``g, t = divmod(lane, 4)`` for a thread's lane in its
warp, where threads are numbered with x fastest.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from fusersym.symbolic import Expr

if TYPE_CHECKING:
    from fusersym.lowering.program import Buffer


@dataclass(frozen=True)
class AsyncCopy:
    """Starts to copy ``lanes`` elements from a global buffer to a shared one of the same dtype.

    They make 4, 8 or 16 bytes, and both addresses are multiples of that. The thread may touch
    them after its next AsyncWait, and other threads after a barrier that follows it.
    """

    target: Buffer
    target_index: Expr
    source: Buffer
    source_index: Expr
    lanes: int


@dataclass(frozen=True)
class AsyncWait:
    """Waits for all the copies that this thread has started. It is not a barrier."""


@dataclass(frozen=True)
class MatrixLoad:
    """A warp reads one, two or four 8 x 8 matrices from a shared buffer of 16-bit floats.

    Row ``r`` of matrix ``m`` is the 16 aligned bytes at the ``index`` of lane ``8*m + r``. The
    local buffer ``fragment`` has the same dtype, and two elements of each matrix::

        fragment[2*m + e] = matrix[m][g, 2*t + e]        # or [2*t + e, g], if transposed
    """

    fragment: Buffer
    buffer: Buffer
    index: Expr
    transposed: bool = False


@dataclass(frozen=True)
class MatrixMultiply:
    """A warp computes ``C += A @ B``, for a 16 x 16 ``A`` and a 16 x 8 ``B``, in float32.

    All three are spread over local buffers, those of ``A`` and ``B`` of one 16-bit float type.
    For ``e``, ``h`` and ``q`` each 0 or 1::

        a[4*q + 2*h + e]              = A[8*h + g, 8*q + 2*t + e]
        b[2*q + e]                    = B[8*q + 2*t + e, g]
        accumulator[offset + 2*h + e] = C[8*h + g, 2*t + e]
    """

    accumulator: Buffer
    offset: Expr
    a: Buffer
    b: Buffer
