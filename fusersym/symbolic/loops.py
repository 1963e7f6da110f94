"""Which parts of a formula change from one iteration to the next."""

from collections.abc import Iterable

import sympy

from fusersym.symbolic.functions import is_size
from fusersym.symbolic.terms import RELATIONS, ZERO, Atom, Monomial, Op, Poly, compare, walk


class Loops:
    """Tells what varies with the loop variables from what could be computed before the loops."""

    def __init__(self, variables: Iterable[Atom]) -> None:
        self.variables = frozenset(variables)
        self._varies = dict.fromkeys(self.variables, True)
        self._linear: dict[Poly, dict[Monomial, Poly]] = {}
        self._sides: dict[Atom, tuple[Op, Poly, Poly]] = {}

    def varies(self, atom: Atom) -> bool:
        known = self._varies.get(atom)
        if known is None:
            known = self._varies[atom] = any(map(self.moves, atom.args))
        return known

    def moves(self, x: Poly) -> bool:
        """Whether any atom of `x` varies."""
        return any(map(self.varies, x.atoms))

    def linear(self, x: Poly) -> dict[Monomial, Poly]:
        """The invariant coefficient of each varying monomial, in order; ``()`` has the rest."""
        found = self._linear.get(x)
        if found is None:
            parts: dict[Monomial, dict[Monomial, int]] = {}
            for m, c in x.ordered:
                varying = tuple(filter(self.varies, m))
                fixed = () if len(varying) == len(m) else tuple(a for a in m if a not in varying)
                parts.setdefault(varying, {})[fixed] = c
            found = self._linear[x] = {m: Poly(terms) for m, terms in parts.items()}
        return found

    def fixed(self, x: Poly) -> Poly:
        """The terms of `x` that do not vary."""
        return self.linear(x).get((), ZERO)

    def leading(self, x: Poly) -> Poly:
        """The terms that vary or, if none does, those that are not constant."""
        return x - self.fixed(x) or x - x.offset

    def sides(self, comparison: Atom) -> tuple[Op, Poly, Poly]:
        """A comparison as people write it: no varying term is negated."""
        if comparison not in self._sides:
            assert comparison.op in RELATIONS
            canonical = compare(comparison.op, *comparison.args).atom or comparison
            self._sides[comparison] = self._balance(canonical)
        return self._sides[comparison]

    def _balance(self, comparison: Atom) -> tuple[Op, Poly, Poly]:
        gap = comparison.args[1] - comparison.args[0]
        if comparison.op != "<=":
            gap = -gap if any(c > 0 for c in self.leading(gap).terms.values()) else gap
        leading = self.leading(gap)
        left = Poly({m: -c for m, c in leading.terms.items() if c < 0}) or leading - gap
        right = gap + left
        if comparison.op == "<=":
            if right == leading and not left.is_constant and left.offset == 1:
                return "<", left - 1, right
            if right != leading and (right.is_constant or right.offset):
                return "<", left, right + 1
        return comparison.op, left, right


def guess_loops(roots: Iterable[Poly], variables: Iterable[sympy.Symbol] | None) -> Loops:
    """The loops over `variables` or, if none are named, over what looks like an index.

    By custom a size's name begins with a capital. A wrong guess can cost an operation, no more.
    """
    symbols = [atom for atom in walk(*roots) if atom.op == "symbol"]
    if variables is not None:
        named = set(variables)
        return Loops(atom for atom in symbols if atom.source in named)
    return Loops([atom for atom in symbols if not is_size(atom.source)] or symbols)
