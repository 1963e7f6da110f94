"""The algebra of sums that are kept about moving pivots.

A sum of ``G(u)`` is kept, where ``u`` measures each element from a pivot. When the pivot moves,
every ``u`` becomes ``ratio*u + shift``. If ``G(ratio*u + shift)`` is a sum of products of some
``G'(u)`` and some ``H(ratio, shift)``, the new sum follows from the old ones, with no second look
at the elements. Products of powers and exponentials are the functions for which that is so.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from sympy import Add, Dummy, Expr, S, Symbol, expand

Centre = Literal["largest", "mean"]
#: The ``H`` of each ``G`` in a sum of products ``G*H``.
Factors = Mapping[Expr, Expr]


@dataclass(frozen=True, eq=False)
class Pivot:
    """Measures an operand ``x`` as ``u = rate * (x - centre) / scale``, or with some of the three.

    The centre follows the largest or the mean of the elements so far, and the scale their
    largest size. With a ``rate``, a number or a symbol that is not negative, every sum has
    the factor ``exp(u)``.
    """

    u: Symbol
    centre: Centre | None
    is_scaled: bool = False
    rate: Expr = S.Zero

    @cached_property
    def ratio(self) -> Expr:
        return Dummy(f"ratio{self.u.name[1:]}") if self.is_scaled else S.One

    @cached_property
    def shift(self) -> Expr:
        return Dummy(f"shift{self.u.name[1:]}") if self.centre else S.Zero

    @property
    def moved(self) -> Expr:
        return self.ratio * self.u + self.shift

    @property
    def is_exact(self) -> bool:
        """Whether its centre is the very largest element, so that no ``u`` is positive."""
        return self.centre == "largest" and self.rate == 0


@dataclass(frozen=True)
class Separation:
    """A sum of ``summand``, or the part of it for one fold, and the same as products."""

    name: str
    summand: Expr
    factors: Factors


@dataclass(frozen=True, eq=False)
class Derivation:
    """What a fold is for, what its letters mean, and each ``u`` and each sum after a move."""

    sums: Sequence[Separation]
    #: The sums have only the elements at which this holds.
    mask: Symbol | None
    meanings: Mapping[Symbol, Expr | str]
    moves: Mapping[Symbol, Expr]
    rescaling: Mapping[Expr, Factors]


def separated(formula: Expr, varying: Collection[Symbol]) -> dict[Expr, Expr]:
    """The formula as products, in which only ``G`` has the symbols that vary."""
    factors: dict[Expr, Expr] = {}
    for term in Add.make_args(expand(formula, power_base=False, log=False, basic=False)):
        h, g = term.as_independent(*varying, as_Add=False)
        factors[g] = factors.get(g, S.Zero) + h
    return factors


def rescaling(
    wanted: Iterable[Expr], pivots: Sequence[Pivot], weights: Collection[Symbol]
) -> dict[Expr, Factors]:
    """Each sum after a move, in terms of those before it. It takes in all that the wanted need."""
    moved = {pivot.u: pivot.moved for pivot in pivots}
    rules: dict[Expr, Factors] = {}
    pending = list(wanted)
    for g in pending:
        if g not in rules:
            rules[g] = separated(g.xreplace(moved), [*moved, *weights])
            pending += rules[g]
    return rules
