"""`simplify`, with its formula, ranges and facts given as users like to give them."""

import functools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any, TypeAlias

import sympy
from sympy.core.facts import InconsistentAssumptions

from fusersym.errors import FormulaError
from fusersym.symbolic.bridge import expand, read, substituted, symbols_in, write, write_condition
from fusersym.symbolic.conditions import (
    Condition,
    all_of,
    any_of,
    conjuncts,
    equal,
    less,
    less_equal,
    matched_by_name,
    unequal,
)
from fusersym.symbolic.convert import only_output, to_condition, to_expr, to_formula
from fusersym.symbolic.functions import Expr, Mod, is_size, symbol
from fusersym.symbolic.hardware import hardware_bounds
from fusersym.symbolic.intervals import NumericIntervals
from fusersym.symbolic.limits import TOO_GREAT, brief
from fusersym.symbolic.partial import defined
from fusersym.symbolic.reading.code import Reading, joined, read_code
from fusersym.symbolic.reading.integers import Need
from fusersym.symbolic.reading.languages import checked_language
from fusersym.symbolic.simplifier.context import Context, Range
from fusersym.symbolic.simplifier.contradictions import Solver
from fusersym.symbolic.terms import (
    RELATIONS,
    TRUE,
    Atom,
    Poly,
    apply,
    at_least_zero,
    constant,
    transform,
    walk,
)
from fusersym.symbolic.text.printer import Printer

HalfOpen: TypeAlias = Mapping[sympy.Symbol, Range]

_BELOW_ANY_BOUND = -(TOO_GREAT**2)
_MOST_NAMED = 6
_ROUND_NUMBER = 2**10 * 3**2 * 5 * 7


def simplify(
    expr: Any,
    ranges: Mapping[Any, Any] | None = None,
    facts: Iterable[Any] = (),
    *,
    language: str | None = None,
) -> Expr | Condition:
    """The cheapest formula that can be found to equal `expr` within `ranges`, given `facts`.

    `expr` is text or SymPy. `ranges` is like ``{"i": (0, "N")}``, and half-open; a bound is a
    number, a formula or None. A fact is a condition such as ``"N % 4 == 0"``. `language` is that of
    the text, ``python``, ``c`` or ``triton``; by default its syntax tells.

    A name with no range is any integer, unless it is a size, which is at least 1. A size begins
    with a capital, came from `sizes` or is a range's upper bound, and has no lower bound of its own
    among the facts and SymPy's assumptions.

    >>> simplify("(N*i + j) // N", {"i": (0, "M"), "j": (0, "N")})
    i
    """
    formula, context = pose(expr, ranges, facts, language=language)
    return context.simplify(formula)


def pose(
    expr: Any,
    ranges: Mapping[Any, Any] | None,
    facts: Iterable[Any],
    *,
    language: str | None = None,
    sizes: bool = True,
) -> tuple[Expr | Condition, Context]:
    """One formula and its context."""
    problem = state([expr], ranges, facts, language=language, sizes=sizes)
    return only_output(problem.reading), problem.context


@dataclass(frozen=True)
class Problem:
    """Some code, with the ranges and facts that were stated, or that the code itself gives."""

    reading: Reading
    ranges: HalfOpen
    bounded: frozenset[sympy.Symbol]
    """The names whose ranges the user gave."""
    facts: tuple[Condition, ...]
    context: Context
    """It also knows which names are sizes."""


def state(
    code: Sequence[Any],
    ranges: Mapping[Any, Any] | None,
    facts: Iterable[Any],
    *,
    language: str | None = None,
    outputs: tuple[str, ...] | None = None,
    sizes: bool = True,
    mentioned: Sequence[Expr] = (),
) -> Problem:
    """The problem of some texts or SymPy formulas. Without `sizes`, no name is taken for one.

    The context also covers the names of the formulas that are `mentioned`.
    """
    if ranges is not None and not isinstance(ranges, Mapping):
        raise FormulaError(
            f"Give the ranges as a dict such as {{'i': (0, 'N')}}, not {brief(ranges)}."
        )
    bounds = [(_variable(key), *_range(key, value)) for key, value in (ranges or {}).items()]
    inputs = frozenset(variable.name for variable, *_ in bounds)
    checked_language(language)
    reading = joined([_reading(x, language, inputs, outputs) for x in code])
    single = isinstance(facts, str) or not isinstance(facts, Iterable)
    given = [*(() if facts is None else [facts] if single else facts)]
    stated = [_reading(x, None, frozenset(), None) for x in given]
    conditions = [_fact(only_output(x), fact) for x, fact in zip(stated, given, strict=True)]

    # Ranges and facts may use the names that the code defines.
    bounds = [(v, reading.inlined(low), reading.inlined(high)) for v, low, high in bounds]
    conditions = [*map(reading.inlined, conditions), *map(write_condition, reading.facts)]
    formulas = [x for _, x in reading.outputs]
    used = symbols_in(
        *formulas, *conditions, *(write_condition(x.condition) for x in reading.needs)
    )
    bounds += [
        (lane.source, sympy.S.Zero, write(extent))
        for lane, extent in reading.lanes.items()
        if lane.source in used and lane.source.name not in inputs
    ]
    everywhere = symbols_in(
        *used, *map(reading.inlined, mentioned), *(x for b in bounds for x in b if x is not None)
    )
    chosen = _by_name(everywhere, formulas)
    namesakes = {read(s).atoms[0]: read(chosen[s.name]) for s in everywhere if chosen[s.name] != s}

    loops: dict[sympy.Symbol, Range] = {}
    for variable, low, high in ([substituted(x, namesakes) for x in b] for b in bounds):
        if loops.setdefault(variable, (low, high)) != (low, high):
            raise FormulaError(f"{variable} has two ranges. Give the second as a fact.")
    indices, limits = hardware_bounds(chosen.values(), loops, reading.aliases)
    loops |= indices
    bounded = frozenset(name for name in loops if name.name in inputs)
    known = (*(substituted(x, namesakes) for x in conditions), *limits)
    context = context_of(list(chosen.values()), loops, known, sizes=sizes)
    for each in (reading, *stated):
        each.settle(lambda x: context.proves(less_equal(0, write(transform(x, namesakes)))))
    return Problem(reading.renamed(namesakes), loops, bounded, known, context)


def _needs(formula: Expr | Condition) -> frozenset[Need]:
    condition = defined(read(formula))
    fault = "it divides by zero, or has a negative exponent"
    return frozenset() if condition == TRUE else frozenset({Need(condition, fault)})


def _reading(
    code: Any, language: str | None, inputs: frozenset[str], outputs: tuple[str, ...] | None
) -> Reading:
    if isinstance(code, str):
        return read_code(code, language, inputs, outputs)
    if isinstance(code, Reading):
        return code
    formula = to_formula(code)
    return Reading(((None, formula),), _needs(formula))


def size_facts(
    sizes: Iterable[sympy.Symbol], ranges: Mapping[Any, Any], facts: Iterable[Condition]
) -> tuple[Condition, ...]:
    """That each of `sizes` is at least 1, where `simplify` would not take that for granted."""
    unranged = sorted((s for s in set(sizes) if s.name not in ranges), key=lambda s: s.name)
    free = pose(sympy.Add(*unranged), ranges, facts)[1].ranges
    return tuple(less(0, s) for s in unranged if s in free)


def _by_name(symbols: list[sympy.Symbol], formulas: list[Any]) -> dict[str, sympy.Symbol]:
    """The one symbol that each name means: the user's own, if any, and not that of the text."""
    in_formula = set(symbols_in(*formulas))
    chosen: dict[str, sympy.Symbol] = {}
    for s in sorted(symbols, key=lambda s: (s == symbol(s.name), not is_size(s))):
        first = chosen.setdefault(s.name, s)
        if first != s:
            from_text = s == symbol(s.name) and not {s, first} <= in_formula
            alike = matched_by_name(declared(s), [first]) == declared(first)
            if s.is_Dummy or not (from_text or alike):
                raise FormulaError(f"Two different symbols are both called {s.name!r}; rename one.")
    return chosen


def _variable(key: Any) -> sympy.Symbol:
    variable = symbol(key) if isinstance(key, str) else to_expr(key)
    if not variable.is_Symbol:
        raise FormulaError(
            f"A range belongs to a name, not to {brief(variable)}. State that as a fact."
        )
    return variable


def _range(name: Any, value: Any) -> Range:
    if isinstance(value, range) and value.step == 1:
        value = (value.start, value.stop)
    if not isinstance(value, tuple | list | sympy.Tuple) or len(value) != 2:
        raise FormulaError(
            f"The range of {name} must be a pair such as (0, 'N'), not {brief(value)}."
        )
    try:
        low, high = (None if bound is None else to_expr(bound) for bound in value)
    except FormulaError as error:
        raise FormulaError(f"In the range of {name} (None means no bound): {error}") from None
    if low is not None and high is not None:
        length = read(high) - read(low)
        if length.is_constant and length.offset <= 0:
            raise FormulaError(
                f"The range of {name}, from {low} up to but not including {high}, is empty."
            )
    return low, high


def _fact(formula: Expr | Condition, fact: Any) -> Condition:
    condition = to_condition(formula)
    if condition is sympy.false:
        hint = " On plain SymPy symbols, == compares their form; use text or sympy.Eq."
        raise FormulaError(f"The fact {fact!r} is never true.{hint * (fact is False)}")
    return condition


def context_of(
    symbols: Sequence[sympy.Symbol], ranges: HalfOpen, facts: Sequence[Condition], *, sizes: bool
) -> Context:
    """A context that knows what was stated and, if `sizes`, that each size is at least 1."""
    known = [part for fact in (*facts, *map(declared, symbols)) for part in conjuncts(fact)]
    unsure = not _has_obvious_solution(symbols, ranges, known)
    if unsure:
        _refuse_contradiction(symbols, ranges, facts)
    positive = _positive_names(symbols, ranges, known, may_conflict=unsure) if sizes else set()
    free = [s for s in symbols if s not in ranges and s not in positive]
    for low, high in ranges.values():  # The prover sees this for itself only of sizes.
        if low is not None and high is not None and set(symbols_in(low, high)) & set(free):
            known.append(less(low, high))
    return Context({**ranges, **dict.fromkeys(free, (None, None))}, known)


@functools.lru_cache(maxsize=1024)
def declared(symbol: sympy.Symbol) -> Condition:
    """What SymPy's assumptions say of a symbol, given that it is an integer."""
    try:
        whole = sympy.Dummy(**{"integer": True, **symbol.assumptions0}).assumptions0
    except InconsistentAssumptions:
        whole = {}
    if not whole.get("integer"):
        raise FormulaError(
            f"The symbol {symbol.name} was declared to be something that no integer is, and "
            "formulas are over integers. Declare it with integer=True."
        )
    odd = equal(Mod(symbol, 2), 1)
    meanings = {
        "positive": less(0, symbol),
        "negative": less(symbol, 0),
        "zero": equal(symbol, 0),
        "nonnegative": less_equal(0, symbol),
        "nonpositive": less_equal(symbol, 0),
        "nonzero": unequal(symbol, 0),
    }
    sign = next((meaning for word, meaning in meanings.items() if whole.get(word)), sympy.true)
    others = {
        "even": equal(Mod(symbol, 2), 0),
        "odd": odd,
        "prime": all_of(less(1, symbol), any_of(equal(symbol, 2), odd)),
        "composite": less(3, symbol),
    }
    return all_of(sign, *(meaning for word, meaning in others.items() if whole.get(word)))


def bounds_of(ranges: HalfOpen) -> Iterator[Condition]:
    """That each variable is within each of its bounds."""
    for variable, (low, high) in ranges.items():
        yield from [] if low is None else [less_equal(low, variable)]
        yield from [] if high is None else [less(variable, high)]


def _has_obvious_solution(
    symbols: Sequence[sympy.Symbol], ranges: HalfOpen, facts: Sequence[Condition]
) -> bool:
    """Whether all holds with each loop at its start, and every other name at one positive value."""
    premises = apply("and", *(read(x) for x in (*facts, *bounds_of(ranges))))
    if premises == TRUE:
        return True
    for value in (_ROUND_NUMBER, 1):
        point = {read(s).atoms[0]: constant(value) for s in symbols}
        for variable, (low, _) in ranges.items():
            if low is not None and (first := transform(read(low), point)).is_constant:
                point[read(variable).atoms[0]] = first
        if transform(premises, point) == TRUE:
            return True
    return False


def _refuse_contradiction(
    symbols: Sequence[sympy.Symbol], ranges: HalfOpen, facts: Sequence[Condition]
) -> None:
    """Any formula would follow from one."""
    premises = [
        *((("the fact {}", part), read(part)) for fact in facts for part in conjuncts(fact)),
        *((("the range's bound {}", x), read(x)) for x in bounds_of(ranges)),
        *((("the symbol's assumption {}", x), read(x)) for x in map(declared, symbols)),
    ]
    premises = [premise for premise in premises if premise[1] != TRUE]
    if Solver().contradictory(condition for _, condition in premises):
        culprits = [kind.format(Printer().print(x)) for kind, x in Solver().conflict(premises)]
        if len(culprits) > _MOST_NAMED + 1:
            culprits[_MOST_NAMED:] = [f"{len(culprits) - _MOST_NAMED} more"]
        raise FormulaError(
            f"No integers satisfy {' and '.join(culprits)}, and any formula would follow from a "
            f"contradiction. Correct {'it' if len(culprits) == 1 else 'one'}, or leave it out."
        )


def _positive_names(
    symbols: Sequence[sympy.Symbol],
    ranges: HalfOpen,
    facts: Sequence[Condition],
    may_conflict: bool,
) -> set[sympy.Symbol]:
    """The names with no range that are at least 1: by custom, or because that follows."""
    names = [s for s in symbols if s not in ranges]
    ends = {high for _, high in ranges.values()}
    sizes = [s for s in names if is_size(s) or s in ends]
    solver, bounds = Solver(), [read(x) for x in bounds_of(ranges)]
    told = [read(x) for x in facts]
    used = {x: {a.source for a in walk(x) if a.op == "symbol"} for x in (*told, *bounds)}
    positive = {s: at_least_zero(read(s) - 1) for s in set().union(*used.values())}

    def custom(without: sympy.Symbol | None = None) -> Iterator[Poly]:
        return (positive[s] for s in sizes if s in positive and s != without)

    # Most facts that bound a size say plainly that it is positive, and need no solver.
    stated = NumericIntervals(
        {atom: (None, None) for x in told for atom in walk(x)},
        (atom.args[1] for x in told for atom in expand(x).atoms if atom.op == "<="),
    )

    def follows(s: sympy.Symbol) -> bool:
        if s in positive and any(s in used[x] for x in told) and stated.at_least(read(s), 1):
            return True
        question = chain(used, custom(s), [at_least_zero(-read(s))])
        return solver.contradictory(question, about=read(s).atom)

    def is_bounded(s: sympy.Symbol, known: Iterable[Poly]) -> bool:
        far_below = at_least_zero(-read(s) + _BELOW_ANY_BOUND)
        return not solver.possible(chain(known, [far_below]), about=read(s).atom)

    def has_own_bound(s: sympy.Symbol) -> bool:
        if all(_leaves_unbounded(x, read(s).atoms[0]) for x in told if s in used[x]):
            return False
        if stated.at_least(read(s), 1):
            return True
        # To be in another name's range, as N is in (-1, N + 2), is not to have a bound.
        known = [*told, *(x for x in bounds if s not in used[x])]
        # M == N does not stop either from being a size, but N >= 0 says that N may be 0.
        alone = (x for x in known if used[x].intersection(sizes) <= {s})
        return is_bounded(s, chain(known, custom(s))) and (is_bounded(s, alone) or not follows(s))

    while may_conflict and Solver().contradictory(chain(used, custom())):
        overruled = solver.conflict([(s, positive[s]) for s in sizes if s in positive], [*used])
        sizes = [s for s in sizes if overruled and s not in overruled]
    while bounded := set(filter(has_own_bound, sizes)):
        sizes = [s for s in sizes if s not in bounded]
    return {*sizes, *(s for s in names if s in positive and s not in sizes and follows(s))}


def _leaves_unbounded(fact: Poly, name: Atom) -> bool:
    """Whether a fact is plainly an upper bound on `name`, or is about its remainders alone."""
    test = expand(fact).atom
    if test is None or test.op not in RELATIONS:
        return test is None
    gap = test.args[1]
    slope = gap.coefficient(name)
    inside = (atom for atom in gap.atoms if atom.args and name in walk(atom.poly))
    return (not slope or (test.op == "<=" and slope.is_constant and slope.offset < 0)) and all(
        atom.op == "%"
        and name not in walk(atom.args[1], *(x for a in atom.args[0].atoms for x in a.args))
        for atom in inside
    )
