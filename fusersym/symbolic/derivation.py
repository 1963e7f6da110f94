"""A simplification, shown step by step."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import sympy

from fusersym.symbolic.bridge import read, write_condition
from fusersym.symbolic.conditions import Condition
from fusersym.symbolic.functions import Expr
from fusersym.symbolic.simplifier.context import Context
from fusersym.symbolic.simplifier.equations import restore
from fusersym.symbolic.simplifier.missing import MissingFact, missing_facts
from fusersym.symbolic.simplifier.passes import Round, Simplifier
from fusersym.symbolic.simplifier.problem import pose
from fusersym.symbolic.simplifier.rules import Rewrite
from fusersym.symbolic.styles import written
from fusersym.symbolic.terms import Atom, Poly, transform, walk

_READABLE = 150
"""A formula that is longer is shown with named subexpressions. See `Poly.size`."""


@dataclass(frozen=True, slots=True)
class DerivationStep:
    """One rewrite. `before` and `after` are the whole formula."""

    rule: str
    """The name of a rule, or ``collect-terms``, ``use-fact`` or ``use-other-conditions``."""
    before: Expr | Condition
    after: Expr | Condition
    facts: tuple[Condition, ...] = ()
    """What allowed the step: the rule's condition, as it was proved here, and equations used."""
    statement: str = ""
    """The rule, as it is stated and proved."""


@dataclass(frozen=True, repr=False)
class Derivation:
    """How `formula` became `result`. Each step begins where the last one ended."""

    formula: Expr | Condition
    steps: tuple[DerivationStep, ...]
    result: Expr | Condition
    context: Context = field(compare=False)

    @functools.cached_property
    def missing(self) -> tuple[MissingFact, ...]:
        """Facts that are not known, each of which would give a cheaper result."""
        return missing_facts(self.formula, self.context)

    def __repr__(self) -> str:
        return self.text()

    def text(self, style: str = "python") -> str:
        """The steps, and then the missing facts, with formulas in `style`."""

        def show(x: Expr | Condition) -> str:
            long = read(x).size > _READABLE
            return written(x, self.context, style, named=long)

        lines = [f"  {show(self.formula)}"]
        for step in self.steps:
            since = f", since {' and '.join(map(show, step.facts))}" if step.facts else ""
            lines += [f"      by {step.rule}{since}", f"= {show(step.after)}"]
        lines += [f"needs {show(m.fact)} to become {show(m.result)}" for m in self.missing]
        return "\n".join(lines)


def derive(
    expr: Any, ranges: Mapping[Any, Any] | None = None, facts: Iterable[Any] = ()
) -> Derivation:
    """`simplify`, with its working."""
    return derivation_of(*pose(expr, ranges, facts))


def derivation_of(start: Expr | Condition, context: Context) -> Derivation:
    """`Context.simplify`, with its working."""
    simplifier = context.simplifier
    steps: list[DerivationStep] = []
    visited = [start]
    for one_round in simplifier.rounds(start):
        for name, rewrite, used, x in _rewrites(one_round, simplifier):
            after = simplifier.present(x, isinstance(start, sympy.Expr))
            if after in visited:  # a detour, or a change that does not show
                del steps[visited.index(after) :], visited[visited.index(after) + 1 :]
                continue
            reasons = tuple(dict.fromkeys(_cited(c, simplifier) for c in used if c.atom))
            steps.append(
                DerivationStep(
                    name, visited[-1], after, reasons, str(rewrite.rule) if rewrite else ""
                )
            )
            visited.append(after)
    return Derivation(start, tuple(steps), visited[-1], context)


def _cited(condition: Poly, simplifier: Simplifier) -> Condition:
    """A condition as its rule states it, unless moving terms across would save minus signs."""
    if any(c < 0 for side in condition.atoms[0].args for m, c in side.terms.items() if m):
        return simplifier.present(condition, numeric=False)
    return write_condition(restore(condition, simplifier.prover.equations))


_Change = tuple[str, Rewrite | None, list[Poly], Poly]
"""The name of a step, its rule's instance, the conditions that it used, and its result."""


def _rewrites(one_round: Round, simplifier: Simplifier) -> Iterator[_Change]:
    """Replay the normaliser one atom at a time, innermost first, and then the search's moves."""
    normaliser = one_round.normaliser
    equations = simplifier.prover.equations
    exact = {e.quotient: e.quotient.poly for e in equations if e.quotient}

    def equations_in(*parts: Poly) -> list[Poly]:
        atoms = set(walk(*parts))
        return [e.fact for e in equations if e.quotient in atoms or atoms.issuperset(e.pivot)]

    def advance(atom: Atom) -> _Change | None:
        if atom.op in ("and", "or"):
            pruned = normaliser.prune(atom)
            return None if pruned == atom.poly else ("use-other-conditions", None, [], pruned)
        if atom in exact or (found := normaliser.step(atom)) is None:
            return None
        value, rewrite = found
        if rewrite is None:
            return "use-fact", None, equations_in(atom.poly), value
        used = rewrite.conditions + equations_in(*rewrite.binding.values())
        return rewrite.rule.name, rewrite, used, value

    x = simplifier.expanded(one_round.before)
    goal = normaliser.normal(x)
    yield "collect-terms", None, [], x
    yield "use-fact", None, equations_in(x), (x := transform(x, exact, normaliser.settle))
    finished: set[Atom] = set()
    seen: set[Poly] = set()
    while x != goal and x not in seen:
        seen.add(x)
        for atom in walk(x, opaque=exact):
            if atom not in finished and (change := advance(atom)):
                x = transform(x, {**exact, atom: change[-1]}, normaliser.settle)
                yield *change[:-1], x
                break
            finished.add(atom)
    yield "collect-terms", None, [], goal
    for rewrite, x in one_round.path.moves:
        yield rewrite.rule.name, rewrite, rewrite.conditions, x
