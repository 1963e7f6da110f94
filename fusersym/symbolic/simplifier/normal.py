"""The normal form of a formula: no remainders, and as few and as simple quotients as can be.

Equal indices mostly have one normal form, however they were split and merged. It is not always
the cheapest form; `search` finds that.
"""

from __future__ import annotations

import itertools
from collections.abc import Container, Iterable, Sequence

from fusersym.symbolic.simplifier.equations import cancel, impose
from fusersym.symbolic.simplifier.matching import proposals
from fusersym.symbolic.simplifier.prover import Prover
from fusersym.symbolic.simplifier.rules import RULES, Rewrite
from fusersym.symbolic.terms import (
    DIVISIONS,
    FALSE,
    RELATIONS,
    TRUE,
    Atom,
    Poly,
    apply,
    compare,
    negation,
    rebuild,
    substitute,
    walk,
)

_LONGEST_CHAIN = 40
"""How many rewrites may follow from one another. Real chains are far shorter."""
_MOST_NEIGHBOURS = 8
"""How many other operands of an ``and`` are assumed while one is simplified."""
_REARRANGING = ("reflect", "shift-min", "shift-max")
"""Rules that only pick one of two spellings, and might pick the other once a fact is put in."""


class Normaliser:
    """Rewrites formulas from the inside out, until no rule applies."""

    def __init__(self, prover: Prover, known: Iterable[Poly] = (), cautious: bool = False) -> None:
        self.prover = prover
        self.known = frozenset(known)
        self.cautious = cautious
        self._prunes = True
        self._eager = [e for e in prover.equations if e.eager]
        self._lazy = [e for e in prover.equations if not e.eager]
        self._forms: dict[Atom, Poly] = {}

    def _assuming(self, conditions: Sequence[Poly]) -> Normaliser:
        """A normaliser that also knows `conditions`, which are in normal form."""
        flat = [x for condition in conditions for x in operands_of(condition, "and")]
        facts = [fact for x in flat for fact in self.inequalities(x)]
        inner = Normaliser(self.prover.assuming(facts), self.known.union(flat), self.cautious)
        inner._prunes = False  # or each level of nesting would double the work
        return inner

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
        if rewrite is None and self._lazy and atom.args:
            # Try the equations that are not substituted everywhere, such as M*N == 4*K.
            refined = _reassemble(atom, [self._refined(x) for x in atom.args])
            if refined.atom is None or refined.atom.op != atom.op:
                return refined, None
            if refined.atom is not atom:
                rewrite = self._first_rewrite(refined.atom, skipping=_REARRANGING)
        return rewrite and (rewrite.rhs, rewrite)

    def _first_rewrite(self, atom: Atom, skipping: Container[str] = ()) -> Rewrite | None:
        for name, binding in proposals(atom, self.prover, self.cautious):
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
        operands = sorted(atom.args, key=lambda x: -x.size)
        symbols = [{a for a in walk(x) if not a.args} for x in operands]
        for n, operand in enumerate(operands):
            rest = (m for m in reversed(range(len(operands))) if m != n and operands[m].atom)
            related = (operands[m] for m in rest if not symbols[m].isdisjoint(symbols[n]))
            others = list(itertools.islice(related, _MOST_NEIGHBOURS))
            if others:
                inner = self._assuming(others if atom.op == "and" else [*map(negation, others)])
                simpler = inner.normal(operand)
                # It is computed where the others fail too, and must not divide by zero there.
                if all(
                    self.prover.nonnegative(d - 1) for d in _divisors(simpler) - _divisors(operand)
                ):
                    operands[n] = simpler
        return apply(atom.op, *operands)


def _divisors(x: Poly) -> set[Poly]:
    return {atom.args[1] for atom in walk(x) if atom.op in DIVISIONS}


def _reassemble(atom: Atom, args: list[Poly]) -> Poly:
    """`rebuild`, keeping comparisons against zero."""
    if atom.op in RELATIONS and tuple(args) != atom.args:
        return compare(atom.op, *args)
    return rebuild(atom, args)


def operands_of(condition: Poly, op: str) -> tuple[Poly, ...]:
    atom = condition.atom
    return atom.args if atom and atom.op == op else (condition,)
