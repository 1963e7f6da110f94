"""The kernel IR: loops, guards and addresses, with nothing left to decide.

Every thread of every block runs the body, and reads its place from the symbols ``bx`` to ``tz``.
Indices and conditions are SymPy formulas in those, the loop variables and the sizes. Indices
count elements. A value never has a 16-bit float type: loads widen, and stores round.
"""

import typing
from dataclasses import dataclass

import numpy as np
from sympy import Function, S, Symbol

from fusersym.ir import DType, Fold, MemoryType, Scalar, compute_type
from fusersym.symbolic import Condition, Expr, symbol

HARDWARE = ("bx", "by", "bz", "tx", "ty", "tz")


class UDiv(Function):
    """``x // d``, where ``x >= 0`` and ``d > 0`` have been proved."""

    nargs = 2
    is_integer = True


class UMod(Function):
    """``x % d``, where ``x >= 0`` and ``d > 0`` have been proved."""

    nargs = 2
    is_integer = True


@dataclass(frozen=True, eq=False)
class Buffer:
    """Flat storage for ``size`` elements. A global buffer is passed as the address of element 0.

    That address is a multiple of ``alignment`` bytes. The name is any text, and need not be unique.
    A strided input has gaps, which count in its size, and negative strides make ``start`` negative.
    """

    name: str
    dtype: DType
    memory: MemoryType
    size: Expr
    alignment: int
    start: Expr = S.Zero


@dataclass(frozen=True)
class Literal:
    value: np.generic

    @property
    def dtype(self) -> DType:
        return self.value.dtype


@dataclass(frozen=True)
class Argument:
    """A scalar parameter: the host converts ``scalar`` to ``dtype``, and passes it by value."""

    scalar: Scalar
    dtype: DType

    @property
    def name(self) -> str:
        """A size leaves its plain name to the index."""
        return f"{self.scalar.name}_{self.dtype}" if self.scalar.is_size else self.scalar.name


@dataclass(frozen=True)
class Load:
    """One element. ``dtype`` is the compute type of the buffer's."""

    buffer: Buffer
    index: Expr
    dtype: DType


@dataclass(frozen=True)
class Convert:
    """NumPy's ``astype``, by way of ``rounding`` if that names a 16-bit float."""

    operand: "Value"
    dtype: DType
    rounding: DType | None = None


@dataclass(frozen=True)
class Apply:
    """A ufunc, ``where`` or ``clip``, on operands whose types are those of one of its loops.

    ``quotient`` is a float32 division that may be an ulp off, ``rough_quotient`` one that may be
    two, and ``odd_quotient`` an exact one by a small odd constant. ``short_exp`` is an ``exp``
    whose result needs no more than 16 bits. ``larger`` and ``smaller`` are ``maximum`` and
    ``minimum`` with no care for the sign of zero.

    ``philox`` gives one uint32 of a Philox4x32-10 block. Its operands are the key, the low and the
    high half of the counter, all uint64, and the number of the word, a uint32.
    """

    function: str
    operands: tuple["Value", ...]
    dtype: DType


@dataclass(frozen=True)
class Position:
    """An index, as a number."""

    index: Expr
    dtype: DType


@dataclass(frozen=True)
class Select:
    """The first operand where a condition on indices holds, and else the second.

    Both may be evaluated, so a load that needs the condition belongs under an If.
    """

    condition: Condition
    operands: tuple["Value", "Value"]
    dtype: DType


@dataclass(frozen=True)
class Reinterpret:
    """The bits of ``operand``, stored as ``source``, read as ``target``, of the same size."""

    operand: "Value"
    source: DType
    target: DType

    @property
    def dtype(self) -> DType:
        return compute_type(self.target)


Value = Literal | Argument | Load | Convert | Apply | Position | Select | Reinterpret


@dataclass(frozen=True)
class Allocate:
    """Declares a local or shared buffer for the rest of the block. Its contents are undefined."""

    buffer: Buffer


@dataclass(frozen=True)
class Let:
    """Names an index for the rest of the block."""

    symbol: Symbol
    value: Expr


@dataclass(frozen=True)
class LetLoaded:
    """Names an int64 ``value`` as an index in ``range(extent)``, for the rest of the block.

    If it ``wraps``, a negative one counts from the end. Any other that is out of range becomes the
    last. Iterations with the same ``position`` have the same value.
    """

    symbol: Symbol
    value: Value
    extent: Expr
    wraps: bool
    position: Expr


@dataclass(frozen=True)
class Store:
    buffer: Buffer
    index: Expr
    value: Value


@dataclass(frozen=True)
class Atomic:
    """``buffer[index] = function(buffer[index], value)``, with no other thread's in between.

    The value is the last of the ``operands``. Where one before it is false, nothing is done. The
    function is a ufunc, or "assign".
    """

    buffer: Buffer
    index: Expr
    function: str
    operands: tuple[Value, ...]


@dataclass(frozen=True)
class Accumulate:
    """One move of a fold, whose partial result has a place for each part of its ``state``.

    ``reset`` leaves it with no terms. ``take`` folds in one term, the ``operands``, and ``merge``
    another partial result. A long sum also keeps ``totals``: ``clear`` empties them, ``carry``
    moves the latest terms into them, and ``settle`` brings all the terms back into the state.
    """

    move: typing.Literal["reset", "take", "merge", "clear", "carry", "settle"]
    fold: Fold
    state: tuple[Load, ...]
    totals: tuple[Load, ...] = ()
    operands: tuple[Value, ...] = ()


@dataclass(frozen=True)
class Access:
    """A line of a user's kernel touches ``width`` adjacent elements. No value is followed."""

    buffer: Buffer
    index: Expr
    width: int = 1
    kind: typing.Literal["read", "write", "atomic"] = "read"
    line: int = 0


@dataclass(frozen=True)
class VectorLoad:
    """Fills all of the local buffer ``lanes`` from ``buffer[index:]``, in one aligned access.

    If it is not ``aligned``, the GPU takes them from the one or two aligned vectors that have them.
    """

    lanes: Buffer
    buffer: Buffer
    index: Expr
    aligned: bool = True


@dataclass(frozen=True)
class VectorStore:
    """Writes all of the local buffer ``lanes`` to ``buffer[index:]``, in one aligned access."""

    buffer: Buffer
    index: Expr
    lanes: Buffer


@dataclass(frozen=True)
class For:
    """``for variable in range(extent)``. An unrolled loop has a constant extent.

    Steps that run ``at_once``, as the lanes of a Triton block do, have no order among them.
    """

    variable: Symbol
    extent: Expr
    body: "Block"
    unroll: bool = False
    at_once: bool = False


@dataclass(frozen=True)
class If:
    condition: Condition
    body: "Block"
    otherwise: "Block" = ()


@dataclass(frozen=True)
class Maybe:
    """Each thread runs the body or not, as something that is no index decides."""

    body: "Block"


@dataclass(frozen=True)
class Barrier:
    """Waits for the whole block. It must not be where only some threads would reach it."""

    line: int = 0


@dataclass(frozen=True)
class Exchange:
    """Each thread sets the variable ``target`` to the ``value`` of another in its warp.

    That is the thread whose number in the block, x fastest, differs by ``xor mask``. The block is
    made of whole warps, and as with a barrier, all its threads get here.
    """

    target: Buffer
    value: Value
    mask: int


@dataclass(frozen=True)
class Ticket:
    """The block takes the next number from ``counters[index]``, and all its threads learn it.

    It is a barrier too. Whatever the blocks with earlier numbers wrote to a workspace before they
    took theirs can be read afterwards. ``in_order`` is the number if blocks arrive as launched.
    """

    symbol: Symbol
    counters: Buffer
    index: Expr
    in_order: Expr


@dataclass(frozen=True)
class ClusterBarrier:
    """Waits for all the blocks along one ``axis`` of the grid, which count in ``counters[index]``.

    It is a barrier too, and what they wrote to the workspaces ``parts`` can be read afterwards.
    Those hold the partial results of the ``reduction`` of this name. A cluster uses at most
    ``window`` adjacent places of each at a time, so they may be kept on chip.
    """

    reduction: str
    axis: int
    counters: Buffer
    index: Expr
    parts: tuple[Buffer, ...]
    window: int | None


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


# The matrix instructions are the work of a warp. The block is made of whole warps, and as with a
# barrier, all its threads get there. Below, ``g, t = divmod(lane, 4)`` for a thread's lane in its
# warp, where threads are numbered with x fastest.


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


Statement = (
    Access
    | Accumulate
    | AsyncCopy
    | AsyncWait
    | MatrixLoad
    | MatrixMultiply
    | Allocate
    | Let
    | LetLoaded
    | Atomic
    | Store
    | VectorLoad
    | VectorStore
    | For
    | If
    | Maybe
    | Barrier
    | Exchange
    | Ticket
    | ClusterBarrier
)
Block = tuple[Statement, ...]
#: The statements at which a block waits for all its threads, and those that count its arrival.
Arrival = Ticket | ClusterBarrier
Wait = Barrier | Arrival
#: The statements that all the threads of a block must reach together.
Collective = Wait | Exchange | MatrixLoad | MatrixMultiply


@dataclass(frozen=True, eq=False)
class Program:
    """One kernel.

    The caller passes an address for each of ``buffers``, a number for each of ``arguments`` and
    an integer for each of ``sizes``, which holds strides too. The host then computes ``derived``,
    in order; the body may use both. ``grid`` and ``block`` are formulas in ``sizes``. Index
    arithmetic may wrap at ``index_bits``, except that every address, loop extent, and operand of
    a division, comparison, minimum or maximum fits that many bits as a signed number.
    """

    buffers: tuple[Buffer, ...]
    arguments: tuple[Argument, ...]
    sizes: tuple[Symbol, ...]
    derived: tuple[Let, ...]
    grid: tuple[Expr, Expr, Expr]
    block: tuple[Expr, Expr, Expr]
    body: Block
    index_bits: int = 32
    #: The symbols for ``bx`` to ``tz``. They have those names unless a size has one of them.
    hardware: tuple[Symbol, ...] = tuple(map(symbol, HARDWARE))
    #: Global buffers that the launch provides. The int32 counters of an Arrival start at zero.
    workspaces: tuple[Buffer, ...] = ()
