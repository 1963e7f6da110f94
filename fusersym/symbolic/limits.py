"""How large a formula may be. Each limit is far above real use, and keeps refusal quick."""

import reprlib

from fusersym.symbolic.terms import Poly

MAX_LENGTH = 20_000
"""Characters of text that are read."""

MAX_PRINTED = 1_000_000
"""Roughly, characters of text that are written."""

MAX_PARENTHESES = 128
"""Levels of parentheses in text."""

MAX_DEPTH = 64
"""Levels of divisions, extrema and multiplied sums inside one another."""

MAX_DIGITS = 100
"""Digits of a number."""

MAX_DEGREE = 128
"""Factors in a term, were everything multiplied out."""

MAX_TERMS = 5_000
"""Terms of one sum, or operands of one function."""

MAX_BIT_OPERANDS = 256
"""Operands of one bit operation, or terms of a sum that wraps."""

TOO_DEEP = f"The formula is nested more than {MAX_DEPTH} deep"
TOO_MANY_DIGITS = f"A number may have at most {MAX_DIGITS} digits"
TOO_MANY_FACTORS = f"A term may have at most {MAX_DEGREE} factors, counting powers"
TOO_MANY_TERMS = f"A sum may have at most {MAX_TERMS:,} terms, and a function as many operands"
TOO_MANY_BIT_OPERANDS = (
    f"A bit operation, or an unsigned sum, may join at most {MAX_BIT_OPERANDS} operands"
)
TOO_GREAT = 10**MAX_DIGITS


def excess(x: Poly) -> str | None:
    """The limit that the terms of `x` exceed, if there is one, as a message."""
    if x.depth > MAX_DEPTH:
        return TOO_DEEP
    if x.degree > MAX_DEGREE:
        return TOO_MANY_FACTORS
    return TOO_MANY_DIGITS if any(abs(c) >= TOO_GREAT for c in x.terms.values()) else None


class _Brief(reprlib.Repr):
    """Python refuses to print a huge integer, and SymPy takes long over a huge formula."""

    def repr_int(self, x: int, level: int) -> str:
        return super().repr_int(x, level) if abs(x) < TOO_GREAT else "<a huge number>"

    def repr_instance(self, x: object, level: int) -> str:
        is_huge = len(getattr(x, "_args", ())) > MAX_DEGREE
        return "<a huge formula>" if is_huge else super().repr_instance(x, level)


#: A user's value, of whatever size, in a few characters for a message.
brief = _Brief().repr
