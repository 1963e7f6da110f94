"""Index arithmetic, which stays at the kernel's index width.

``//`` and ``%`` are unsigned: the source uses them only where the dividend has been proved
non-negative and the divisor positive. ``div`` and ``mod`` floor, for any signs.
"""

import operator
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from fusersym.backends.language import arithmetic
from fusersym.backends.language.builtin import define, implement
from fusersym.backends.language.context import target
from fusersym.backends.language.number import Number, call, select
from fusersym.backends.language.types import (
    DivisorType,
    DivisorValue,
    IndexType,
    index_dtype,
    index_type,
    is_index,
)
from fusersym.backends.numba_internals.extending import declare


def division_constants(divisor: int, bits: int) -> tuple[int, int]:
    """The ``m`` and ``s`` for which ``x // divisor == (x + (x*m >> bits)) >> s``.

    With ``2**s >= divisor``, the ratio ``(2**bits + m) / 2**(bits + s)`` is above ``1/divisor`` by
    at most ``1/(2**bits * divisor)``: too little to carry any ``x < 2**bits`` past an integer.
    The sum cannot overflow while ``x < 2**(bits - 1)``.
    """
    shift = (divisor - 1).bit_length()
    return (1 << bits + shift) // divisor + 1 - (1 << bits), shift


def _high_half(a: Number, b: Number) -> Number:
    """The upper half of the full product of two unsigned integers."""
    if target().is_gpu:
        return call("__nv_umulhi" if a.width == 32 else "__nv_umul64hi", a, b)
    builder, double = a.builder, ir.IntType(2 * a.width)
    product = builder.mul(builder.zext(a.value, double), builder.zext(b.value, double))
    return a.like(builder.trunc(builder.lshr(product, double(a.width)), a.value.type))


def _quotient(x: Number, d: Number) -> Number:
    if isinstance(d, DivisorValue):
        return ((x.bits + _high_half(x.bits, d.multiplier)) >> d.shift).view(x.dtype)
    return (x.bits / d.bits).view(x.dtype)


def _remainder(x: Number, d: Number) -> Number:
    # LLVM merges this quotient with any other of the same operands.
    return x - _quotient(x, d) * d


def _on_indices(emit: Callable[..., Any]) -> Callable[..., Any]:
    """Brings literals, which numba types as 64-bit, to the index width first."""
    return lambda *operands: emit(*(x.cast(index_dtype()) for x in operands))


def _operator(key: Any, emit: Callable[..., Any], result: Any = None) -> None:
    def typing(*operands: types.Type) -> Any:
        return (result or index_type()) if any(map(is_index, operands)) else None

    declare(key, typing)
    for kind in (IndexType, DivisorType):
        if key is operator.neg:
            implement(key, _on_indices(emit), kind)
            continue
        implement(key, _on_indices(emit), types.Integer, kind)
        for other in (IndexType, DivisorType, types.Integer):
            implement(key, _on_indices(emit), kind, other)


for _key in (operator.add, operator.sub, operator.mul, operator.neg, operator.xor):
    _operator(_key, _key)
for _key in (operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne):
    _operator(_key, _key, types.boolean)
_operator(operator.floordiv, _quotient)
_operator(operator.mod, _remainder)

_FUNCTIONS: dict[str, Callable[..., Number]] = {
    "index": lambda x: x,
    "div": arithmetic.floor_divide,
    "mod": arithmetic.remainder,
    "ceildiv": lambda x, d: (
        arithmetic.floor_divide(x, d) + (arithmetic.fmod(x, d) != 0).cast(x.dtype)
    ),
    "least": lambda *operands: reduce(arithmetic.minimum, operands),
    "greatest": lambda *operands: reduce(arithmetic.maximum, operands),
}
for _name, _emit in _FUNCTIONS.items():
    define(_name, lambda *operands: index_type(), _on_indices(_emit))


def _clamped(value: Number, extent: Number) -> Number:
    """As an unsigned number a negative value is too large, so one minimum serves both ends."""
    last = extent.cast(np.uint64) - 1
    return arithmetic.minimum(value.bits, last).cast(index_dtype())


def _wrapped(value: Number, extent: Number) -> Number:
    return _clamped(select(value < 0, value + extent.cast(np.int64), value), extent)


define("clamped_index", lambda *operands: index_type(), _clamped)
define("wrapped_index", lambda *operands: index_type(), _wrapped)
