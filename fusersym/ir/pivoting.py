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
    """The sums that ``rules`` name, in which each symbol is a ``u``, a weight or a constant.

    What rounding took off each sum is kept too, unless the totals are ``short``: of 16 bits. So are
    the least and the greatest term of each of the ``signed``, of which only the signs matter.
    """

    dtype: DType
    pivots: Sequence[Pivot]
    weights: Sequence[Symbol]
    constants: Mapping[Symbol, float]
    rules: Mapping[Expr, Factors]
    signed: Collection[Expr]
    is_short: bool
    #: Whether an element counts only if its ``mask`` is not 0. Those that do are ``seen``.
    is_masked: bool

    @cached_property
    def operands(self) -> list[Key]:
        """The ``scale`` of an element is a power of two of its size, whose inverse is normal."""
        keys: list[Key] = []
        for p in self.pivots:
            keys += [("element", p), *[("rate", p)] * bool(p.rate.is_Symbol)]
            keys += [("scale", p), ("inverse", p)] * p.is_scaled
        return keys + [("weight", x) for x in self.weights] + [("mask", None)] * self.is_masked

    @cached_property
    def initial(self) -> dict[Key, float]:
        """The first centre is finite, so that an element of -inf can have a term of 0. With a
        rate that could be 0, no distance may overflow: the operand must have been halved."""
        limits, parts = np.finfo(self.dtype), dict[Key, float]()
        for p in self.pivots:
            lowest = limits.min / 2 if p.rate.is_Symbol else limits.min
            parts |= {("centre", p): 0 if p.centre == "mean" else lowest} if p.centre else {}
            if p.is_scaled:
                parts |= {("scale", p): limits.tiny, ("inverse", p): 1 / limits.tiny}
            parts |= {("share", None): 1} if p.centre == "mean" else {}
            parts |= {("rate", p): 0} if p.rate.is_Symbol else {}
        for g in self.rules:
            is_small = self.is_short or any(p.centre == "mean" and p.u == g for p in self.pivots)
            parts |= {("sum", g): 0} | ({} if is_small else {("lost", g): 0})
            parts |= {("least", g): np.inf, ("most", g): -np.inf} if g in self.signed else {}
            parts |= {("doubt", g): 0} if self.doubted(g) else {}
        return parts | ({("seen", None): 0} if self.is_masked else {})

    def doubted(self, g: Expr) -> Pivot | None:
        """The pivot whose distance from the largest is weighted in this sum, if any.

        An infinite weight at the largest element so far has a term of NaN, but only if no larger
        comes. That is kept apart as the sum's ``doubt``. The infinity is in the sum of the weights.
        """
        is_weighted = g.has(*self.weights, *(p.u for p in self.pivots if not p.centre))
        return next((p for p in self.pivots if is_weighted and p.is_exact and g.has(p.u)), None)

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
        self.sums, self.is_step = sums, is_step
        self.ours = _Side({key: Part("state", k) for k, key in enumerate(sums.initial)})
        self.theirs = _Side({key: Part("taken", k) for k, key in enumerate(sums.initial)})
        if is_step:
            parts: dict[Key, Term] = {key: Part("taken", k) for k, key in enumerate(sums.operands)}
            factors: dict[Expr, Term] = {x: parts["weight", x] for x in sums.weights}
            factors |= {x: self._number(value) for x, value in sums.constants.items()}
            self.theirs = _Side(parts, factors)
        self.new: dict[Key, Term] = {}
        self.registers: dict[Term, None] = {}

    def update(self) -> Update:
        for pivot in self.sums.pivots:
            self._move(pivot)
        for g in self.sums.rules:
            (self._take if self.is_step else self._merge)(g)
        if self.sums.is_masked and self.is_step:
            counts = self._named("counts", holds("not_equal", self.theirs.parts["mask", None], 0))
            self.new["seen", None] = self._number(1)
            self.new = {key: where(counts, x, self.ours.parts[key]) for key, x in self.new.items()}
        elif self.sums.is_masked:
            self.new["seen", None] = _larger(*self._both("seen", None))
        name = "rescaled_sum" if self.is_step else "rescaled_merge"
        return Update(name, tuple(self.new[key] for key in self.sums.initial), (*self.registers,))

    def _move(self, p: Pivot) -> None:
        """A shift that overflows is held finite, since it may meet a sum of 0."""
        x = self.theirs.parts.get(("element" if self.is_step else "centre", p))
        shifts: Sequence[Term | None] = None, x
        if p.centre and x:
            follow = self._near if p.rate else self._largest if p.is_exact else self._mean
            shifts = follow(p, self.ours.parts["centre", p], x)
        if p.is_scaled:
            inverse = self._scale(p)
            shifts = [shift and shift * inverse for shift in shifts]
        for side, shift in zip((self.ours, self.theirs), shifts, strict=True):
            if shift and self.is_step and side is self.theirs:
                side.factors[p.u] = Named("u", shift)
            elif shift:
                held = _larger(shift, self._number(np.finfo(self.sums.dtype).min))
                side.factors[p.shift] = Named("shift", held if p.centre == "largest" else shift)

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
        function = "short_exp" if self.sums.is_short else "exp"
        decay = self._named("decay", Computed(function, (where(moves, -gap, gap),)))
        self.ours.factors[exp(p.shift)] = self._named("ours", where(moves, decay, 1))
        own = exp(p.u if self.is_step else p.shift)
        self.theirs.factors[own] = self._named("theirs", where(moves, 1, decay))
        self.new["centre", p] = where(moves, x, centre)
        return where(moves, -gap, 0), where(moves, 0, gap)

    def _mean(self, p: Pivot, centre: Term, x: Term) -> tuple[Term, Term]:
        """The sum of ``u`` says how far the mean is from the centre, and each move makes up for
        that. So a step needs no division: a ``share`` within a factor of two of ``1/n`` will do."""

        def excess(side: _Side) -> Term:
            total = side.parts["sum", p.u]
            return total * side.parts["scale", p] if p.is_scaled else total

        count, share = self.ours.parts["sum", S.One], self.ours.parts["share", None]
        if self.is_step:
            change = (x - centre + excess(self.ours)) * share
            self.new["share", None] = share * (self._number(1.5) - (count + 1) * share)
        else:
            others = self.theirs.parts["sum", S.One]
            whole = self._named("count", _larger(count + others, self._number(1)))
            change = (x - centre) * _divided(others, whole)
            change += _divided(excess(self.ours) + excess(self.theirs), whole)
            self.new["share", None] = Computed("smaller", self._both("share", None))
        new = self.new["centre", p] = self._named("centre", centre + change)
        return centre - new, x - new

    def _scale(self, p: Pivot) -> Term:
        """It is that of the largest element. Deviations from a mean are no smaller than the
        spacing of such floats, so their powers are in range too."""
        self.new["scale", p] = _larger(*self._both("scale", p))
        inverse = self._named("inverse", Computed("smaller", self._both("inverse", p)))
        for side in self.ours, self.theirs:
            side.factors[p.ratio] = Named("ratio", side.parts["scale", p] * inverse)
        self.new["inverse", p] = inverse
        return inverse

    def _take(self, g: Expr) -> None:
        term = self._named("term", self._product(self.theirs, g))
        if p := self.sums.doubted(g):
            is_largest = holds("equal", self.theirs.factors[p.u], 0)
            self.new["doubt", g] = self._doubt(self.ours, g, p) + where(is_largest, term, 0)
            term = self._named("term", where(is_largest, 0, term))
        if g in self.sums.signed:
            self._widen(g, term, term)
        old = self._named("old", self._kept(self.ours, "sum", g))
        gain = self._named("gain", reduce(operator.add, self._crossed(self.ours, g), term))
        if ("lost", g) not in self.ours.parts:
            self.new["sum", g] = old + gain
            return
        gain = self._named("gain", self._kept(self.ours, "lost", g) + gain)
        rounded = self.new["sum", g] = self._named("rounded", old + gain)
        lost = self._named("lost", gain - (rounded - old))
        # Some sums are NaN if an element is infinite. The others must stay infinite.
        bounded = {
            *self.sums.constants,
            *(p.u for p in self.sums.pivots if p.rate or p.centre == "mean"),
        }
        is_finite = g.free_symbols <= bounded
        self.new["lost", g] = lost if is_finite else where(holds("isfinite", lost), lost, 0)

    def _merge(self, g: Expr) -> None:
        if p := self.sums.doubted(g):
            self.new["doubt", g] = self._doubt(self.ours, g, p) + self._doubt(self.theirs, g, p)
        if g in self.sums.signed:
            self._widen(g, self.theirs.parts["least", g], self.theirs.parts["most", g])
        for part in (x for x in ("sum", "lost") if (x, g) in self.ours.parts):
            ours, theirs = (
                reduce(operator.add, self._crossed(x, g) * (part == "sum"), self._kept(x, part, g))
                for x in (self.ours, self.theirs)
            )
            self.new[part, g] = ours + theirs

    def _doubt(self, side: _Side, g: Expr, p: Pivot) -> Term:
        return where(holds("equal", side.factors[p.shift], 0), side.parts["doubt", g], 0)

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
        """Factors come in an order that keeps it in range. A shift of 0 adds nothing to a sum,
        even from one that is infinite."""
        constants, ratios = self.sums.constants, {p.ratio for p in self.sums.pivots}

        def rank(factor: Expr) -> tuple[bool, ...]:
            is_exponential, base = isinstance(factor, exp), factor.as_base_exp()[0]
            return base not in constants, is_exponential == (first is None), base not in ratios

        factors = [] if first is None else [first]
        for factor in sorted((x for x in Mul.make_args(formula) if x != 1), key=rank):
            x, n = factor.args if factor.is_Pow else (factor, 1)
            factors += [self._number(x) if x.is_number else side.factors[x]] * int(n)
        product = reduce(operator.mul, factors) if factors else self._number(1)
        for p in (p for p in self.sums.pivots if p.is_exact and formula.has(p.shift)):
            product = where(holds("equal", side.factors[p.shift], 0), 0, product)
        return product

    def _both(self, part: str, of: Hashable) -> tuple[Term, Term]:
        return self.ours.parts[part, of], self.theirs.parts[part, of]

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
