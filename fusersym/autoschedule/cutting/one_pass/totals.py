"""The folds of one pass, and each total from their sums once the rows' values are known."""

import operator
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np
from sympy import Add, Dummy, Expr, S

from fusersym.autoschedule.cutting.one_pass.numbers import Numbers, added
from fusersym.autoschedule.cutting.one_pass.pivots import Pivots, unused_suffixes
from fusersym.autoschedule.cutting.one_pass.products import Product
from fusersym.frontend.ops.elementwise import elementwise
from fusersym.frontend.ops.reductions import fold
from fusersym.ir import Tensor
from fusersym.ir.dtypes import HALVES
from fusersym.ir.pivoting import Key, Pivoting
from fusersym.ir.separation import Derivation, Factors, Separation, rescaling, separated
from fusersym.lowering.memory.precision import is_for_halves

Summands = Mapping[Tensor, Sequence[Product]]
#: A sum that could overflow where its total would not is also kept times this.
_SMALL, _SMALLNESS = Dummy("small"), 2.0**-40


def totals(summands: Summands, numbers: Numbers) -> list[Tensor]:
    families: dict[object, dict[Tensor, list[Product]]] = {}
    for total, products in summands.items():
        for product in products:
            families.setdefault(product.family, {}).setdefault(total, []).append(product)
    suffixes = unused_suffixes({x.name for x in numbers.letters.operands})
    parts = [_Family(members, numbers, suffixes).totals() for members in families.values()]
    results = []
    for total in summands:
        value = added(part[total] for part in parts if total in part)
        value = value if total.domain.keepdims else np.squeeze(value, numbers.letters.rows.axes)
        results.append(elementwise("copy", [value], [numbers.dtype], total.dtype))
    return results


class _Family:
    """The products that one fold takes, in pieces. Those of a total whose factors for the row are
    finite make one piece, and each other makes one alone."""

    def __init__(self, members: Summands, numbers: Numbers, suffixes: Iterator[str]) -> None:
        self.numbers, self.letters, self.dtype = numbers, numbers.letters, numbers.dtype
        self.products = [x for products in members.values() for x in products]
        self.mask = self.products[0].mask
        self.pivots = Pivots(self.products, numbers, suffixes)
        letters = dict.fromkeys(x for product in self.products for x in product.powers)
        self.weights = [x for x in letters if x in self.letters.elements]
        self.pieces: list[tuple[Tensor, Sequence[Product], Factors]] = []
        varying = [*(p.u for p in self.pivots.places), *self.weights]
        for total, products in members.items():
            finite = [x for x in products if x.is_finite]
            for piece in filter(None, [finite, *([x] for x in products if not x.is_finite)]):
                formula = Add(*map(self.pivots.formula, piece))
                self.pieces.append((total, piece, separated(formula, varying)))
        self.parts: dict[Key, Any] = {}

    def totals(self) -> dict[Tensor, Any]:
        self._fold()
        numbers = self.numbers
        for pivot, (centre, scale) in self.pivots.places.items():
            numbers.update({centre: self.parts["centre", pivot]} if pivot.centre else {})
            numbers.update({scale: self.parts["scale", pivot]} if pivot.is_scaled else {})
        for letter, (length, factor) in self.pivots.lengths.items():
            numbers[letter] = numbers.times(numbers[length], factor)
        found: dict[Tensor, list[Any]] = {}
        for total, piece, factors in self.pieces:
            found.setdefault(total, []).append(self._total(piece, factors))
        return {total: added(values) for total, values in found.items()}

    def _fold(self) -> None:
        pivots, leading = [*self.pivots.places], self.pivots.leading
        wanted = [g for _, _, factors in self.pieces for g in factors]
        small = [_SMALL * leading(x) for x in self.products if x.may_overflow]
        weights = self.weights + [_SMALL] * bool(small)
        rules = rescaling(wanted + small, pivots, weights)
        signed = [leading(x) for x in self.products if not x.is_finite and not x.centres]
        is_short = all(self._is_short(total) for total, _, _ in self.pieces)
        constants, is_masked = {_SMALL: _SMALLNESS}, self.mask is not None
        sums = Pivoting(
            self.dtype, pivots, self.weights, constants, rules, signed, is_short, is_masked
        )
        operands = self.pivots.operands | {("weight", x): self.numbers[x] for x in self.weights}
        operands |= {("mask", None): self.numbers[self.mask]} if is_masked else {}
        derived = replace(sums.fold, derivation=self._derivation(rules))
        axes, keepdims = self.letters.rows.axes, self.letters.keepdims
        types = [self.dtype] * len(sums.initial)
        results: Any = fold([operands[x] for x in sums.operands], [derived], types, axes, keepdims)
        for key, y in zip(sums.initial, results, strict=True):
            self.parts[key] = y if keepdims else np.expand_dims(y, axes)
        for g in (g for g in rules if ("lost", g) in self.parts):
            self.parts["sum", g] = self.parts["sum", g] + self.parts["lost", g]

    def _is_short(self, total: Tensor) -> bool:
        """Whether it has 16 bits, or its terms have and so has all that is made from it."""
        fusion = self.letters.values.fusion
        has_short_terms = all(x.dtype in HALVES for x in fusion.producers(total))
        return total.dtype in HALVES or (has_short_terms and is_for_halves(fusion, total))

    def _derivation(self, rules: Mapping[Expr, Factors]) -> Derivation:
        written = {x: deviation.formula for x, deviation in self.letters.deviations.items()}
        names = self.letters.values.fusion.names
        separations = [
            Separation(names[total], Add(*(x.formula for x in piece)).xreplace(written), factors)
            for total, piece, factors in self.pieces
        ]
        moves = {pivot.u: pivot.moved for pivot in self.pivots.places}
        shown = {g: rule for g, rule in rules.items() if not g.has(_SMALL)}
        return Derivation(separations, self.mask, self.pivots.meanings, moves, shown)

    def _total(self, piece: Sequence[Product], factors: Factors) -> Any:
        """What is not finite is as the formula would have it. An extreme that is not finite is one
        of the elements, whose term is then a NaN."""
        total = self._rescaled(piece, factors, S.One)
        if any(x.may_overflow for x in piece):
            small = self._rescaled(piece, factors, _SMALL)
            total = np.where(np.isfinite(total), total, small * (1 / _SMALLNESS))
        [first, *_] = piece
        if first.centres == {"mean"}:
            total = self._about_means(piece, factors, total)
        if not first.is_finite:
            pole = reduce(operator.mul, map(self.numbers.sign, first.factors))
            total = np.where(np.isinf(pole), self._at_a_pole(first, pole), total)
        deviations = (d for x in piece for d in x.deviations.values() if d.kind == "largest")
        for centre in dict.fromkeys(d.centre for d in deviations):
            total = np.where(np.isfinite(self.numbers[centre]), total, self.dtype.type("nan"))
        return total if self.mask is None else np.where(self.parts["seen", None], total, 0)

    def _rescaled(self, piece: Sequence[Product], factors: Factors, size: Expr) -> Any:
        """The sum of each ``G``, times its ``H``. Where the pivot is the largest element itself, an
        ``H`` is 0, and an infinite sum that it meets counts only for that element's own term."""
        exact, terms = {p.u for p in self.pivots.places if p.is_exact}, []
        for g, h in factors.items():
            terms.append(self.numbers.times(own := self._sum(g, size), h))
            for top in dict.fromkeys(map(self.pivots.leading, piece)):
                if all(x in exact and n > 0 for x, n in (top / g).as_powers_dict().items()):
                    is_void = np.isinf(own) & (self.numbers[h] == 0)
                    terms[-1] = np.where(is_void, self.parts.get(("doubt", top), 0), terms[-1])
        return added(terms)

    def _sum(self, g: Expr, size: Expr) -> Any:
        if ("sum", size * g) in self.parts:
            return self.parts["sum", size * g]
        return self.parts["sum", g] * _SMALLNESS

    def _about_means(self, piece: Sequence[Product], factors: Factors, total: Any) -> Any:
        """Among finite elements, even powers overflow to an infinity. If a mean's own sum has
        overflowed, every deviation is that of the pivot."""
        letters = dict.fromkeys(x for product in piece for x in product.powers)
        centres = added(0 * self.parts["centre", self.pivots.of[x]] for x in letters)
        [first, *others] = piece
        if first.is_even and first.is_finite and not others:
            overflows = ~np.isfinite(self.parts["sum", self.pivots.leading(first)])
            total = np.where(overflows, self.numbers.times(centres + np.inf, first.factor), total)
        far = (np.isinf(self.numbers[self.pivots.offsets[x]]) for x in letters)
        alike = self.numbers.times(self.parts["sum", S.One] + centres, factors[S.One])
        return np.where(reduce(operator.and_, far), alike, total)

    def _at_a_pole(self, product: Product, pole: Any) -> Any:
        """Every term is infinite or NaN, as its sign says. Deviations from an extreme include a 0,
        and those from a mean have both signs."""
        g = self.pivots.leading(product)
        if not product.centres:
            return pole * self.parts["least", g] + pole * self.parts["most", g]
        is_positive = product.centres == {"mean"} and product.is_even
        return pole * self.parts["sum", g] if is_positive else self.dtype.type("nan")
