"""The pivots of one fold, and each product in terms of them."""

from collections.abc import Collection, Iterator, Sequence
from itertools import count
from typing import Any

import numpy as np
from sympy import Abs, Dummy, Expr, Mul, S, Symbol, exp

from fusersym.autoschedule.cutting.one_pass.letters import Deviation
from fusersym.autoschedule.cutting.one_pass.numbers import Numbers
from fusersym.autoschedule.cutting.one_pass.products import Product
from fusersym.frontend.ops.elementwise import elementwise
from fusersym.ir.pivoting import Key
from fusersym.ir.separation import Pivot


class Pivots:
    """Each deviation is ``a*u + b`` for the ``u`` of its pivot, and an ``a`` and ``b`` of its row.

    Attributes:
        operands: what the fold is given for each pivot.
        places: the symbols of each pivot's last centre and scale.
        lengths: the symbols that are one of those, or a distance from it, times a factor.
    """

    def __init__(
        self, products: Sequence[Product], numbers: Numbers, suffixes: Iterator[str]
    ) -> None:
        self.numbers, self.deviations = numbers, numbers.letters.deviations
        self.operands: dict[Key, Any] = {}
        self.places: dict[Pivot, tuple[Expr, Expr]] = {}
        self.lengths: dict[Symbol, tuple[Expr, Expr]] = {}
        self.meanings: dict[Symbol, Expr | str] = {}
        self.of: dict[Symbol, Pivot] = {}
        self.offsets: dict[Symbol, Expr] = {}
        self._measured: dict[Symbol, Expr] = {}
        self._suffixes = suffixes
        rates = [pair for product in products for pair in product.rates.items()]
        others = [(x, S.Zero) for product in products for x in product.powers]
        found: dict[object, tuple[Pivot, Expr]] = {}
        for letter, rate in rates + others:
            if (deviation := self.deviations.get(letter)) and letter not in self.of:
                key = deviation.source, deviation.kind, deviation.sign, deviation.factor != 1
                if key not in found:
                    found[key] = self._pivot(deviation, rate)
                self._measure(letter, *found[key])

    def formula(self, product: Product) -> Expr:
        decays = (exp(self.of[x].u + self.offsets[x]) for x in product.rates)
        powers = (self._measured.get(x, x) ** n for x, n in product.powers.items())
        return Mul(product.factor, *decays, *powers)

    def leading(self, product: Product) -> Expr:
        """The ``G`` that has all of a product's powers."""
        powers = ((self.of[x].u if x in self.of else x) ** n for x, n in product.powers.items())
        return Mul(*(exp(self.of[x].u) for x in product.rates), *powers)

    def _pivot(self, deviation: Deviation, rate: Expr) -> tuple[Pivot, Expr]:
        """A pivot, and the factor with which its operand has the deviation's source."""
        suffix, numbers = next(self._suffixes), self.numbers
        u, p, q, k, s = (Dummy(name + suffix) for name in "upqks")
        turn = S(deviation.sign)
        if rate.is_number:
            element, rate = numbers[turn * deviation.source], rate * turn
        else:
            # It is turned so that the terms grow with it, and halved so that no distance overflows.
            half, dtype = numbers[S.Half], numbers.dtype
            numbers[s] = np.where(numbers[rate] < 0, -half, half)
            numbers[k] = 2 * np.abs(numbers[rate])
            held = [numbers[s * deviation.source], np.finfo(dtype).max * half]
            element = elementwise("smaller", held, [dtype] * 2, dtype)
            self.meanings |= {k: 2 * Abs(rate), s: "1/2, or -1/2 if the rate is negative"}
            rate, turn = k, s
        pivot = Pivot(u, deviation.kind, deviation.factor != 1, rate)
        centre, scale = p if pivot.centre else S.Zero, q if pivot.is_scaled else S.One
        self.places[pivot] = centre, scale
        self.operands |= {("element", pivot): element, ("rate", pivot): numbers[rate]}
        if pivot.is_scaled:
            self.operands["scale", pivot], self.operands["inverse", pivot] = _scales(element)
        self.meanings[u] = _unexpanded((rate or S.One) / scale, turn * deviation.source - centre)
        if pivot.centre:
            self.meanings[p] = f"a pivot, which follows the {pivot.centre} of the elements so far"
        if pivot.is_scaled:
            self.meanings[q] = "a pivot, which is a power of two near the largest size so far"
        return pivot, turn

    def _measure(self, letter: Symbol, pivot: Pivot, turn: Expr) -> None:
        """With a rate, it is the deviation times the rate that is measured."""
        deviation, (centre, scale) = self.deviations[letter], self.places[pivot]
        a = self._length(pivot, "a", scale, deviation.factor) if pivot.is_scaled else S.One
        b = S.Zero
        if pivot.centre:
            distance = centre - turn * deviation.centre
            b = self._length(pivot, "b", distance, pivot.rate or deviation.factor)
        self.of[letter], self.offsets[letter] = pivot, b
        self._measured[letter] = (1 if pivot.rate else turn) * (a * pivot.u + b)

    def _length(self, pivot: Pivot, name: str, length: Expr, factor: Expr) -> Symbol:
        """The product has a symbol, as it is in range even where the powers of the two are not."""
        name += pivot.u.name[1:]
        letter = Dummy(name + "'" * sum(x.name.rstrip("'") == name for x in self.lengths))
        self.lengths[letter], self.meanings[letter] = (length, factor), _unexpanded(factor, length)
        return letter


def _scales(x: Any) -> tuple[Any, Any]:
    """A power of two near each element's size, and its inverse, from the bits of its exponent."""
    limits = np.finfo(x.dtype)
    unit, bias = 1 << limits.nmant, limits.maxexp - 1
    exponent = x.view(f"i{x.itemsize}") & (2 * bias + 1) * unit
    exponent = np.minimum(np.maximum(exponent, unit), (2 * bias - 1) * unit)
    return exponent.view(x.dtype), (2 * bias * unit - exponent).view(x.dtype)


def unused_suffixes(names: Collection[str]) -> Iterator[str]:
    """For the symbols of each pivot, so that none is written like a tensor's."""
    suffixes = (str(n) if n > 1 else "" for n in count(1))
    return (x for x in suffixes if not any(letter + x in names for letter in "upqksab"))


def _unexpanded(factor: Expr, formula: Expr) -> Expr:
    is_multiple = factor.is_number and factor != 1
    return Mul(factor, formula, evaluate=False) if is_multiple else factor * formula
