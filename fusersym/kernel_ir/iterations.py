"""The iterations that reach each statement: as formulas, and at given sizes as arrays.

An `IterationSpace` holds for all sizes, and is what proofs are about. `Iterations` lists its
points, and is what accesses, traffic, layouts and pictures are computed from.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from math import prod
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sympy import Dummy, S, Symbol

from fusersym.errors import LaunchError
from fusersym.kernel_ir.nodes import (
    HARDWARE,
    Block,
    Buffer,
    ClusterBarrier,
    For,
    If,
    Let,
    LetLoaded,
    Maybe,
    Program,
    Statement,
    Ticket,
)
from fusersym.kernel_ir.walks import Touch, touches, written_out
from fusersym.symbolic import Condition, Expr, Mod, less, negate
from fusersym.symbolic.evaluation import value_of

MAX_ITERATIONS = 20_000_000
ACCESS = np.dtype([("offset", np.int64), ("write", np.bool_), *((n, np.int32) for n in HARDWARE)])
_PRIME = 1_000_003
_LANE = Dummy("lane", integer=True)


@dataclass(frozen=True)
class IterationSpace:
    """The iterations that reach a statement, in sizes and variables alone.

    Attributes:
        loops: the extent of each variable, outermost first. Blocks and threads come first.
        conditions: one for each branch taken.
        otherwise: those of the conditions that stand for an ``else``.
        tickets: those that the block holds, each with its value if blocks arrive as launched.
        loaded: the extent and the position of each index that it has loaded.
        gathered: the reductions whose cluster barrier it has passed.
        names: what each of the program's names for a subexpression stands for.
        time: orders the iterations of one thread, across all statements. ``(2, i, 0)`` is the
            first statement in step ``i`` of a loop, which is itself the third statement. The
            statements of an ``else`` are numbered from where those of its ``if`` end.
        at_once: the variables of the loops whose steps have no order.
        is_certain: whether all these iterations do reach it, which under a `Maybe` is not known.
    """

    loops: Mapping[Symbol, Expr] = field(default_factory=dict)
    conditions: tuple[Condition, ...] = ()
    otherwise: tuple[Condition, ...] = ()
    tickets: Mapping[Symbol, Expr] = field(default_factory=dict)
    names: Mapping[Symbol, Expr] = field(default_factory=dict)
    time: tuple[Expr, ...] = ()
    at_once: tuple[Symbol, ...] = ()
    is_certain: bool = True
    loaded: Mapping[Symbol, tuple[Expr, Expr]] = field(default_factory=dict)
    gathered: tuple[str, ...] = ()

    def written_out(self, formula: Any) -> Any:
        """A formula of the program without its names, and with ordinary divisions."""
        return written_out(formula, self.names)

    def naming(self, let: Let) -> Self:
        return replace(self, names={**self.names, let.symbol: self.written_out(let.value)})

    def inside(self, variable: Symbol, extent: Expr) -> Self:
        """One loop deeper. A variable that hides an outer one gets a name of its own."""
        fresh = variable
        while fresh in self.loops:
            fresh = Dummy(f"{fresh.name}'", dummy_index=0, integer=True)  # so that no size is it
        loops, names = {**self.loops, fresh: extent}, {**self.names, variable: fresh}
        return replace(self, loops=loops, names=names, time=(*self.time, fresh))

    def where(self, *conditions: Condition) -> Self:
        return replace(self, conditions=(*self.conditions, *conditions))

    def at(self, sizes: Mapping[Symbol, int]) -> "Iterations":
        """The iterations at these sizes. Each condition drops some as early as it can."""
        found, pending = Iterations(sizes), list(self.conditions)
        numbers = {**self.tickets, **{i: scattered(*x) for i, x in self.loaded.items()}}
        for variable, extent in self.loops.items():
            found = found.loop(variable, extent)
            for name, number in numbers.items():
                if name not in found.values and number.free_symbols <= found.values.keys():
                    found = found.let(name, number)
            for condition in [c for c in pending if c.free_symbols <= found.values.keys()]:
                pending.remove(condition)
                found = found.where(condition)
        return found


@dataclass(frozen=True)
class Iterations:
    """Some iterations, the outermost loop slowest. Each of ``values`` broadcasts to ``shape``.

    A loop adds an axis, so a box takes little memory. A condition flattens the axes into one.
    """

    values: Mapping[Symbol, Any]
    shape: tuple[int, ...] = ()

    def __len__(self) -> int:
        return prod(self.shape)

    def __getitem__(self, formula: Expr | Condition) -> NDArray[Any]:
        """The value of a formula in each iteration."""
        known = self.values[formula] if formula in self.values else value_of(formula, self.values)
        return np.broadcast_to(known, self.shape).ravel()

    def let(self, name: Symbol, formula: Expr) -> "Iterations":
        return Iterations({**self.values, name: value_of(formula, self.values)}, self.shape)

    def over(self, variable: Symbol, steps: range) -> "Iterations":
        """Each iteration once for each of the steps."""
        if len(steps) == 1:
            return Iterations({**self.values, variable: steps.start}, self.shape)
        if (count := len(self) * len(steps)) > MAX_ITERATIONS:
            raise LaunchError(
                f"Listing accesses takes {count:,} rows or more at these sizes, and the limit is "
                f"{MAX_ITERATIONS:,}. Use smaller sizes."
            )
        values = {i: x[..., None] if np.ndim(x) else x for i, x in self.values.items()}
        values[variable] = np.arange(steps.start, steps.stop)
        return Iterations(values, (*self.shape, len(steps)))

    def loop(self, variable: Symbol, extent: Expr) -> "Iterations":
        """Inside one more loop, whose extent may depend on the outer ones."""
        extents = value_of(extent, self.values)
        longest = min(int(np.max(extents, initial=1)), MAX_ITERATIONS + 1)
        inside = self.over(variable, range(longest))
        return inside if np.all(extents == longest) else inside.where(less(variable, extent))

    def where(self, condition: Condition) -> "Iterations":
        if (holds := np.broadcast_to(value_of(condition, self.values), self.shape)).all():
            return self
        values = {
            i: np.broadcast_to(x, self.shape)[holds] if np.ndim(x) else x
            for i, x in self.values.items()
        }
        return Iterations(values, (int(holds.sum()),))


def scattered(extent: Expr, position: Expr) -> Expr:
    """What a loaded index is taken to be where there is no data: far from its neighbours."""
    return Mod(_PRIME * position, extent)


def launch_space(program: Program) -> IterationSpace:
    """Every thread of every block."""
    space = IterationSpace(dict(zip(program.hardware, program.grid + program.block, strict=True)))
    for let in program.derived:
        space = space.naming(let)
    return space


def statements(program: Program) -> Iterator[tuple[Statement, IterationSpace]]:
    """Every statement, in the order of the source."""
    return _statements(program.body, launch_space(program))


def _statements(
    block: Block, outer: IterationSpace, first: int = 0
) -> Iterator[tuple[Statement, IterationSpace]]:
    space = outer
    for number, statement in enumerate(block, first):
        space = replace(space, time=(*outer.time, S(number)))
        yield statement, space
        match statement:
            case Let():
                space = space.naming(statement)
            case LetLoaded(symbol, _, extent, _, position):
                found = space.written_out(extent), space.written_out(position)
                space = replace(space, loaded={**space.loaded, symbol: found})
            case Ticket(ticket, in_order=in_order):
                space = replace(space, tickets={**space.tickets, ticket: in_order})
            case ClusterBarrier(reduction):
                space = replace(space, gathered=(*space.gathered, reduction))
            case For(variable, extent, body):
                inside = space.inside(variable, space.written_out(extent))
                if statement.at_once:
                    inside = replace(inside, at_once=(*space.at_once, inside.time[-1]))
                yield from _statements(body, inside)
            case Maybe(body):
                yield from _statements(body, replace(space, is_certain=False))
            case If(condition, body, otherwise):
                condition = space.written_out(condition)
                yield from _statements(body, space.where(condition))
                if otherwise:
                    other = replace(space, otherwise=(*space.otherwise, negate(condition)))
                    yield from _statements(otherwise, other.where(negate(condition)), len(body))


def memory_accesses(
    program: Program, buffer: Buffer | None = None
) -> Iterator[tuple[Touch, IterationSpace, Statement]]:
    """Every access in the source, or each to one buffer, with its index written out."""
    for statement, space in statements(program):
        for touch in touches(statement):
            if buffer is None or touch.buffer is buffer:
                yield touch._replace(index=space.written_out(touch.index)), space, statement


def accesses(program: Program, buffer: Buffer, sizes: Mapping[Symbol, int]) -> NDArray[Any]:
    """One row for each element accessed: by block, then by thread, then in program order."""
    found = list(memory_accesses(program, buffer))
    if not found:
        return np.empty(0, ACCESS)
    depth, tables, times = max(len(space.time) for _, space, _ in found), [], []
    for touch, space, _ in found:
        lanes = space.at(sizes).over(_LANE, range(touch.width))
        table = np.empty(len(lanes), ACCESS)
        table["offset"], table["write"] = lanes[touch.index + _LANE], touch.writes
        for name, index in zip(HARDWARE, program.hardware, strict=True):
            table[name] = lanes[index]
        tables.append(table)
        times.append([lanes[x] for x in (*space.time, *[S.Zero] * (depth - len(space.time)))])
    table = np.concatenate(tables)
    # The last key counts most. The sort is stable, so a statement's accesses stay in their order.
    threads = (table[name] for name in (*HARDWARE[3:], *HARDWARE[:3]))
    return table[np.lexsort([*np.concatenate(times, axis=1)[::-1], *threads])]
