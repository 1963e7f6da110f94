"""Gives barriers their meaning on a CPU, where one thread of a block runs after another.

The body is cut at each barrier, and every thread finishes a piece before any starts the next::

    a = x[tx]                      for tx in threads:
    tile[tx] = a                       a[tx] = x[tx]
    barrier               ->           tile[tx] = a[tx]
    y[tx] = a + tile[0]            for tx in threads:
                                       y[tx] = a[tx] + tile[0]
"""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import groupby

from sympy import Symbol

from fusersym.ir import MemoryType
from fusersym.kernel_ir import (
    Allocate,
    Block,
    Buffer,
    For,
    If,
    Let,
    Statement,
    Wait,
    find,
    symbols_used,
    touched,
)
from fusersym.symbolic import Condition, Expr


@dataclass(frozen=True)
class EachThread:
    """Runs ``body``, which has no barrier, once for each thread of the block."""

    body: Block


@dataclass(frozen=True)
class UniformLoop:
    """A loop with barriers in it, whose iterations all the threads take together."""

    variable: Symbol
    extent: Expr
    steps: tuple["Step", ...]


@dataclass(frozen=True)
class UniformBranch:
    """A branch with barriers in it, which all the threads take the same way."""

    condition: Condition
    steps: tuple["Step", ...]
    otherwise: tuple["Step", ...]


# A Let here is the same for all threads, and an Allocate makes room for all of them.
Step = EachThread | UniformLoop | UniformBranch | Let | Allocate | Wait


def cut(block: Block, varying: Collection[Symbol], lets: tuple[Let, ...] = ()) -> Iterator[Step]:
    """The steps of a block. ``varying`` symbols differ between threads, as ``lets`` in scope do."""
    runs = [(waits, tuple(run)) for waits, run in groupby(block, _waits)]
    uses = [touched(run) for _, run in runs]
    for n, (waits, run) in enumerate(runs):
        if waits:
            yield from (_common_step(statement, varying, lets) for statement in run)
            continue
        body: list[Statement] = []
        earlier = lets
        for statement in run:
            match statement:
                case Allocate(buffer) if _outlives(buffer, uses[n + 1 :]):
                    yield statement
                case Let(_, value) if len(runs) > 1 and value.free_symbols.isdisjoint(varying):
                    yield statement
                case Let(symbol, _):
                    varying, lets = {*varying, symbol}, (*lets, statement)
                    body.append(statement)
                case _:
                    body.append(statement)
        if not all(isinstance(statement, Let | Allocate) for statement in body):
            yield EachThread(_recomputing(earlier, tuple(body)))


def _common_step(statement: Statement, varying: Collection[Symbol], lets: tuple[Let, ...]) -> Step:
    """A barrier, or a statement that has one inside."""

    def steps(block: Block, control: Expr | Condition) -> tuple[Step, ...]:
        agreed = control.free_symbols.isdisjoint(varying)
        assert agreed, f"Threads may disagree about {control}, and so about reaching a barrier."
        return tuple(cut(block, varying, lets))

    match statement:
        case For(variable, extent, body):
            return UniformLoop(variable, extent, steps(body, extent))
        case If(condition, body, otherwise):
            return UniformBranch(condition, steps(body, condition), steps(otherwise, condition))
    assert isinstance(statement, Wait)
    return statement


def outliving_barriers(steps: Collection[Step]) -> Iterator[Buffer]:
    """The local buffers that each thread must keep while the others run."""
    for step in steps:
        if isinstance(step, Allocate) and step.buffer.memory is MemoryType.Local:
            yield step.buffer
        elif isinstance(step, UniformLoop):
            yield from outliving_barriers(step.steps)
        elif isinstance(step, UniformBranch):
            yield from outliving_barriers(step.steps + step.otherwise)


def _waits(statement: Statement) -> bool:
    return bool(find((statement,), Wait))


def _outlives(buffer: Buffer, later: list[dict[Buffer, bool]]) -> bool:
    return buffer.memory is MemoryType.Shared or any(buffer in used for used in later)


def _recomputing(lets: tuple[Let, ...], body: Block) -> Block:
    """``body``, after those of ``lets`` that it needs. An index is cheaper to redo than to keep."""
    needed = symbols_used(body)
    for let in reversed(lets):
        if let.symbol in needed:
            needed |= let.value.free_symbols
            body = (let, *body)
    return body
