"""The fold that keeps sums about moving pivots, and rescales them by the rules that SymPy gave.

A step is a merge with a state that has seen one element. So both find the new pivots, and what
that does to each side: ours, which is the state, and theirs, which is taken in.
"""

import operator
from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, reduce

import numpy as np
from sympy import Expr, Mul, S, Symbol, exp

from fusersym.ir.dtypes import DType
from fusersym.ir.folds import Fold
from fusersym.ir.separation import Factors, Pivot
from fusersym.ir.terms import Computed, Constant, Named, Part, Term, Update, holds, where

#: A part of the state: what it holds, and of which pivot or sum.
Key = tuple[str, Hashable]


@dataclass(frozen=True)
class Pivoting:
    """The sums that ``rules`` name. The operands are an ``x`` for each pivot, each rate that is
    a symbol, and the ``weights``. The other symbols are ``constants``.

    If ``is_compensated``, what rounding took off each sum is kept too. So are the least and the
    greatest term of each of the ``signed``, of which only the signs have a meaning.
    """

    dtype: DType
    pivots: Sequence[Pivot]
    weights: Sequence[Symbol]
    constants: Mapping[Symbol, float]
    rules: Mapping[Expr, Factors]
    signed: Collection[Expr]
    is_compensated: bool

    @cached_property
    def operands(self) -> list[Symbol]:
        rates = (p.rate for p in self.pivots if p.rate.is_Symbol)
        return [*(p.u for p in self.pivots), *rates, *self.weights]

    @cached_property
    def initial(self) -> dict[Key, float]:
        """The first centre is finite, so that an element of -inf can have a term of 0. With a
        rate that could be 0, no distance may overflow: the operand must have been halved."""
        limits, parts = np.finfo(self.dtype), dict[Key, float]()
        for p in self.pivots:
            lowest = limits.min / 2 if p.rate.is_Symbol else limits.min
            parts |= {("centre", p): 0 if p.centre == "mean" else lowest} if p.centre else {}
            parts |= {("scale", p): limits.tiny} if p.is_scaled else {}
            parts |= {("rate", p): 0} if p.rate.is_Symbol else {}
        for g in self.rules:
            parts |= {("sum", g): 0} | ({("lost", g): 0} if self.is_compensated else {})
            parts |= {("least", g): np.inf, ("most", g): -np.inf} if g in self.signed else {}
        return parts

    @property
    def fold(self) -> Fold:
        initial = tuple(map(self.dtype.type, self.initial.values()))
        step, merge = (_Move(self, is_step).update() for is_step in (True, False))
        return Fold(initial, step, merge, (self.dtype,) * len(self.operands))


@dataclass
class _Side:
    """The parts of a state, and the value of each factor in the rules when its pivots move."""

    parts: dict[Key, Term]
    factors: dict[Expr, Term] = field(default_factory=dict)


class _Move:
    """In a step, their factors are those of the element's own terms."""

    def __init__(self, sums: Pivoting, is_step: bool) -> None:
        self.sums, self.is_step, self.limits = sums, is_step, np.finfo(sums.dtype)
        self.ours = _Side({key: Part("state", k) for k, key in enumerate(sums.initial)})
        self.theirs = _Side({key: Part("taken", k) for k, key in enumerate(sums.initial)})
        if is_step:
            given: dict[Expr, Term] = {x: Part("taken", k) for k, x in enumerate(sums.operands)}
            parts: dict[Key, Term] = {("centre", p): given[p.u] for p in sums.pivots}
            parts |= {("rate", p): given[p.rate] for p in sums.pivots if p.rate.is_Symbol}
            given |= {x: self._number(value) for x, value in sums.constants.items()}
            self.theirs = _Side(parts, given)
        self.new: dict[Key, Term] = {}
        self.registers: dict[Term, None] = {}

    def update(self) -> Update:
        for pivot in self.sums.pivots:
            self._move(pivot)
        for g in self.sums.rules:
            (self._take if self.is_step else self._merge)(g)
        name = "rescaled_sum" if self.is_step else "rescaled_merge"
        return Update(name, tuple(self.new[key] for key in self.sums.initial), (*self.registers,))

    def _move(self, p: Pivot) -> None:
        """A shift that overflows is held finite, since it may meet a sum of 0."""
        if p.centre:
            follow = (
                self._mean if p.centre == "mean" else self._largest if p.is_exact else self._near
            )
            shifts = list(follow(p, *self._both("centre", p)))
        else:
            shifts = [self._number(0), self.theirs.factors.get(p.u, self._number(0))]
        if p.is_scaled:
            shifts = self._scale(p, *shifts)
        for side, shift in zip((self.ours, self.theirs), shifts, strict=True):
            if self.is_step and side is self.theirs:
                side.factors[p.u] = Named("u", shift)
            elif p.centre == "largest":
                side.factors[p.shift] = Named(
                    "shift", _larger(shift, self._number(self.limits.min))
                )
            elif p.centre:
                side.factors[p.shift] = Named("shift", shift)

    def _largest(self, p: Pivot, centre: Term, x: Term) -> tuple[Term, Term]:
        new = self.new["centre", p] = self._named("centre", _larger(centre, x))
        return centre - new, x - new

    def _near(self, p: Pivot, centre: Term, x: Term) -> tuple[Term, Term]:
        """The centre moves only to a term that would be above e. So each move shrinks the old
        sums, and the errors in them, by that much."""
        gap = x - centre
        if p.rate.is_Symbol:
            ours, theirs = self._both("rate", p)
            rate = self.new["rate", p] = theirs if self.is_step else _larger(ours, theirs)
            gap *= rate
        elif p.rate != 1:
            gap *= self._number(p.rate)
        gap = self._named("gap", gap)
        moves = self._named("moves", holds("greater", gap, 1))
        decay = self._named("decay", Computed("exp", (where(moves, -gap, gap),)))
        self.ours.factors[exp(p.shift)] = self._named("ours", where(moves, decay, 1))
        own = exp(p.u if self.is_step else p.shift)
        self.theirs.factors[own] = self._named("theirs", where(moves, 1, decay))
        self.new["centre", p] = where(moves, x, centre)
        return where(moves, -gap, 0), where(moves, 0, gap)

    def _mean(self, p: Pivot, centre: Term, x: Term) -> tuple[Term, Term]:
        """The sum of ``u`` says how far the mean is from the centre, which so cannot drift."""

        def excess(side: _Side) -> Term:
            total = side.parts["sum", p.u]
            return total * side.parts["scale", p] if p.is_scaled else total

        def shift(side: _Side, old: Term) -> Term:
            return where(holds("equal", side.parts["sum", S.One], 0), 0, old - new)

        count = self.ours.parts["sum", S.One]
        if self.is_step:
            change = (x - centre + excess(self.ours)) * self._inverse(count + 1)
        else:
            others = self.theirs.parts["sum", S.One]
            whole = _larger(count + others, self._number(1))
            change = (x - centre) * _divided(others, whole)
            change += _divided(excess(self.ours) + excess(self.theirs), whole)
        new = self.new["centre", p] = self._named("centre", centre + change)
        return shift(self.ours, centre), x - new if self.is_step else shift(self.theirs, x)

    def _scale(self, p: Pivot, ours: Term, theirs: Term) -> list[Term]:
        """The scale at least doubles when it moves, and its inverse is a normal number."""
        scale, other = self.ours.parts["scale", p], self.theirs.parts.get(("scale", p))
        ours, theirs = Named("shift", ours), Named("shift", theirs)
        sizes = [abs(ours), abs(theirs)] if p.centre else [abs(theirs)] * self.is_step
        reach = self._named("reach", reduce(_larger, sizes + ([other] if other else [])))
        grows = self._named("grows", holds("greater", reach, scale + scale))
        held = Computed("fmin", (reach, self._number(1 / self.limits.tiny)))
        new = self.new["scale", p] = self._named("scale", where(grows, held, scale))
        inverse = self._inverse(new)
        self.ours.factors[p.ratio] = self._named("ratio", where(grows, scale * inverse, 1))
        if other:
            self.theirs.factors[p.ratio] = self._named("ratio", _divided(other, new))
        return [ours * inverse, theirs * inverse]

    def _take(self, g: Expr) -> None:
        term = self._named("term", self._product(self.theirs, g))
        if g in self.sums.signed:
            self._widen(g, term, term)
        old = self._named("old", self._kept(self.ours, "sum", g))
        gain = self._named("gain", reduce(operator.add, self._crossed(self.ours, g), term))
        if not self.sums.is_compensated:
            self.new["sum", g] = old + gain
            return
        gain = self._named("gain", self._kept(self.ours, "lost", g) + gain)
        rounded = self.new["sum", g] = self._named("rounded", old + gain)
        lost = self._named("lost", gain - (rounded - old))
        is_bounded = all(
            x == 1 or isinstance(x, exp) or x in self.sums.constants for x in Mul.make_args(g)
        )
        self.new["lost", g] = lost if is_bounded else where(holds("isfinite", lost), lost, 0)

    def _merge(self, g: Expr) -> None:
        if g in self.sums.signed:
            self._widen(g, self.theirs.parts["least", g], self.theirs.parts["most", g])
        for part in ("sum", "lost")[: 1 + self.sums.is_compensated]:
            ours, theirs = (
                reduce(operator.add, self._crossed(x, g) * (part == "sum"), self._kept(x, part, g))
                for x in (self.ours, self.theirs)
            )
            self.new[part, g] = ours + theirs

    def _widen(self, g: Expr, least: Term, most: Term) -> None:
        self.new["least", g] = Computed("smaller", (self.ours.parts["least", g], least))
        self.new["most", g] = _larger(self.ours.parts["most", g], most)

    def _kept(self, side: _Side, part: str, g: Expr) -> Term:
        """What a sum has of itself after the move."""
        return self._product(side, self.sums.rules[g][g], side.parts[part, g])

    def _crossed(self, side: _Side, g: Expr) -> list[Term]:
        """What it gains from the others."""
        rule = self.sums.rules[g].items()
        return [self._product(side, h, side.parts["sum", of]) for of, h in rule if of != g]

    def _product(self, side: _Side, formula: Expr, first: Term | None = None) -> Term:
        """The factors that shrink come first. Beside an infinity, a distance of 0 from the
        largest so far gives 0: that infinity is in another sum, and counts if the centre moves."""
        constants, ratios = self.sums.constants, {p.ratio for p in self.sums.pivots}
        factors = [] if first is None else [first]
        powers = [
            (x, 1) if isinstance(x, exp) else x.as_base_exp()
            for x in Mul.make_args(formula)
            if x != 1
        ]
        for x, n in sorted(
            powers,
            key=lambda x: (
                x[0] not in constants,
                isinstance(x[0], exp) == (first is None),
                x[0] not in ratios,
            ),
        ):
            factors += [self._number(x) if x.is_number else side.factors[x]] * int(n)
        product = reduce(operator.mul, factors) if factors else self._number(1)
        letters = {x for x, _ in powers if x.is_Symbol and x not in constants}
        for p in self.sums.pivots:
            for x in letters & {p.u, p.shift} if p.is_exact and letters != {p.u} else ():
                product = where(holds("equal", side.factors[x], 0), 0, product)
        return product

    def _both(self, part: str, of: Hashable) -> tuple[Term, Term]:
        return self.ours.parts[part, of], self.theirs.parts[part, of]

    def _inverse(self, x: Term) -> Term:
        divide = "quotient" if self.sums.dtype.itemsize == 4 else "divide"
        return self._named("inverse", Computed(divide, (1, x)))

    def _named(self, name: str, term: Term) -> Term:
        if isinstance(term, Computed):
            self.registers[term := Named(name, term)] = None
        return term

    def _number(self, value: float | Expr) -> Term:
        return Constant(self.sums.dtype.type(float(value)).tobytes(), self.sums.dtype)


def _larger(a: Term, b: Term) -> Term:
    return Computed("larger", (a, b))


def _divided(a: Term, b: Term) -> Term:
    return Computed("divide", (a, b))
