"""One term of a summand, and what follows from its form."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

import numpy as np
from sympy import Expr, Mul, Symbol, denom, exp

from fusersym.autoschedule.cutting.one_pass.letters import Deviation, Letters


@dataclass(frozen=True)
class Product:
    """A row's ``coefficient``, times ``powers`` of elements and of deviations, times
    ``exp(rate * deviation)`` for each of ``rates``. It counts only where any ``mask`` holds."""

    letters: Letters
    coefficient: Expr
    powers: Mapping[Symbol, int]
    rates: Mapping[Symbol, Expr]
    mask: Symbol | None

    @property
    def formula(self) -> Expr:
        powers = (x**n for x, n in self.powers.items())
        return Mul(self.coefficient, *powers, *(exp(k * x) for x, k in self.rates.items()))

    @cached_property
    def deviations(self) -> dict[Symbol, Deviation]:
        known = self.letters.deviations
        return {x: known[x] for x in (*self.rates, *self.powers) if x in known}

    @cached_property
    def decaying(self) -> dict[Symbol, Expr]:
        """The rate of each of its powers whose elements are in an exponential too."""
        sources = {x: (d.source, d.sign, d.kind) for x, d in self.deviations.items()}
        rates = {sources[x]: rate for x, rate in self.rates.items()}
        return {x: rates[sources[x]] for x in self.powers if sources.get(x) in rates}

    @cached_property
    def factor(self) -> Expr:
        """What is left of the coefficient when each of those has taken its rate."""
        return self.coefficient / Mul(*(k ** self.powers[x] for x, k in self.decaying.items()))

    @cached_property
    def factors(self) -> list[Expr]:
        """That, and those in its deviations, each as often as it has them."""
        own = ([d.factor] * self.powers.get(x, 0) for x, d in self.deviations.items())
        return [self.factor, *chain(*own)]

    @property
    def is_finite(self) -> bool:
        return all(x.is_finite for x in self.factors)

    @property
    def is_even(self) -> bool:
        return all(n % 2 == 0 for n in self.powers.values())

    @property
    def centres(self) -> set[str]:
        """The statistics about which it has powers."""
        return {d.kind for x, d in self.deviations.items() if x in self.powers and d.kind}

    @cached_property
    def unbounded(self) -> int:
        """How many of its factors can have any size, as no pivot scales them."""

        def is_bounded(x: Symbol) -> bool:
            if x in self.deviations:
                return x in self.decaying or self.deviations[x].factor != 1
            return getattr(self.letters.operands[x], "dtype", None) == np.bool_

        return sum(n for x, n in self.powers.items() if not is_bounded(x))

    @property
    def may_overflow(self) -> bool:
        """Whether its sum may yet be made much smaller, by a move or by the row's factor."""
        late = (x for x in self.factors if x.has(*self.letters.late))
        shrinks = self.rates or any(not x.is_finite or denom(x) != 1 for x in late)
        return bool(self.unbounded and shrinks) and "mean" not in self.centres

    @property
    def family(self) -> object:
        """Equal for the products that one fold takes."""
        decays = frozenset(
            (self.deviations[x].source, self.deviations[x].sign, k) for x, k in self.rates.items()
        )
        means = [d for d in self.deviations.values() if d.kind == "mean"]
        return self.mask, decays, bool(means), any(d.factor != 1 for d in means)
