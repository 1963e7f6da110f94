"""Where the rules about bits and powers of two might apply. See `matching.py`."""

import itertools
from collections.abc import Iterator

from fusersym.symbolic.algebra import divide
from fusersym.symbolic.simplifier.prover import Prover
from fusersym.symbolic.simplifier.rules import BIT_WORDS, Proposals
from fusersym.symbolic.terms import ZERO, Atom, Poly, apply, constant, operands_of

_WORDS = {op: word for word, op in BIT_WORDS.items()}
_MOST_OPERANDS = 8
_MOST_EDGES = 6
"""A constant whose bits change more often than this is not taken apart."""


def bit_proposals(atom: Atom, prover: Prover, thorough: bool) -> Proposals:
    """To be `thorough` is to take operands apart into digits, even if that costs divisions."""
    op, args = atom.op, atom.args[: _MOST_OPERANDS * 8]
    for n, x in enumerate(args):
        if op == "^" and x in args[n + 1 :]:
            yield "cancel-xor", {"a": apply(op, ZERO, *args[:n], *args[n + 2 :]), "b": x}
    if len(args) > _MOST_OPERANDS:
        return
    pairs = [(apply(op, *args[:n], *args[n + 1 :]), args[n]) for n in reversed(range(len(args)))]
    for rest, x in pairs:
        if prover.is_power(x + 1):
            name = {"&": "mask-remainder", "|": "fill-bits", "^": "reflect-bits"}[op]
            yield name, {"x": rest, "r": rest, "g": x + 1}
        if op == "^":
            yield "invert-bits", {"a": rest}
        elif rest in (inner := operands_of(x, "|" if op == "&" else "&")) and inner[1:]:
            others = apply(x.atoms[0].op, *(y for y in inner if y != rest))
            yield f"absorb-{_WORDS[x.atoms[0].op]}", {"a": rest, "b": others}
    for x, y in pairs[: 1 if len(args) == 2 else None]:
        for g in [*_edges(y), *prover.powers_near(x, y)]:
            for (a, r), (b, s) in itertools.product(
                *(_parts(z, g, prover, thorough) for z in (x, y))
            ):
                halves = apply(op, a, b), apply(op, r, s)
                # One half must lose the operation, and the other must not be all that there was.
                is_plain = any(_is_plain(p, q, g) for p, q in ((a, b), (r, s)))
                if is_plain and atom.poly not in halves and (a or b):
                    yield f"split-{_WORDS[op]}", {"g": g, "a": a, "r": r, "b": b, "s": s}


def _is_plain(x: Poly, y: Poly, g: Poly) -> bool:
    """Whether an operand has all its bits alike, or the two are equal."""
    return x == y or any(z in (ZERO, constant(-1), g - 1) for z in (x, y))


def _edges(x: Poly) -> list[Poly]:
    """For a constant, the place at which its lowest run of equal bits ends."""
    changes = x.offset ^ (x.offset >> 1)
    is_simple = x.is_constant and 0 < changes.bit_count() <= _MOST_EDGES
    return [constant(2 * (changes & -changes))] if is_simple else []


def _parts(x: Poly, g: Poly, prover: Prover, thorough: bool) -> Iterator[tuple[Poly, Poly]]:
    """Ways to write `x` as ``g*q + r``, where `r` may well lie between 0 and `g`."""
    q, r = divide(x, g)
    if (carry := prover.samples.quotient(r, g)) is not None:
        yield q + carry, r - g * carry
    if thorough and (carry is None or not prover.nonnegative(g - 1 - r + g * carry)):
        q = apply("//", x, g)
        yield q, x - g * q


def shifted_bits(x: Poly, d: Poly, prover: Prover) -> Proposals:
    """For ``x // d``, where that leaves nothing of one operand of `x`."""
    if x.atom and x.atom.op in _WORDS and prover.is_power(d):
        op, args = x.atom.op, x.atom.args
        for n, b in enumerate(args[:_MOST_OPERANDS]):
            if prover.nonnegative(b) and prover.nonnegative(d - 1 - b):
                rest = apply(op, *args[:n], *args[n + 1 :])
                yield f"shift-{_WORDS[op]}", {"a": rest, "b": b, "g": d}
    if x.atom and d.atom and x.atom.op == d.atom.op == "2**":
        yield "cancel-power", {"a": x.atom.args[0], "b": d.atom.args[0]}


def power_proposals(k: Poly, prover: Prover, thorough: bool) -> Proposals:
    """For ``2**k``."""
    least = prover.intervals.of(k)[0] or 0
    if 0 < (b := least if thorough else min(least, k.offset)) <= 64 and not k.is_constant:
        yield "split-power", {"a": k - b, "b": constant(b)}
    if thorough and len(k) > 1:
        for m, c in k.ordered:
            yield "split-power", {"a": k - Poly({m: c}), "b": Poly({m: c})}
    elif thorough and k and (c := k.ordered[0][1]) > 1 and c <= 8 and not k.is_constant:
        yield "split-power", {"a": k - divide(k, constant(c))[0], "b": divide(k, constant(c))[0]}
