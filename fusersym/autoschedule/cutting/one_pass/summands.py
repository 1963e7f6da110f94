"""A summand as a sum of products, if that is as safe as the formula that was written.

SymPy would expand what then cancels, and cancel what is infinite. So it is given the operations
one at a time, and each has a condition under which regrouping it changes no more than a rounding.
"""

from collections.abc import Sequence
from dataclasses import replace
from math import comb, prod
from typing import Any

import numpy as np
from sympy import Abs, Add, Expr, Mul, S, Symbol, exp

from fusersym.autoschedule.cutting.one_pass.letters import Deviation, Letters, number
from fusersym.autoschedule.cutting.one_pass.products import Product
from fusersym.ir import Elementwise, Expand, Operand, Tensor, compute_type

#: The most operations in a row, products, and powers of deviations in one product.
_DEPTH, _PRODUCTS, _DEGREE = 16, 8, 4
#: A factor beyond this, or its inverse, may be there to keep the terms in range.
_MODERATE = 2**24
#: The products that a move may take for each byte that is read, and as many as a scale costs.
_WORK, _SCALING = 4, 7


class _Unsafe(Exception):
    """The sum must keep its own pass."""


def products_of(total: Tensor, letters: Letters) -> list[Product] | None:
    [terms], mask = letters.values.fusion.producers(total), None
    if (found := letters.values.masked(terms, 0)) and not letters.is_late(found[0]):
        mask, terms = letters.of(found[0]), found[1]
    reader = _Reader(letters, mask)
    try:
        summand = reader.read(terms, _DEPTH)
        products = [reader.product(term) for term in Add.make_args(summand)]
        for product in products:
            _check_range(product)
            _check_signs(product)
            _check_cost(product)
        _check_together(products, letters)
    except _Unsafe:
        return None
    [first, *others] = products
    if (
        first.coefficient.is_positive
        and len(first.rates) == 1
        and not (first.powers or others or mask)
    ):
        # The term of the extreme itself is not 0.
        letters.values.positive |= {total for d in first.deviations.values() if d.is_central}
    return products


def _check_range(product: Product) -> None:
    """No term of the fold may overflow where the formula's own would not."""
    factor, rates = product.factor, product.decaying.values()
    multiple = abs(factor.as_independent(*factor.free_symbols, as_Add=False)[0])
    _require(1 / _MODERATE <= multiple <= _MODERATE)
    _require(sum(product.powers.get(x, 0) for x in product.deviations) <= _DEGREE)
    _require(len({product.deviations[x].source for x in product.rates}) == len(product.rates))
    _require(product.unbounded <= 1 or not product.rates)
    if rates:
        _require(factor.is_finite)
        _require(multiple > 0.99 or all(k.is_number and abs(k) <= 1 for k in rates))


def _check_signs(product: Product) -> None:
    """Beside an infinite weight, a deviation must have the sign that it will have in the end. Only
    the distance from one extreme has. Its powers would cancel if it had an offset."""
    factors = [product.deviations.get(x) for x, n in product.powers.items() for _ in range(n)]
    extremes = [d for d in factors if d and d.kind == "largest"]
    if "mean" in product.centres:
        _require(all(d and d.kind == "mean" for d in factors) and not product.rates)
    if product.decaying:
        _require(product.decaying.keys() == product.powers.keys())
    if len(extremes) > 1:
        _require(all(d.is_central for d in extremes))
        _require(len({(d.source, d.sign) for d in extremes}) == 1)


def _check_cost(product: Product) -> None:
    """A mean moves with each element, and each moment then takes in all the lower ones. That must
    cost less than reading the elements again."""
    if "mean" in product.centres:
        moments = [(product.deviations[x], n) for x, n in product.powers.items()]
        work = prod(comb(n + 2, 2) for _, n in moments) + sum(
            _SCALING for d, _ in moments if d.factor != 1
        )
        sources = (product.letters.operands[d.source] for d, _ in moments)
        _require(work <= _WORK * sum(x.itemsize for x in sources if isinstance(x, Tensor)))


def _check_together(products: Sequence[Product], letters: Letters) -> None:
    """Each fold needs an operand with the loops of the sum. And the elements that a mask has made
    huge may cancel exactly, as their sums would not, unless one weight makes them all small."""
    whole = (x for x in products if any(map(letters.is_whole, (*x.powers, *x.rates))))
    _require({x.family for x in whole} == {x.family for x in products})
    varying = (x for x in products if x.rates or x.powers)
    weights = [{*x.rates, *(letters.elements & x.powers.keys())} for x in varying]
    _require(len(weights) == 1 or set.intersection(*weights))


def _require(condition: object) -> None:
    if not condition:
        raise _Unsafe


class _Reader:
    def __init__(self, letters: Letters, mask: Symbol | None) -> None:
        self.letters, self.deviations, self.mask = letters, letters.deviations, mask
        self.formulas: dict[Tensor, Expr] = {}

    def read(self, operand: Operand, depth: int) -> Expr:
        if isinstance(operand, np.generic):
            _require(np.isfinite(operand) and operand != 0)
            return number(operand)
        if not isinstance(operand, Tensor):
            return self.letters.of(operand)
        tensor = self.letters.values.first[operand]
        if not (self.letters.is_late(tensor) and self.letters.varies(tensor)):
            return self.letters.of(tensor)
        if tensor not in self.formulas:
            _require(depth and compute_type(tensor.dtype) == self.letters.dtype)
            self.formulas[tensor] = self._computed(tensor, depth - 1)
        return self.formulas[tensor]

    def _computed(self, tensor: Tensor, depth: int) -> Expr:
        operation = self.letters.values.definition(tensor)
        if isinstance(operation, Expand):
            return self.read(operation.operands[0], depth)
        if not isinstance(operation, Elementwise):
            raise _Unsafe
        operands = (self.read(x, depth) for x in operation.operands)
        call: tuple[Any, ...] = operation.function, *operands
        match call:
            case "add", a, b:
                return self._add(a, b)
            case "subtract", a, b:
                return self._add(a, -b)
            case "negative", a:
                return -a
            case "multiply", a, b:
                return self._multiply(a, b)
            case "divide", a, b if not self._varies(b):
                return self._multiply(a, 1 / b)
            case "square", a:
                return self._power(a, S(2))
            case "sqrt", a:
                return self._power(a, S.Half)
            case "power", a, b if b.is_number:
                return self._power(a, b)
            case "absolute" | "fabs", a:
                return self._absolute(a)
            case "exp", a:
                return self._exp(a)
            case "exp2", a:
                return self._exp(self._multiply(a, number(np.log(2))))
        raise _Unsafe

    def _add(self, a: Expr, b: Expr) -> Expr:
        """An element less a row's value may be exact, so their sums would be too coarse. They
        make a deviation instead."""
        for x, value in (a, b), (b, a):
            sign, element = x.as_coeff_Mul()
            if element in self.letters.elements and not self._varies(value):
                found = self.letters.centred(element, -sign * value, self.mask)
                _require(found and abs(sign) == 1)
                return sign * found
        _require(all(self._varies(x) or x.is_finite for x in (a, b)))
        count = len(Add.make_args(a)) + len(Add.make_args(b))
        _require(len(Add.make_args(a + b)) == count <= _PRODUCTS)
        return a + b

    def _multiply(self, a: Expr, b: Expr) -> Expr:
        """A product of sums would cancel. A factor that may be infinite could turn a sum into a
        NaN, and one of any size may be what keeps a deviation's powers in range."""
        _require(not (a.is_Add and b.is_Add))
        for x, other in (a, b), (b, a):
            if x.is_Add and self._powers(other):
                _require(not self._degree(other) and not any(map(self._varies, x.atoms(exp))))
            if not self._varies(other) and not other.is_finite:
                _require(not x.is_Add)
                if scaled := self._scaled(x, other):
                    return scaled
        pairs = [(x, y) for x in Add.make_args(a) for y in Add.make_args(b)]
        for x, y in (*pairs, *(pair[::-1] for pair in pairs)):
            if not (factor := self._coefficient(x)).is_finite:
                _require(factor.free_symbols.isdisjoint(self._coefficient(y).free_symbols))
                _require(not (self._varies(x) and self._degree(y)))
            _require(x.free_symbols <= (x * y).free_symbols)
        return Add(*(x * y for x, y in pairs))

    def _scaled(self, x: Expr, factor: Expr) -> Expr | None:
        """An element, or its distance from the mean, gets a pivot for its size."""
        multiple, letter = x.as_coeff_Mul()
        old = Deviation(letter) if letter in self.letters.elements else self.deviations.get(letter)
        if old is None or old.kind == "largest" or old.factor != 1:
            return None
        return multiple * self.letters.deviation(replace(old, factor=factor))

    def _power(self, a: Expr, n: Expr) -> Expr:
        _require(not a.is_Add and self._coefficient(a).is_finite and n > 0)
        is_exponential = self._coefficient(a).is_positive and not self._powers(a)
        _require(is_exponential or (n.is_Integer and n <= _DEGREE))
        return Mul(*(exp(x.exp * n) if isinstance(x, exp) else x**n for x in Mul.make_args(a)))

    def _absolute(self, a: Expr) -> Expr:
        multiple, letter = a.as_coeff_Mul()
        if (old := self.deviations.get(letter)) is None or old.kind:
            raise _Unsafe
        new = Deviation(Abs(old.source), factor=Abs(old.factor))
        return abs(multiple) * self.letters.deviation(new)

    def _exp(self, a: Expr) -> Expr:
        """The terms must fall away from an extreme, at a rate that is known before the pass."""
        terms = Add.make_args(a)
        for term in terms:
            rate, letter = term.as_independent(*self.letters.varying, as_Add=False)
            if letter == 1:
                _require(rate.is_finite)
                continue
            if (deviation := self.deviations.get(letter)) is None or deviation.kind != "largest":
                raise _Unsafe
            _require(rate.free_symbols.isdisjoint(self.letters.late))
            _require(not (rate * deviation.sign).is_negative)
        return Mul(*map(exp, terms))

    def product(self, term: Expr) -> Product:
        rates: dict[Symbol, Expr] = {}
        for x in (x for x in Mul.make_args(term) if isinstance(x, exp) and self._varies(x)):
            rate, letter = x.exp.as_independent(*self.letters.varying, as_Add=False)
            _require(letter not in rates)
            rates[letter] = number(rate) if rate.is_number else rate
        return Product(self.letters, self._coefficient(term), self._powers(term), rates, self.mask)

    def _varies(self, formula: Expr) -> bool:
        return not formula.free_symbols.isdisjoint(self.letters.varying)

    def _coefficient(self, term: Expr) -> Expr:
        return Mul(*(x for x in Mul.make_args(term) if not self._varies(x)))

    def _powers(self, term: Expr) -> dict[Symbol, int]:
        pairs = (x.as_base_exp() for x in Mul.make_args(term))
        return {x: int(n) for x, n in pairs if x in self.letters.varying}

    def _degree(self, term: Expr) -> int:
        return sum(n for x, n in self._powers(term).items() if x in self.deviations)
