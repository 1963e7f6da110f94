"""Which of two statements runs first, as their places in the program tell."""

from sympy import Symbol

from fusersym.kernel_ir import IterationSpace
from fusersym.symbolic import Expr, negate


def steps(space: IterationSpace) -> list[Symbol]:
    """The variables of the loops around a statement, outermost first."""
    return [x for x in space.time if x.is_Symbol]


def _common(a: IterationSpace, b: IterationSpace) -> tuple[Expr, ...]:
    differences = (n for n, (x, y) in enumerate(zip(a.time, b.time, strict=False)) if x != y)
    return a.time[: next(differences, min(len(a.time), len(b.time)))]


def shared_steps(a: IterationSpace, b: IterationSpace) -> list[Symbol]:
    """The variables of the loops that are around both."""
    return [x for x in _common(a, b) if x.is_Symbol]


def precedes(a: IterationSpace, b: IterationSpace) -> bool:
    """Whether the one stands before the other."""
    n = len(_common(a, b))
    return n < min(len(a.time), len(b.time)) and int(a.time[n]) < int(b.time[n])


def are_alternatives(a: IterationSpace, b: IterationSpace) -> bool:
    """Whether no thread runs both in one step of their shared loops, as in ``if`` and ``else``."""
    own = {*steps(a), *steps(b)}.difference(shared_steps(a, b))
    return any(
        negate(test) in other.conditions and test.free_symbols.isdisjoint(own)
        for one, other in ((a, b), (b, a))
        for test in one.otherwise
    )
