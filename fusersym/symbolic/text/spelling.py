"""The cheapest way to write the sums of a formula.

A polynomial is flat, but ``4*i + 4*j`` is cheaper as ``4*(i + j)``, and ``8*i + 2*j + k`` is
cheaper as ``2*(4*i + j) + k`` where ``4*i + j`` is computed anyway. The simplifier's costs, printed
formulas and generated code all take their spelling from here.
"""

from collections.abc import Callable, Iterable, Sequence

from fusersym.symbolic.algebra import content, factors, ratio
from fusersym.symbolic.loops import Loops
from fusersym.symbolic.terms import (
    ONE,
    ZERO,
    Atom,
    Monomial,
    Poly,
    apply,
    by_key,
    rebuild,
    substitute,
)

_MOST_ALIKE = 64
MINUS_ONE = -ONE
Terms = dict[Monomial, Poly]
"""A sum, as the invariant coefficient of each varying monomial; see `Loops.linear`."""


class Spelling:
    """The varying atoms of some formulas, and the terms in which to write each of their sums.

    A term may be a ``()`` atom, whose sum is in `sums` too.
    """

    def __init__(
        self,
        roots: Iterable[Poly],
        loops: Loops,
        operands: Callable[[Atom], Sequence[Poly]] = lambda atom: atom.args,
    ) -> None:
        self.loops = loops
        self.atoms: dict[Atom, None] = {}
        self.sums: dict[Poly, Terms] = {}
        found: dict[Poly, None] = {}
        pending = list(roots)
        while pending:
            x = pending.pop()
            if x not in found:
                found[x] = None
                for atom in x.atoms:
                    if atom.args and atom not in self.atoms and loops.varies(atom):
                        self.atoms[atom] = None
                        pending += operands(atom)
        self._reusable: dict[Monomial, dict[Poly, Terms]] = {}
        for x in found:
            terms = loops.linear(x)
            if len(terms) > 2 and () in terms:
                self._offer(x - terms[()])
            self._offer(x)
        for x in sorted(found, key=len):
            self._spell(x)

    def _offer(self, x: Poly) -> None:
        """Let other sums reuse `x`. They look it up by its last term."""
        terms = self.loops.linear(x)
        if len(terms) > 1:
            alike = self._reusable.setdefault(next(reversed(terms)), {})
            if len(alike) < _MOST_ALIKE:
                alike[x] = terms

    def _spell(self, x: Poly) -> None:
        if x in self.sums:
            return
        terms = self.sums[x] = self.loops.linear(x)
        if len(terms) > 1:
            self.sums[x] = self._group_equal_coefficients(self._reuse(x, terms))

    def _reuse(self, x: Poly, terms: Terms) -> Terms:
        """Put a multiple of a sum that is computed anyway in place of its terms."""
        candidates = (pair for m in terms for pair in self._reusable.get(m, {}).items())
        multiples = [
            (y, k)
            for y, part in candidates
            if part is not terms and part.keys() <= terms.keys() and (k := _multiple(terms, part))
        ]
        if len(multiples) > 1:
            multiples.sort(
                key=lambda pair: (-len(self.loops.linear(pair[0])), pair[0].size, pair[0].key)
            )
        for y, times in multiples:
            part = self.loops.linear(y)
            if not part.keys() <= terms.keys():
                continue
            if times != MINUS_ONE and (group := self._group(y)) not in terms:
                terms = {group: times} | {m: c for m, c in terms.items() if m not in part}
        return terms

    def _group_equal_coefficients(self, terms: Terms) -> Terms:
        """Multiply once for all the terms whose coefficients differ at most in sign."""
        classes: dict[Poly, list[Monomial]] = {}
        weights = [abs(_weight(c)) for m, c in terms.items() if m]
        if len(set(weights)) == len(weights):
            return terms
        for m, c in terms.items():
            if m and c != ONE and c != MINUS_ONE:
                classes.setdefault(c if c in classes or -c not in classes else -c, []).append(m)
        for c, members in classes.items():
            if len(members) > 1:
                parts = {m: 1 if terms[m] == c else -1 for m in members}
                inner = Poly(parts)
                if (group := self._group(inner)) not in terms:
                    self._offer(inner)
                    terms = {group: c} | {m: k for m, k in terms.items() if m not in parts}
        return terms

    def _group(self, x: Poly) -> Monomial:
        self._spell(x)
        return apply("()", x).atoms

    def factored(self, x: Poly) -> Poly:
        """One of the roots with its groups made explicit, and its invariant sums factored too."""
        done: dict[Atom, Poly] = {}

        def visit_atom(atom: Atom) -> Poly:
            if atom not in done:
                done[atom] = rebuild(atom, [visit(arg) for arg in atom.args])
            return done[atom]

        def visit(y: Poly) -> Poly:
            total = ZERO
            for m, c in (self.sums.get(y) or self.loops.linear(y)).items():
                shortest = min(
                    c if not m else apply("()", c), product := _product(c), key=lambda p: p.size
                )
                if product.size == shortest.size and content(c).atoms:  # It saves a product.
                    shortest = product
                total += substitute(shortest * Poly({m: 1}), inner_atom)
            return total

        def inner_atom(atom: Atom) -> Poly:
            if atom.op == "()" and not self.loops.varies(atom):
                return apply("()", substitute(atom.args[0], inner_atom))
            return visit_atom(atom)

        return visit(x)


def _multiple(terms: Terms, part: Terms) -> Poly | None:
    """The `k` for which `terms` holds `k` times each term of `part`, whose monomials it has."""
    (m, c), (n, d), *rest = part.items()
    if _weight(terms[m]) * _weight(d) != _weight(terms[n]) * _weight(c):
        return None
    k = ratio(terms[m], c)
    return k if k and all(terms[n] == d * k for n, d in [(n, d), *rest]) else None


def _weight(x: Poly) -> int:
    """The value of `x` where every atom is 1."""
    return sum(x.terms.values())


def _product(x: Poly) -> Poly:
    """`x` as a product of its factors."""
    product, *sums = factors(x)
    for part in sorted(sums, key=by_key):
        product *= apply("()", part)
    return product
