"""The normal form of a formula: no remainders, and as few and as simple quotients as can be.

Equal indices mostly have one normal form, however they were split and merged. It is not always
the cheapest form; `search` finds that.
"""

from __future__ import annotations

import itertools
from collections.abc import Container, Iterable, Sequence

from fusersym.symbolic.bridge import expand
from fusersym.symbolic.partial import need
from fusersym.symbolic.simplifier.equations import cancel, impose
from fusersym.symbolic.simplifier.matching import Effort, proposals
from fusersym.symbolic.simplifier.prover import Prover
from fusersym.symbolic.simplifier.rules import RULES, Rewrite
from fusersym.symbolic.terms import (
    DIVISIONS,
    FALSE,
    RELATIONS,
    TRUE,
    ZERO,
    Atom,
    Poly,
    apply,
    compare,
    is_condition,
    negation,
    operands_of,
    rebuild,
    substitute,
    transform,
    walk,
)

_LONGEST_CHAIN = 40
"""How many rewrites may follow from one another. Real chains are far shorter."""
_MOST_NEIGHBOURS = 8
"""How many other operands of an ``and`` are assumed while one is simplified."""
_MOST_NESTING, _LONGEST_CASE = 4, 400
"""A branch is simplified where its condition holds only up to this depth, and this length."""
_REARRANGING = ("reflect", "shift-min", "shift-max")
"""Rules that only pick one of two spellings, and might pick the other once a fact is put in."""


class Normaliser:
    """Rewrites formulas from the inside out, until no rule applies."""

    def __init__(
        self, prover: Prover, known: Iterable[Poly] = (), effort: Effort = Effort.BOLD
    ) -> None:
        self.prover = prover
        self.known = frozenset(known)
        self.effort = effort
        self._prunes = True
        self._nesting = 0
        self._efforts: dict[Effort, Normaliser] = {}
        self._cases: dict[Poly, Normaliser] = {}
        self._eager = [e for e in prover.equations if e.eager]
        self._lazy = [e for e in prover.equations if not e.eager]
        self._forms: dict[Atom, Poly] = {}

    def with_effort(self, effort: Effort) -> Normaliser:
        if effort not in self._efforts:
            self._efforts[effort] = Normaliser(self.prover, self.known, effort)
        return self if effort is self.effort else self._efforts[effort]

    def _assuming(self, conditions: Sequence[Poly]) -> Normaliser:
        """A normaliser that also knows `conditions`, which are in normal form."""
        flat = [x for condition in conditions for x in operands_of(condition, "and")]
        facts = [fact for x in flat for fact in self.inequalities(x)]
        inner = Normaliser(self.prover.assuming(facts), self.known.union(flat), self.effort)
        inner._prunes = False  # or each level of nesting would double the work
        inner._nesting = self._nesting + 1
        return inner

    def _case(self, test: Poly, x: Poly) -> Poly:
        """The normal form of `x` where `test` holds, unless that would take too long."""
        if not self._can_assume(test, x):
            return self.normal(x)
        if test not in self._cases:
            self._cases[test] = self._assuming([test])
        truths = {y.atom: value for y, value in ((test, TRUE), (negation(test), FALSE)) if y.atom}
        return self._cases[test].normal(transform(x, truths))

    def _can_assume(self, test: Poly, x: Poly) -> bool:
        return self._nesting < _MOST_NESTING and x.size <= _LONGEST_CASE and self.is_safe(test)

    def by_cases(self, x: Poly, test: Poly) -> Poly:
        """`x` as one conditional, with a branch where `test` holds and one where it does not."""
        a, b = self._case(test, x), self._case(negation(test), x)
        if not is_condition(x) or a == b:
            return apply("if", test, a, b)
        if TRUE in (a, b):
            return apply("or", test, b) if a == TRUE else apply("or", negation(test), a)
        return apply("or", apply("and", test, a), apply("and", negation(test), b))

    def narrow(self, atom: Atom) -> Poly:
        """Simplify each branch of a conditional where it is taken. Then one may serve for both."""
        test = self.normal(atom.args[0])
        if test.is_constant:
            return self.normal(atom.args[1 if test else 2])
        a, b = self._case(test, atom.args[1]), self._case(negation(test), atom.args[2])
        for where, x, others in (
            (test, a, (b, atom.args[2])),
            (negation(test), b, (a, atom.args[1])),
        ):
            for other in dict.fromkeys(others):
                agree = compare("==", other, x)
                is_simple = self.is_safe(other) and all(y.op != "if" for y in walk(other - x))
                if (
                    is_simple
                    and self._can_assume(where, agree)
                    and self._case(where, agree) == TRUE
                ):
                    return self.normal(other)
        return apply("if", test, a, b)

    def holds(self, need: Poly) -> bool:
        """Whether a divisor is known not to be 0, or an exponent not to be negative."""
        if need.atom is None:
            return bool(need)
        a, b = (expand(x) for x in need.atom.args)
        return any(map(self.prover.nonnegative, (a - 1, -a - 1) if need.atom.op == "!=" else (b,)))

    def is_safe(self, x: Poly) -> bool:
        """Whether `x` is known to have a value, even where the code would not have computed it."""
        return all(self.holds(need(atom)) for atom in walk(x))

    def inequalities(self, condition: Poly) -> list[Poly]:
        """Polynomials that are at least zero where `condition` holds."""
        atom = condition.atom
        if atom is None or atom.op not in RELATIONS:
            return []
        x = atom.args[1]
        if atom.op == "!=":
            return [y - 1 for y in (x, -x) if self.prover.nonnegative(y)]
        return [x, -x] if atom.op == "==" else [x]

    def normal(self, x: Poly, chain: int = 0) -> Poly:
        """The normal form of `x`, which `expand` has multiplied out."""
        return self.settle(substitute(x, lambda atom: self._form(atom, chain)))

    def settle(self, x: Poly) -> Poly:
        """`x` with the equations applied to its own terms."""
        return cancel(impose(x, self._eager), reversed(self._lazy)) if self.prover.equations else x

    def _form(self, atom: Atom, chain: int) -> Poly:
        form = self._forms.get(atom)
        if form is None:
            if atom.op == "/" or chain > _LONGEST_CHAIN:
                return atom.poly
            if atom.op == "if":
                form = self.narrow(atom)
            else:
                form = _reassemble(atom, [self.normal(arg, chain) for arg in atom.args])
            if form != atom.poly:
                form = self.normal(form, chain + 1)
            elif atom.op in ("and", "or"):
                form = self.prune(atom)
            elif (rewritten := self.step(atom)) is not None:
                form = self.normal(rewritten[0], chain + 1)
            self._forms[atom] = form
        return form

    def step(self, atom: Atom) -> tuple[Poly, Rewrite | None] | None:
        """What an atom with normal operands becomes next, and by which rule if not by a fact."""
        if self.known and atom.op in RELATIONS:
            for condition, value in ((atom.poly, TRUE), (negation(atom.poly), FALSE)):
                if condition in self.known:
                    return value, None
        if atom.op == "!=":
            opposite = self.step(*negation(atom.poly).atoms)
            return opposite and (negation(opposite[0]), opposite[1])
        rewrite = self._first_rewrite(atom)
        if (
            rewrite is None
            and atom.op in RELATIONS
            and (decided := self._decided(atom)) is not None
        ):
            return decided, None
        if rewrite is None and self._lazy and atom.args:
            # Try the equations that are not substituted everywhere, such as M*N == 4*K.
            refined = _reassemble(atom, [self._refined(x) for x in atom.args])
            if refined.atom is None or refined.atom.op != atom.op:
                return refined, None
            if refined.atom is not atom:
                rewrite = self._first_rewrite(refined.atom, skipping=_REARRANGING)
        return rewrite and (rewrite.rhs, rewrite)

    def _decided(self, comparison: Atom) -> Poly | None:
        """A comparison of a conditional is at times true or false throughout each branch."""
        inner = next((atom for atom in walk(comparison.poly) if atom.op == "if"), None)
        if inner is not None and self._can_assume(inner.args[0], comparison.poly):
            test = inner.args[0]
            if (found := self.by_cases(comparison.poly, test)) in (
                TRUE,
                FALSE,
                test,
                negation(test),
            ):
                return found
        return None

    def _first_rewrite(self, atom: Atom, skipping: Container[str] = ()) -> Rewrite | None:
        for name, binding in proposals(atom, self.prover, self.effort):
            if name not in skipping:
                rewrite = RULES[name].instance(binding, self.prover.nonnegative)
                if rewrite and rewrite.lhs == atom.poly:
                    return rewrite
        return None

    def _refined(self, x: Poly) -> Poly:
        for equation in self._lazy:
            if len(y := impose(x, [equation, *self._eager])) <= len(x):
                x = y
        return x

    def prune(self, atom: Atom) -> Poly:
        """Simplify each operand of an ``and`` where the others hold, or of an ``or`` where not."""
        if atom.poly in self.known:
            return TRUE
        if not self._prunes:
            return atom.poly
        if (ranged := self._digits_as_range(atom)) is not None:
            return ranged
        operands = sorted(atom.args, key=lambda x: -x.size)
        symbols = [{a for a in walk(x) if not a.args} for x in operands]
        for n, operand in enumerate(operands):
            rest = (m for m in reversed(range(len(operands))) if m != n and operands[m].atom)
            related = (operands[m] for m in rest if not symbols[m].isdisjoint(symbols[n]))
            # An operand that may divide by zero could be relying on this one, so it is not assumed.
            others = list(itertools.islice(filter(self.is_safe, related), _MOST_NEIGHBOURS))
            if others:
                inner = self._assuming(others if atom.op == "and" else [*map(negation, others)])
                simpler = inner.normal(operand)
                # It is computed where the others fail too, and must not divide by zero there.
                if all(
                    self.prover.nonnegative(d - 1) for d in _divisors(simpler) - _divisors(operand)
                ):
                    operands[n] = simpler
        return apply(atom.op, *operands)

    def _digits_as_range(self, atom: Atom) -> Poly | None:
        """Beside ``i // 6 == 2``, the remainder ``i % 6`` is ``i - 12``, and `i` has a range."""
        flip = (lambda x: x) if atom.op == "and" else negation
        operands = [flip(x) for x in atom.args]
        for equation in operands:
            others = [x for x in operands if x is not equation]
            gap = equation.atom.args[1] if equation.atom and equation.atom.op == "==" else ZERO
            for q in (q for q in gap.atoms if q.op == "//" and q in walk(*others)):
                n = q.poly - gap * gap.coefficient(q).offset
                binding = {"x": q.args[0], "d": q.args[1], "n": n}
                rewrite = RULES["quotient-equal"].instance(binding, self.prover.nonnegative)
                if (
                    rewrite
                    and rewrite.lhs == equation
                    and q not in walk(n)
                    and self.is_safe(equation)
                ):
                    rest = (expand(transform(x, {q: n})) for x in others)
                    return self.normal(flip(apply("and", rewrite.rhs, *rest)))
        return None


def _divisors(x: Poly) -> set[Poly]:
    return {atom.args[1] for atom in walk(x) if atom.op in DIVISIONS}


def _reassemble(atom: Atom, args: list[Poly]) -> Poly:
    """`rebuild`, keeping comparisons against zero."""
    if atom.op in RELATIONS and tuple(args) != atom.args:
        return compare(atom.op, *args)
    return rebuild(atom, args)
