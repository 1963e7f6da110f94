"""The whole simplification: to the normal form, to its cheapest equal, and back to SymPy."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import sympy

from fusersym.symbolic.bridge import expand, read, write, write_condition
from fusersym.symbolic.conditions import Condition, all_of, conjuncts
from fusersym.symbolic.functions import Expr
from fusersym.symbolic.partial import defined, need
from fusersym.symbolic.simplifier.cost import Cost, cost
from fusersym.symbolic.simplifier.equations import restore
from fusersym.symbolic.simplifier.matching import Effort
from fusersym.symbolic.simplifier.normal import Normaliser
from fusersym.symbolic.simplifier.search import Path, cheapest
from fusersym.symbolic.terms import (
    BITWISE,
    FALSE,
    RELATIONS,
    REMAINDERS,
    TRUE,
    Poly,
    apply,
    negation,
    operands_of,
    rewrite,
    walk,
)
from fusersym.symbolic.text.spelling import Spelling

_LONGEST = 1500
"""A result may be this long, or as long as the formula it came from. See `Poly.size`."""
_MOST_REMAINDERS = 100
"""With more than these, expanding them all and folding them back would take too long."""
_MOST_IDLE = 8
"""After so many passes that gain nothing, the simplifier stops and keeps the last gain."""


_DIGITAL = frozenset({*BITWISE, "2**", "truncdiv", "truncmod"})


def _is_digital(x: Poly) -> bool:
    """Whether it has operations that only a thorough pass takes apart, and is short enough."""
    return x.size <= _LONGEST and any(atom.op in _DIGITAL for atom in walk(x))


def _is_guarded(x: Poly) -> bool:
    """Whether some part of it needs a value only where a test allows."""
    return any(atom.op in ("if", "and", "or") for atom in walk(x))


class Round(NamedTuple):
    """One pass over a formula."""

    before: Expr | Condition
    normaliser: Normaliser
    path: Path
    after: Expr | Condition
    gains: bool = False


class Simplifier:
    """Simplifies SymPy formulas under what one normaliser knows, and remembers the results."""

    def __init__(
        self, normaliser: Normaliser, with_fewer_facts: Callable[[], Iterable[Normaliser]] = tuple
    ) -> None:
        self.normaliser, self._with_fewer_facts = normaliser, with_fewer_facts
        self.prover = normaliser.prover
        self._paths: dict[tuple[Poly, int], Path] = {}
        self._presented: dict[tuple[Poly, bool], Expr | Condition] = {}
        self._verdicts: dict[Condition, bool] = {}
        self._results: dict[Expr | Condition, Expr | Condition] = {}

    @property
    def queries(self) -> int:
        """How many answers are remembered."""
        return len(self._results) + len(self._verdicts)

    def simplify(self, formula: Expr | Condition) -> Expr | Condition:
        if formula not in self._results:
            rounds = self.rounds(formula)
            self._results[formula] = rounds[-1].after if rounds else formula
        return self._results[formula]

    def expanded(self, formula: Expr | Condition) -> Poly:
        return expand(read(formula), self.prover.loops.variables)

    def proves(self, condition: Condition) -> bool:
        if condition not in self._verdicts:
            x = self.expanded(condition)
            self._verdicts[condition] = self.normaliser.normal(x) == TRUE or all(
                map(self._proves_otherwise, operands_of(x, "and"))
            )
        return self._verdicts[condition]

    def _proves_otherwise(self, claim: Poly) -> bool:
        """A normal form can hide a proof, and so can a fact, by changing that form.

        So a claim that holds at every sample is tried in other forms, and with fewer facts.
        """
        if (x := self.normaliser.normal(claim)).is_constant or self.prover.samples.refute(x - 1):
            return x == TRUE
        if claim.size > _LONGEST:
            return False
        for normaliser in itertools.chain([self.normaliser], self._with_fewer_facts()):
            cautious, thorough = map(normaliser.with_effort, (Effort.CAUTIOUS, Effort.THOROUGH))
            bold = thorough if _is_digital(claim) else normaliser
            if TRUE in (bold.normal(claim), bold.normal(cautious.normal(claim))):
                return True
        return False

    def cost(self, formula: Expr | Condition) -> Cost:
        return cost(read(formula), self.prover)

    def rounds(self, formula: Expr | Condition) -> list[Round]:
        """The passes up to a formula that a further one does not improve.

        That is why simplifying twice changes nothing. Formulas of equal cost may lead round in a
        circle, and then the same one is chosen wherever the circle was entered. Or they may lead on
        for ever, and then the first of them is chosen.
        """
        rounds: list[Round] = []
        visited, gaining = [formula], 0
        for latest in self._passes(formula):
            if latest.after in visited:
                circle = visited[visited.index(latest.after) :]
                return rounds[: visited.index(min(circle, key=lambda x: read(x).key))]
            rounds.append(latest)
            visited.append(latest.after)
            if latest.gains:
                gaining = len(rounds)
            elif len(rounds) > gaining + _MOST_IDLE:
                return rounds[:gaining]
        return rounds

    def _passes(self, formula: Expr | Condition) -> Iterator[Round]:
        """Passes for as long as they cost no more."""
        while True:
            found = self._without_proved(formula) or self._best_pass(formula)
            if found is None:
                return
            yield found
            formula = found.after

    def _without_proved(self, formula: Expr | Condition) -> Round | None:
        """Drop the parts of a condition that are true, though their normal form hides it."""
        if isinstance(formula, sympy.Expr):
            return None
        parts = {part: self.expanded(part) for part in conjuncts(formula)}
        kept = [
            part
            for part, x in parts.items()
            if self.normaliser.normal(x) == TRUE or not self.proves(part)
        ]
        if len(kept) == len(parts):
            return None
        rest = read(after := all_of(*kept))
        return Round(formula, self.normaliser, Path(rest, (("always", rest),)), after, gains=True)

    def _best_pass(self, formula: Expr | Condition) -> Round | None:
        """Expanding every remainder can lead where the search finds no way back. Then a cautious
        pass still makes the plain simplifications. A thorough one is kept only if it is cheaper.
        """
        bold = sum(atom.op in REMAINDERS for atom in walk(read(formula))) <= _MOST_REMAINDERS
        found = self._pass(formula, Effort.BOLD) if bold else None
        found = found or self._pass(formula, Effort.CAUTIOUS)
        best = found.after if found else formula
        other = bold and _is_digital(read(best)) and self._pass(formula, Effort.THOROUGH)
        return other if other and self.cost(other.after) < self.cost(best) else found

    def _pass(self, formula: Expr | Condition, effort: Effort) -> Round | None:
        normaliser = self.normaliser.with_effort(effort)
        longest = max(_LONGEST, read(formula).size)
        key = (normaliser.normal(self.expanded(formula)), longest)
        if key not in self._paths:
            self._paths[key] = cheapest(key[0], self.normaliser, longest)
        path = self._paths[key]
        if path.formula.size > 4 * longest:
            return None
        if _is_guarded(read(formula)) and any(need(atom) == FALSE for atom in walk(path.formula)):
            return None  # A divisor is 0 throughout one branch, which cannot be written.
        after = self.present(path.formula, isinstance(formula, sympy.Expr))
        if read(after) == read(formula):
            return Round(formula, normaliser, path, formula)
        if not self._keeps_value(read(formula), read(after)):
            return None
        old, new = self.cost(formula), self.cost(after)
        return Round(formula, normaliser, path, after, new < old) if new <= old else None

    def _keeps_value(self, before: Poly, after: Poly) -> bool:
        """Whether no division has left the test that kept its divisor from 0."""
        if not _is_guarded(before) or self.normaliser.is_safe(after):
            return True
        had, has = (expand(defined(x, self.normaliser.holds)) for x in (before, after))
        return has in (had, TRUE) or self.normaliser.normal(apply("or", negation(had), has)) == TRUE

    def present(self, x: Poly, numeric: bool) -> Expr | Condition:
        """`x` as a user should see it."""
        if (x, numeric) not in self._presented:
            self._presented[x, numeric] = self._present(x, numeric)
        return self._presented[x, numeric]

    def _present(self, x: Poly, numeric: bool) -> Expr | Condition:
        loops = self.prover.loops
        x = restore(x, self.prover.equations)
        if not numeric or _is_guarded(x):
            x = rewrite(x, lambda atom: apply(*loops.sides(atom)) if atom.op in RELATIONS else None)
        x = Spelling([x], loops).factored(x)
        return write(x) if numeric else write_condition(x)
