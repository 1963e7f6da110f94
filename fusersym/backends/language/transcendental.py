"""NumPy's approximate functions.

Most come from the device's own library. Float32 ``exp`` and ``tanh`` are in every activation, so
they are written out with no branch and no call, which lets the CPU vectorise a loop over them.
"""

from collections.abc import Sequence
from functools import partial
from math import e, inf, log, log2

import numpy as np

from fusersym.backends.language.arithmetic import clip, isnan, ufunc
from fusersym.backends.language.builtin import define, first
from fusersym.backends.language.number import Number, instruction, math, multiply_add, select
from fusersym.backends.language.target import target

# Minimax fits of the relative error, with the constant term first.
# exp(r) = 1 + r + r**2 * P(r) for |r| <= log(2)/2, and tanh(x) = x + x**3 * P(x**2) for |x| <= 0.6.
_EXP = (0.49999994, 0.16666521, 0.04166839, 0.008368735, 0.0013814559)
_TANH = (-0.33332622, 0.13313521, -0.052231107, 0.015640482)


def _polynomial(x: Number, coefficients: Sequence[float]) -> Number:
    result = x.constant(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        result = multiply_add(result, x, coefficient)
    return result


def _power_of_two(n: Number) -> Number:
    return ((n + 127) << 23).view(np.float32)


@ufunc
def exp(x: Number) -> Number:
    if x.width == 64 or target().is_gpu:
        return math("exp", x)
    # exp(x) = 2**n * exp(r), where x = n*log(2) + r. Outside these bounds it is 0 or infinite.
    x = clip(x, x.constant(-105), x.constant(90))
    # Floats near 1.5 * 2**23 are one apart, so adding it leaves n in the low bits.
    shifter = x.constant(1.5 * 2**23)
    shifted = multiply_add(x, log2(e), shifter)
    n, exponent = shifted - shifter, shifted.view(np.int32) - shifter.view(np.int32)
    head = round(log(2) * 2**12) / 2**12  # so short that its product with n is exact
    r = multiply_add(n, head - log(2), multiply_add(n, -head, x))
    reduced = multiply_add(r * r, _polynomial(r, _EXP), r) + 1
    # 2**n alone may be out of range when the result is not.
    half = exponent >> 1
    return reduced * _power_of_two(half) * _power_of_two(exponent - half)


@ufunc
def tanh(x: Number) -> Number:
    if x.width == 64:
        return math("tanh", x)
    # 1 - 2/(exp(2x) + 1) cancels near zero, where the polynomial takes over.
    size, squared = abs(x), x * x
    if target().is_gpu:
        growth = instruction("ex2.approx.ftz.f32", x.dtype, size * (2 * log2(e)))
        share = instruction("rcp.approx.ftz.f32", x.dtype, growth + 1)
    else:
        # Beyond 10 the result is 1, and a subnormal share would be slow to compute.
        share = 1 / (exp(2 * select(size > 10, 10, size)) + 1)
    near_zero = multiply_add(squared * _polynomial(squared, _TANH), size, size)
    return math("copysign", select(size < 0.6, near_zero, multiply_add(share, -2, 1)), x)


@ufunc
def rsqrt(x: Number) -> Number:
    """``x ** -0.5``. Unlike ``1/sqrt(x)``, it takes -0 for 0 and -inf for inf."""
    return 1 / math("sqrt", select(x == -inf, inf, x + 0))


@ufunc
def hypot(a: Number, b: Number) -> Number:
    # Beside a negligible side, libdevice rounds the largest float64 up to infinity.
    a, b, negligible = abs(a), abs(b), 2.0**-27
    return select(b < a * negligible, a, select(a < b * negligible, b, math("hypot", a, b)))


def _log_of_sum(exponential: str, base: float, a: Number, b: Number) -> Number:
    """``log(base**a + base**b)``, to that base, with no overflow."""
    gap = a - b
    ratio = select(a == b, 1, math(exponential, -abs(gap)))  # equal infinities have no gap
    larger = select(isnan(a) | (gap > 0), a, b)
    return larger + math("log1p", ratio) * (1 / log(base))


def _scale_angle(to_degrees: bool, x: Number) -> Number:
    half_turn, pi = x.dtype.type(180), x.dtype.type(np.pi)
    return x * (half_turn / pi if to_degrees else pi / half_turn)


_SAME_IN_C = "cbrt exp2 expm1 log log2 log10 log1p sin cos tan sinh cosh"
for _name in _SAME_IN_C.split():
    define(_name, first, partial(math, _name))
for _name in ("sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh"):
    define(f"arc{_name}", first, partial(math, f"a{_name}"))
for _name in ("deg2rad", "radians", "rad2deg", "degrees"):
    define(_name, first, partial(_scale_angle, _name in ("rad2deg", "degrees")))
define("logaddexp", first, partial(_log_of_sum, "exp", e))
define("logaddexp2", first, partial(_log_of_sum, "exp2", 2))
