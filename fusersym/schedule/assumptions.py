"""Facts that a schedule takes for granted, and that each launch checks."""

from collections.abc import Iterable, Iterator

from sympy import Symbol

from fusersym.errors import ScheduleError
from fusersym.ir import Composite, Operation, Remap
from fusersym.schedule.launch import DIMENSIONS
from fusersym.schedule.state import AnyState, State
from fusersym.symbolic import Condition, Context, conjuncts, formula, matched_by_name, negate


def assume(state: AnyState, condition: Condition) -> AnyState:
    condition = matched_by_name(condition, known_symbols(state))
    _check_symbols(state, condition)
    facts = list(state.facts)
    for fact in conjuncts(condition):
        if fact not in facts:
            _check_possible(state, fact, facts)
            facts.append(fact)
    return state._with(facts=tuple(facts))


def known_symbols(state: State) -> list[Symbol]:
    """The launch dimensions, strides and sizes of a schedule."""
    extents = {axis.extent for domain in state.domains.values() for axis in domain.leaves}
    return [
        *DIMENSIONS.values(),
        *state.fusion.stride_symbols,
        *(s for x in (*state.facts, *extents) for s in x.free_symbols),
        *_offsets(state.fusion.operations),
        *state.fusion.size_symbols,
    ]


def _check_symbols(state: State, condition: Condition) -> None:
    known = set(known_symbols(state))
    if unknown := sorted(map(str, condition.free_symbols - known)):
        raise ScheduleError(
            f"Cannot assume {formula(condition)}: this schedule has no size {unknown[0]}. "
            f"It has {', '.join(sorted(map(str, known)))}."
        )


def _offsets(operations: Iterable[Operation]) -> Iterator[Symbol]:
    """The sizes in coordinates. That of a roll's distance is in no shape."""
    for operation in operations:
        if isinstance(operation, Composite):
            yield from _offsets(operation.body)
        elif isinstance(operation, Remap):
            formulas = (f for x in operation.sources for f in (*x.coordinates, x.condition))
            yield from (s for f in formulas for s in f.free_symbols if not s.is_Dummy)


def _check_possible(state: State, fact: Condition, facts: list[Condition]) -> None:
    """No call could satisfy a contradiction, and any formula would follow from it."""
    sizes = Context(dict.fromkeys(sorted(state.fusion.stride_symbols, key=str), (None, None)))
    if sizes.proves(negate(fact)):
        cause = "it holds for no sizes, which are all at least 1"
    elif facts and (
        sizes.assuming(*facts).proves(negate(fact))
        or any(sizes.assuming(fact).proves(negate(other)) for other in facts)
    ):
        cause = f"it contradicts {' and '.join(map(formula, facts))}"
    else:
        return
    raise ScheduleError(f"Cannot assume {formula(fact)}: {cause}. Correct it, or leave it out.")
