"""How large a formula may be. Each limit is far above real use, and keeps refusal quick."""

from __future__ import annotations

import functools

import sympy

MAX_LENGTH = 20_000
"""Characters of text that are read."""

MAX_PRINTED = 1_000_000
"""Roughly, characters of text that are written."""

MAX_DEPTH = 50
"""Levels of parentheses, and of divisions and extrema inside one another."""

MAX_DIGITS = 100
"""Digits of a number."""

MAX_DEGREE = 128
"""Factors in a term, were everything multiplied out."""

TOO_DEEP = f"The formula is nested more than {MAX_DEPTH} deep"
TOO_MANY_DIGITS = f"A number may have at most {MAX_DIGITS} digits"


def excess(node: sympy.Basic) -> str | None:
    """The limit that `node` exceeds, if there is one, as a message."""
    depth, degree, number = _measure(node)
    if depth > MAX_DEPTH:
        return TOO_DEEP
    if degree > MAX_DEGREE:
        return f"A term may have at most {MAX_DEGREE} factors, counting powers"
    return TOO_MANY_DIGITS if number >= 10**MAX_DIGITS else None


@functools.lru_cache(maxsize=8192, typed=True)
def _measure(node: sympy.Basic) -> tuple[int, int, int]:
    """The depth, the degree and the greatest number."""
    if not node.args:
        return (0, 0, abs(node.p)) if node.is_Integer else (0, 1, 0)
    depths, degrees, numbers = zip(*map(_measure, node.args), strict=True)
    degree = sum(degrees) if node.is_Mul else max(degrees)
    if node.is_Pow and node.exp.is_Integer:
        degree *= abs(node.exp.p)
    return max(depths) + bool(node.is_Function), degree, max(numbers)
