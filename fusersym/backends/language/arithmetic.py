"""NumPy's exact functions: arithmetic, comparisons, logic, bits and random bits.

LLVM leaves division by zero, ``INT_MIN / -1`` and over-wide shifts undefined, so none is emitted.
"""

import operator
from collections.abc import Callable
from functools import partial
from math import inf, nan
from typing import Any

import numpy as np
from numba import types

from fusersym.backends.language.builtin import always, define, first, function, literal
from fusersym.backends.language.number import BOOL, Number, call, iterate, math, select

ufunc = function(first)
predicate = function(always(types.boolean))

# Philox4x32-10, from Salmon, Moraes, Dror and Shaw, "Parallel random numbers" (SC 2011).
_ROUNDS = 10
_MULTIPLIERS = 0xD2511F53, 0xCD9E8D57
_KEY_STEPS = 0x9E3779B9, 0xBB67AE85


@ufunc
def add(a: Number, b: Number) -> Number:
    return a | b if a.dtype == BOOL else a + b


@ufunc
def square(x: Number) -> Number:
    return x * x


@ufunc
def reciprocal(x: Number) -> Number:
    return 1 / x if x.is_float else select(abs(x) == 1, x, 0)


def _safe_divisor(b: Number) -> Number:
    """``b``, or 1 where dividing an integer by it could trap."""
    return select((b == 0) | (b == -1) if b.is_signed else b == 0, 1, b)


@ufunc
def fmod(a: Number, b: Number) -> Number:
    return math("fmod", a, b) if a.is_float else a % _safe_divisor(b)


def _rounded_up(rest: Number, b: Number) -> Any:
    """Whether the truncated quotient that left ``rest`` is above the floor."""
    return (rest != 0) & ((rest < 0) ^ (b < 0))


@ufunc
def remainder(a: Number, b: Number) -> Number:
    rest = fmod(a, b)
    floored = select(_rounded_up(rest, b), rest + b, rest)
    return math("copysign", floored, b) if a.is_float else floored


@ufunc
def floor_divide(a: Number, b: Number) -> Number:
    rest = fmod(a, b)
    excess = _rounded_up(rest, b).cast(a.dtype)
    if not a.is_float:
        quotient = select(b == 0, 0, a / _safe_divisor(b) - excess)
        return select(b == -1, -a, quotient) if a.is_signed else quotient
    # The floor of a / b would be one too high wherever that division rounds up to an integer.
    near = (a - rest) / b - excess
    below = math("floor", near)
    quotient = select(near - below > 0.5, below + 1, below)
    return select(
        b == 0, a / b, select(near == 0, math("copysign", a.constant(0), a / b), quotient)
    )


@ufunc
def power(base: Number, exponent: Number) -> Number:
    if base.is_float:
        return math("pow", base, exponent)
    result, _, _ = iterate(
        lambda result, x, n: (select((n & 1) == 1, result * x, result), x * x, n >> 1),
        base.constant(1),
        base,
        exponent.bits,
        until=lambda result, x, n: n == 0,
    )
    # NumPy raises for a negative exponent. Here it gives the true power, truncated.
    return select((exponent < 0) & (abs(base) != 1), 0, result)


@ufunc
def integer_power(x: Number, exponent: Number) -> Number:
    """``x`` to a literal power, by repeated squaring."""

    def raised(x: Number, n: int) -> Number:
        if n < 2:
            return x if n else x.constant(1)
        return raised(x * x, n // 2) * x if n % 2 else raised(x * x, n // 2)

    n = literal(exponent)
    return raised(1 / x, -n) if n < 0 else raised(x, n)


@ufunc
def gcd(a: Number, b: Number) -> Number:
    euclid = iterate(lambda x, y: (y, x % y), abs(a).bits, abs(b).bits, until=lambda x, y: y == 0)
    return euclid[0].view(a.dtype)


@ufunc
def lcm(a: Number, b: Number) -> Number:
    return (abs(a).bits / _safe_divisor(gcd(a, b).bits) * abs(b).bits).view(a.dtype)


@ufunc
def sign(x: Number) -> Number:
    return select(isnan(x), x, (x > 0).cast(x.dtype) - (x < 0).cast(x.dtype))


@ufunc
def heaviside(x: Number, at_zero: Number) -> Number:
    return select(isnan(x), x, select(x == 0, at_zero, (x > 0).cast(x.dtype)))


@ufunc
def spacing(x: Number) -> Number:
    gap = math("nextafter", x, select(x < 0, x.constant(-inf), inf)) - x
    return select(isinf(x), nan, gap)


@ufunc
def ldexp(x: Number, exponent: Number) -> Number:
    # Any larger exponent has the same effect, and C's function takes 32 bits.
    limit = exponent.constant(1 << 16)
    return math("ldexp", x, clip(exponent, -limit, limit).cast(np.int32))


def _round(name: str, x: Number) -> Number:
    return math(name, x) if x.is_float else x


@predicate
def isnan(x: Number) -> Any:
    return x != x


@predicate
def isinf(x: Number) -> Any:
    return abs(x) == inf if x.is_float else x.constant(False, BOOL)


@predicate
def isfinite(x: Number) -> Any:
    return abs(x) < inf if x.is_float else x.constant(True, BOOL)


@predicate
def signbit(x: Number) -> Number:
    return x.view(f"int{x.width}") < 0


def _compare(test: Callable[[Any, Any], Any], a: Number, b: Number) -> Number:
    """A comparison, which is exact for an int64 beside a uint64 too."""
    if a.dtype == b.dtype:
        return test(a, b)
    negative, outcome = (a < 0, test(-1, 0)) if a.is_signed else (b < 0, test(0, -1))
    return select(negative, outcome, test(a.bits, b.bits))


@ufunc
def maximum(a: Number, b: Number) -> Number:
    return select(isnan(b) | (a <= b), b, a)


@ufunc
def minimum(a: Number, b: Number) -> Number:
    return select(isnan(b) | (a >= b), b, a)


@ufunc
def fmax(a: Number, b: Number) -> Number:
    return select(isnan(b) | (a >= b), a, b)


@ufunc
def fmin(a: Number, b: Number) -> Number:
    return select(isnan(b) | (a <= b), a, b)


@ufunc
def clip(x: Number, low: Number, high: Number) -> Number:
    return minimum(maximum(x, low), high)


@function(lambda condition, a, b: types.unliteral(a))
def where(condition: Number, a: Number, b: Number) -> Number:
    return select(condition, a, b)


@ufunc
def left_shift(x: Number, count: Number) -> Number:
    return select(count.bits < x.width, x << (count & (x.width - 1)), 0)


@ufunc
def right_shift(x: Number, count: Number) -> Number:
    emptied = x >> (x.width - 1) if x.is_signed else 0
    return select(count.bits < x.width, x >> (count & (x.width - 1)), emptied)


@function(always(types.uint8))
def bitwise_count(x: Number) -> Number:
    return call(f"llvm.ctpop.i{x.width}", abs(x)).cast(np.uint8)


@ufunc
def byteswap(x: Number) -> Number:
    return call(f"llvm.bswap.i{x.width}", x)


@function(always(types.uint32))
def philox(key: Number, low: Number, high: Number, word: Number) -> Number:
    """One word of the block for a 128-bit counter. LLVM shares the rounds among a block's words."""
    (k0, k1), (c0, c1), (c2, c3) = (x.cast(np.uint64).halves for x in (key, low, high))
    for _ in range(_ROUNDS):
        low0, high0 = (c0.cast(np.uint64) * _MULTIPLIERS[0]).halves
        low1, high1 = (c2.cast(np.uint64) * _MULTIPLIERS[1]).halves
        c0, c1, c2, c3 = high1 ^ c1 ^ k0, low1, high0 ^ c3 ^ k1, low0
        k0, k1 = k0 + _KEY_STEPS[0], k1 + _KEY_STEPS[1]
    return select(word < 2, select(word == 0, c0, c1), select(word == 2, c2, c3))


def _logical(combine: Callable[..., Number], *operands: Number) -> Number:
    return combine(*(x.cast(BOOL) for x in operands))


_OPERATORS: dict[str, Callable[..., Number]] = {
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "float_power": power,
    "negative": operator.neg,
    "positive": lambda x: x,
    "conjugate": lambda x: x,
    "absolute": abs,
    "fabs": abs,
    "bitwise_and": operator.and_,
    "bitwise_or": operator.or_,
    "bitwise_xor": operator.xor,
    "invert": operator.invert,
    **{name: partial(_round, name) for name in ("floor", "ceil", "trunc", "rint")},
    **{name: partial(math, name) for name in ("sqrt", "copysign", "nextafter")},
}
_PREDICATES: dict[str, Callable[..., Number]] = {
    "less": partial(_compare, operator.lt),
    "less_equal": partial(_compare, operator.le),
    "greater": partial(_compare, operator.gt),
    "greater_equal": partial(_compare, operator.ge),
    "equal": partial(_compare, operator.eq),
    "not_equal": partial(_compare, operator.ne),
    "logical_and": partial(_logical, operator.and_),
    "logical_or": partial(_logical, operator.or_),
    "logical_xor": partial(_logical, operator.xor),
    "logical_not": partial(_logical, operator.invert),
}
for _name, _emit in _OPERATORS.items():
    define(_name, first, _emit)
for _name, _emit in _PREDICATES.items():
    define(_name, always(types.boolean), _emit)
