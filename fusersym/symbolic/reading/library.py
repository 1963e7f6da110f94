"""The functions that index code calls without defining them."""

import functools
import re
from collections.abc import Callable
from typing import NamedTuple

from fusersym.symbolic.reading.integers import BOOL, INT, UNSIGNED, Arithmetic, Value
from fusersym.symbolic.terms import ONE, ZERO, Op, Poly, apply, constant

Results = Value | tuple[Value, ...]


class Function(NamedTuple):
    least: int
    most: int | None
    """How many operands it takes."""
    body: Callable[..., Results]

    def takes(self, count: int) -> bool:
        return self.least <= count <= (self.most or count)


def find(name: str) -> Function | None:
    """Libraries spell these in many ways: ``ceil_div``, ``CEILDIV`` and ``cute::ceil_div``."""
    library, _, word = name.rpartition(".")
    if library in ("tl", "triton", "triton.language") and word == "cdiv":
        return Function(2, 2, _triton_cdiv)
    return _FUNCTIONS.get(re.sub("_", "", word.lower())) if _LIBRARIES.fullmatch(library) else None


def _division(op: Op) -> Function:
    return Function(2, 2, lambda arithmetic, a, b: arithmetic.divide(op, *arithmetic.common(a, b)))


def _extremum(op: Op) -> Function:
    def body(arithmetic: Arithmetic, *values: Value) -> Value:
        alike = arithmetic.common(*values)
        return arithmetic.result(apply(op, *(x.formula for x in alike)), alike[0].type, *alike)

    return Function(2, None, body)


def _operator(sign: str) -> Function:
    method = Arithmetic.compare if sign in ("==", "!=", "<", "<=", ">", ">=") else Arithmetic.binary
    return Function(2, 2, lambda arithmetic, a, b: method(arithmetic, sign, a, b))


def _connective(word: Op) -> Function:
    def body(arithmetic: Arithmetic, *values: Value) -> Value:
        return arithmetic.result(apply(word, *(x.condition for x in values)), BOOL, *values)

    return Function(2, None, body)


def _triton_cdiv(arithmetic: Arithmetic, a: Value, b: Value) -> Value:
    rounded = arithmetic.binary("-", arithmetic.binary("+", a, b), Value(ONE))
    return arithmetic.binary("//", rounded, b)


def _absolute(arithmetic: Arithmetic, value: Value) -> Value:
    [x] = arithmetic.common(value)
    return arithmetic.fitted(apply("max", x.formula, -x.formula), x.type, x)


def _clamp(arithmetic: Arithmetic, x: Value, low: Value, high: Value) -> Results:
    return _MIN.body(arithmetic, _MAX.body(arithmetic, x, low), high)


def _round_up(arithmetic: Arithmetic, x: Value, step: Value) -> Value:
    return arithmetic.binary("*", arithmetic.divide("ceildiv", *arithmetic.common(x, step)), step)


def _modular_indexing(arithmetic: Arithmetic, x: Value, d: Value, m: Value) -> Value:
    return arithmetic.divide("%", arithmetic.divide("//", x, d), m)


def _bits(arithmetic: Arithmetic, value: Value) -> list[Poly]:
    """The 32 bits of a value, the lowest first."""
    x = arithmetic.converted(value, UNSIGNED).formula
    return [apply("%", apply("//", x, constant(2**n)), constant(2)) for n in range(32)]


def _reversed_bits(arithmetic: Arithmetic, value: Value) -> Value:
    x = functools.reduce(lambda high, bit: high * 2 + bit, _bits(arithmetic, value))
    return arithmetic.result(x, UNSIGNED, value)


def _high_product(arithmetic: Arithmetic, *values: Value) -> Value:
    a, b = (arithmetic.converted(x, UNSIGNED).formula for x in values)
    return arithmetic.result(apply("//", a * b, constant(2**32)), UNSIGNED, *values)


_MIN, _MAX = _extremum("min"), _extremum("max")
_LIBRARIES = re.compile(
    r"|(tl|triton|triton_helpers|math|np|numpy|sympy|torch|std|cuda|cute|cutlass|cub|at|c10)(\.\w+)*"
)
_FUNCTIONS = {
    name: function
    for names, function in {
        "ceildiv cdiv divup idivup divceil divroundup": _division("ceildiv"),
        "floordiv floordivide cleandiv divfloorinteger": _division("//"),
        "floormod mod pythonmod remainderinteger": _division("%"),
        "truncdiv": _division("truncdiv"),
        "truncmod": _division("truncmod"),
        "divmod": Function(2, 2, lambda ar, a, b: (ar.binary("//", a, b), ar.binary("%", a, b))),
        "modularindexing": Function(3, 3, _modular_indexing),
        "roundup alignup": Function(2, 2, _round_up),
        "min minimum": _MIN,
        "max maximum": _MAX,
        "abs": Function(1, 1, _absolute),
        "clamp clip": Function(3, 3, _clamp),
        "where": Function(3, 3, Arithmetic.select),
        "identity": Function(1, 1, lambda _, x: x),
        "int": Function(1, 1, lambda ar, x: ar.unary("+", x)),
        "bool": Function(1, 1, lambda ar, x: ar.converted(x, BOOL)),
        "powbynatural": _operator("**"),
        "brev": Function(1, 1, _reversed_bits),
        "popc": Function(1, 1, lambda ar, x: ar.result(sum(_bits(ar, x), ZERO), INT, x)),
        "umulhi": Function(2, 2, _high_product),
        # SymPy writes conditions in these words.
        "eq": _operator("=="),
        "ne": _operator("!="),
        "and": _connective("and"),
        "or": _connective("or"),
    }.items()
    for name in names.split()
}
