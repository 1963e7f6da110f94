"""The whole simplification: to the normal form, to its cheapest equal, and back to SymPy."""

from collections.abc import Iterator
from typing import NamedTuple

import sympy

from fusersym.symbolic.bridge import expand, read, write, write_condition
from fusersym.symbolic.conditions import Condition
from fusersym.symbolic.functions import Expr
from fusersym.symbolic.simplifier.cost import Cost, cost
from fusersym.symbolic.simplifier.equations import restore
from fusersym.symbolic.simplifier.normal import Normaliser
from fusersym.symbolic.simplifier.search import Path, cheapest
from fusersym.symbolic.terms import RELATIONS, TRUE, Poly, apply, transform, walk
from fusersym.symbolic.text.spelling import Spelling

_LONGEST = 1500
"""A result may be this long, or as long as the formula it came from. See `Poly.size`."""
_MOST_REMAINDERS = 100
"""With more than these, expanding them all and folding them back would take too long."""
_MOST_IDLE = 8
"""After so many passes that gain nothing, the simplifier stops and keeps the last gain."""


class Round(NamedTuple):
    """One pass over a formula."""

    before: Expr | Condition
    normaliser: Normaliser
    path: Path
    after: Expr | Condition
    gains: bool = False


class Simplifier:
    """Simplifies SymPy formulas under what one normaliser knows, and remembers the results."""

    def __init__(self, normaliser: Normaliser) -> None:
        self.normaliser = normaliser
        self.prover = normaliser.prover
        self._cautious = Normaliser(self.prover, normaliser.known, cautious=True)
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
            self._verdicts[condition] = self.normaliser.normal(self.expanded(condition)) == TRUE
        return self._verdicts[condition]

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
        """Passes for as long as they cost no more.

        Expanding every remainder can lead where the search finds no way back. Then a cautious
        pass still makes the plain simplifications.
        """
        while True:
            bold = sum(atom.op == "%" for atom in walk(read(formula))) <= _MOST_REMAINDERS
            found = self._pass(formula, self.normaliser) if bold else None
            found = found or self._pass(formula, self._cautious)
            if found is None:
                return
            yield found
            formula = found.after

    def _pass(self, formula: Expr | Condition, normaliser: Normaliser) -> Round | None:
        longest = max(_LONGEST, read(formula).size)
        key = (normaliser.normal(self.expanded(formula)), longest)
        if key not in self._paths:
            self._paths[key] = cheapest(key[0], self.prover, longest)
        path = self._paths[key]
        if path.formula.size > 4 * longest:
            return None
        after = self.present(path.formula, isinstance(formula, sympy.Expr))
        if read(after) == read(formula):
            return Round(formula, normaliser, path, formula)
        old, new = self.cost(formula), self.cost(after)
        return Round(formula, normaliser, path, after, new < old) if new <= old else None

    def present(self, x: Poly, numeric: bool) -> Expr | Condition:
        """`x` as a user should see it."""
        if (x, numeric) not in self._presented:
            self._presented[x, numeric] = self._present(x, numeric)
        return self._presented[x, numeric]

    def _present(self, x: Poly, numeric: bool) -> Expr | Condition:
        loops = self.prover.loops
        x = restore(x, self.prover.equations)
        if not numeric:
            comparisons = [atom for atom in walk(x) if atom.op in RELATIONS]
            x = transform(x, {atom: apply(*loops.sides(atom)) for atom in comparisons})
        x = Spelling([x], loops).factored(x)
        return write(x) if numeric else write_condition(x)
