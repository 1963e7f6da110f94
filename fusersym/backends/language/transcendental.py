"""NumPy's approximate functions.

Most come from the device's own library. The commonest are written out for float32, with no branch
and no call, which lets the CPU vectorise a loop over them.
"""

from collections.abc import Callable, Sequence
from functools import cache, partial
from math import e, factorial, inf, log2, nan, pi, sqrt

import numpy as np
import sympy

from fusersym.backends.language.arithmetic import clip, isnan, maximum, minimum, ufunc
from fusersym.backends.language.builtin import define, first
from fusersym.backends.language.context import target
from fusersym.backends.language.number import Number, call, instruction, math, multiply_add, select

# Minimax fits of the relative error, with the constant term first.
# exp(r) = 1 + r + r**2 * P(r) for |r| <= log(2)/2, and tanh(x) = x + x**3 * P(x**2) for |x| <= 0.6.
_EXP = (0.49999994, 0.16666521, 0.04166839, 0.008368735, 0.0013814559)
_TANH = (-0.33332622, 0.13313521, -0.052231107, 0.015640482)
# Taylor series, in x**2: of (2*atanh(x) - 2*x) / x**3, and of sin(2*pi*x) / x.
_ATANH = [2 / n for n in (3, 5, 7, 9)]
_SINE = [(-1) ** (n // 2) * (2 * pi) ** n / factorial(n) for n in range(1, 15, 2)]

_LOG_2 = float(np.log(2))
_LOG_2_HEAD = round(_LOG_2 * 2**12) / 2**12  # so short that its product with an exponent is exact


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
    r = multiply_add(n, _LOG_2_HEAD - _LOG_2, multiply_add(n, -_LOG_2_HEAD, x))
    reduced = multiply_add(r * r, _polynomial(r, _EXP), r) + 1
    # 2**n alone may be out of range when the result is not.
    half = exponent >> 1
    return reduced * _power_of_two(half) * _power_of_two(exponent - half)


@ufunc
def short_exp(x: Number) -> Number:
    """Within 2**-16 of ``exp``, in three instructions. The square reaches subnormals too."""
    if not target().is_gpu:
        return exp(x)
    root = instruction("ex2.approx.ftz.f32", x.dtype, x * (log2(e) / 2))
    return root * root


@ufunc
def log(x: Number) -> Number:
    if x.width == 64 or target().is_gpu:
        return math("log", x)
    # x = 2**n * (1 + f), where 1 + f is within a factor sqrt(2) of 1.
    subnormal = x < 2.0**-126
    bits = select(subnormal, x * 2.0**23, x).view(np.int32)
    exponent = (bits - x.constant(sqrt(0.5)).view(np.int32)) >> 23
    f = (bits - (exponent << 23)).view(np.float32) - 1
    n = select(subnormal, exponent - 23, exponent).cast(np.float32)
    # log(1 + f) = 2*atanh(s), whose first term 2*s equals f - s*f, in which f is exact.
    s = f / (2 + f)
    rest = s * multiply_add(s * s, _polynomial(s * s, _ATANH), -f)
    result = multiply_add(n, _LOG_2_HEAD, f + multiply_add(n, _LOG_2 - _LOG_2_HEAD, rest))
    return select(x > 0, select(x == inf, x, result), select(x == 0, x.constant(-inf), nan))


@cache
def _turns_per_radian() -> tuple[list[float], float]:
    """1/(2*pi), as pieces whose products with a float32 are exact in float64, and what is left."""
    rest, pieces = (1 / (2 * sympy.pi)).evalf(80), []
    for bits in range(28, 141, 28):  # until the rest turns the largest float32 by little
        pieces.append(int(rest * 2**bits) / 2**bits)
        rest -= pieces[-1]
    return pieces, float(rest)


def _sine(x: Number, phase: float) -> Number:
    """The sine of a float32 ``x`` in radians plus ``phase`` in turns, however large ``x`` is."""
    wide, (pieces, rest) = x.cast(np.float64), _turns_per_radian()
    turns = [(product := wide * piece) - math("rint", product) for piece in pieces] + [wide * rest]
    half_turns = math("rint", 2 * sum(turns, wide.constant(phase)))
    # Summed afresh from the nearest zero of the sine, so that what cancels does so exactly.
    r = sum(turns, phase - 0.5 * half_turns)
    sine = (r * _polynomial(r * r, _SINE)).cast(np.float32)
    return select(2 * math("rint", 0.5 * half_turns) == half_turns, sine, -sine)


@ufunc
def sin(x: Number) -> Number:
    return math("sin", x) if x.width == 64 or target().is_gpu else select(x == 0, x, _sine(x, 0))


@ufunc
def cos(x: Number) -> Number:
    return math("cos", x) if x.width == 64 or target().is_gpu else _sine(x, 0.25)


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
    return larger + math("log1p", ratio) * (1 / float(np.log(base)))


def _scale_angle(to_degrees: bool, x: Number) -> Number:
    degrees, radians = x.dtype.type(180), x.dtype.type(pi)
    return x * (degrees / radians if to_degrees else radians / degrees)


_SAME_IN_C = "cbrt exp2 expm1 log2 log10 log1p tan sinh cosh erf erfc lgamma tgamma logb"
for _name in _SAME_IN_C.split():
    define(_name, first, partial(math, _name))
for _name in ("sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh"):
    define(f"arc{_name}", first, partial(math, f"a{_name}"))
for _name in ("deg2rad", "radians", "rad2deg", "degrees"):
    define(_name, first, partial(_scale_angle, _name in ("rad2deg", "degrees")))
define("logaddexp", first, partial(_log_of_sum, "exp", e))
define("logaddexp2", first, partial(_log_of_sum, "exp2", 2))


def _scaled_reciprocal(d: Number) -> tuple[Number, Number]:
    """A power of two that brings ``d`` within 2**-100 to 2**101, and one over their product."""
    # NVVM would copy a loop for a select on d, and not unroll it.
    exponent = d.view(np.int32) & 0xFF << 23
    least, most = (exponent.constant(127 + n << 23) for n in (-100, 100))
    wanted = call("__nv_min", call("__nv_max", exponent, least), most)
    scale = (wanted - exponent + (127 << 23)).view(np.float32)
    return scale, instruction("rcp.approx.ftz.f32", d.dtype, d * scale)


@ufunc
def rough_quotient(x: Number, d: Number) -> Number:
    """``x / d`` in float32 within two ulps, in two instructions if lanes share ``d``."""
    if not target().is_gpu:
        return x / d
    scale, reciprocal = _scaled_reciprocal(d)
    return x * reciprocal * scale


@ufunc
def quotient(x: Number, d: Number) -> Number:
    """``x / d`` in float32 with no branch, so that loads move across it and lanes share ``1/d``.

    It is the usual residual step. For 16-bit operands that rounds correctly, unless ``x`` or the
    result is below about 2**-100. Any other result is within one ulp.
    """
    if not target().is_gpu:
        return x / d
    scale, reciprocal = _scaled_reciprocal(d)
    return _corrected(x * scale, d * scale, reciprocal)


@ufunc
def quick_reciprocal(d: Number) -> Number:
    """``1 / d`` in float32 with no branch. Only a subnormal result may be off by an ulp."""
    one = d.constant(1)
    if not target().is_gpu:
        return one / d
    return _corrected(one, d, instruction("rcp.approx.f32", d.dtype, d))


@ufunc
def odd_quotient(x: Number, d: Number) -> Number:
    """``x / d`` for a small odd constant, with no branch and the usual bits.

    The residual of such a division is exact, and no quotient lies near half-way between two floats.
    """
    return _corrected(x, d, d.constant(1) / d) if target().is_gpu else x / d


def _corrected(x: Number, d: Number, reciprocal: Number) -> Number:
    estimate = x * reciprocal
    corrected = multiply_add(multiply_add(-estimate, d, x), reciprocal, estimate)
    return select(abs(corrected) > 0, corrected, estimate)


def _extreme(name: str, exact: Callable[[Number, Number], Number], a: Number, b: Number) -> Number:
    """``maximum`` or ``minimum`` in a reduction, where either zero may win: one instruction."""
    if a.dtype == np.float32 and target().is_ampere_or_later:
        return instruction(f"{name}.NaN.f32", a.dtype, a, b)
    return exact(a, b)


define("larger", first, partial(_extreme, "max", maximum))
define("smaller", first, partial(_extreme, "min", minimum))
