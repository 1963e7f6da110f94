"""Facts that are equations, turned into substitutions.

``s == N`` replaces `s` by `N`. ``N % 8 == 0`` replaces `N` by ``8*(N / 8)``, where the exact
quotient is a new unknown, after which divisibility is plain to see in the coefficients.
"""

import functools
import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from fusersym.symbolic.algebra import divide, gcd, ratio, split_offset
from fusersym.symbolic.loops import Loops
from fusersym.symbolic.terms import (
    ONE,
    Atom,
    Monomial,
    Poly,
    apply,
    collect,
    constant,
    transform,
    walk,
)


@dataclass(frozen=True, slots=True)
class Equation:
    """``pivot == value``."""

    pivot: Monomial
    value: Poly
    quotient: Atom | None
    """The exact quotient that `value` introduces."""
    eager: bool
    """Whether to substitute everywhere. To do so for ``M*N`` would hide its factors."""
    fact: Poly
    """The fact as it was stated."""

    @property
    def gap(self) -> Poly:
        return Poly({self.pivot: 1}) - self.value

    @property
    def defines_symbol(self) -> bool:
        return self.eager and not self.quotient and self.pivot[0].op == "symbol"


def solve(left: Poly, right: Poly, loops: Loops, fact: Poly) -> Equation | None:
    """``left == right`` as a substitution, of a term on the left if there is a choice."""
    gap = left - right
    gap = divide(gap, constant(math.gcd(*gap.terms.values())))[0]
    candidates = [m for m, _ in reversed(loops.leading(gap).ordered) if abs(gap.terms[m]) == 1]
    for m in sorted(candidates, key=lambda m: (len(m), m[0].depth, m not in left.terms)):
        value = Poly({m: 1}) - gap * gap.terms[m]
        if not set(m) & set(walk(value)):
            return Equation(m, value, None, len(m) == 1, fact)
    return None


def as_a_root(gap: Poly, nonnegative: Callable[[Poly], bool]) -> Poly | None:
    """``N - 16`` for ``N*N - 256``, since the one is 0 just if the other is."""
    if len(gap.atoms) != 1 or len(square := gap - gap.offset) != 1:
        return None
    [(m, c)], x = square.terms.items(), gap.atoms[0].poly
    root = math.isqrt(abs(gap.offset // c))
    return x - root if len(m) == 2 and c * root**2 == -gap.offset and nonnegative(x) else None


def solve_multiple(x: Poly, d: Poly, loops: Loops, fact: Poly) -> Equation | None:
    """That `x` is a multiple of the positive `d`, as a substitution."""
    x = -split_offset(-x, d)[1]
    if not x:
        return None
    common = gcd(x, d)
    if (y := ratio(x, common)) and (k := ratio(d, common)):
        x, d = y, k
    if x.is_constant or d == ONE:
        return None
    inner = x.atom.args if x.atom and x.atom.op == "/" else (x, ONE)
    [quotient] = apply("/", inner[0], inner[1] * d).atoms
    for m, c in reversed(loops.leading(x).ordered):
        rest = x - Poly({m: c})
        if abs(c) == 1 and not set(m) & set(walk(rest, d)):
            eager = len(m) == 1 and rest.is_constant and not loops.varies(quotient)
            return Equation(m, (d * quotient.poly - rest) * c, quotient, eager, fact)
    return None


def impose(x: Poly, equations: Iterable[Equation]) -> Poly:
    """`x` with each pivot among its own terms replaced."""
    for equation in equations:
        if equation.pivot[0] in x.atoms:
            times, rest = divide(x, Poly({equation.pivot: 1}))
            x = impose(times, [equation]) * equation.value + rest
    return x


def cancel(x: Poly, equations: Iterable[Equation]) -> Poly:
    """`x` with ``d*(y / d)`` among its own terms turned back into `y`."""
    for quotient in (e.quotient for e in equations if e.quotient):
        while quotient in x.atoms:
            y, d = quotient.args
            times, rest = divide(x, d * quotient.poly)
            if not times:
                break
            x = times * y + rest
    return x


def restore(x: Poly, equations: Iterable[Equation]) -> Poly:
    """`x` in the user's terms, with no exact quotient left: ``2*(N / 8)`` becomes ``N // 4``."""
    for equation in reversed([e for e in equations if e.quotient]):
        x = transform(x, {}, functools.partial(_restore_sum, equation=equation))
    return x


def _restore_sum(x: Poly, equation: Equation) -> Poly:
    quotient = equation.quotient
    assert quotient is not None
    x = cancel(x, [equation])
    while quotient in x.atoms:
        y, d = quotient.args
        terms = [(m, c) for m, c in x.terms.items() if quotient not in m]
        for m, c in x.coefficient(quotient).terms.items():
            term = Poly({m: c})
            common = gcd(term, d)
            coarser = apply("//", y, divide(d, common)[0])
            terms += (divide(term, common)[0] * coarser).terms.items()
        x = collect(terms)
    return x
