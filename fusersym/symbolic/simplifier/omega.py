"""Whether linear equations and inequalities have a solution in integers: Pugh's Omega test.

Each monomial is an unknown of its own. Equations are solved as in Euclid's algorithm, and then
unknowns are eliminated from the inequalities as Fourier and Motzkin do, with care for the gaps
between integers.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence

from fusersym.symbolic.terms import Monomial, Poly, monomial_key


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


def solvable(zero: Sequence[Poly], nonnegative: Sequence[Poly], budget: Budget) -> bool:
    """Whether some integers make each of `zero` 0, and each of `nonnegative` at least 0."""
    while True:
        budget.spend(sum(map(len, (*zero, *nonnegative))))
        if zero:
            x, common = zero[0], _common_factor(zero[0])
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


def _common_factor(x: Poly) -> int:
    return math.gcd(*(c for m, c in x.terms.items() if m))


def _divided(x: Poly, d: int) -> Poly:
    return x if d == 1 else Poly({m: c // d for m, c in x.terms.items() if c // d})


def _euclid(
    zero: Sequence[Poly], nonnegative: Sequence[Poly], budget: Budget
) -> tuple[list[Poly], list[Poly]]:
    """Eliminate an unknown by the first equation, or change it so that the coefficients shrink."""
    first = _divided(zero[0], _common_factor(zero[0]))
    m, c = min((term for term in first.ordered if term[0]), key=lambda term: abs(term[1]))
    change = first * c if abs(c) == 1 else _divided(first, c) - Poly({m: 1})

    def changed(xs: Iterable[Poly]) -> list[Poly]:
        return [x.plus(change, -x.terms[m]) if m in x.terms else x for x in xs]

    budget.spend(len(change) * sum(m in x.terms for x in (*zero, *nonnegative)))
    return changed([first, *zero[1:]]), changed(nonnegative)


def _tightest(nonnegative: Iterable[Poly]) -> dict[Poly, int]:
    """The least constant that goes with each sum of terms, in lowest terms."""
    tightest: dict[Poly, int] = {}
    for x in nonnegative:
        x = _divided(x, _common_factor(x) or 1)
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
