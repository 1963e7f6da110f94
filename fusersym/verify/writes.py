"""Each statement as writes of single elements."""

from collections.abc import Iterator
from dataclasses import dataclass

from sympy import S

from fusersym.ir import MemoryType
from fusersym.kernel_ir import (
    Access,
    Accumulate,
    AsyncCopy,
    Atomic,
    Buffer,
    Exchange,
    IterationSpace,
    Load,
    MatrixLoad,
    Program,
    Statement,
    Store,
    Value,
    VectorLoad,
    VectorStore,
    statements,
    values,
)
from fusersym.lowering.memory.buffers import load
from fusersym.symbolic import Div, Expr, Mod
from fusersym.target import WARP
from fusersym.verify.goals import Binding, bound
from fusersym.verify.visits import LANE


@dataclass(frozen=True, eq=False)
class Write:
    """``buffer[index] = value`` in each iteration of ``space``, which has a loop over any lanes.

    A fold's move or a shuffle has no ``value``. ``part`` says which of a move's places this is.
    """

    statement: Statement
    space: IterationSpace
    buffer: Buffer
    index: Expr
    value: Value | None = None
    part: int = 0


def writes(program: Program) -> Iterator[Write]:
    """All but the moves that a fold repeats in place, which are judged together as its run."""
    for statement, space in statements(program):
        match statement:
            case Store(buffer, index, value):
                yield Write(statement, space, buffer, space.written_out(index), value)
            case Atomic(buffer, index, _, operands):
                yield Write(statement, space, buffer, space.written_out(index), operands[-1])
            case Exchange(target):
                yield Write(statement, space, target, S.Zero)
            case Accumulate(move, _, state, totals) if not is_in_a_run(statement):
                for k, place in enumerate(totals if move == "clear" else state):
                    yield Write(
                        statement, space, place.buffer, space.written_out(place.index), part=k
                    )
            case VectorLoad(lanes, buffer, index):
                yield _vector(statement, space, load(lanes), load(buffer, index), lanes.size)
            case VectorStore(buffer, index, lanes):
                yield _vector(statement, space, load(buffer, index), load(lanes), lanes.size)
            case AsyncCopy(target, to, source, origin, width):
                yield _vector(statement, space, load(target, to), load(source, origin), S(width))
            case Access(buffer, index, width, "write"):
                inside = space.inside(LANE, S(width))
                yield Write(statement, inside, buffer, space.written_out(index) + LANE)
            case MatrixLoad(fragment, buffer, index, transposed):
                g, t = (f(lane_of(program), 4) for f in (Div, Mod))
                row, column = (g, 2 * t + Mod(LANE, 2))[:: -1 if transposed else 1]
                start = bound(space.written_out(index), in_lane(program, 8 * Div(LANE, 2) + row))
                inside = space.inside(LANE, fragment.size)
                yield Write(statement, inside, fragment, LANE, load(buffer, start + column))


def _vector(
    statement: Statement, space: IterationSpace, to: Load, origin: Load, width: Expr
) -> Write:
    value = load(origin.buffer, origin.index + LANE)
    index = space.written_out(to.index) + LANE
    return Write(statement, space.inside(LANE, width), to.buffer, index, value)


def is_in_a_run(move: Accumulate) -> bool:
    """Whether it folds in terms, or the results of blocks, or tends the totals of those."""
    loads = (x for operand in move.operands for x in values(operand) if isinstance(x, Load))
    gathers = any(x.buffer.memory is MemoryType.Global for x in loads)
    return gathers or move.move in ("take", "carry", "settle")


def _thread(program: Program) -> Expr:
    (x, y, z), (width, height, _) = program.hardware[3:], program.block
    return x if width % WARP == 0 else x + width * (y + height * z)


def lane_of(program: Program) -> Expr:
    """A thread's lane in its warp."""
    return program.hardware[3] if program.block[0] == WARP else Mod(_thread(program), WARP)


def in_lane(program: Program, lane: Expr) -> Binding:
    """``tx`` to ``tz`` of the thread that has this lane in the same warp."""
    (x, y, z), (width, height, _) = program.hardware[3:], program.block
    thread = _thread(program) - lane_of(program) + lane
    if width % WARP == 0:
        return {x: thread}
    return {
        x: Mod(thread, width),
        y: Mod(Div(thread, width), height),
        z: Div(thread, width * height),
    }
