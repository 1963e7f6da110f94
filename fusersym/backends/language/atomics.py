"""Updates of an element of global memory that no other thread can come between, for the GPU."""

import operator
from collections.abc import Callable
from functools import partial

import numpy as np
from numba import types

from fusersym.backends.language import arithmetic
from fusersym.backends.language.builtin import always, define
from fusersym.backends.language.memory import GLOBAL_SPACE, address, address_in, load
from fusersym.backends.language.number import Number, effect, iterate
from fusersym.backends.language.types import Pointer

Combine = Callable[[Number, Number], Number]

#: Each ufunc, with LLVM's names for it on signed and on unsigned integers.
_FUNCTIONS: dict[str, tuple[Combine, str, str]] = {
    "add": (operator.add, "add", "add"),
    "multiply": (operator.mul, "", ""),
    "maximum": (arithmetic.maximum, "max", "umax"),
    "minimum": (arithmetic.minimum, "min", "umin"),
    "fmax": (arithmetic.fmax, "max", "umax"),
    "fmin": (arithmetic.fmin, "min", "umin"),
    "bitwise_and": (operator.and_, "and", "and"),
    "bitwise_or": (operator.or_, "or", "or"),
    "bitwise_xor": (operator.xor, "xor", "xor"),
}


def _update(function: str, buffer: Pointer, i: Number, x: Number) -> None:
    """An element has 32 or 64 bits. Without an instruction, it is swapped until that succeeds."""
    combine, signed, unsigned = _FUNCTIONS[function]
    if x.is_float and function == "add":
        text = f"red.global.add.f{x.width} [$0], $1;"
        effect(i.builder, text, [address_in(GLOBAL_SPACE, buffer, i), x], memory=False)
    elif signed and not x.is_float:
        name = signed if x.is_signed else unsigned
        i.builder.atomic_rmw(name, address(buffer, i), x.value, "monotonic")
    else:

        def swap(old: Number, _: Number) -> tuple[Number, Number]:
            new, place = combine(old.view(x.dtype), x).bits, address(buffer, i, old.value.type)
            result = i.builder.cmpxchg(place, old.value, new.value, "monotonic", "monotonic")
            found = old.like(i.builder.extract_value(result, 0))
            return found, found == old

        iterate(swap, load(buffer, i).bits, i.constant(0, np.bool_), until=lambda _, done: done)


for _name in _FUNCTIONS:
    define(f"atomic_{_name}", always(types.none), partial(_update, _name))
