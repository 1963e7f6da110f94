"""A summand as a sum of products, if that is as safe as the formula that was written.

SymPy would expand what then cancels, and cancel what is infinite. So it is given the operations
one at a time, and each has a condition under which regrouping it changes no more than a rounding.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np
from sympy import Abs, Add, Expr, Mul, S, Symbol, denom, exp

from fusersym.autoschedule.cutting.one_pass.letters import Deviation, Letters, number
from fusersym.ir import Elementwise, Expand, Operand, Tensor, compute_type

#: The most operations in a row, products, and powers of deviations in one product.
_DEPTH, _PRODUCTS, _DEGREE = 16, 8, 4
#: A factor beyond this, or its inverse, may be there to keep the terms in range.
_MODERATE = 2**24


class _Unsafe(Exception):
    """The sum must keep its own pass."""


@dataclass(frozen=True)
class Product:
    """A row's ``coefficient``, times ``powers`` of elements and of deviations, times
    ``exp(rate * deviation)`` for each of ``rates``."""

    letters: Letters
    coefficient: Expr
    powers: Mapping[Symbol, int]
    rates: Mapping[Symbol, Expr]

    @property
    def formula(self) -> Expr:
        powers = (x**n for x, n in self.powers.items())
        return Mul(self.coefficient, *powers, *(exp(k * x) for x, k in self.rates.items()))

    @cached_property
    def deviations(self) -> dict[Symbol, Deviation]:
        known = self.letters.deviations
        return {x: known[x] for x in (*self.rates, *self.powers) if x in known}

    @cached_property
    def decaying(self) -> dict[Symbol, Expr]:
        """The rate of each of its powers whose elements are in an exponential too."""
        sources = {x: (d.source, d.sign, d.kind) for x, d in self.deviations.items()}
        rates = {sources[x]: rate for x, rate in self.rates.items()}
        return {x: rates[sources[x]] for x in self.powers if sources.get(x) in rates}

    @cached_property
    def factor(self) -> Expr:
        """What is left of the coefficient when each of those has taken its rate."""
        return self.coefficient / Mul(*(k ** self.powers[x] for x, k in self.decaying.items()))

    @cached_property
    def factors(self) -> list[Expr]:
        """That, and those in its deviations, each as often as it has them."""
        own = ([d.factor] * self.powers.get(x, 0) for x, d in self.deviations.items())
        return [self.factor, *chain(*own)]

    @property
    def is_finite(self) -> bool:
        return all(x.is_finite for x in self.factors)

    @property
    def is_even(self) -> bool:
        return all(n % 2 == 0 for n in self.powers.values())

    @property
    def centres(self) -> set[str]:
        """The statistics about which it has powers."""
        return {d.kind for x, d in self.deviations.items() if x in self.powers and d.kind}

    @cached_property
    def unbounded(self) -> int:
        """How many of its factors can have any size, as no pivot scales them."""

        def is_bounded(x: Symbol) -> bool:
            if x in self.deviations:
                return x in self.decaying or self.deviations[x].factor != 1
            return getattr(self.letters.operands[x], "dtype", None) == np.bool_

        return sum(n for x, n in self.powers.items() if not is_bounded(x))

    @property
    def may_overflow(self) -> bool:
        """Whether its sum may yet be made much smaller, by a move or by the row's factor."""
        late = (x for x in self.factors if x.has(*self.letters.late))
        shrinks = self.rates or any(not x.is_finite or denom(x) != 1 for x in late)
        return bool(self.unbounded and shrinks) and "mean" not in self.centres

    @property
    def family(self) -> object:
        """Equal for the products that one fold takes."""
        decays = frozenset(
            (self.deviations[x].source, self.deviations[x].sign, k) for x, k in self.rates.items()
        )
        means = [d for d in self.deviations.values() if d.kind == "mean"]
        return decays, bool(means), any(d.factor != 1 for d in means)


def products_of(total: Tensor, letters: Letters) -> list[Product] | None:
    reader = _Reader(letters)
    try:
        summand = reader.read(letters.values.fusion.definition(total).operands[0], _DEPTH)
        products = [_checked(reader.product(term)) for term in Add.make_args(summand)]
    except _Unsafe:
        return None
    # Each fold needs an operand that gives it the loops of the sum.
    whole = (x for x in products if any(map(letters.is_whole, (*x.powers, *x.rates))))
    if {x.family for x in whole} != {x.family for x in products}:
        return None
    # Terms that cancel in each element would leave the errors of their sums. It is let pass where
    # they have one weight, which is then as small as a masked element is large.
    weights = [
        {*x.rates, *letters.elements & x.powers.keys()} for x in products if x.rates or x.powers
    ]
    if len(weights) > 1 and not set.intersection(*weights):
        return None
    [first, *others] = products
    is_exponential = [d.is_central for d in first.deviations.values()] == [
        True
    ] and not first.powers
    if is_exponential and first.coefficient.is_positive and not others:
        letters.values.positive.add(total)
    return products


def _checked(product: Product) -> Product:
    """Beside an infinite weight, a deviation must have the sign that it will have in the end. And
    the powers of one with an offset would cancel."""
    powers, deviations, factor = product.powers, product.deviations, product.factor
    multiple = abs(factor.as_independent(*factor.free_symbols, as_Add=False)[0])
    _require(1 / _MODERATE <= multiple <= _MODERATE)
    _require(sum(powers.get(x, 0) for x in deviations) <= _DEGREE)
    _require(len({deviations[x].source for x in product.rates}) == len(product.rates))
    if product.rates:
        _require(product.unbounded <= 1)
    if product.decaying:
        _require(len({deviations[x].source for x in product.decaying}) == 1 and factor.is_finite)
        _require(product.decaying.keys() == powers.keys())
        # A deviation times its rate must not overflow where the formula's own product would not.
        _require(
            multiple > 0.99 or all(k.is_number and abs(k) <= 1 for k in product.decaying.values())
        )
    if "mean" in product.centres:
        _require(all(x in deviations and deviations[x].kind == "mean" for x in powers))
        _require(not product.rates)
    extremes = [x for x, d in deviations.items() if d.kind == "largest" and x in powers]
    if sum(powers[x] for x in extremes) > 1:
        _require(all(deviations[x].is_central for x in extremes))
        _require(len({(deviations[x].source, deviations[x].sign) for x in extremes}) == 1)
    return product


def _require(condition: object) -> None:
    if not condition:
        raise _Unsafe


class _Reader:
    def __init__(self, letters: Letters) -> None:
        self.letters, self.deviations = letters, letters.deviations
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
        call: tuple[Any, ...] = (
            operation.function,
            *(self.read(x, depth) for x in operation.operands),
        )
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
                _require(abs(sign) == 1 and (found := self.letters.centred(element, -sign * value)))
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
        return Product(self.letters, self._coefficient(term), self._powers(term), rates)

    def _varies(self, formula: Expr) -> bool:
        return not formula.free_symbols.isdisjoint(self.letters.varying)

    def _coefficient(self, term: Expr) -> Expr:
        return Mul(*(x for x in Mul.make_args(term) if not self._varies(x)))

    def _powers(self, term: Expr) -> dict[Symbol, int]:
        pairs = (x.as_base_exp() for x in Mul.make_args(term))
        return {x: int(n) for x, n in pairs if x in self.letters.varying}

    def _degree(self, term: Expr) -> int:
        return sum(n for x, n in self._powers(term).items() if x in self.deviations)
