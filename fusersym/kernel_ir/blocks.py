"""Constructors for the kernel IR that test each condition once, as far out as it can go."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import fields, is_dataclass, replace
from functools import cache
from typing import Any

from sympy import Basic, Symbol, false

from fusersym.kernel_ir.nodes import Allocate, Block, Buffer, For, If, Statement, Value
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
        if runs and (common := runs[-1][0] & _guard(statement)):
            runs[-1][1].append(statement)
            runs[-1] = common, runs[-1][1]
        else:
            runs.append((_guard(statement), [statement]))
    result = list(declarations)
    for common, run in runs:
        if len(run) > 1:
            run = [*guarded(common, sequence(s for x in run for s in _without(x, common)))]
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
    invariant = {c for c in _guard(rest[0]) if variable not in c.free_symbols}
    inner = For(variable, extent, declarations + _without(rest[0], invariant), unroll)
    return guarded(invariant, (inner,))


def preceded(variable: Symbol, first: Block, body: Block) -> Block:
    """A loop's body after ``first``, which runs in each step until a guard ends the loop."""
    rest = split_declarations(body)[1]
    guards = _guard(rest[0]) if len(rest) == 1 else ()
    ending = (c for c in guards if variable not in c.free_symbols or end(c, variable) is not None)
    return sequence((*guarded(ending, first), *body))


def end(guard: Condition, variable: Symbol) -> Expr | None:
    """``b - a``, if the guard is ``variable + a < b``."""
    if not guard.is_Relational or guard.rel_op not in ("<", "<="):
        return None
    room = guard.rhs - guard.lhs + variable
    return None if variable in room.free_symbols else room + int(guard.rel_op == "<=")


def _guard(statement: Statement) -> set[Condition]:
    if isinstance(statement, If) and not statement.otherwise:
        return set(conjuncts(statement.condition))
    return set()


def _without(statement: Statement, tested: set[Condition]) -> Block:
    if not tested or not isinstance(statement, If):
        return (statement,)
    return guarded(_guard(statement) - tested, statement.body)


def children(statement: Statement) -> dict[str, Block]:
    """The blocks that a statement contains, by field."""
    names = ("body", "otherwise")
    return {name: getattr(statement, name) for name in names if hasattr(statement, name)}


def with_children(statement: Statement, change: Callable[[Block], Block]) -> Statement:
    blocks: dict[str, Any] = {name: change(block) for name, block in children(statement).items()}
    return replace(statement, **blocks) if blocks else statement


def formulas(node: Statement | Value) -> Iterator[Expr]:
    """The indices and conditions that a statement itself computes, but not its blocks."""
    for _, part in _parts(node):
        for item in part if isinstance(part, tuple) else (part,):
            yield from (item,) if isinstance(item, Basic) else formulas(item)


def with_formulas(node: Any, change: Callable[[Expr], Expr]) -> Any:
    """The statement or value with each of its own ``formulas`` changed."""
    if isinstance(node, Basic):
        return change(node)
    if isinstance(node, tuple):
        return tuple(with_formulas(item, change) for item in node)
    parts = {name: with_formulas(part, change) for name, part in _parts(node)}
    return replace(node, **parts) if parts else node


def rewrite(block: Block, change: Callable[[Expr], Expr]) -> Block:
    """The block with every formula in it changed."""
    return tuple(
        with_children(with_formulas(statement, change), lambda inner: rewrite(inner, change))
        for statement in block
    )


_DECLARED = {"body", "otherwise", "variable", "symbol", "scalar", "in_order"}


def _parts(node: Any) -> Iterator[tuple[str, Any]]:
    for name in _fields(node.__class__):
        if _is_nested((part := getattr(node, name)).__class__):
            yield name, part


@cache
def _fields(kind: Any) -> list[str]:
    return [field.name for field in fields(kind) if field.name not in _DECLARED]


@cache
def _is_nested(kind: Any) -> bool:
    return issubclass(kind, Basic | tuple) or (is_dataclass(kind) and kind is not Buffer)
