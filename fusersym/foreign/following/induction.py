"""Formulas for a loop's variables at step ``k``, and for the count of its steps."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace

from fusersym.foreign.following.values import (
    Data,
    Entry,
    Group,
    Pointer,
    are_alike,
    factor,
    lost,
    mapped,
)
from fusersym.symbolic.algebra import common_factor, floored
from fusersym.symbolic.bridge import expand
from fusersym.symbolic.reading.integers import BOOL, Value
from fusersym.symbolic.terms import ZERO, Atom, Poly, apply, constant, transform, walk

LONGEST_CYCLE = 8


def closed_forms(
    k: Atom,
    starts: Mapping[Atom, Poly],
    steps: Mapping[Atom, Poly],
    is_stable: Callable[[Poly], bool],
) -> dict[Atom, Poly]:
    """`steps` gives each variable's next value from the present ones, where it can."""
    forms: dict[Atom, Poly] = {}
    for _ in steps:
        for x, step in steps.items():
            step = transform(step, forms)
            if x not in forms and is_stable(step) and starts.keys() & walk(step) <= {x}:
                form = _closed_form(k, x, starts[x], step)
                forms |= {} if form is None else {x: form}
    rest = {x: step for x, step in steps.items() if x not in forms and step.atom in steps}
    state, states = {x: starts[x] for x in rest}, list[dict[Atom, Poly]]()
    while rest and state not in states and len(states) < LONGEST_CYCLE:  # They trade places.
        states.append(state)
        state = {x: transform(step, state) for x, step in rest.items()}
    if states and state == states[0]:
        forms |= {x: in_turn(k, [each[x] for each in states]) for x in rest}
    return forms


def _closed_form(k: Atom, x: Atom, start: Poly, step: Poly) -> Poly | None:
    change = expand(step - x.poly)
    if not {x, k}.intersection(walk(change)):
        return start + k.poly * change
    if x not in walk(step):  # It is what the step before left.
        earlier = transform(step, {k: k.poly - 1})
        if expand(transform(earlier, {k: ZERO}) - start) == ZERO:
            return earlier
        return _choice(apply("==", k.poly, ZERO), start, earlier)
    cycle = [start]
    while k not in walk(step) and len(cycle) <= LONGEST_CYCLE:
        if (following := expand(transform(step, {x: cycle[-1]}))) == expand(start):
            return in_turn(k, cycle)
        cycle.append(following)
    return None


def in_turn(k: Atom, cycle: list[Poly]) -> Poly:
    """The values of a cycle, one at each step."""
    phase, change = apply("%", k.poly, constant(len(cycle))), cycle[1 % len(cycle)] - cycle[0]
    if all(value == cycle[0] + change * n for n, value in enumerate(cycle)):
        return cycle[0] + phase * change
    form = cycle[-1]
    for n, value in enumerate(cycle[:-1]):
        form = _choice(apply("==", phase, constant(n)), value, form)
    return form


def _choice(test: Poly, a: Poly, b: Poly) -> Poly:
    unit = factor(a, b) or 1
    return apply("if", test, floored(a, unit), floored(b, unit)) * unit


def are_equal(k: Atom, a: Poly, b: Poly) -> bool:
    """Whether they are plainly equal in each phase of any cycle."""
    phases = [
        atom
        for atom in walk(a, b)
        if atom.op == "%" and (atom.args[0] - k.poly).is_constant and atom.args[1].is_constant
        if 0 < atom.args[1].offset <= LONGEST_CYCLE + 1
    ]
    period = max((atom.args[1].offset for atom in phases), default=1)
    phases = [atom for atom in phases if atom.args[1].offset == period]
    cases = (
        {atom: constant((n + atom.args[0].offset) % period) for atom in phases}
        for n in range(period)
    )
    return all(expand(transform(a - b, case)) == ZERO for case in cases)


def count(k: Atom, test: Poly, proves: Callable[[Poly], bool]) -> Poly | None:
    """The first ``k`` at which a test fails, if it is linear. It is 0 or less if that is 0."""
    atom = expand(test).atom
    if atom is None or atom.op not in ("<=", "!="):
        return None
    gap = atom.args[1]
    slope = gap.coefficient(k)
    start = gap - slope * k.poly
    if not slope or k in walk(slope, start):
        return None
    if atom.op == "<=":
        if not proves(apply("<", slope, ZERO)):
            return None
        unit = math.gcd(factor(slope), common_factor(start))
        return apply("ceildiv", floored(start, unit) + 1, floored(-slope, unit))
    if not slope.is_constant or factor(start) % slope.offset:
        return None
    steps = floored(-start if slope.offset > 0 else start, abs(slope.offset))
    return steps if proves(apply("<=", ZERO, steps)) else None


def at_step(entry: Entry, k: Atom, step: Poly) -> Entry:
    """The entry with `step` in place of ``k``."""

    def change(value: Value) -> Value:
        needs = (x._replace(condition=transform(x.condition, {k: step})) for x in value.needs)
        formula = transform(value.formula, {k: step})
        return replace(value, formula=formula, needs=frozenset(needs), unwrapped=None)

    if isinstance(entry, Group):
        return Group(entry.label, tuple(at_step(x, k, step) for x in entry.items))
    if isinstance(entry, Pointer):
        targets = tuple((transform(x, {k: step}), memory) for x, memory in entry.targets)
        entry = replace(entry, targets=targets)
    return mapped(entry, change)


def with_number(value: Value, number: Poly) -> Value:
    """Another value of the same type and shape."""
    formula = apply("!=", number, ZERO) if value.type == BOOL else number
    return replace(value, formula=formula, unwrapped=None)


def widened(form: Entry, end: Entry, data: Data, agree: Callable[[Value, Value], bool]) -> Entry:
    """`form` itself if it accounts for `end`. Otherwise data take the place of what does not."""
    if isinstance(form, Group) and isinstance(end, Group) and are_alike(form, end):
        items = [widened(x, y, data, agree) for x, y in zip(form.items, end.items, strict=True)]
        is_same = all(x is y for x, y in zip(items, form.items, strict=True))
        return form if is_same else Group(form.label, tuple(items))
    if isinstance(form, Pointer) and not form.targets:
        return form
    if isinstance(form, Pointer) and isinstance(end, Pointer):
        a, b = ({memory: Value(x, BOOL) for x, memory in p.targets} for p in (form, end))
        is_alike = (a.keys(), form.kind, form.is_vague) == (b.keys(), end.kind, end.is_vague)
        if is_alike and all(agree(a[memory], b[memory]) for memory in a):
            place = widened(form.offset, end.offset, data, agree)
            assert isinstance(place, Value | Data)
            return form if place is form.offset else replace(form, offset=place)
    elif isinstance(form, Value) and isinstance(end, Value):
        if form.type == end.type and end.lanes <= form.lanes and agree(form, end):
            return form
    elif isinstance(form, Data) and lost(data, end) is data:
        return form
    return lost(end if isinstance(end, Data) else data, form, end)
