"""Proofs in linear arithmetic, with each quotient and each product as an unknown of its own.

The opposite of a claim joins what is known, and the Omega test looks for a contradiction. Where the
divisors are constants and nothing is multiplied, that decides the claim. Else the conditions are
also multiplied by the factors that are in use. From ``q = x // N`` and ``x < M*N`` it follows that
``q < M``, since ``M <= q`` gives ``M*N <= N*q``.
"""

from collections.abc import Iterable, Iterator
from contextlib import suppress

from fusersym.proving.simplex import is_absurd
from fusersym.symbolic import Condition, Context
from fusersym.symbolic.algebra import divide
from fusersym.symbolic.bridge import expand, read
from fusersym.symbolic.intervals import distances
from fusersym.symbolic.simplifier.contradictions import Budget, Undecided, cases, meaning, solvable
from fusersym.symbolic.simplifier.normal import Normaliser
from fusersym.symbolic.simplifier.prover import Prover, refinement, scale_between
from fusersym.symbolic.simplifier.rules import RULES
from fusersym.symbolic.terms import (
    TRUE,
    ZERO,
    Atom,
    Monomial,
    Poly,
    apply,
    at_least_zero,
    by_key,
    compare,
    constant,
    negation,
    rewrite,
    walk,
)

#: Roughly, how many terms one attempt may visit.
STEPS = 60_000
#: A factor with so few values is tried at each.
_FEW = 8


def fails_at_a_sample(context: Context, claim: Condition) -> bool:
    """Whether a claim is seen to be false, so that no proof need be sought."""
    samples = context.simplifier.prover.samples.where(read(x) - 1 for x in context.facts)
    return samples.refute(read(claim) - 1)


def follows(context: Context, claim: Condition) -> bool:
    """Whether a claim holds throughout a context. False means only that no proof was found."""
    normaliser, goal = context.simplifier.normaliser, expand(read(claim))
    if normaliser.normal(goal) == TRUE:
        return True
    prover, facts = normaliser.prover, [expand(read(x)) for x in context.facts]
    # The facts are in the form that they have without each other's help, so the claim is in both.
    unaided = Normaliser(Prover(prover.ranges, prover.loops, prover.equations))
    normal = (
        *(negation(x.normal(goal)) for x in (normaliser, unaided)),
        *sorted(normaliser.known, key=by_key),
        *(compare("==", ZERO, equation.gap) for equation in prover.equations),
    )
    # A normal form has fewer quotients, but may have more products.
    written = (rewrite(x, _as_a_difference) for x in (negation(goal), *facts))
    for conditions in normal, written:
        with suppress(Undecided, RecursionError):
            if _Relaxation(normaliser, conditions).is_contradictory():
                return True
    return False


def _as_a_difference(atom: Atom) -> Poly | None:
    return atom.args[0] - atom.args[1] * apply("//", *atom.args) if atom.op == "%" else None


class _Relaxation:
    """Some conditions, and what their atoms mean in the normaliser's context."""

    def __init__(self, normaliser: Normaliser, conditions: Iterable[Poly]) -> None:
        self._normaliser, self._prover, self._budget = normaliser, normaliser.prover, Budget(STEPS)
        self._quotients: list[Atom] = []
        latest, seen = [*dict.fromkeys(conditions)], set[Atom]()
        self._conditions = [*latest]
        while fresh := [atom for atom in walk(*latest) if atom not in seen]:
            seen.update(fresh)
            self._conditions += (latest := [x for atom in fresh for x in self._meaning(atom)])

    def is_contradictory(self) -> bool:
        return not any(self._is_possible(*case) for case in cases(self._conditions, self._budget))

    def _shows(self, x: Poly) -> bool:
        """Whether ``0 <= x`` throughout the context."""
        return self._normaliser.normal(at_least_zero(x)) == TRUE

    def _meaning(self, atom: Atom) -> Iterator[Poly]:
        """Nothing is known of a division unless its divisor is positive."""
        it = atom.poly
        if atom.op == "symbol":
            yield from map(at_least_zero, distances(atom, self._prover.ranges))
        elif atom.op in ("min", "max", "if", "()"):
            yield from meaning(atom)
        elif atom.op in ("/", "//", "ceildiv") and self._shows(atom.args[1] - 1):
            x, d = atom.args
            rest = d * it - x if atom.op == "ceildiv" else x - d * it
            most = ZERO if atom.op == "/" else d - 1
            yield from map(at_least_zero, (rest, most - rest, d - 1))
            if atom.op == "//" and not d.is_constant:
                yield from (x for other in self._quotients for x in self._ties(atom, other))
                self._quotients.append(atom)

    def _ties(self, p: Atom, q: Atom) -> Iterator[Poly]:
        """``x // (4*N)`` is ``x // N // 4``, which is linear in ``x // N``."""
        for coarse, fine in (p, q), (q, p):
            found = refinement(coarse, fine, self._prover.loops)
            if found and RULES["reuse-quotient"].allows(found, self._shows):
                rest = fine.poly + found["s"] - found["k"] * coarse.poly
                yield from map(at_least_zero, (rest, found["k"] - 1 - rest))

    def _is_possible(self, zero: list[Poly], nonnegative: list[Poly]) -> bool:
        """Whether a system that linear arithmetic allows stays possible with its products.

        A factor with few values is tried at each.
        """
        products = {m: None for x in (*zero, *nonnegative) for m, _ in x.ordered if m[1:]}
        if not products:
            return True
        if not self._allows_multiples(zero, nonnegative, products):
            return False
        ends = {atom: self._prover.intervals.of_atom(atom) for m in products for atom in m}
        values = {
            x: range(a, b + 1) for x, (a, b) in ends.items() if a is not None and b is not None
        }
        few = [x for x in values if 0 < values[x].stop - values[x].start <= _FEW]
        if not few:
            return True
        factor = min(few, key=lambda x: (not x.args, len(values[x])))
        for n in map(constant, values[factor]):
            equal, others = (
                [x + x.coefficient(factor) * (n - factor.poly) for x in xs]
                for xs in (zero, nonnegative)
            )
            if solvable(equal, others, self._budget) and self._is_possible(equal, others):
                return True
        return False

    def _allows_multiples(
        self, zero: list[Poly], nonnegative: list[Poly], products: dict[Monomial, None]
    ) -> bool:
        parts = ((m[k : k + 1], m[:k] + m[k + 1 :]) for m in products for k in range(len(m)))
        factors = [Poly({m: 1}) for m in dict.fromkeys(m for pair in parts for m in pair)]
        self._budget.spend(len(factors) * (len(zero) + len(nonnegative)))

        # An equation may bring in new products, since it also takes one away.
        multiples = (x * factor for x in zero for factor in factors)
        zero = [*zero, *(x for x in multiples if any(m in products for m in x.terms))]
        products = products | {m: None for x in zero for m in x.terms}

        lows = ((x, self._prover.intervals.of(x)[0]) for x in factors)
        margins = [x - low for x, low in lows if low is not None]
        margins = [*dict.fromkeys([*margins, *(q.args[1] - 1 for q in self._quotients)])]
        known = [*nonnegative, *margins, *self._sides(zero, nonnegative)]
        multiples = (x * y for x in known if x.atoms for y in margins)
        more = [x for x in multiples if all(m in products for m in x.terms if m[1:])]
        return not is_absurd((*known, *more, *zero, *(-x for x in zero)), self._budget) and (
            self._may_be_solvable(zero, known + more)
        )

    def _may_be_solvable(self, zero: list[Poly], nonnegative: list[Poly]) -> bool:
        """The Omega test can be slow for so many inequalities, so it gets only part of the time."""
        budget = Budget(STEPS // 4)
        try:
            return solvable(zero, nonnegative, budget)
        except Undecided:
            return True
        finally:
            self._budget.spend(STEPS // 4 - max(budget.steps, 0))

    def _sides(self, zero: list[Poly], nonnegative: list[Poly]) -> Iterator[Poly]:
        """A bound ``d*c`` on `x` suggests that ``x // d`` is below `c`, or else is not.

        If one of the two is impossible, together with its multiple by `d`, then the other holds.
        """
        loops = self._prover.loops
        for q in self._quotients:
            x, d = q.args
            scales = ((y, scale_between(x, -y, loops)) for y in nonnegative if q not in y.atoms)
            leading = Poly(dict(d.ordered[-1:]))
            bounds = (divide(loops.fixed(y), g * leading)[0] for y, g in scales if g)
            for c in filter(None, dict.fromkeys(bounds)):
                for side in q.poly - c, c - 1 - q.poly:
                    if not solvable(zero, [*nonnegative, side, d * side], self._budget):
                        yield from (-side - 1, d * (-side - 1))
                        break
