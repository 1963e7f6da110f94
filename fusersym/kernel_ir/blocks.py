"""Constructors for the kernel IR that test each condition once, as far out as it can go."""

from collections.abc import Iterable

from sympy import Symbol, false

from fusersym.kernel_ir.nodes import Allocate, Block, For, If, Statement
from fusersym.symbolic import Condition, Expr, all_of, conjuncts


def guarded(conditions: Iterable[Condition], body: Block) -> Block:
    """Run ``body`` where all the conditions hold."""
    condition = all_of(*conditions)
    if not body or condition is false:
        return ()
    if len(body) == 1 and isinstance(body[0], If) and not body[0].otherwise:
        condition, body = all_of(condition, body[0].condition), body[0].body
    return (If(condition, body),) if conjuncts(condition) else body


def sequence(statements: Iterable[Statement]) -> Block:
    """The statements in order. Neighbours test the conditions that they have in common once."""
    declarations, rest = split_declarations(statements)
    runs: list[tuple[set[Condition], list[Statement]]] = []
    for statement in rest:
        if runs and (common := runs[-1][0] & guards_of(statement)):
            runs[-1][1].append(statement)
            runs[-1] = common, runs[-1][1]
        else:
            runs.append((guards_of(statement), [statement]))
    result = list(declarations)
    for common, run in runs:
        if len(run) > 1:
            run = [*guarded(common, sequence(s for x in run for s in unguarded(x, common)))]
        result += run
    return tuple(result)


def split_declarations(statements: Iterable[Statement]) -> tuple[Block, Block]:
    """The allocations, which may as well come first, and the rest."""
    block = tuple(statements)
    rest = tuple(statement for statement in block if not isinstance(statement, Allocate))
    return tuple(statement for statement in block if isinstance(statement, Allocate)), rest


def loop(variable: Symbol, extent: Expr, body: Block, *, unroll: bool = False) -> Block:
    """A loop, inside the conditions on its whole body that do not depend on its variable."""
    declarations, rest = split_declarations(body)
    if len(rest) != 1:
        return (For(variable, extent, body, unroll),) if rest else ()
    invariant = {c for c in guards_of(rest[0]) if variable not in c.free_symbols}
    inner = For(variable, extent, declarations + unguarded(rest[0], invariant), unroll)
    return guarded(invariant, (inner,))


def preceded(variable: Symbol, first: Block, body: Block) -> Block:
    """``first``, then a loop's body, both under those guards of the body that end the loop.

    With both under ``i + a < b``, that test can later become the loop's extent.
    """
    rest = split_declarations(body)[1]
    guards = guards_of(rest[0]) if len(rest) == 1 else ()
    ending = (c for c in guards if variable not in c.free_symbols or end(c, variable) is not None)
    return sequence((*guarded(ending, first), *body))


def end(guard: Condition, variable: Symbol) -> Expr | None:
    """``b - a``, if the guard is ``variable + a < b``."""
    if not guard.is_Relational or guard.rel_op not in ("<", "<="):
        return None
    room = guard.rhs - guard.lhs + variable
    return None if variable in room.free_symbols else room + int(guard.rel_op == "<=")


def guards_of(statement: Statement) -> set[Condition]:
    """The conditions without which it does nothing."""
    if isinstance(statement, If) and not statement.otherwise:
        return set(conjuncts(statement.condition))
    return set()


def unguarded(statement: Statement, tested: set[Condition]) -> Block:
    """The statement less some of its own guards, which have been ``tested`` around it."""
    if not tested or not isinstance(statement, If):
        return (statement,)
    return guarded(guards_of(statement) - tested, statement.body)
