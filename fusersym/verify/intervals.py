"""Runs the exchange of a scan, with intervals of threads for its values.

Two merge only if the first ends where the second begins. So no term is lost, repeated or out of
turn. A block has a constant size and the exchange knows no other, so one run is a proof.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from sympy import S, Symbol

from fusersym.errors import FusersymError
from fusersym.ir import Fold, MemoryType
from fusersym.kernel_ir import (
    Accumulate,
    Allocate,
    Barrier,
    Block,
    Buffer,
    Exchange,
    For,
    If,
    IterationSpace,
    Let,
    Load,
    Program,
    Statement,
    Store,
    Value,
    written_out,
)
from fusersym.symbolic import Expr


class Interval(NamedTuple):
    """One ``part`` of the fold of a line's threads from ``first`` to before ``end``.

    The carry is thread -1. With no line, it is empty.
    """

    part: int
    line: int | None = None
    first: int = 0
    end: int = 0


def starts_as(statement: Statement, fold: Fold) -> bool:
    """Whether it resets a state to the initial value of this fold."""
    if not (isinstance(statement, Accumulate) and statement.move == "reset"):
        return False
    return [x.tobytes() for x in statement.fold.initial] == [x.tobytes() for x in fold.initial]


def exchanges(
    program: Program, block: Block, place: IterationSpace, fold: Fold, *states: Sequence[Buffer]
) -> bool:
    """Whether a block turns each thread's total and the carry into its state and a new carry."""
    own, carry, state = states
    try:
        run = _Run(program, fold)
        for t in run.threads:
            line, x = divmod(t, run.width)
            run.set(t, own, [Interval(k, line, x, x + 1) for k in range(len(own))])
            run.set(t, carry, [Interval(k, line, -1, 0) for k in range(len(own))])
        run.block(block, run.threads, place.names)
        return all(
            run.memory[buffer, t, 0] == Interval(k, t // run.width, -1, end)
            for t in run.threads
            for buffers, end in ((state, t % run.width), (carry, run.width))
            for k, buffer in enumerate(buffers)
        )
    except (FusersymError, KeyError, _Stuck):  # It uses a size, or reads what nothing wrote.
        return False


class _Stuck(Exception):
    """A statement that an exchange has no use for, or a merge that is not of neighbours."""


class _Run:
    """All the threads take each statement together, which is as good as any order with no race."""

    def __init__(self, program: Program, fold: Fold) -> None:
        self._fold, space = (
            fold,
            dict(zip(program.hardware[:2:-1], program.block[::-1], strict=True)),
        )
        self._points = IterationSpace(space).at({})
        self.width, self.threads = int(program.block[0]), list(range(len(self._points)))
        self.memory: dict[tuple[Buffer, int | None, int], Interval] = {}

    def set(self, thread: int, buffers: Sequence[Buffer], values: Sequence[Interval]) -> None:
        self.memory |= {(x, thread, 0): value for x, value in zip(buffers, values, strict=True)}

    def block(self, block: Block, threads: list[int], names: Mapping[Symbol, Expr]) -> None:
        names = dict(names)

        def at(formula: Expr) -> Any:
            return self._points[written_out(formula, names)]

        def places(value: Value) -> list[Any]:
            if not isinstance(value, Load):
                raise _Stuck
            is_own, index = value.buffer.memory is MemoryType.Local, at(value.index)
            return [(value.buffer, t if is_own else None, int(index[t])) for t in threads]

        def read(value: Value) -> list[Interval]:
            return [self.memory[place] for place in places(value)]

        def write(buffer: Buffer, index: Expr, values: Sequence[Interval]) -> None:
            self.memory.update(zip(places(Load(buffer, index, buffer.dtype)), values, strict=True))

        for statement in block:
            match statement:
                case Allocate() | Barrier():
                    pass
                case Let(symbol, value):
                    names[symbol] = written_out(value, names)
                case Store(buffer, index, value):
                    write(buffer, index, read(value))
                case Exchange(target, value, mask) if threads == self.threads and 0 < mask < 32:
                    given = dict(enumerate(read(value)))
                    write(target, S.Zero, [given[t ^ mask] for t in threads])
                case If(condition, body, otherwise):
                    holds = at(condition)
                    self.block(body, [t for t in threads if holds[t]], names)
                    self.block(otherwise, [t for t in threads if not holds[t]], names)
                case For(variable, extent, body) if extent.is_Integer:
                    for step in range(extent):
                        self.block(body, threads, names | {variable: S(step)})
                case Accumulate(state=state) if starts_as(statement, self._fold):
                    for k, part in enumerate(state):
                        write(part.buffer, part.index, [Interval(k)] * len(threads))
                case Accumulate("merge", fold, state, (), later) if fold.merge == self._fold.merge:
                    sides = [zip(*map(read, x), strict=True) for x in (state, later)]
                    merged = [_merged(a, b) for a, b in zip(*sides, strict=True)]
                    for k, part in enumerate(state):
                        write(part.buffer, part.index, [x._replace(part=k) for x in merged])
                case _:
                    raise _Stuck


def _merged(*states: Sequence[Interval]) -> Interval:
    if any(x != state[0]._replace(part=k) for state in states for k, x in enumerate(state)):
        raise _Stuck
    a, b = (state[0] for state in states)
    if a.line is None or b.line is None:
        return b if a.line is None else a
    if (a.line, a.end) != (b.line, b.first):
        raise _Stuck
    return a._replace(end=b.end)
