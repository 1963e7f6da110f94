"""Other ways to write extrema, conditionals and sums of quotients, for the search to weigh."""

import itertools
from collections.abc import Iterator

from fusersym.symbolic.algebra import content, divide, gcd
from fusersym.symbolic.loops import Loops
from fusersym.symbolic.simplifier.rules import MOST_RESIDUES, Proposals
from fusersym.symbolic.terms import (
    BITWISE,
    ONE,
    Atom,
    Op,
    Poly,
    apply,
    constant,
    first_and_rest,
    operands_of,
)

_OTHER: dict[str, Op] = {"min": "max", "max": "min"}
_MOST_PAIRS = 6


def regroupings(atom: Atom, atoms: list[Atom], sums: list[Poly]) -> Proposals:
    """`atoms` and `sums` are all those of the formula."""
    around = [y for y in sums if atom in y.atoms]
    if atom.op in _OTHER:
        for a, b in itertools.islice(itertools.combinations(atom.args, 2), _MOST_PAIRS):
            yield from _extremum(atom, a, b, atoms, around)
    elif atom.op == "if":
        test, a, b = atom.args
        for c in _shifts(atom, a, b, around):
            yield "shift-if", {"p": test, "a": a - c, "b": b - c, "c": c}
    elif atom.op == "//":
        yield from _quotient(atom.args[0], atom.args[1], atoms)
    elif atom.op in ("|", "^") and sum(x.op in BITWISE and x.args == atom.args for x in atoms) > 1:
        a, b = first_and_rest(atom)
        yield "or-by-and" if atom.op == "|" else "xor-by-and", {"a": a, "b": b}


def factorings(x: Poly, loops: Loops) -> Iterator[Poly]:
    """The sum with a varying factor taken out of its terms: ``i*j + 10*i`` is ``i*(j + 10)``."""
    terms = loops.linear(x)
    for atom in dict.fromkeys(atom for m in terms if m[1:] for atom in m):
        if sum(atom in m for m in terms) > 1:
            inner = x.coefficient(atom)
            yield x + atom.poly * (apply("()", inner) - inner)


def _extremum(atom: Atom, a: Poly, b: Poly, atoms: list[Atom], around: list[Poly]) -> Proposals:
    op, other = atom.op, _OTHER[atom.op]
    alike = [x for x in atoms if x is not atom and x.op in _OTHER and len(x.args) == 2]
    matching = [a - y for x in alike for y, z in (x.args, x.args[::-1]) if a - y == b - z]
    for c in dict.fromkeys([*filter(None, matching), *_shifts(atom, a, b, around)]):
        yield f"shift-{op}", {"a": a - c, "b": b - c, "c": c}
    if any(x.op == other and x.args == atom.args for x in alike):
        yield "min-times-max", {"a": a, "b": b}
        yield f"{op}-by-{other}", {"a": a, "b": b}
    if any(c < 0 for y in (a, b, *around) for m, c in y.terms.items() if m):
        yield f"negate-{op}", {"a": a, "b": b}
    if (g := gcd(a, b) if a and b else content(a + b)) != ONE:
        yield f"scale-{op}", {"g": g, "a": divide(a, g)[0], "b": divide(b, g)[0]}
    if a.atom and b.atom and a.atom.op == b.atom.op and a.atom.op in ("//", "truncdiv"):
        name = f"{'divide' if a.atom.op == '//' else 'truncate'}-{op}"
        yield name, {"a": a.atom.args[0], "b": b.atom.args[0], "d": a.atom.args[1]}
    xs, ys = operands_of(a, other), operands_of(b, other)
    for c in [x for x in xs if x in ys and xs[1:] and ys[1:]][:1]:
        x, y = (apply(other, *(z for z in zs if z != c)) for zs in (xs, ys))
        yield f"factor-{op}", {"a": x, "b": y, "c": c}


def _shifts(atom: Atom, a: Poly, b: Poly, around: list[Poly]) -> Iterator[Poly]:
    """What might move out of two operands, or into them from a sum around the atom."""
    found = [Poly({m: c for m, c in a.terms.items() if b.terms.get(m) == c})]
    found += [constant(x.offset) for x in (a, b) if a.offset and b.offset]
    for y in around:
        if atom not in (k := y.coefficient(atom)).atoms:
            beside = -divide(y - k * atom.poly, k)[0]
            found += [Poly({m: c for m, c in beside.terms.items() if m in x.terms}) for x in (a, b)]
    return filter(None, dict.fromkeys(found))


def _quotient(x: Poly, d: Poly, atoms: list[Atom]) -> Proposals:
    if d.is_constant and 1 < d.offset <= MOST_RESIDUES:
        siblings = [
            q for q in atoms if q.op == "//" and q.args[1] == d and (q.args[0] - x).is_constant
        ]
        if d.offset == 2 and x.offset == 1:
            yield "other-half", {"x": x - 1}
        elif 2 * len(siblings) > d.offset + 1:
            yield f"all-residues-{d.offset}", {"x": x}
    for inner in x.atoms:
        if inner.op in _OTHER and len(inner.args) == 2 and x.coefficient(inner) == ONE:
            a, b = inner.args
            yield f"{inner.op}-divided", {"a": a, "b": b, "r": x - inner.poly, "d": d}
