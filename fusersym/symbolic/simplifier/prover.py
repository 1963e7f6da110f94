"""Proofs that a polynomial is never negative, with bounds that may themselves be symbolic.

The prover eliminates one atom at a time, outermost first, as Fourier and Motzkin do. To show
``0 <= a*v + r`` with ``0 <= a``, it takes something known of the form ``0 <= b*v + s`` with
``0 < b``, and shows that what is left after subtracting a multiple of that is never negative:

    0 <= M*K - 1 - i*K - j      given j <= K - 1, follows from
    0 <= M*K - K - i*K          given i <= M - 1, follows from
    0 <= 0

A quotient ``q = x // d`` is known by ``d*q <= x < d*q + d``. Failure proves nothing.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from fusersym.symbolic.algebra import content, divide, gcd, lowest_terms, ratio, split_offset
from fusersym.symbolic.intervals import NumericIntervals, Ranges, distances
from fusersym.symbolic.loops import Loops
from fusersym.symbolic.simplifier.equations import Equation
from fusersym.symbolic.simplifier.rules import RULES
from fusersym.symbolic.simplifier.samples import Samples
from fusersym.symbolic.terms import ONE, ZERO, Atom, Poly, apply, constant, first_and_rest, walk

_STEPS = 48
"""How many goals one proof may try to reduce."""


class Prover:
    """Reasons from `ranges`, and from `facts` that are each at least zero."""

    def __init__(
        self,
        ranges: Ranges,
        loops: Loops,
        equations: Sequence[Equation] = (),
        facts: Iterable[Poly] = (),
        parent: Prover | None = None,
    ) -> None:
        self.ranges, self.loops, self.equations = ranges, loops, tuple(equations)
        self.facts = tuple(dict.fromkeys(facts))
        self.intervals = NumericIntervals(ranges, self.facts)
        self.costs: dict[Poly, Any] = {}
        """What `cost` has found, which depends on what is known."""
        self._parent = parent
        self._proved: dict[Poly, bool] = {}
        self._levels: dict[Atom, int] = parent._levels if parent else {}

    def assuming(self, facts: Iterable[Poly]) -> Prover:
        return Prover(self.ranges, self.loops, self.equations, (*self.facts, *facts), self)

    @functools.cached_property
    def samples(self) -> Samples:
        if self._parent:
            return self._parent.samples.where(self.facts)
        return Samples(self.ranges, self.equations, self.facts, self.intervals)

    def nonnegative(self, x: Poly) -> bool:
        """Whether ``0 <= x`` is proved."""
        proved = self._proved.get(x)
        if proved is None:
            proved = self._proved[x] = _Proof(self).shows(x, frozenset())
        return proved

    @functools.cached_property
    def powers(self) -> tuple[Poly, ...]:
        """The powers of two that ranges and facts mention, or that a fact says a formula is."""
        bounds = (x for ends in self.ranges.values() for x in ends if x)
        zeros = (*(-fact for fact in self.facts), *(e.gap for e in self.equations))
        stated = filter(None, map(power_test, zeros))
        atoms = walk(*bounds, *self.facts, *(e.value for e in self.equations))
        return tuple(dict.fromkeys([*stated, *(a.poly for a in atoms if a.op == "2**")]))

    def is_power(self, g: Poly) -> bool:
        """Whether `g` is a power of two, if it is positive at all."""
        if len(g) != 1:
            return g in self.powers
        [(m, c)] = g.terms.items()
        is_product = all(atom.op == "2**" or atom.poly in self.powers for atom in m)
        return c > 0 and c.bit_count() == 1 and is_product

    def powers_near(self, *operands: Poly) -> list[Poly]:
        """Powers of two at which the bits of these operands might part."""
        found = [a.poly for a in walk(*operands) if a.op == "2**"]
        for x in operands:
            found += [
                Poly({tuple(a for a in m if self.is_power(a.poly)): c & -c}) for m, c in x.ordered
            ]
            if (high := self.intervals.of(x)[1]) is not None and high >= 0:
                found.append(constant(2 ** high.bit_length()))
        return [g for g in dict.fromkeys([*found, *self.powers]) if g != ONE]

    def refutes(self, x: Poly) -> bool:
        """Whether `x` is seen to be negative somewhere."""
        return not self.intervals.at_least(x, 0) and self.samples.refute(x)

    def rank(self, atom: Atom) -> tuple[Any, ...]:
        """Higher for an atom than for any in its operands or its range."""
        return self.loops.varies(atom), self._level(atom), atom.key

    def _level(self, atom: Atom) -> int:
        if atom not in self._levels:
            inside = atom.args or self.ranges.get(atom, ())
            levels = (self._level(a) + 1 for x in inside if x for a in x.atoms)
            self._levels[atom] = max(levels, default=0)
        return self._levels[atom]


def power_test(x: Poly) -> Poly | None:
    """The `g` of ``g & (g - 1)``, which is 0 just if a positive `g` is a power of two."""
    if x.atom and x.atom.op == "&":
        a, b = first_and_rest(x.atom)
        return a if a - b == ONE else b if b - a == ONE else None
    return None


def scale_between(x: Poly, y: Poly, loops: Loops) -> Poly | None:
    """The factor by which the terms of `y` exceed the matching terms of `x`."""
    ours, theirs = loops.linear(x), loops.linear(y)
    shared = next((m for m in ours if m and m in theirs), None)
    if shared is None:
        return None if loops.moves(x) or not set(x.atoms) & set(y.atoms) else ONE
    return ratio(theirs[shared], ours[shared])


def refinement(coarse: Atom, fine: Atom, loops: Loops) -> dict[str, Poly] | None:
    """A guess at how ``x // d`` is ``(y // a + s) // k``, where `fine` is ``y // a``.

    These are the letters of the rule ``reuse-quotient``, whose condition checks the guess.
    """
    (x, d), (y, a) = coarse.args, fine.args
    g = scale_between(x, y, loops)
    k = None if g is None else ratio(g * d, a)
    if g is None or k is None or k == ONE:
        return None
    s = -split_offset(y - g * x, a)[0]
    return {"x": x, "d": d, "y": y, "a": a, "g": g, "k": k, "s": s}


class _Proof:
    """One search for a proof, with a bounded number of steps."""

    def __init__(self, prover: Prover) -> None:
        self.prover = prover
        self.steps = _STEPS
        self.seen: dict[Poly, bool] = {}

    def shows(self, goal: Poly, used: frozenset[Poly]) -> bool:
        """Whether ``0 <= goal``, without those facts that are already `used`."""
        if goal.is_constant:
            return goal.offset >= 0
        if self.prover.intervals.at_least(goal, 0):
            return True
        if (
            len(goal) == 1
            and (g := power_test(goal) or power_test(-goal))
            and self.prover.is_power(g)
        ):
            return True
        if goal not in self.seen:
            self.seen[goal] = False
            if self.steps > 0 and not self.prover.samples.refute(goal):
                self.steps -= 1
                self.seen[goal] = self.reduces(lowest_terms(goal), used)
        return self.seen[goal]

    def reduces(self, goal: Poly, used: frozenset[Poly]) -> bool:
        intervals = self.prover.intervals
        if intervals.at_least(goal, 0):
            return True
        factor = content(goal - goal.offset)
        if factor != ONE and intervals.at_least(factor, 1):
            rest = divide(goal - goal.offset, factor)[0]
            if self.shows(rest + min(goal.offset, 0), used):
                return True
        v = max(goal.atoms, key=self.prover.rank)
        for coarse, y, k in self.derived_quotients(goal, v, used):
            if self.eliminates(goal, coarse, _quotient_bounds(coarse.poly, y, k), used):
                return True
        if self.eliminates(goal, v, self.definition(v, used), used):
            return True
        for fact in self.prover.facts:
            usable = fact not in used and v in fact.atoms
            if usable and self.eliminates(goal, v, [fact], used | {fact}):
                return True
        return self.holds_in_each_case(goal, v, used)

    def eliminates(self, goal: Poly, v: Atom, known: Iterable[Poly], used: frozenset[Poly]) -> bool:
        """Whether `goal` follows from one of the `known` inequalities in `v`."""
        for inequality in known:
            a, b = goal.coefficient(v), inequality.coefficient(v)
            if not self.shows(b - 1, used):
                a, b = -a, -b
                if not self.shows(b - 1, used):
                    continue
            times, left = divide(a, b)
            if times and self.shows(times, used) and self.shows(goal - times * inequality, used):
                return True
            if left:
                # Scale the goal first. Between integers, 0 <= b*x + b - 1 says no less than 0 <= x.
                if self.prover.intervals.at_least(common := gcd(a, b), 1):
                    a, b = divide(a, common)[0], divide(b, common)[0]
                if all(self.shows(x, used) for x in (a, b - 1, b * goal + b - 1 - a * inequality)):
                    return True
        return False

    def definition(self, v: Atom, used: frozenset[Poly]) -> Iterator[Poly]:
        """Inequalities that hold because of what `v` is."""
        it = v.poly
        stated: list[Poly] = []
        match v.op:
            case "symbol":
                stated = distances(v, self.prover.ranges)
            case "()":
                stated = [it - v.args[0], v.args[0] - it]
            case "min" | "max":
                stated = [x - it if v.op == "min" else it - x for x in v.args]
            case "&" | "|" | "^":
                stated = list(self.bit_bounds(v, used))
            case "truncdiv" if self.shows(v.args[1] - 1, used):
                x, d = v.args
                stated = [x - d * it + d - 1, d * it - x + d - 1]
            case "2**":
                lower = (g for g in self.prover.powers if g != it and g.atom and g.atom.op == "2**")
                stated = [it - v.args[0] - 1]
                for g in lower:
                    gap = v.args[0] - g.atoms[0].args[0]
                    stated += [(it - g) * s for s in (1, -1) if self.shows(gap * s, used)]
            case "//" | "ceildiv" | "/" | "%" if self.shows(v.args[1] - 1, used):
                x, d = v.args
                if v.op == "%":
                    gap = it - x + d * apply("//", x, d)
                    stated = [d - 1 - it, gap, -gap]
                elif v.op == "/":
                    stated = [d * it - x, x - d * it]
                else:
                    stated = _quotient_bounds(it, x if v.op == "//" else x + d - 1, d)
        yield from stated
        low, high = self.prover.intervals.of_atom(v)
        numeric = ([] if low is None else [it - low]) + ([] if high is None else [-it + high])
        yield from (bound for bound in numeric if bound not in stated)

    def bit_bounds(self, v: Atom, used: frozenset[Poly]) -> Iterator[Poly]:
        """An operand that is below a power of two leaves the higher bits of the other alone."""
        it, operands = v.poly, first_and_rest(v)
        unsigned = [self.shows(x, used) for x in operands]
        for (x, y), is_unsigned in zip((operands, operands[::-1]), unsigned[::-1], strict=True):
            if is_unsigned and v.op == "&":
                yield from (it, y - it)
            elif is_unsigned:
                fits = (g for g in self.prover.powers_near(y) if self.shows(g - 1 - y, used))
                for g in itertools.islice(fits, 2):
                    high = (
                        ZERO if all(unsigned) and self.shows(g - 1 - x, used) else apply("//", x, g)
                    )
                    yield from _quotient_bounds(high, it, g)
                yield from (x + y - it, it - x if v.op == "|" else it - x + y)

    def derived_quotients(
        self, goal: Poly, v: Atom, used: frozenset[Poly]
    ) -> Iterator[tuple[Atom, Poly, Poly]]:
        """Each ``(q, y, k)`` with ``q == y // k``, where `y` holds another quotient of the goal."""
        quotients = [a for a in reversed(goal.atoms) if a.op == "//"] if v.op == "//" else []
        for other in quotients:
            for coarse, fine in ((other, v), (v, other)) if other is not v else ():
                found = refinement(coarse, fine, self.prover.loops)
                if found and RULES["reuse-quotient"].allows(found, lambda x: self.shows(x, used)):
                    yield coarse, fine.poly + found["s"], found["k"]

    def holds_in_each_case(self, goal: Poly, v: Atom, used: frozenset[Poly]) -> bool:
        """Whether `goal` holds for each value that `v` picks from, or at both its ends."""
        a = goal.coefficient(v)
        cases = (
            v.args
            if v.op in ("min", "max")
            else v.args[1:]
            if v.op == "if"
            else self.prover.ranges.get(v, (None,))
        )
        if v.op == "symbol" and (a.is_constant or v in a.atoms):
            return False
        return all(x is not None and self.shows(goal + a * (x - v.poly), used) for x in cases)


def _quotient_bounds(q: Poly, x: Poly, d: Poly) -> list[Poly]:
    remainder = x - d * q
    return [remainder, d - 1 - remainder]
