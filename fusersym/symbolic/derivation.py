"""A simplification, shown step by step, and the facts that would take it further."""

import functools
import itertools
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import sympy

from fusersym.symbolic.algebra import divide
from fusersym.symbolic.bridge import read, symbols_in, write, write_condition
from fusersym.symbolic.conditions import Condition, all_of, equal, less, less_equal, negate
from fusersym.symbolic.convert import to_expr
from fusersym.symbolic.functions import Expr
from fusersym.symbolic.simplifier.context import Context
from fusersym.symbolic.simplifier.contradictions import Solver
from fusersym.symbolic.simplifier.equations import restore
from fusersym.symbolic.simplifier.passes import Round, Simplifier
from fusersym.symbolic.simplifier.problem import bounds_of, pose
from fusersym.symbolic.simplifier.rules import Rewrite
from fusersym.symbolic.styles import written
from fusersym.symbolic.terms import DIVISIONS, RELATIONS, Atom, Poly, apply, transform, walk

_READABLE = 150
"""A formula that is longer is shown with named subexpressions. See `Poly.size`."""
_MOST_TRIALS = 12


@dataclass(frozen=True, slots=True)
class DerivationStep:
    """One rewrite. `before` and `after` are the whole formula."""

    rule: str
    """The name of a rule, or ``collect-terms``, ``use-fact``, ``use-other-conditions`` or
    ``split-cases``."""
    before: Expr | Condition
    after: Expr | Condition
    facts: tuple[Condition, ...] = ()
    """What allowed the step: the rule's condition, as it was proved here, and equations used."""
    statement: str = ""
    """The rule, as it is stated and proved."""


class MissingFact(NamedTuple):
    """If `fact` were known, the formula would simplify to `result`."""

    fact: Condition
    result: Expr | Condition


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
    expr: Any,
    ranges: Mapping[Any, Any] | None = None,
    facts: Iterable[Any] = (),
    *,
    language: str | None = None,
) -> Derivation:
    """`simplify`, with its working."""
    return derivation_of(*pose(expr, ranges, facts, language=language))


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
        if atom.op == "if" and (narrowed := normaliser.narrow(atom)) != atom.poly:
            return "use-other-conditions", None, [], narrowed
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
    for move, x in one_round.path.moves:
        yield (
            (move, None, [], x)
            if isinstance(move, str)
            else (move.rule.name, move, move.conditions, x)
        )


def missing_facts(formula: Expr | Condition, context: Context) -> tuple[MissingFact, ...]:
    """For each cheaper result that one more fact would allow, the first such fact.

    Likely facts are assumed in turn, to see what each gains.
    """
    result = context.simplify(formula)
    now = context.simplifier.cost(result)

    def gain(fact: Condition) -> Expr | Condition | None:
        better = context.assuming(fact).simplify(formula)
        then = context.simplifier.cost(better)
        gains = then.work < now.work or (not now.work and then.length < now.length)
        return better if gains and not solver.contradictory([*premises, read(fact)]) else None

    solver = Solver()
    premises = [read(x) for x in (*context.facts, *bounds_of(context.ranges))]
    unbounded = [s for s in symbols_in(result) if _lacks_lower_bound(s, context)]
    signs = [bound(0, s) for s in unbounded for bound in (less_equal, less)]
    likely = dict.fromkeys([*_multiples(read(result), context), *_bounds(read(result), context)])
    found: dict[Expr | Condition, MissingFact] = {}
    for facts in (likely, signs):
        undecided = (c for c in facts if not context.proves(c) and not context.proves(negate(c)))
        for fact in itertools.islice(undecided, _MOST_TRIALS):
            if (better := gain(fact)) is not None:
                found.setdefault(better, MissingFact(fact, better))

    # Several names may each need a bound before any of them gains.
    together = [less(0, s) for s in unbounded if not context.proves(less_equal(s, 0))]
    if len(together) > 1 and (better := gain(all_of(*together))) not in (None, *found):
        for fact in together[:_MOST_TRIALS]:
            others = [other for other in together if other != fact]
            together = others if gain(all_of(*others)) == better else together
        found[better] = MissingFact(all_of(*together), better)
    return tuple(found.values())


def _lacks_lower_bound(name: sympy.Symbol, context: Context) -> bool:
    return name in context.ranges and context.ranges[name][0] is None


def _multiples(x: Poly, context: Context) -> Iterator[Condition]:
    """That a split is even, or that a size is a multiple of a stride beside it."""
    loops = context.simplifier.prover.loops
    ends = [
        read(to_expr(end)) for pair in context.ranges.values() for end in pair if end is not None
    ]
    pairs: list[tuple[Poly, Poly]] = []
    for atom in walk(x, *ends):
        if atom.op in DIVISIONS and not loops.varies(atom):
            pairs.append((atom.args[0], atom.args[1]))
        elif atom.op in DIVISIONS or atom.op in RELATIONS:
            moving, limit = loops.sides(atom)[1:] if atom.op in RELATIONS else atom.args
            strides = [c for m, c in loops.linear(moving).items() if m]
            pairs += [pair for c in strides for pair in ((limit, c), (c, limit))]
    for size, factor in pairs:
        if not size.is_constant and factor and not loops.moves(size + factor):
            yield equal(write(apply("%", size, factor)), 0)


def _bounds(x: Poly, context: Context) -> Iterator[Condition]:
    """That a dividend, less its multiples of the divisor, is too small to carry."""
    for atom in walk(x):
        if atom.op in ("//", "%"):
            rest, d = write(divide(atom.args[0], atom.args[1])[1]), write(atom.args[1])
            claims = (less_equal(0, rest), less(rest, d))
            yield all_of(*(claim for claim in claims if not context.proves(claim)))
