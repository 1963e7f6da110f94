"""From the normal form to the cheapest form that can be found.

A move rewrites one quotient, as a remainder or in terms of what the formula computes anyway. Or it
regroups an extremum or a conditional. The search tries the cheapest formula first, and its effort
is bounded.
"""

from __future__ import annotations

import functools
import heapq
from collections.abc import Iterator
from typing import NamedTuple

from fusersym.symbolic.algebra import divide, downwards, ratio, split_offset, to_nearest
from fusersym.symbolic.simplifier.cost import Cost, cost
from fusersym.symbolic.simplifier.normal import Normaliser
from fusersym.symbolic.simplifier.prover import Prover, refinement, scale_between
from fusersym.symbolic.simplifier.regrouping import factorings, regroupings
from fusersym.symbolic.simplifier.rules import RULES, Proposals, Rewrite
from fusersym.symbolic.terms import ONE, RELATIONS, ZERO, Atom, Poly, apply, transform, walk

_EFFORT = 2500
"""The search stops when it has weighed formulas with this many terms in all."""
_PATIENCE = 2
"""It also stops after exploring this many formulas in a row that led to nothing cheaper."""
_MOVABLE = frozenset({"//", "truncdiv", "min", "max", "if", "|", "^"})


class Path(NamedTuple):
    """A formula, and the moves that led to it, each with its result."""

    formula: Poly
    moves: tuple[tuple[Rewrite | str, Poly], ...] = ()
    """A move is an instance of a rule, or the name of a step that is none."""

    def then(self, rewrite: Rewrite | str, formula: Poly) -> Path:
        return Path(formula, (*self.moves, (rewrite, formula)))


def cheapest(x: Poly, normaliser: Normaliser, longest: int) -> Path:
    """The cheapest equal of the normal form `x` whose length is at most `longest`, if any is."""
    start, prover = Path(x), normaliser.prover
    if not any(atom.op in _MOVABLE for atom in walk(x)) and not any(factorings(x, prover.loops)):
        return start
    queue: list[tuple[bool, Cost, int, Path]] = []
    seen: set[Poly] = set()
    effort = 0

    def weigh(path: Path) -> None:
        nonlocal effort
        if path.formula not in seen:
            seen.add(path.formula)
            sums = _sums(path.formula)
            effort += sum(map(len, sums)) + len(sums) ** 2 // 16
            price = cost(path.formula, prover)
            heapq.heappush(queue, (price.length > longest, price, len(seen), path))

    weigh(start)
    weigh(_fold_all(start, prover))
    best, failures = queue[0], 0
    while queue and failures < _PATIENCE and effort < _EFFORT:
        for path in _moves(heapq.heappop(queue)[-1], normaliser):
            weigh(path)
            if effort >= _EFFORT:
                break
        best, failures = (queue[0], 0) if queue and queue[0] < best else (best, failures + 1)
    return best[-1]


def _moves(path: Path, normaliser: Normaliser) -> Iterator[Path]:
    atoms, sums = walk(path.formula), _sums(path.formula)
    yield from _quotient_moves(path, atoms, sums, normaliser.prover)
    for atom in atoms:
        for name, binding in regroupings(atom, atoms, sums):
            if rewrite := RULES[name].instance(binding, normaliser.prover.nonnegative):
                moved = path.then(rewrite, _rewritten(path.formula, atom, rewrite, normaliser))
                yield moved
                yield _fold_all(moved, normaliser.prover)
    for y in sums:
        for z in factorings(y, normaliser.prover.loops):
            yield path.then(
                "collect-terms", transform(path.formula, {}, functools.partial(_swapped, y, z))
            )
    for test in dict.fromkeys(atom.args[0] for atom in atoms if atom.op == "if"):
        if normaliser.is_safe(path.formula):
            yield _fold_all(
                path.then("split-cases", normaliser.by_cases(path.formula, test)), normaliser.prover
            )


def _swapped(old: Poly, new: Poly, x: Poly) -> Poly:
    return new if x == old else x


def _rewritten(x: Poly, atom: Atom, rewrite: Rewrite, normaliser: Normaliser) -> Poly:
    """`x` with the left side replaced. That is `atom`, two of its operands, or a product."""
    lhs, rhs = rewrite.lhs, rewrite.rhs
    if rewrite.rule.name.endswith("-divided"):  # It gains only by what then cancels.
        rhs = normaliser.normal(rhs)
    if lhs == atom.poly:
        return transform(x, {atom: rhs})
    if (
        lhs.atom
        and lhs.atom.op == atom.op
        and atom.op in ("min", "max")
        and set(lhs.atom.args) < set(atom.args)
    ):
        return transform(x, {atom: apply(atom.op, rhs, *set(atom.args).difference(lhs.atom.args))})
    return x if lhs.atom else transform(x, {}, lambda y: y + divide(y, lhs)[0] * (rhs - lhs))


def _quotient_moves(
    path: Path, atoms: list[Atom], sums: list[Poly], prover: Prover
) -> Iterator[Path]:
    for q in atoms:
        if q.op == "truncdiv":
            yield _fold(path, q, prover)
        if q.op != "//" or not q.args[1]:
            continue
        yield _fold(path, q, prover)
        tried = {q.poly}
        for name, binding in _alternatives(q, atoms, sums, prover):
            rewrite = RULES[name].instance(binding, prover.nonnegative)
            if rewrite and rewrite.lhs == q.poly and rewrite.rhs not in tried:
                tried.add(rewrite.rhs)
                moved = path.then(rewrite, transform(path.formula, {q: rewrite.rhs}))
                yield moved
                for new in rewrite.rhs.atoms:
                    if new.op == "//" and new not in q.args[0].atoms:
                        yield _fold(moved, new, prover)


def _alternatives(q: Atom, atoms: list[Atom], sums: list[Poly], prover: Prover) -> Proposals:
    """Other ways to compute the quotient `q`."""
    loops = prover.loops
    x, d = q.args
    for other in atoms:
        binding = refinement(q, other, loops) if other is not q and other.op == "//" else None
        if binding and q not in walk(other.poly):
            yield "reuse-quotient", binding
    dividends = [a.args[0] for a in atoms if a.op in ("//", "%")]
    dividends += [y for a in atoms if a.op in RELATIONS for y in loops.sides(a)[1:]]
    for y in dict.fromkeys(dividends):
        if y != x and (g := scale_between(x, y, loops)) and q not in walk(y):
            y += loops.fixed(x) * g - loops.fixed(y) if g == ONE else ZERO
            s = -split_offset(y - g * x, g * d)[0]
            yield "reuse-dividend", {"x": x, "d": d, "y": y, "g": g, "s": s}

    # Multiples of the divisor may move in from the sums around the quotient, or out to them.
    shifts = [divide(x, d, rounding)[0] for rounding in (downwards, to_nearest)]
    for y in sums:
        if q in y.atoms and q not in (c := y.coefficient(q)).atoms:
            inside = divide(y - c * q.poly, c)[0]
            shifts += [-loops.fixed(inside), -inside, loops.fixed(inside) - inside]
    if not prover.nonnegative(x):
        shifts.append(-ONE)
    for s in dict.fromkeys(shifts):
        if s and q not in walk(s):
            yield "reuse-dividend", {"x": x, "d": d, "y": x - d * s, "g": ONE, "s": s}
    if any(c < 0 for y in (x, *sums) for m, c in y.terms.items() if m and (y is x or q in m)):
        yield "reflect", {"x": x, "d": d}


def _fold(path: Path, q: Atom, prover: Prover) -> Path:
    """Write ``x % d`` for ``x - d*q`` in each sum that gets no longer by it."""
    x, d = q.args
    rewrite = RULES["fold-remainder" if q.op == "//" else "fold-truncmod"].instance(
        {"x": x, "d": d}, prover.nonnegative
    )
    assert rewrite is not None

    def fold(y: Poly) -> Poly:
        if q not in y.atoms:
            return y
        options = (ratio(-y.coefficient(q), d), scale_between(x, y, prover.loops))
        folded = (y + times * (rewrite.rhs - rewrite.lhs) for times in options if times)
        count = len(prover.loops.linear(y))
        return next((z for z in folded if len(prover.loops.linear(z)) <= count), y)

    formula = transform(path.formula, {}, fold)
    return path if formula == path.formula else path.then(rewrite, formula)


def _fold_all(path: Path, prover: Prover) -> Path:
    """Fold each quotient that then disappears, innermost first: a good start for a long formula."""
    tried: set[Atom] = set()
    atoms, sums = walk(path.formula), _sums(path.formula)
    while q := next((a for a in atoms if a.op in ("//", "truncdiv") and a not in tried), None):
        tried.add(q)
        if all(ratio(y.coefficient(q), q.args[1]) for y in sums if q in y.atoms):
            path = _fold(path, q, prover)
            atoms, sums = walk(path.formula), _sums(path.formula)
    return path


def _sums(x: Poly) -> list[Poly]:
    return list(dict.fromkeys([x, *(arg for atom in walk(x) for arg in atom.args)]))
