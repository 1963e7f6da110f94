"""Where the rules that lead to the normal form might apply.

A sum can be split into ``d*q + r`` in endless ways, so these functions propose the promising ones.
A proposal is only a guess: it is used if the rule's left side then equals the formula, and its
condition is proved.
"""

import functools
import itertools
from collections.abc import Iterator
from enum import Enum

from fusersym.symbolic.algebra import (
    Rounding,
    content,
    divide,
    downwards,
    exactly,
    gcd,
    split_offset,
    to_nearest,
    upwards,
)
from fusersym.symbolic.intervals import SIZE
from fusersym.symbolic.simplifier.bits import bit_proposals, power_proposals, shifted_bits
from fusersym.symbolic.simplifier.prover import Prover
from fusersym.symbolic.simplifier.rules import Proposals
from fusersym.symbolic.terms import ONE, ZERO, Atom, Poly, apply, constant

# These keep the time for a long formula in proportion to its length.
_MOST_QUOTIENTS = 8
_MOST_RADICES = 12
_MOST_OPERANDS = 24


class Effort(Enum):
    """How far a formula is taken apart. Further shows more, but the way back may not be found."""

    CAUTIOUS = "A remainder is expanded only if that looks like removing its division."
    BOLD = "Every remainder is expanded."
    THOROUGH = "Bit operations are also split into digits, and C's quotients by their signs."


def proposals(atom: Atom, prover: Prover, effort: Effort) -> Proposals:
    """The most useful come first."""
    cautious, thorough = effort is Effort.CAUTIOUS, effort is Effort.THOROUGH
    match atom.op:
        case "symbol":
            yield from _symbol(atom, prover)
        case "%":
            x, d = atom.args
            freely = not cautious and sum(a.op == "//" for a in x.atoms) < _MOST_QUOTIENTS
            if freely or prover.samples.quotient(divide(x, d)[1], d) is not None:
                yield "expand-remainder", {"x": x, "d": d}
        case "//" if atom.args[1]:
            yield from _quotient(atom.args[0], atom.args[1], prover)
        case "ceildiv" if atom.args[1]:
            yield from _ceiling(atom, prover)
        case "truncdiv":
            yield from _truncated(atom, prover, thorough)
        case "truncmod":
            binding = {"x": atom.args[0], "d": atom.args[1]}
            yield from (
                (name, binding) for name in ("truncmod-as-floor", "expand-truncmod")[: 2 - cautious]
            )
        case "&" | "|" | "^":
            yield from bit_proposals(atom, prover, thorough)
        case "2**":
            yield from power_proposals(atom.args[0], prover, thorough)
        case "if":
            yield from _conditional(*atom.args)
        case "min" | "max":
            yield from _extremum(atom, prover)
        case "<=":
            yield from _inequality(atom.args[1], prover)
        case "==":
            yield from _equation(atom.args[1], prover)


def _symbol(atom: Atom, prover: Prover) -> Proposals:
    first, last = prover.ranges.get(atom, SIZE)
    low, high = prover.intervals.of_atom(atom)
    if low is not None and low == high:
        yield "single-value", {"x": atom.poly, "c": constant(low)}
    elif first is not None and last is not None and (prover.facts or first == last):
        yield "single-value", {"x": atom.poly, "c": first}


def _quotient(x: Poly, d: Poly, prover: Prover) -> Proposals:
    loops = prover.loops
    if d.ordered[-1][1] < 0:
        yield "negative-divisor", {"x": x, "d": d}
    yield from shifted_bits(x, d, prover)
    q, r = split_offset(x, d)
    if q:
        yield "small-remainder", {"d": d, "q": q, "r": r}
        yield "pull-multiple", {"d": d, "q": q, "r": r}
    for q, r in _digits(x, d, prover):
        yield "small-remainder", {"d": d, "q": q, "r": r}
    for g in _radices(x, d, prover):
        k = divide(d, g)[0]
        for q, r in _digits(x, g, prover):
            yield "drop-low-digits", {"g": g, "k": k, "q": q, "r": r}
        q, r = divide(x, g)
        has_remainder = apply("//", r, g).atom in q.atoms  # Then r // g cancels.
        if has_remainder or (g.is_constant and loops.moves(q) and not loops.moves(r)):
            yield "cancel-factor", {"g": g, "k": k, "q": q, "r": r}
    if (leading := loops.leading(x)) and min(leading.ordered, key=_innermost)[1] < 0:
        yield "reflect", {"x": x, "d": d}
    for inner, sign in _unit_terms(x, ("//",), prover):
        binding = {"x": inner.args[0], "a": inner.args[1], "r": x - inner.poly * sign, "d": d}
        yield "merge-quotients" if sign > 0 else "merge-reflected", binding


def _ceiling(atom: Atom, prover: Prover) -> Proposals:
    x, d = atom.args
    if prover.loops.varies(atom):
        yield "ceil-as-floor", {"x": x, "d": d}
    q, r = divide(x, d)
    if not q.is_constant or not r:
        yield "ceil-multiple", {"d": d, "q": q, "r": r}
    if x.is_constant or prover.intervals.of(x)[1] is not None or prover.facts:
        for q, r in _digits(-x, d, prover):
            yield "ceil-one-tile", {"d": d, "q": -q, "r": r}
    if (g := gcd(x, d)) != ONE:
        yield "ceil-cancel", {"g": g, "q": divide(x, g)[0], "k": divide(d, g)[0]}
    if x.atom and x.atom.op == "ceildiv":
        yield "ceil-merge", {"x": x.atom.args[0], "a": x.atom.args[1], "d": d}


def _truncated(atom: Atom, prover: Prover, thorough: bool) -> Proposals:
    x, d = atom.args
    binding = {"x": x, "d": d}
    if not prover.loops.varies(atom) and (rounded := x - d + 1).size < x.size:
        yield "trunc-as-ceiling", {"x": rounded, "d": d}
    yield "trunc-as-floor", binding
    yield "trunc-exact", {"d": d, "q": divide(x, d)[0]}
    yield "trunc-small", binding
    if d and d.ordered[-1][1] < 0:
        yield "trunc-by-negated", binding
    if prover.nonnegative(-x) and not prover.nonnegative(x):
        yield "trunc-negated", binding
    if x and d and (g := gcd(x, d)) != ONE:
        yield "trunc-cancel", {"g": g, "q": divide(x, g)[0], "k": divide(d, g)[0]}
    if x.atom and x.atom.op == "truncdiv":
        yield "trunc-merge", {"x": x.atom.args[0], "a": x.atom.args[1], "d": d}
    if thorough:
        yield "trunc-by-sign", binding


def _conditional(test: Poly, a: Poly, b: Poly) -> Proposals:
    if test.atom and test.atom.op == "<=":
        for name in ("if-as-min", "if-as-max"):
            yield name, {"x": test.atom.args[1], "a": a, "b": b}
    if a.atom and a.atom.op == "if":
        yield "nested-then", {"p": test, "q": a.atom.args[0], "a": a.atom.args[1], "b": b}
    if b.atom and b.atom.op == "if":
        yield "nested-else", {"p": test, "q": b.atom.args[0], "a": a, "b": b.atom.args[2]}


def _extremum(atom: Atom, prover: Prover) -> Proposals:
    for a, b in _one_and_the_rest(atom):
        yield f"idle-{atom.op}", {"a": a, "b": b}
    moving = [x for x in atom.args if prover.loops.moves(x)]
    if len(atom.args) == 2 and len(moving) == 1 and (c := prover.loops.fixed(moving[0])):
        yield f"shift-{atom.op}", {"a": atom.args[0] - c, "b": atom.args[1] - c, "c": c}


def _inequality(x: Poly, prover: Prover) -> Proposals:
    """For ``0 <= x``."""
    loops = prover.loops
    yield "always", {"a": ZERO, "b": x}
    yield "never", {"a": ZERO, "b": x}
    for g in _radices(x, None, prover):
        for q, r in _digits(x, g, prover):
            yield "compare-digits", {"g": g, "q": q, "r": r}
    moving = x - loops.fixed(x)
    if moving and (g := constant(*content(moving).terms.values())) != ONE:
        q = divide(moving, g)[0]
        if q.ordered[0][1] < 0:
            yield "multiple-below", {"g": g, "q": -q, "n": x - moving + 1}
        else:
            yield "multiple-above", {"g": g, "q": q, "n": moving - x}
    for inner, sign in _unit_terms(x, ("//", "truncdiv", "min", "max"), prover):
        side, n = ("above", inner.poly - x) if sign > 0 else ("below", x + inner.poly + 1)
        if inner.op == "//":
            yield f"quotient-{side}", {"x": inner.args[0], "d": inner.args[1], "n": n}
        elif inner.op == "truncdiv":
            for name in (f"trunc-{side}", f"trunc-far-{side}"):
                yield name, {"x": inner.args[0], "d": inner.args[1], "n": n}
        else:
            for a, b in _one_and_the_rest(inner):
                yield f"{inner.op}-{side}", {"a": a, "b": b, "n": n}


def _equation(x: Poly, prover: Prover) -> Proposals:
    """For ``x == 0``."""
    yield "always-equal", {"a": ZERO, "b": x}
    for a, b in ((ZERO, x), (x, ZERO)):
        yield "never-equal", {"a": a, "b": b}
    if (g := content(x)) != ONE:
        yield "cancel-equal", {"g": g, "q": divide(x, g)[0]}
    for g in _radices(x, None, prover):
        for q, r in _digits(x, g, prover):
            yield "never-multiple", {"g": g, "q": q, "r": r}
    if sum(a.op == "//" for a in x.atoms) == 1 and any(_unit_terms(x, ("//",), prover)):
        for a, b in ((ZERO, x), (x, ZERO)):
            yield "equal-at-least", {"a": a, "b": b}


def _radices(x: Poly, d: Poly | None, prover: Prover) -> list[Poly]:
    """Factors that terms of `x` share with each other and with `d`, the greatest first."""
    loops = prover.loops
    if loops.moves(x):
        scales = [c for m, c in loops.linear(x).items() if m]
        scales += [Poly({m: k}) for c in scales if len(c) > 1 for m, k in c.ordered]
    else:
        scales = [Poly({m: c}) for m, c in x.ordered if m]
    if d is not None:
        found = dict.fromkeys(gcd(c, d) for c in scales)
    elif loops.moves(x):
        found = dict.fromkeys(gcd(c, c) for c in scales)
    else:
        found = dict.fromkeys(constant(abs(*c.terms.values())) for c in scales)
    found.pop(ONE, None)
    if d is None and (fixed := loops.fixed(x + 1)):
        found |= dict.fromkeys([gcd(g, fixed) for g in found])
    pairs = itertools.combinations(list(found)[:_MOST_RADICES], 2)
    found |= dict.fromkeys(gcd(g, h) for g, h in pairs)
    radices = [g for g in found if g != ONE and g != d]
    radices.sort(key=lambda g: (len(g.ordered[-1][0]), g.ordered[-1][1]), reverse=True)
    return radices[:_MOST_RADICES]


def _digits(x: Poly, g: Poly, prover: Prover) -> Iterator[tuple[Poly, Poly]]:
    """Ways to write `x` as ``g*q + r`` where `r` may well lie between 0 and `g`."""
    roundings: list[Rounding] = [exactly]
    if len(g) == 1 and g.ordered[0][1] > 1:
        roundings += [downwards, to_nearest, upwards]
        if g.is_constant and len(x.atoms) <= 3:
            # A quotient that is linear in each atom rises as it does from the first point.
            lows = {a: prover.intervals.of_atom(a)[0] or 0 for a in x.atoms}
            start = sum(c * lows[m[0]] for m, c in x.terms.items() if m) + x.offset
            roundings.append(functools.partial(_carrying, start % g.offset))
    seen = set()
    for rounding in roundings:
        q, r = divide(x, g, rounding)
        if (shape := r - r.offset) not in seen:
            seen.add(shape)
            if (carry := prover.samples.quotient(r, g)) is not None:
                yield q + carry, r - g * carry


def _carrying(start: int, c: int, d: int) -> int:
    return (start + c) // d


def _unit_terms(x: Poly, ops: tuple[str, ...], prover: Prover) -> Iterator[tuple[Atom, int]]:
    """The atoms with one of `ops` that are simply added or subtracted, outermost first."""
    moves = prover.loops.moves(x)
    for atom in reversed(x.atoms):
        if atom.op in ops and prover.loops.varies(atom) == moves:
            c = x.coefficient(atom)
            if c.is_constant and abs(c.offset) == 1:
                yield atom, c.offset


def _one_and_the_rest(atom: Atom) -> Iterator[tuple[Poly, Poly]]:
    for n in reversed(range(len(atom.args))) if len(atom.args) <= _MOST_OPERANDS else ():
        yield atom.args[n], apply(atom.op, *atom.args[:n], *atom.args[n + 1 :])


def _innermost(term: tuple[tuple[Atom, ...], int]) -> int:
    return term[0][-1].depth
