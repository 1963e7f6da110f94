"""The accesses of a user's kernel as its source has them, with their formulas simplified."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property

from sympy import S

from fusersym.foreign.program import Built
from fusersym.kernel_ir import Access, IterationSpace, Touch, memory_accesses
from fusersym.symbolic import Condition, Context, Expr, all_of, conjuncts


@dataclass(frozen=True)
class Copy:
    """An access in the program. Unrolling and inlining make several of one in the source."""

    access: Access
    touch: Touch
    space: IterationSpace
    context: Context
    """What is known without its guard."""

    @property
    def guard(self) -> Condition:
        return all_of(*self.space.conditions)

    @cached_property
    def simple_guard(self) -> Condition:
        """It leaves out each test that the others imply."""
        tests = list(self.space.conditions)
        tests = list(
            dict.fromkeys(x for test in tests for x in conjuncts(self.context.simplify(test)))
        )
        for test in list(tests):
            others = [x for x in tests if x != test]
            tests = others if others and self.context.assuming(*others).proves(test) else tests
        return all_of(*tests)

    @cached_property
    def simple_index(self) -> Expr:
        return self.context.assuming(*self.space.conditions).simplify(self.touch.index)


def sites(built: Built) -> list[list[Copy]]:
    """In the order of the program, with the copies of each access together."""
    found = defaultdict(list)
    signed = dict.fromkeys(sorted(built.signed, key=str), (None, None))
    for touch, space, access in memory_accesses(built.program):
        assert isinstance(access, Access)
        visit = built.visits[id(access)]
        loops = {
            i: (S.Zero, n if n.free_symbols.isdisjoint(space.loops) else None)
            for i, n in space.loops.items()
        }
        context = Context(signed | loops, built.facts)
        found[visit.at, id(touch.buffer), access.kind].append(Copy(access, touch, space, context))
    return list(found.values())
