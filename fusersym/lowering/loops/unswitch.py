"""One test for a whole loop nest, in place of a test in each iteration."""

from bisect import bisect
from collections.abc import Collection, Iterator, Mapping
from functools import partial

from sympy import Mul, Or, Pow, S, Symbol, false

from fusersym.kernel_ir import (
    Block,
    For,
    If,
    LetLoaded,
    Statement,
    find,
    guarded,
    split_declarations,
    symbols_defined,
    with_children,
)
from fusersym.symbolic import Condition, Context, Expr, Xor, all_of, conjuncts, less, less_equal
from fusersym.symbolic.functions import Division

Extents = Mapping[Symbol, Expr]


def unswitch(nest: Block, context: Context, stay: Collection[Condition] = ()) -> Block:
    """Run an unguarded copy of ``nest`` if its guards hold in every iteration, else the nest.

    The guards in ``stay`` are expected to fail often, so the copy keeps them.
    """
    tests: dict[Condition, None] = {}

    loaded = {x.symbol for x in find(nest, LetLoaded)}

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
                stays = guard in stay or not loaded.isdisjoint(guard.free_symbols)
                test = None if stays else throughout(guard, extents, context)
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


def peel(body: Block, variable: Symbol, steps: int, context: Context) -> Block:
    """The body of an unrolled loop, whose first steps skip the guards that they are known to pass.

    With ``24 < N`` assumed, ``4*i + tx < N`` becomes ``i < 6 or 4*i + tx < N``. Once the loop is
    unrolled, the compiler leaves a test only in the last steps.
    """
    guards = {x for s in find(body, If) for x in conjuncts(s.condition) if x.has(variable)}
    bounds = [x for x in guards if x.free_symbols.isdisjoint(symbols_defined(body))]

    def passed(count: int) -> set[Condition]:
        tests = ((x, throughout(x, {variable: S(count)}, context)) for x in bounds)
        return {x for x, test in tests if test is not None and context.proves(test)}

    def excused(statement: Statement) -> Statement:
        statement = with_children(statement, lambda block: tuple(map(excused, block)))
        if not isinstance(statement, If) or statement.otherwise:
            return statement
        tests = (Or(is_early, x) if x in sure else x for x in conjuncts(statement.condition))
        return If(all_of(*tests), statement.body)

    if not (sure := passed(2)):
        return body
    count = bisect(range(1, steps), False, key=lambda n: passed(n) != sure and n > 2)
    is_early = less(variable, count)
    return tuple(map(excused, body))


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
    """A condition without the given loop variables that implies ``guard`` for all their values.

    It compares bounds. To test the last iteration would not do, as ``%`` wraps.
    """
    if guard.free_symbols.isdisjoint(extents):
        return guard
    if not guard.is_Relational or guard.rel_op not in ("<", "<="):
        return None
    if any(_is_irregular(x, extents, context) for x in guard.atoms(Mul, Pow, Xor, Division)):
        return None  # Its bounds are so loose that the test would seldom pass.
    bounds = context.bounds(extents)
    highest, lowest = bounds(guard.lhs)[1], bounds(guard.rhs)[0]
    return context.simplify((less if guard.rel_op == "<" else less_equal)(highest, lowest))


def _is_irregular(node: Expr, extents: Extents, context: Context) -> bool:
    """Whether it is unknown which way an operation moves with the variables, as for ``i ^ j``."""
    varies = [not operand.free_symbols.isdisjoint(extents) for operand in node.args]
    if isinstance(node, Division):
        return varies[1]
    if not node.is_Mul or sum(varies) != 1:
        return any(varies)
    factor = node.as_independent(*extents, as_Add=False)[0]
    return not (context.proves(less_equal(0, factor)) or context.proves(less(factor, 0)))
