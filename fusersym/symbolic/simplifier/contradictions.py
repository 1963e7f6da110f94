"""Whether conditions can all hold at once.

Each quotient, extremum and product becomes an unknown, tied to its operands by more conditions.
What is left is linear, and is decided case by case. The answer is exact for sums and for divisions
by constants. Of a product of unknowns, only its sign and its growth are known, until one factor
is found to have few values.
"""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import TypeVar

from fusersym.symbolic.algebra import common_factor, divide, floored, lowest_terms
from fusersym.symbolic.bridge import expand
from fusersym.symbolic.partial import total
from fusersym.symbolic.terms import (
    ONE,
    TRUE,
    ZERO,
    Atom,
    Monomial,
    Poly,
    apply,
    at_least_zero,
    compare,
    first_and_rest,
    monomial_key,
    negation,
    substitute,
    walk,
)

T = TypeVar("T")

_STEPS = 150_000
"""Roughly, how many terms one solver may visit."""
_FEW = 64
"""A factor that stays this close to zero is tried at each of its values."""


class Undecided(Exception):
    """The question would take too long to answer."""


class Budget:
    """Counts work, so that an answer never depends on the speed of a machine."""

    def __init__(self, steps: int) -> None:
        self.steps = steps

    def spend(self, steps: int) -> None:
        self.steps -= steps
        if self.steps < 0:
            raise Undecided


class Solver:
    """Answers questions until its budget is spent, so that no number of them can take long."""

    def __init__(self) -> None:
        self._budget = Budget(_STEPS)

    def possible(self, conditions: Iterable[Poly], about: Atom | None = None) -> bool | None:
        """False if no integers meet all the conditions, and None if the search was given up.

        With `about`, those that have no bearing on that name are left out.
        """
        try:
            self._budget.spend(1)
            kept = [x for x in dict.fromkeys(conditions) if x != TRUE]
            kept = _bearing_on(about, kept, self._budget) if about else kept
            return _search(_with_meanings([*map(expand, kept)]), [], [], frozenset(), self._budget)
        except (Undecided, RecursionError):
            return None

    def contradictory(self, conditions: Iterable[Poly], about: Atom | None = None) -> bool:
        """Whether it is proved that no integers meet all the conditions."""
        return self.possible(conditions, about) is False

    def conflict(self, suspects: Sequence[tuple[T, Poly]], given: Sequence[Poly] = ()) -> list[T]:
        """The labels of a few of the suspects that are, with `given`, still contradictory."""
        needed = list(suspects)
        for suspect in suspects:
            others = [other for other in needed if other is not suspect]
            if self.contradictory([*given, *(condition for _, condition in others)]):
                needed = others
        return [label for label, _ in needed]


def _bearing_on(name: Atom, conditions: list[Poly], budget: Budget) -> list[Poly]:
    """The conditions that are about `name`, or about another name of such a condition."""
    names = {x: {atom for atom in walk(x) if not atom.args} for x in conditions}
    reached: set[Atom] = set()
    fresh = {name}
    while fresh:
        budget.spend(len(names))
        reached |= fresh
        fresh = set().union(*(used for used in names.values() if used & fresh)) - reached
    return [x for x, used in names.items() if used & reached]


def cases(
    pending: Sequence[Poly],
    budget: Budget,
    zero: Sequence[Poly] = (),
    nonnegative: Sequence[Poly] = (),
) -> Iterator[tuple[list[Poly], list[Poly]]]:
    """The linear system with the `pending` conditions, in each solvable case of their ``or``."""
    zero, nonnegative, choices = list(zero), list(nonnegative), []
    for condition in (pending := list(pending)):
        atom = condition.atom
        if atom is None:
            nonnegative.append(condition - 1)
        elif atom.op == "and":
            pending += atom.args
        elif atom.op == "or":
            choices.append(condition)
        elif atom.op == "!=":
            pending.append(_any(at_least_zero(atom.args[1] - 1), at_least_zero(-atom.args[1] - 1)))
        else:
            (zero if atom.op == "==" else nonnegative).append(atom.args[1])
    budget.spend(len(pending))
    if not solvable(zero, nonnegative, budget):
        return
    if not choices:
        yield zero, nonnegative
    for x in choices[0].atoms[0].args if choices else ():
        yield from cases([x, *choices[1:]], budget, zero, nonnegative)


def _search(
    pending: list[Poly],
    zero: list[Poly],
    nonnegative: list[Poly],
    described: frozenset[Poly],
    budget: Budget,
) -> bool:
    """Whether the `pending` conditions can join the linear ones."""
    found = cases(pending, budget, zero, nonnegative)
    return any(_with_products(*case, described, budget) for case in found)


def _with_products(
    zero: list[Poly], nonnegative: list[Poly], described: frozenset[Poly], budget: Budget
) -> bool:
    """Whether a system stays solvable as more is said of its products."""
    zero, nonnegative = _substituted(zero, nonnegative, budget)
    products = sorted({m for x in zero + nonnegative for m in x.terms if m[1:]}, key=monomial_key)
    if not products:
        return solvable(zero, nonnegative, budget)
    if fresh := {Poly({m: 1}): m for m in products if Poly({m: 1}) not in described}:
        signs = [_product(m[0].poly, Poly({m[1:]: 1})) for m in fresh.values()]
        return _search(signs, zero, nonnegative, described.union(fresh), budget)
    for factor in dict.fromkeys(atom.poly for m in products for atom in m):
        far = (sign * factor - _FEW - 1 for sign in (ONE, -ONE))
        if not any(solvable(zero, [*nonnegative, x], budget) for x in far):
            values = (factor - n for n in sorted(range(-_FEW, _FEW + 1), key=abs))
            return any(_search([], [x, *zero], nonnegative, described, budget) for x in values)
    return solvable(zero, nonnegative, budget)


def _substituted(
    zero: list[Poly], nonnegative: list[Poly], budget: Budget
) -> tuple[list[Poly], list[Poly]]:
    """The same system, less the unknowns that linear equations give. Products then multiply out."""
    while True:
        linear = (x for x in zero if not any(m[1:] for m in x.terms))
        pivots = ((m[0], x * c) for x in linear for m, c in x.ordered if m and abs(c) == 1)
        if (pivot := next(pivots, None)) is None:
            return zero, nonnegative
        value = {pivot[0]: pivot[0].poly - pivot[1]}

        def put(x: Poly, value: dict[Atom, Poly] = value) -> Poly:
            budget.spend(len(x))
            return substitute(x, lambda atom: value.get(atom, atom.poly))

        zero, nonnegative = list(map(put, zero)), list(map(put, nonnegative))


def _with_meanings(conditions: list[Poly]) -> list[Poly]:
    """The conditions, and what each of their atoms means."""
    atoms: dict[Atom, None] = {}
    if any(
        atom.op in ("if", "or") for atom in walk(*conditions)
    ):  # These may skip a division by zero.
        conditions = [expand(total(x)) for x in conditions]
    found, latest = list(conditions), conditions
    while fresh := [atom for atom in walk(*latest) if atom not in atoms]:
        atoms |= dict.fromkeys(fresh)
        found += (latest := [x for atom in fresh for x in meaning(atom)])
    quotients = [atom for atom in atoms if atom.op == "//" and not atom.args[1].is_constant]
    alike = ((p, q) for p, q in itertools.combinations(quotients, 2) if p.args[1] == q.args[1])
    return found + [_product(p.args[1], p.poly - q.poly) for p, q in itertools.islice(alike, 6)]


def meaning(atom: Atom) -> Iterator[Poly]:
    """Conditions that tie an atom to its operands. They rule out a division by zero."""
    it = atom.poly
    match atom.op, atom.args:
        case "()", (x,):
            yield _equal(it, x)
        case "//", (x, d):
            yield _remainder(x - d * it, d)
            multiples, rest = divide(x, d)
            if multiples and not d.is_constant:
                yield _equal(it, multiples + apply("//", rest, d))
        case "ceildiv", (x, d):
            yield _remainder(d * it - x, d)
        case "%", (x, d):
            yield _equal(it, x - d * apply("//", x, d))
        case "min" | "max", operands:
            gaps = [x - it if atom.op == "min" else it - x for x in operands]
            yield _all(*gaps)
            yield _any(*(_all(-gap) for gap in gaps))
        case "truncdiv", (x, d):
            rest = x - d * it
            yield _any(
                *(_all(x * s, rest * s, d * t - rest * s - 1) for s in (1, -1) for t in (1, -1))
            )
        case "truncmod", (x, d):
            yield _equal(it, x - d * apply("truncdiv", x, d))
        case "if", (test, a, b):
            yield _any(
                apply("and", test, _equal(it, a)), apply("and", negation(test), _equal(it, b))
            )
        case "2**", (k,):
            yield _any(_all(it - 2, it - k - 1, k - 1), _all(it - 1, ONE - it, k, -k))
        case "&" | "|" | "^", _:
            x, y = first_and_rest(atom)
            both = it if atom.op == "&" else apply("&", x, y)
            if atom.op != "&":
                yield _equal(it, x + y - both * (2 if atom.op == "^" else 1))
            yield _any(*_exclusive_or(x + y - both * 2, x, y))


def _remainder(r: Poly, d: Poly) -> Poly:
    return _any(_all(d - 1, r, d - 1 - r), _all(-d - 1, -r, r - d - 1))


def _exclusive_or(z: Poly, x: Poly, y: Poly) -> Iterator[Poly]:
    """To flip the bits of an operand flips those of the result, so signs can be taken out."""
    for flip_x, flip_y in itertools.product((False, True), repeat=2):
        flips = ((x, flip_x), (y, flip_y), (z, flip_x != flip_y))
        a, b, c = (-v - 1 if flip else v for v, flip in flips)
        yield _all(a + b - c, a + c - b, b + c - a)


def _product(a: Poly, b: Poly) -> Poly:
    """The sign of ``a*b``, and that it grows with its factors."""
    signed = itertools.product((a - 1, -a - 1), (b - 1, -b - 1))
    vanishing = (apply("and", _equal(x, ZERO), _equal(a * b, ZERO)) for x in (a, b))
    return _any(*(_all(x, y, x * y) for x, y in signed), *vanishing)


def _equal(a: Poly, b: Poly) -> Poly:
    return compare("==", a, b)


def _all(*nonnegative: Poly) -> Poly:
    return apply("and", *map(at_least_zero, nonnegative))


def _any(*conditions: Poly) -> Poly:
    return apply("or", *conditions)


def solvable(zero: Sequence[Poly], nonnegative: Sequence[Poly], budget: Budget) -> bool:
    """Whether some integers make each of `zero` 0, and each of `nonnegative` at least 0.

    This is Pugh's Omega test, with each monomial an unknown of its own. Equations are solved as in
    Euclid's algorithm. Then unknowns are eliminated from the inequalities as Fourier and Motzkin
    do, with care for the gaps between integers.
    """
    while True:
        budget.spend(sum(map(len, (*zero, *nonnegative))))
        if zero:
            x, common = zero[0], common_factor(zero[0])
            if x.offset % common if common else x:
                return False
            zero, nonnegative = _euclid(zero, nonnegative, budget) if x else (zero[1:], nonnegative)
            continue
        tightest = _tightest(nonnegative)
        if any(not terms and offset < 0 for terms, offset in tightest.items()):
            return False
        nonnegative = [terms + offset for terms, offset in tightest.items() if terms]
        if not nonnegative:
            return True
        if zero := [t + c for t, c in tightest.items() if t and tightest.get(-t) == -c][:1]:
            continue

        m, lower, upper = _easiest(nonnegative)
        rest = [x for x in nonnegative if m not in x.terms]
        budget.spend(len(lower) * len(upper))
        pairs = [(x, x.terms[m], y, -y.terms[m]) for x in lower for y in upper]
        shadow = [x * b + y * a for x, a, y, b in pairs]
        gaps = [(a - 1) * (b - 1) for _, a, _, b in pairs]
        if not any(gaps):
            nonnegative = rest + shadow
            continue
        # Bounds that are this far apart have an integer between them.
        if solvable([], rest + [x - gap for x, gap in zip(shadow, gaps, strict=True)], budget):
            return True
        # Otherwise a solution lies close to one of the lower bounds.
        b = max(-y.terms[m] for y in upper)
        close = (x - n for x in lower for n in range((x.terms[m] * (b - 1) - b) // b + 1))
        return solvable([], rest + shadow, budget) and any(
            solvable([x], nonnegative, budget) for x in close
        )


def _euclid(
    zero: Sequence[Poly], nonnegative: Sequence[Poly], budget: Budget
) -> tuple[list[Poly], list[Poly]]:
    """Eliminate an unknown by the first equation, or change it so that the coefficients shrink."""
    first = lowest_terms(zero[0])
    m, c = min((term for term in first.ordered if term[0]), key=lambda term: abs(term[1]))
    change = first * c if abs(c) == 1 else floored(first, c) - Poly({m: 1})

    def changed(xs: Iterable[Poly]) -> list[Poly]:
        return [x.plus(change, -x.terms[m]) if m in x.terms else x for x in xs]

    budget.spend(len(change) * sum(m in x.terms for x in (*zero, *nonnegative)))
    return changed([first, *zero[1:]]), changed(nonnegative)


def _tightest(nonnegative: Iterable[Poly]) -> dict[Poly, int]:
    """The least constant that goes with each sum of terms, in lowest terms."""
    tightest: dict[Poly, int] = {}
    for x in nonnegative:
        x = lowest_terms(x)
        terms = x - x.offset
        tightest[terms] = min(x.offset, tightest.get(terms, x.offset))
    return tightest


def _easiest(nonnegative: Iterable[Poly]) -> tuple[Monomial, list[Poly], list[Poly]]:
    """The unknown to eliminate next, with its lower and its upper bounds."""
    bounds: dict[Monomial, tuple[list[Poly], list[Poly]]] = {}
    for x in nonnegative:
        for m, c in x.terms.items():
            if m:
                bounds.setdefault(m, ([], []))[c < 0].append(x)

    def effort(m: Monomial) -> tuple[object, ...]:
        lower, upper = bounds[m]
        inexact = min(max((abs(x.terms[m]) for x in side), default=1) for side in bounds[m])
        return inexact, len(lower) * len(upper), monomial_key(m)

    easiest = min(bounds, key=effort)
    return easiest, *bounds[easiest]
