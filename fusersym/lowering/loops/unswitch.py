"""One test for a whole loop nest, in place of a test in each iteration."""

from collections.abc import Collection, Iterator, Mapping
from functools import partial

from sympy import Add, Mul, S, Symbol, false

from fusersym.kernel_ir import Block, For, If, Statement, guarded, split_declarations, with_children
from fusersym.symbolic import (
    Condition,
    Context,
    Div,
    Expr,
    Max,
    Min,
    Mod,
    all_of,
    conjuncts,
    less,
    less_equal,
)

Extents = Mapping[Symbol, Expr]


def unswitch(nest: Block, context: Context, stay: Collection[Condition] = ()) -> Block:
    """Run an unguarded copy of ``nest`` if its guards hold in every iteration, else the nest.

    The guards in ``stay`` are expected to fail often, so the copy keeps them.
    """
    tests: dict[Condition, None] = {}

    def stripped(block: Block, extents: Extents) -> Block:
        return tuple(strip(block, extents))

    def strip(block: Block, extents: Extents) -> Iterator[Statement]:
        for statement in block:
            inside = dict(extents)
            if isinstance(statement, For):
                inside[statement.variable] = statement.extent
            if not isinstance(statement, If):
                yield with_children(statement, partial(stripped, extents=inside))
                continue
            kept = []
            for guard in conjuncts(statement.condition):
                test = None if guard in stay else throughout(guard, extents, context)
                if test is None or test is false:
                    kept.append(guard)
                else:
                    tests[test] = None
            body = stripped(statement.body, extents)
            if kept and statement.otherwise:
                yield If(all_of(*kept), body, statement.otherwise)
            else:
                yield from guarded(kept, body)

    declarations, rest = split_declarations(nest)
    if len(rest) == 1 and isinstance(rest[0], If) and not rest[0].otherwise:
        return declarations + guarded([rest[0].condition], unswitch(rest[0].body, context, stay))
    fast = stripped(rest, {})
    test = context.simplify(all_of(*tests))
    if test is false:
        return nest
    return declarations + ((If(test, fast, _given_not(test, rest)),) if conjuncts(test) else fast)


def _given_not(test: Condition, block: Block) -> Block:
    """The block without the branches that need ``test`` again."""
    return tuple(
        kept
        for statement in block
        for kept in (
            _given_not(test, statement.otherwise)
            if isinstance(statement, If) and {*conjuncts(test)} <= {*conjuncts(statement.condition)}
            else (with_children(statement, partial(_given_not, test)),)
        )
    )


def throughout(guard: Condition, extents: Extents, context: Context) -> Condition | None:
    """A condition without the given loop variables that implies ``guard`` for all their values."""
    if guard.free_symbols.isdisjoint(extents):
        return guard
    if not guard.is_Relational or guard.rel_op not in ("<", "<="):
        return None
    left, right = (_bounds(side, extents, context) for side in guard.args)
    if left is None or right is None:
        return None
    return context.simplify((less if guard.rel_op == "<" else less_equal)(left[1], right[0]))


def _bounds(index: Expr, extents: Extents, context: Context) -> tuple[Expr, Expr] | None:
    """Least and greatest values. The last iteration need not have the greatest: ``%`` wraps."""
    if index.free_symbols.isdisjoint(extents):
        return index, index
    if index in extents:
        return S.Zero, extents[index] - 1
    if isinstance(index, Mul):
        factor, rest = index.as_independent(*extents, as_Add=False)
        if isinstance(rest, Mul) or (found := _bounds(rest, extents, context)) is None:
            return None
        if context.proves(less_equal(0, factor)):
            return factor * found[0], factor * found[1]
        return (factor * found[1], factor * found[0]) if context.proves(less(factor, 0)) else None
    if isinstance(index, Div | Mod):
        divisor = index.args[1]
        if not divisor.free_symbols.isdisjoint(extents) or not context.proves(less(0, divisor)):
            return None
        if isinstance(index, Mod):
            return S.Zero, divisor - 1
    if isinstance(index, Add | Div | Min | Max):
        parts = [_bounds(operand, extents, context) for operand in index.args]
        known = [part for part in parts if part is not None]
        if len(known) == len(parts):
            lows, highs = zip(*known, strict=True)
            return index.func(*lows), index.func(*highs)
    return None
