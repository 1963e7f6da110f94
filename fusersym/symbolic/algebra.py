"""Division, common factors and factoring of polynomials."""

import math
from collections.abc import Callable
from typing import TypeAlias

from fusersym.symbolic.terms import ONE, ZERO, Monomial, Poly, constant, merged

Rounding: TypeAlias = Callable[[int, int], int]
"""How many times a divisor's coefficient is taken out of a term's."""


def exactly(c: int, d: int) -> int:
    return 0 if c % d else c // d


def downwards(c: int, d: int) -> int:
    return c // d


def upwards(c: int, d: int) -> int:
    return -(-c // d)


def to_nearest(c: int, d: int) -> int:
    return (2 * c + d - 1) // (2 * d)


def divide(x: Poly, d: Poly, rounding: Rounding = exactly) -> tuple[Poly, Poly]:
    """`q` and `r` with ``x == d*q + r``, where `q` takes the terms that are multiples of `d`."""
    if not d:
        return ZERO, x
    if len(d) > 1:
        return _divide_by_sum(x, d)
    [(factor, k)] = d.terms.items()
    quotient, remainder = {}, {}
    for m, c in x.terms.items():
        rest = _without(m, factor) if factor else m
        if rest is not None and (times := rounding(c, k)):
            quotient[rest] = times
            c -= times * k
        if c:
            remainder[m] = c
    return Poly(quotient), Poly(remainder)


def ratio(x: Poly, d: Poly) -> Poly | None:
    """``x / d``, if that is a polynomial."""
    if d == ONE:
        return x
    q, r = divide(x, d)
    return None if r else q


def content(x: Poly) -> Poly:
    """The greatest positive term that divides every term of `x`."""
    monomials = iter(x.terms)
    common = next(monomials, ())
    for m in monomials:
        common = _common(common, m)
    return Poly({common: math.gcd(*x.terms.values())}) if x else ZERO


def gcd(x: Poly, y: Poly) -> Poly:
    """A common factor of two non-zero polynomials: the greatest that `factors` reveals."""
    [(m, c)], [(n, d)] = content(x).terms.items(), content(y).terms.items()
    common = Poly({_common(m, n): math.gcd(c, d)})
    if len(x) > 1 and len(y) > 1:
        for factor in factors(y)[1:]:
            if (rest := ratio(x, factor)) is not None:
                common, x = common * factor, rest
    return common


def factors(x: Poly) -> tuple[Poly, ...]:
    """A term and then sums, whose product is `x`. Finds products such as ``(M + 2)*(N + 2)``."""
    if len(x) < 2:
        return (x,)
    term = content(x) * (-1 if all(c < 0 for c in x.terms.values()) else 1)
    x = divide(x, term)[0]
    if len(x) > 3:  # a factor that lacks some atom divides that atom's coefficient
        atom = min(x.atoms, key=lambda a: max(m.count(a) for m in x.terms))
        for part in factors(x.coefficient(atom))[1:]:
            if (rest := ratio(x, part)) is not None:
                scale, *others = factors(rest)
                return (term * scale, part, *others)
    return (term, x)


def split_offset(x: Poly, d: Poly, rounding: Rounding = exactly) -> tuple[Poly, Poly]:
    """As `divide`, but a constant `d` also leaves a constant term from 0 up to `d`."""
    q, r = divide(x, d, rounding)
    if d.is_constant and d and (times := r.offset // d.offset):
        return q + times, r - constant(times * d.offset)
    return q, r


def common_factor(x: Poly) -> int:
    """The greatest integer that divides each term of `x` but the constant one."""
    return math.gcd(*(c for m, c in x.terms.items() if m))


def floored(x: Poly, d: int) -> Poly:
    """`x` with each coefficient divided by `d`, and rounded down."""
    return x if d == 1 else Poly({m: c // d for m, c in x.terms.items() if c // d})


def lowest_terms(x: Poly) -> Poly:
    """The same claim ``0 <= x`` with no common factor: ``0 <= 4*y - 3`` is ``0 <= y - 1``."""
    return floored(x, common_factor(x) or 1)


def _divide_by_sum(x: Poly, d: Poly) -> tuple[Poly, Poly]:
    """Long division, taking only the steps that bring no new monomial into the remainder."""
    lead, k = d.ordered[-1]
    quotient = ZERO
    for m, _ in reversed(x.ordered):
        rest, c = _without(m, lead), x.terms.get(m, 0)
        if rest is None or not c or c % k:
            continue
        if all(merged(rest, n) in x.terms for n in d.terms):
            step = Poly({rest: c // k})
            quotient, x = quotient + step, x - step * d
    return quotient, x


def _without(m: Monomial, factor: Monomial) -> Monomial | None:
    rest = list(m)
    for atom in factor:
        if atom not in rest:
            return None
        rest.remove(atom)
    return tuple(rest)


def _common(m: Monomial, n: Monomial) -> Monomial:
    rest, common = list(n), []
    for atom in m:
        if atom in rest:
            rest.remove(atom)
            common.append(atom)
    return tuple(common)
