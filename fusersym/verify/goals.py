"""What a claim comes down to: conditions that must hold in every iteration of some space."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from sympy import Dummy, S, Symbol, false

from fusersym.kernel_ir import IterationSpace
from fusersym.symbolic import Condition, Expr, conjuncts, less, less_equal
from fusersym.symbolic.conditions import replaced

#: A formula for each of some variables.
Binding = Mapping[Symbol, Expr]


@dataclass(frozen=True)
class Fault:
    """What goes wrong in an iteration where a goal fails. Each formula is evaluated there.

    ``words`` are texts and formulas, in the order of the message. ``who`` has ``bx`` to ``tz`` of
    the thread at fault, and ``other`` those of a second. A tuple is shown as one. Where the
    goal may fail with no fault, ``is_real`` tells, from the value of each name.
    """

    words: tuple[Any, ...]
    buffer: str = ""
    offset: Expr = S.Zero
    who: tuple[Expr, ...] | None = None
    other: tuple[Expr, ...] | None = None
    is_real: Callable[[Mapping[Symbol, int]], bool] | None = None


@dataclass(frozen=True)
class Goal:
    """That ``condition`` holds throughout ``space``. Any one of its ``reasons`` implies it.

    A goal with a ``fault`` is part of its claim, which is false wherever the goal is. Any other is
    only a step of a proof. If it ``is_premise``, the faults of later goals mean nothing without it.
    ``lines`` are those of a user's source that it is about.
    """

    space: IterationSpace
    condition: Condition
    fault: Fault | None = None
    reasons: Callable[[], Iterable[Sequence["Goal"]]] = tuple
    lines: tuple[int, ...] = ()
    is_premise: bool = False


#: For code of a form that no proof here covers.
NO_PROOF = Goal(IterationSpace(), false)


def within(index: Expr, end: Expr, start: Expr = S.Zero) -> tuple[Condition, Condition]:
    return less_equal(start, index), less(index, end)


def bound(formula: Any, binding: Binding) -> Any:
    """The formula with a value for some of its variables."""
    return replaced(formula, dict(binding)) if binding else formula


def runs(
    space: IterationSpace, binding: Binding, unsure: Iterable[Symbol] | None = None
) -> list[Condition]:
    """That these values of some of its variables are those of an iteration of the space.

    Only the `unsure` ones, by default all, could be outside their loops.
    """
    variables = (i for i in binding if i not in space.loaded) if unsure is None else unsure
    loops = ((binding[i], space.loops[i]) for i in variables)
    ranges = (test for value, extent in loops for test in within(value, bound(extent, binding)))
    tests = (*ranges, *(bound(condition, binding) for condition in space.conditions))
    return list(dict.fromkeys(part for test in tests for part in conjuncts(test)))


def joined(
    space: IterationSpace, other: IterationSpace, own: Iterable[Symbol], binding: Binding
) -> tuple[IterationSpace, dict[Symbol, Expr]]:
    """`space` with a new loop for each of the `own` variables of another, and `binding` with them.

    The conditions of the other space are not added. An index that it loads is one more variable,
    unless this space has loaded the same element.
    """
    loops, renamed = dict(space.loops), dict(binding)
    for variable in own:
        extent, fresh = bound(other.loops[variable], renamed), primed(variable, loops)
        renamed[variable] = S.Zero if extent == 1 else fresh
        loops |= {} if extent == 1 else {fresh: extent}
    for index, (extent, position) in other.loaded.items():
        if space.loaded.get(index) != (extent, bound(position, renamed)):
            renamed[index] = primed(index, loops)
            loops[renamed[index]] = extent
    return replace(space, loops=loops), renamed


def primed(variable: Symbol, taken: Iterable[Symbol]) -> Symbol:
    """A variable like this one that is not taken, and that no size can be."""
    names, name = {x.name for x in taken}, f"{variable.name}'"
    while name in names:
        name += "'"
    return Dummy(name, dummy_index=0, integer=True)


def at_line(line: int) -> str:
    return f" at line {line}" * bool(line)
