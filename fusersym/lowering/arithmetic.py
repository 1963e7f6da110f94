"""Passes over index arithmetic: they make it cheap and short, and find how wide it must be."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from functools import cache, partial
from itertools import count

import sympy
from sympy import Add, Basic, Mul, Symbol

from fusersym.kernel_ir import (
    Block,
    For,
    If,
    Let,
    Position,
    Statement,
    UDiv,
    UMod,
    end,
    formulas_in,
    guarded,
    rewrite,
    split_declarations,
    symbols_defined,
    symbols_used,
    touches_in,
    values_in,
    with_children,
)
from fusersym.symbolic import (
    Context,
    Div,
    Expr,
    Max,
    Min,
    Mod,
    conjuncts,
    less,
    less_equal,
    name_subexpressions,
    symbol,
)
from fusersym.symbolic.conditions import rebuilt
from fusersym.symbolic.functions import IntegerFunction


def fresh_symbols(prefix: str, taken: Collection[Symbol]) -> Iterator[Symbol]:
    return (name for n in count() if (name := symbol(f"{prefix}{n}")) not in taken)


def unsigned(block: Block, context: Context, varying: Collection[Symbol]) -> Block:
    """Mark the divisions whose operands the loop ranges prove positive.

    Guards are not used, so the result may be computed outside them.
    """

    @cache
    def mark(node: Basic) -> Basic:
        if node.is_Atom or node.free_symbols.isdisjoint(varying):
            return node
        operands = tuple(map(mark, node.args))
        if type(node) in (Div, Mod):
            dividend, divisor = node.args
            if context.proves(less_equal(0, dividend)) and context.proves(less(0, divisor)):
                return (UDiv if isinstance(node, Div) else UMod)(*operands)
        return rebuilt(node, operands)

    return rewrite(block, mark)


def tighten(block: Block) -> Block:
    """``for i in range(n): if i + a < b:`` becomes ``for i in range(min(n, b - a)):``."""
    return tuple(_tightened(with_children(statement, tighten)) for statement in block)


def _tightened(statement: Statement) -> Statement:
    if not isinstance(statement, For) or statement.unroll:
        return statement
    declarations, rest = split_declarations(statement.body)
    if len(rest) != 1 or not isinstance(last := rest[0], If) or last.otherwise:
        return statement
    limits, guards = [statement.extent], []
    for guard in conjuncts(last.condition):
        if (limit := end(guard, statement.variable)) is None:
            guards.append(guard)
        else:
            limits.append(limit)
    body = (*declarations, *guarded(guards, last.body))
    return replace(statement, extent=Min(*limits), body=body)


def hoist_to_host(
    block: Block, varying: Collection[Symbol], names: Iterator[Symbol]
) -> tuple[Block, tuple[Let, ...]]:
    """Let the host compute every invariant divisor, quotient, extremum and bit operation."""
    derived: dict[Expr, Symbol] = {}

    def named(value: Expr) -> Expr:
        if not value.is_Atom and value not in derived:
            derived[value] = next(names)
        return derived.get(value, value)

    @cache
    def hoist(node: Basic) -> Basic:
        if isinstance(node, IntegerFunction) and _invariant(node, varying):
            return named(node)
        if isinstance(node, Div | Mod | UDiv | UMod) and _invariant(node.args[1], varying):
            return node.func(hoist(node.args[0]), named(node.args[1]))
        return rebuilt(node, tuple(map(hoist, node.args)))

    body = rewrite(block, hoist)
    return body, tuple(Let(name, value) for value, name in derived.items())


def name_shared(block: Block, varying: Collection[Symbol], names: Iterator[Symbol]) -> Block:
    """Give a name to each subexpression that several formulas share."""
    found = list(dict.fromkeys(formulas_in(block)))
    definitions, shortened = name_subexpressions(found, names, varying)
    block = rewrite(block, dict(zip(found, shortened, strict=True)).__getitem__)
    depends: dict[Symbol, set[Symbol]] = {}
    for name, value in definitions:
        depends[name] = value.free_symbols.union(*(depends.get(s, ()) for s in value.free_symbols))
    return _define(block, dict(definitions), depends)


def _define(block: Block, pending: dict[Symbol, Expr], depends: dict[Symbol, set[Symbol]]) -> Block:
    """Define each name outside the loops that it does not depend on.

    A name that only one ``if`` uses is defined inside it.
    """

    def needs(direct: set[Symbol]) -> set[Symbol]:
        return direct.union(*(depends.get(s, ()) for s in direct))

    def open_names(statement: Statement) -> set[Symbol]:
        """The pending names that are used within and could be defined before the statement."""
        bound, used = symbols_defined((statement,)), needs(symbols_used((statement,)))
        return {s for s in used if s in pending and bound.isdisjoint(depends[s])}

    if not pending:
        return block
    used = [open_names(statement) for statement in block]
    uses = Counter(name for names in used for name in names)
    result: list[Statement] = []
    for statement, names in zip(block, used, strict=True):
        if isinstance(statement, If):
            own = needs(statement.condition.free_symbols)
            names = {name for name in names if uses[name] > 1 or name in own}
            names = names.union(*(depends[name] for name in names))
        result += [Let(name, value) for name, value in pending.items() if name in names]
        pending = {name: value for name, value in pending.items() if name not in names}
        result.append(with_children(statement, partial(_define, pending=pending, depends=depends)))
    return tuple(result)


def _invariant(node: Basic, varying: Collection[Symbol]) -> bool:
    return node.free_symbols.isdisjoint(varying)


def exact_parts(node: Basic, whole: bool, varying: Collection[Symbol]) -> Iterator[Basic]:
    """What must not wrap: the operands of anything but ``+`` and ``*``, and maybe the whole."""
    if whole and isinstance(node, sympy.Expr):
        yield node
    if not _invariant(node, varying):
        for operand in node.args:
            yield from exact_parts(operand, not isinstance(node, Add | Mul), varying)


def peaks(body: Block, ranges: Mapping[Symbol, Expr], sizes: Context) -> tuple[Expr, ...]:
    """Formulas in the sizes that bound, in magnitude, every value that may not wrap around.

    An address lies in its buffer, however large its terms, so the buffer's size stands for it.
    """
    found = dict.fromkeys(formulas_in(body))
    accesses = list(touches_in(body))
    addresses = {touch.index for touch in accesses}
    values = dict.fromkeys(
        value for f in found for value in exact_parts(f, f not in addresses, ranges)
    )
    positions = (value.index for value in values_in(body) if isinstance(value, Position))
    spans = (touch.buffer.size - 1 for touch in accesses)
    bounds = map(sizes.bounds(ranges), (*values, *positions))
    return tuple(dict.fromkeys([*ranges.values(), *spans, *(Max(hi, -lo) for lo, hi in bounds)]))
