"""A program as a flat list: each statement, with the loops and conditions that lead to it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from sympy import Dummy, Symbol

from fusersym.kernel_ir.accesses import Rows
from fusersym.kernel_ir.nodes import (
    Block,
    For,
    If,
    Let,
    Program,
    Statement,
    Ticket,
    UDiv,
    UMod,
    walk,
)
from fusersym.kernel_ir.touches import Touch, touches
from fusersym.symbolic import Condition, Div, Expr, Mod, negate
from fusersym.symbolic.conditions import replaced


@dataclass(frozen=True)
class Scope:
    """The iterations that reach a statement, in sizes and variables alone.

    Attributes:
        loops: the extent of each variable, outermost first. Blocks and threads come first.
        conditions: one for each branch taken.
        tickets: the tickets that the block holds.
        names: what each of the program's names for a subexpression stands for.
    """

    loops: Mapping[Symbol, Expr] = field(default_factory=dict)
    conditions: tuple[Condition, ...] = ()
    tickets: tuple[Symbol, ...] = ()
    names: Mapping[Symbol, Expr] = field(default_factory=dict)

    def spelled_out(self, formula: Any) -> Any:
        """A formula of the program without its names, and with ordinary divisions."""
        divisions = {
            node: (Div if isinstance(node, UDiv) else Mod)(*map(self.spelled_out, node.args))
            for node in formula.atoms(UDiv, UMod)
        }
        return replaced(formula, {**self.names, **divisions})

    def naming(self, let: Let) -> Self:
        return replace(self, names={**self.names, let.symbol: self.spelled_out(let.value)})

    def inside(self, variable: Symbol, extent: Expr) -> Self:
        """One loop deeper. A variable that hides an outer one gets a name of its own."""
        fresh = variable
        while fresh in self.loops:
            fresh = Dummy(f"{fresh.name}'", dummy_index=0, integer=True)  # so that no size is it
        return replace(
            self, loops={**self.loops, fresh: extent}, names={**self.names, variable: fresh}
        )

    def where(self, *conditions: Condition) -> Self:
        return replace(self, conditions=(*self.conditions, *conditions))


def launch_scope(program: Program) -> Scope:
    """Every thread of every block."""
    scope = Scope(dict(zip(program.hardware, program.grid + program.block, strict=True)))
    for let in program.derived:
        scope = scope.naming(let)
    return scope


def statements(program: Program) -> Iterator[tuple[Statement, Scope]]:
    """Every statement, in the order of the source."""
    return _statements(program.body, launch_scope(program))


def memory_accesses(program: Program) -> Iterator[tuple[Touch, Scope, Statement]]:
    """Every access in the source, with its index spelled out."""
    for statement, scope in statements(program):
        for touch in touches(statement):
            yield touch._replace(index=scope.spelled_out(touch.index)), scope, statement


def iterations(program: Program, scope: Scope, sizes: Mapping[Symbol, int]) -> Rows:
    """Those of a scope at these sizes, if the blocks take their tickets in launch order."""
    rows, pending = Rows(np.zeros(1, np.int64), (), {}, sizes), list(scope.conditions)
    tickets = [s for s in walk(program.body) if isinstance(s, Ticket) and s.symbol in scope.tickets]
    for variable, extent in scope.loops.items():
        rows, number = rows.repeat(rows.value(extent))
        rows = rows.bind(variable, number)
        for ticket in tickets if variable == program.hardware[-1] else ():
            rows = rows.bind(ticket.symbol, rows.value(ticket.in_order))
        for condition in [c for c in pending if c.free_symbols <= {*sizes, *rows.variables}]:
            pending.remove(condition)
            rows = rows.take(rows.value(condition))
    return rows


def _statements(block: Block, scope: Scope) -> Iterator[tuple[Statement, Scope]]:
    for statement in block:
        yield statement, scope
        match statement:
            case Let():
                scope = scope.naming(statement)
            case Ticket(ticket):
                scope = replace(scope, tickets=(*scope.tickets, ticket))
            case For(variable, extent, body):
                yield from _statements(body, scope.inside(variable, scope.spelled_out(extent)))
            case If(condition, body, otherwise):
                condition = scope.spelled_out(condition)
                yield from _statements(body, scope.where(condition))
                yield from _statements(otherwise, scope.where(negate(condition)))
