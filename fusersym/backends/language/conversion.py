"""NumPy's ``astype``, and the 16-bit floats, which exist only as bits in memory."""

from functools import partial

import numpy as np

from fusersym.backends.language.arithmetic import isnan
from fusersym.backends.language.builtin import always, define
from fusersym.backends.language.context import target
from fusersym.backends.language.number import Number, instruction, select
from fusersym.backends.language.types import number_type
from fusersym.ir.dtypes import DTYPES, HALVES, DType, bfloat16, compute_type

_REBIAS = (127 - 15) << 23  # from the exponent of a float16 to that of a float32


def convert(dtype: DType, x: Number) -> Number:
    """``x.astype(dtype)``. A 16-bit float comes back as the float32 of the same value."""
    if dtype in HALVES:
        return widen(dtype, narrow(dtype, x))
    if x.is_float and dtype.kind in "iu":
        return _to_integer(dtype, x)
    return x.cast(dtype)


def _to_integer(dtype: DType, x: Number) -> Number:
    """Truncates. NumPy leaves values that do not fit to the processor; these are x86's results."""
    if dtype == np.uint64:
        high = x >= 2.0**63
        low_bits = _to_integer(np.dtype(np.int64), select(high, x - 2.0**63, x)).bits
        return low_bits ^ (high.cast(dtype) << 63)
    bits = 32 if np.can_cast(dtype, np.int32) else 64
    limit = 2 ** (bits - 1)
    return select(abs(x) < limit, x.cast(f"int{bits}"), -limit).cast(dtype)


def widen(dtype: DType, bits: Number) -> Number:
    """The value of the 16-bit float with these bits."""
    word = bits.cast(np.uint32)
    if dtype == bfloat16:
        return (word << 16).view(np.float32)
    if target().is_gpu:
        return instruction("cvt.f32.f16", np.float32, bits)
    size = word & 0x7FFF
    subnormal = (size.view(np.int32).cast(np.float32) * 2.0**-24).bits
    normal = (size << 13) + _REBIAS
    magnitude = select(size < 0x400, subnormal, select(size < 0x7C00, normal, normal + _REBIAS))
    return (magnitude | ((word & 0x8000) << 16)).view(np.float32)


def narrow(dtype: DType, x: Number) -> Number:
    """The bits of the 16-bit float nearest to ``x``, with ties to even."""
    x = _round_to_odd(x)
    if target().is_ampere_or_later:
        return instruction(f"cvt.rn.{ptx_name(dtype)}.f32", np.uint16, x)
    if dtype == bfloat16:
        return select(isnan(x), 0x7FC0, _drop_bits(x.bits, 16)).cast(np.uint16)
    size = abs(x)
    # Floats above one half are 2**-24 apart, as subnormals are, so the addition does the rounding.
    subnormal = (size + 0.5).bits - x.constant(0.5).bits
    finite = select(size < 2.0**-14, subnormal, _drop_bits(size.bits - _REBIAS, 13))
    magnitude = select(isnan(x), 0x7E00, select(size < 2.0**16, finite, 0x7C00))
    return (magnitude | ((x.bits >> 16) & 0x8000)).cast(np.uint16)


def narrow_pair(dtype: DType, low: Number, high: Number) -> Number:
    """Two float32 values as 16-bit floats in one 32-bit word."""
    if target().is_ampere_or_later:
        return instruction(f"cvt.rn.{ptx_name(dtype)}x2.f32", np.uint32, high, low)
    return narrow(dtype, low).cast(np.uint32) | (narrow(dtype, high).cast(np.uint32) << 16)


def ptx_name(dtype: DType) -> str:
    return "bf16" if dtype == bfloat16 else "f16"


def _drop_bits(word: Number, count: int) -> Number:
    """``word / 2**count``, rounded to the nearest integer, with ties to even."""
    return (word + ((1 << count - 1) - 1) + ((word >> count) & 1)) >> count


def _round_to_odd(x: Number) -> Number:
    """``x`` as a float32 whose last bit is set if any were lost.

    Rounding to nearest could make a tie out of a value just beside one. This cannot, so a second
    rounding, to fewer bits, gives what a single rounding would.
    """
    if x.dtype == np.float32 or x.width <= 16:
        return x.cast(np.float32)
    if x.width == 64 and not x.is_float:
        odd = select((x & 0x7FF) == 0, x, (x & ~0x7FF) | 0x800)
        x = select(abs(x).bits < 2**53, x, odd)
    exact = x.cast(np.float64)
    nearest = exact.cast(np.float32)
    back = nearest.cast(np.float64)
    truncated = nearest.bits - (abs(back) > abs(exact)).cast(np.uint32)
    return select(back != exact, truncated | 1, truncated).view(np.float32)


def type_name(dtype: DType) -> str:
    """The name of the conversion to ``dtype``, which also stands for the type."""
    return "bool_" if dtype == np.bool_ else dtype.name


for _dtype in DTYPES:
    _result = number_type(compute_type(_dtype))
    define(type_name(_dtype), always(_result), partial(convert, _dtype), _dtype)
