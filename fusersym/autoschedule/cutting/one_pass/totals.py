"""The folds of one pass, and each total from their sums once the rows' values are known."""

import operator
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np
from sympy import Abs, Add, Dummy, Expr, Mul, S, Symbol, exp

from fusersym.autoschedule.cutting.one_pass.letters import Deviation, Letters
from fusersym.autoschedule.cutting.one_pass.products import Product
from fusersym.frontend.ops.elementwise import elementwise
from fusersym.frontend.ops.reductions import fold
from fusersym.frontend.ops.views import with_rank
from fusersym.ir import Tensor
from fusersym.ir.folds import welford_fold
from fusersym.ir.fusion import like
from fusersym.ir.pivoting import Key, Pivoting
from fusersym.ir.separation import Derivation, Pivot, Separation, rescaling, separated


class Totals:
    """Computes with new tensors, which stand in for those of the fusion."""

    def __init__(self, letters: Letters) -> None:
        self.letters, self.dtype = letters, letters.dtype
        self.stand_ins: dict[Tensor, Tensor] = {}
        self.known: dict[Expr, Any] = {}
        self.pivots = 0

    def of(self, sums: Mapping[Tensor, Sequence[Product]]) -> list[Tensor]:
        families: dict[object, dict[Tensor, list[Product]]] = {}
        for total, products in sums.items():
            for x in products:
                families.setdefault(x.family(self.letters), {}).setdefault(total, []).append(x)
        parts = [_Family(self, members).totals() for members in families.values()]
        return [self._like(y, _sum(x[y] for x in parts if y in x)) for y in sums]

    def value(self, formula: Expr) -> Any:
        """A tensor of the loops' rank, or a number."""
        if formula not in self.known:
            self.known[formula] = self._computed(formula)
        return self.known[formula]

    def times(self, value: Any, formula: Expr) -> Any:
        """One factor at a time, since their product or an inverse may be out of range."""
        for factor in (x for x in Mul.make_args(formula) if x != 1):
            base, n = factor.args if factor.is_Pow and factor.exp.is_Integer else (factor, S.One)
            for _ in range(abs(n)):
                x = self.value(base)
                value = x if value is None and n > 0 else _scaled(value, x, is_inverse=n < 0)
        return self.dtype.type(1) if value is None else value

    def _computed(self, formula: Expr) -> Any:
        if formula.is_number:
            return self.dtype.type(float(formula))
        if formula.is_Symbol:
            return self._operand(self.letters.operands[formula])
        if formula.is_Mul or (formula.is_Pow and formula.exp.is_Integer):
            return self.times(None, formula)
        function = {Add: lambda *xs: _sum(xs), exp: np.exp, Abs: np.abs}.get(formula.func, np.power)
        return function(*map(self.value, formula.args))

    def _operand(self, operand: Any) -> Tensor:
        if isinstance(operand, Tensor):
            self.stand_ins[new := like(operand)] = operand
            operand = new
        if not isinstance(operand, Tensor) or operand.dtype != self.dtype:
            operand = elementwise("astype", [operand], [self.dtype], self.dtype)
        return with_rank(operand, len(self.letters.rows.shape))

    def _like(self, total: Tensor, value: Any) -> Tensor:
        value = value if total.domain.keepdims else np.squeeze(value, self.letters.rows.axes)
        return elementwise("copy", [value], [self.dtype], total.dtype)


class _Family:
    """The products that one fold takes, by the sum that each is in."""

    def __init__(self, totals: Totals, members: Mapping[Tensor, Sequence[Product]]) -> None:
        self.all, self.members, self.letters = totals, members, totals.letters
        self.deviations = self.letters.deviations
        self.pivots: dict[object, Pivot] = {}
        self.meanings: dict[Symbol, Expr | str] = {}
        #: For each deviation, its pivot, and the same in terms of that.
        self.measured: dict[Symbol, tuple[Pivot, Expr]] = {}
        self.distances: dict[Symbol, Symbol] = {}
        #: Each pivot's centre and scale, and the sign that its operand is given.
        self.places: dict[Pivot, tuple[Expr, Expr, Expr]] = {}
        self.operands: dict[Symbol, Any] = {}
        products = [x for products in members.values() for x in products]
        letters = {x: S.Zero for product in products for x in product.powers}
        rates = {x: rate for product in products for x, rate in product.rates.items()}
        self.weights = [x for x in letters if x in self.letters.elements]
        self.operands |= {x: totals.value(x) for x in self.weights}
        for x, rate in (*rates.items(), *letters.items()):
            if x in self.deviations and x not in self.measured:
                self._measure(x, rate)
        self.varying = [*(p.u for p in self.places), *self.weights]
        self.parts: dict[Key, Any] = {}

    def totals(self) -> dict[Tensor, Any]:
        """Products whose factors for the row are finite share their sums. Each other is apart."""
        pieces: list[tuple[Tensor, Sequence[Product]]] = []
        for total, products in self.members.items():
            finite = [x for x in products if not self._factors(x)]
            pieces += [(total, finite)] * bool(finite)
            pieces += [(total, [x]) for x in products if self._factors(x)]
        separations = [self._separation(*piece) for piece in pieces]
        self._fold(separations, [x for _, products in pieces for x in products])
        found: dict[Tensor, list[Any]] = {}
        for (total, products), separation in zip(pieces, separations, strict=True):
            found.setdefault(total, []).append(self._total(products, separation))
        return {total: _sum(values) for total, values in found.items()}

    def _measure(self, letter: Symbol, rate: Expr) -> None:
        deviation = self.deviations[letter]
        key = deviation.source, deviation.kind, deviation.sign, deviation.factor != 1
        if key not in self.pivots:
            self.pivots[key] = self._pivot(deviation, rate * deviation.sign)
        centre, scale, sign = self.places[pivot := self.pivots[key]]
        distance = S.Zero
        if deviation.kind:
            distance = self.distances[letter] = Dummy(f"delta_{len(self.distances) + 1}")
            self.meanings[distance] = centre - sign * deviation.centre
        if pivot.is_scaled:
            a, b = (self._letter(x, deviation.factor) for x in (scale, distance))
            self.measured[letter] = pivot, a * pivot.u + b
        else:
            self.measured[letter] = pivot, sign * (pivot.u + distance)

    def _letter(self, length: Expr, factor: Expr) -> Expr:
        """A length times a factor, which is in range even if their powers are not."""
        if length == 0:
            return length
        letter = Dummy(f"a_{sum(x.name.startswith('a_') for x in self.meanings) + 1}")
        self.meanings[letter] = length * factor
        return letter

    def _pivot(self, deviation: Deviation, rate: Expr) -> Pivot:
        """With a rate of either sign, the operand is turned so that the largest term is there."""
        self.all.pivots += 1
        u, p, q, k, s = (Dummy(f"{x}{self.all.pivots}") for x in "upqks")
        sign, value = S(deviation.sign), self.all.value
        operand = value(sign * deviation.source)
        if not rate.is_number:
            turn, largest = np.where(value(rate) < 0, *map(value, (-S.One, S.One))), self._largest
            operand = elementwise("smaller", [operand * turn, largest], [turn.dtype] * 2, turn.dtype)
            self.operands[k] = self.all.known[k] = np.abs(value(rate))
            self.all.known[s] = turn * value(sign)
            self.meanings |= {k: Abs(rate), s: "1 or -1, so that the terms grow with it"}
            rate, sign = k, s
        pivot = Pivot(u, deviation.kind, deviation.factor != 1, rate)
        centre, scale = p if pivot.centre else S.Zero, q if pivot.is_scaled else S.One
        self.meanings[u] = (sign * deviation.source - centre) / scale
        self.meanings |= {p: f"the pivot, which follows the {pivot.centre}"} if pivot.centre else {}
        self.meanings |= {q: "the scale, which follows the largest size"} if pivot.is_scaled else {}
        self.places[pivot], self.operands[u] = (centre, scale, sign), operand
        return pivot

    @property
    def _largest(self) -> Any:
        return np.finfo(self.all.dtype).max

    def _separation(self, total: Tensor, products: Sequence[Product]) -> Separation:
        written = {x: deviation.formula for x, deviation in self.deviations.items()}
        summand = Add(*(x.formula for x in products)).xreplace(written)
        factors = separated(Add(*map(self._about_pivots, products)), self.varying)
        return Separation(self.letters.values.fusion.names[total], summand, factors)

    def _about_pivots(self, product: Product) -> Expr:
        pivots = {x: self.measured[x][0] for x in product.rates}
        decays = (exp(p.rate * (p.u + self.distances[x])) for x, p in pivots.items())
        powers = (self.measured.get(x, (None, x))[1] ** n for x, n in product.powers.items())
        return Mul(product.coefficient, *decays, *powers)

    def _leading(self, product: Product) -> Expr:
        """The ``G`` that has all of its powers."""
        decays = (exp(p.rate * p.u) for p in (self.measured[x][0] for x in product.rates))
        letters = (self.measured[x][0].u if x in self.measured else x for x in product.powers)
        return Mul(*decays, *map(pow, letters, product.powers.values()))

    def _factors(self, product: Product) -> list[Expr]:
        """Those of its factors for the row that may be infinite, each as often as it has them."""
        own = (self.deviations[x].factor for x, n in product.powers.items() if x in self.measured for _ in range(n))
        factors = [product.coefficient, *own]
        return [] if all(x.is_finite for x in factors) else factors

    def _centres(self, product: Product) -> set[object]:
        return {self.deviations[x].kind for x in product.powers if x in self.measured} - {None}

    def _fold(self, separations: Sequence[Separation], products: Sequence[Product]) -> None:
        pivots, dtype, rows = [*self.places], self.all.dtype, self.letters.rows
        rules = rescaling((g for x in separations for g in x.factors), pivots, self.weights)
        signed = [self._leading(x) for x in products if self._factors(x) and not self._centres(x)]
        is_compensated = any(total.dtype == dtype for total in self.members)
        sums = Pivoting(dtype, pivots, self.weights, rules, signed, is_compensated)
        # Welford's fold keeps the same three sums for less.
        is_variance = [(p.centre, p.is_scaled) for p in pivots] == [("mean", False)] and len(rules) == 3
        chosen = welford_fold(dtype).partial if is_variance else sums.fold
        chosen = replace(chosen, derivation=Derivation(separations, self.meanings, rules))
        operands, types = [self.operands[x] for x in sums.operands], [x.dtype for x in chosen.initial]
        results: Any = fold(operands, [chosen], types, rows.axes, self.letters.keepdims)
        results = [y if self.letters.keepdims else np.expand_dims(y, rows.axes) for y in results]
        if is_variance:
            [pivot], (mean, m2, count, residue) = pivots, results
            excess = (count := count.astype(dtype)) * residue
            self.parts = {("centre", pivot): mean, ("sum", S.One): count, ("sum", pivot.u): excess}
            self.parts["sum", pivot.u**2] = m2 + excess * residue
        else:
            self.parts = dict(zip(sums.initial, results, strict=True))
            for g in rules if is_compensated else ():
                self.parts["sum", g] = self.parts["sum", g] + self.parts["lost", g]
        known = self.all.known
        for pivot, (centre, scale, _) in self.places.items():
            known |= {centre: self.parts["centre", pivot]} if pivot.centre else {}
            known |= {scale: self.parts["scale", pivot]} if pivot.is_scaled else {}
        for letter, meaning in self.meanings.items():
            if letter not in known and letter not in self.operands:
                [length] = (x for x in Mul.make_args(meaning) if x.is_Add or x.free_symbols - self.letters.operands.keys())
                known[letter] = self.all.times(self.all.value(length), meaning / length)

    def _total(self, products: Sequence[Product], separation: Separation) -> Any:
        """The sum of the products of each ``H`` and the sum of its ``G``, where all is finite."""
        value, nan = self.all.value, self.all.dtype.type(np.nan)
        leading = [self._leading(x) for x in products]
        terms = {g: self.all.times(self.parts["sum", g], h) for g, h in separation.factors.items()}
        for g, h in separation.factors.items():
            # An infinity meets the zero of an ``H`` only if its element was the largest.
            for top in (x for x in leading if self._is_below(g, x)):
                is_away = np.isinf(self.parts["sum", g]) & np.isinf(self.parts["sum", top])
                terms[g] = np.where(is_away & (value(h) == 0), 0, terms[g])
        total = _sum(terms.values())
        letters = dict.fromkeys(x for product in products for x in (*product.rates, *product.powers))
        centred = [x for x in letters if x in self.distances]
        if means := [x for x in centred if self.deviations[x].kind == "mean"]:
            # The sum in a mean may overflow, and then every deviation is the pivot's.
            is_far = reduce(operator.and_, (np.isinf(value(self.distances[x])) for x in means))
            total = np.where(is_far, terms[S.One] + 0 * self.parts["sum", leading[0]], total)
        if self._factors(products[0]):
            pole = reduce(operator.mul, map(self._sign, self._factors(products[0])))
            total = np.where(np.isinf(pole), self._at_a_pole(products[0], pole), total)
        for centre in dict.fromkeys(self.deviations[x].centre for x in centred if x not in means):
            total = np.where(np.isfinite(value(centre)), total, nan)
        return total

    def _is_below(self, g: Expr, top: Expr) -> bool:
        """Whether it lacks only some powers of distances from a largest element."""
        exact = {p.u for p in self.places if p.is_exact}
        return g != top and all(
            base in exact and n > 0 for base, n in (top / g).as_powers_dict().items()
        )

    def _sign(self, factor: Expr) -> Any:
        """The factor, with the sign in the place of each finite value."""
        sign: Any = self.all.dtype.type(1)
        for base, n in ((x, 1) if isinstance(x, exp) else x.as_base_exp() for x in Mul.make_args(factor)):
            x = self.all.value(base)
            for _ in range(abs(n) if S(n).is_Integer else 1):
                sign = _scaled(sign, np.where(np.isinf(x), x, np.sign(x)), is_inverse=n < 0)
        return sign

    def _at_a_pole(self, product: Product, pole: Any) -> Any:
        """Every term is infinite or NaN, as its sign says. Deviations from a largest element
        include a 0, and those from a mean have both signs."""
        g, centres = self._leading(product), self._centres(product)
        if not centres:
            return pole * self.parts["least", g] + pole * self.parts["most", g]
        is_even = centres == {"mean"} and all(n % 2 == 0 for n in product.powers.values())
        return pole * self.parts["sum", g] if is_even else self.all.dtype.type(np.nan)


def _sum(values: Iterable[Any]) -> Any:
    return reduce(operator.add, values)


def _scaled(value: Any, factor: Any, *, is_inverse: bool) -> Any:
    return (1 if value is None else value) / factor if is_inverse else value * factor
