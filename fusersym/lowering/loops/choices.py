"""One choice among the parts of a join for a whole loop nest, in place of one in each iteration."""

from collections.abc import Callable, Iterator
from functools import partial

from sympy import false, true

from fusersym.kernel_ir import (
    Block,
    If,
    Select,
    Statement,
    guarded,
    rewrite,
    split_declarations,
    symbols_defined,
    values_in,
    with_children,
)
from fusersym.symbolic import Condition, Context, Expr, Mod, all_of, conjuncts, negate

#: Fewer parts cost little to choose among in each lane, and more would make very long code.
MANY_PARTS = range(4, 17)


def by_choice(nest: Block, context: Context, finish: Callable[[Block], Block]) -> Block:
    """A branch for each operand that a join takes throughout the nest, which loads only that one.

    Each branch is given to ``finish``.
    """
    declarations, rest = split_declarations(nest)
    if len(rest) == 1 and isinstance(rest[0], If) and not rest[0].otherwise:
        return declarations + guarded([rest[0].condition], by_choice(rest[0].body, context, finish))
    tests = max(map(_tests, values_in(rest)), key=len, default=[])
    if not tests or any(test.free_symbols & symbols_defined(rest) for test in tests):
        return finish(nest)
    branches: Block = ()
    for k in reversed(range(len(tests) + 1)):
        known = context.assuming(*tests[k : k + 1], *map(negate, tests[:k]))
        branch = finish(_pruned(rewrite(rest, partial(_decided, known, tests))))
        branches = (If(tests[k], branch, branches),) if k < len(tests) else branch
    return declarations + branches


def has_many_parts(block: Block) -> bool:
    """Whether a join chooses among so many that a branch pays, and seldom changes its choice."""
    tests = max(map(_tests, values_in(block)), key=len, default=[])
    return len(tests) + 1 in MANY_PARTS and not any(test.has(Mod) for test in tests)


def _tests(value: object) -> list[Condition]:
    """Those of a chain of choices, in order, as far as they are still open."""
    if not isinstance(value, Select) or value.condition in (true, false):
        return []
    return [value.condition, *_tests(value.operands[1])]


def _decided(known: Context, tests: list[Condition], formula: Expr) -> Expr:
    """A condition without what a branch knows of it. Any other formula stays as it is."""
    if not formula.is_Boolean and not formula.is_Relational:
        return formula
    symbols = set().union(*(test.free_symbols for test in tests))
    parts = ((c, c.free_symbols <= symbols and known.simplify(c)) for c in conjuncts(formula))
    return all_of(*(value if value is true or value is false else c for c, value in parts))


def _pruned(block: Block) -> Block:
    return tuple(_live(block))


def _live(block: Block) -> Iterator[Statement]:
    for statement in block:
        if isinstance(statement, If) and statement.condition in (true, false):
            yield from _live(statement.body if statement.condition is true else statement.otherwise)
        else:
            yield with_children(statement, _pruned)
