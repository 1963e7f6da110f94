"""Proofs by evaluation, for variables that have few values, or in which a formula repeats.

With constant divisors, a formula grows at a steady rate: it gains ``slope * period`` in each
period. So a comparison of two formulas with one slope repeats, and one period decides it.
"""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from fractions import Fraction
from math import lcm, prod

import numpy as np
from sympy import Add, Basic, S, Symbol

from fusersym.errors import FusersymError
from fusersym.kernel_ir import IterationSpace
from fusersym.symbolic import Condition, Div, Expr, Mod, equal, negate
from fusersym.symbolic.bridge import expand, read
from fusersym.symbolic.conditions import any_of, replaced
from fusersym.symbolic.terms import Atom, Poly, walk

#: A condition on so few points is tried at each.
MOST_POINTS = 1 << 19


@dataclass(frozen=True)
class Tables:
    """Some variables are in ``range(count)``, and other names may be anything. ``guards`` hold."""

    counts: Mapping[Symbol, Expr]
    guards: tuple[Condition, ...]

    def box(self, names: Iterable[Symbol], *formulas: Basic) -> IterationSpace | None:
        """Few points of these names, at which the formulas take all the values that they can."""
        extents = dict[Symbol, Expr]()
        for name in sorted(names, key=lambda x: (x in self.counts, x.name)):
            extents[name] = self.counts.get(name, S.Zero) or S(_period(formulas, name))
            if extents[name] < 1:
                return None
        if prod(extents.values()) > MOST_POINTS:
            return None
        whole = extents.keys() & self.counts.keys()
        tests = (x for x in self.guards if x.free_symbols and x.free_symbols <= whole)
        return IterationSpace(extents, tuple(tests))

    def show(self, condition: Condition) -> bool:
        """Whether a condition holds at each point, under the guards that have no other names."""
        box = self.box(condition.free_symbols, condition)
        with suppress(FusersymError):
            if box is not None and box.loops:
                return not len(box.where(negate(condition)).at({}))
        return False

    def show_with_guards(self, condition: Condition) -> bool:
        """The same, over the names of every guard that can be listed too."""
        listed = (x for x in self.guards if self.box(x.free_symbols, x) is not None)
        return self.show(any_of(condition, *map(negate, listed)))

    def flattened(self, condition: Condition) -> Condition:
        """The condition with a sum of multiples for each part that is one at all the points.

        Digits that were simplified one by one hide the number that they make.
        """
        return replaced(condition, dict(self._sums(condition, set())))

    def _sums(self, node: Basic, seen: set[Basic]) -> Iterator[tuple[Expr, Expr]]:
        if node not in seen and node.has(Div, Mod):
            seen.add(node)
            if isinstance(node, Add | Div | Mod) and (plain := self._fitted(node)) is not None:
                yield node, plain
            else:
                yield from (pair for x in node.args for pair in self._sums(x, seen))

    def _fitted(self, formula: Expr) -> Expr | None:
        """Least squares only guess it."""
        names = formula.free_symbols
        if not names <= self.counts.keys() or (box := self.box(names)) is None:
            return None
        with suppress(FusersymError):
            rows, terms = box.at({}), [S.One, *box.loops]
            some = slice(None, None, len(rows) // 1000 * 2 + 1)
            *columns, values = (rows[x][some].astype(float) for x in (*terms, formula))
            weights = np.linalg.lstsq(np.stack(columns, axis=1), values, rcond=None)[0]
            guess = Add(*(round(c) * x for c, x in zip(weights.tolist(), terms, strict=True)))
            return guess if rows[equal(formula, guess)].all() else None
        return None


def _period(formulas: Iterable[Basic], name: Symbol) -> int:
    """After how many values of a name the formulas repeat. 0 if they are not seen to."""
    roots, found = [expand(read(x)) for x in formulas], 1
    # None is for an atom that does not grow steadily.
    slopes: dict[Atom, Fraction | None] = {}

    def slope(x: Poly) -> Fraction | None:
        total = Fraction()
        for m, c in x.terms.items():
            if any(slopes[atom] != 0 for atom in m):
                if m[1:] or (own := slopes[m[0]]) is None:
                    return None
                total += c * own
        return total

    for atom in walk(*roots):
        operands = [*map(slope, atom.args)]
        if all(x == 0 for x in operands):
            slopes[atom] = Fraction(atom.op == "symbol" and atom.source == name)
        elif atom.op in ("//", "ceildiv", "%") and operands[0] and _is_number(atom.args[1]):
            rate = operands[0] / atom.args[1].offset
            found = lcm(found, rate.denominator)
            slopes[atom] = Fraction() if atom.op == "%" else rate
        else:
            slopes[atom] = None
    return found if all(slope(x) == 0 for x in roots) else 0


def _is_number(divisor: Poly) -> bool:
    return divisor.is_constant and divisor.offset > 0
