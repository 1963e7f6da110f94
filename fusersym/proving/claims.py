"""``fs.prove``."""

from collections.abc import Iterable, Mapping
from typing import Any

import sympy

from fusersym.errors import FormulaError
from fusersym.proving.domain import Point
from fusersym.proving.report import Verification
from fusersym.proving.setting import Setting
from fusersym.symbolic import Condition, conjuncts, formula
from fusersym.symbolic.bridge import read
from fusersym.symbolic.convert import only_output
from fusersym.symbolic.evaluation import value_of
from fusersym.symbolic.reading.languages import stated_or_c
from fusersym.symbolic.simplifier.problem import state

_SHORT = 120


def prove(
    claim: Any,
    ranges: Mapping[Any, Any] | None = None,
    facts: Iterable[Any] = (),
    *,
    language: str | None = None,
) -> Verification:
    """Whether a condition holds wherever the ranges and facts do. They are as for `simplify`.

    The claim may follow statements that define its names. The proof's ``status`` is ``proved``,
    ``refuted`` with a ``counterexample``, ``checked`` up to a bound, or ``unknown``.

    >>> prove("(N*i + j) // N < M", {"i": (0, "M"), "j": (0, "N + 1")}).counterexample
    {'M': 1, 'N': 1, 'i': 0, 'j': 1}
    """
    problem = state([claim], ranges, facts, language=stated_or_c(language, claim))
    if isinstance(written := only_output(problem.reading), sympy.Expr):
        raise FormulaError(
            "A claim is a condition such as 'i // 4 < N', but this is a number. "
            "End the text with a comparison."
        )
    setting = Setting(problem)
    [condition] = setting.formulas
    statement = _statement(claim, written)
    return setting.verification(
        [setting.judge(statement, condition, lambda at: _fault(condition, at))]
    )


def _statement(claim: Any, written: Condition) -> str:
    """The user's own words, if they are one short line."""
    if isinstance(claim, str) and len(line := claim.strip()) <= _SHORT and line.isprintable():
        return line
    return formula(written) if read(written).size <= _SHORT else "the claim"


def _fault(condition: Condition, point: Point) -> str:
    """The comparison that fails, with the values of its sides."""
    false = next(part for part in conjuncts(condition) if not value_of(part, point))
    if not false.is_Relational:
        return "it is false"
    return f"it would need {value_of(false.lhs, point)} {false.rel_op} {value_of(false.rhs, point)}"
