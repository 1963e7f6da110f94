import random

import pytest

from fusersym.errors import FormulaError
from fusersym.symbolic import derive, formula, simplify
from fusersym.symbolic.simplifier.rules import RULES
from tests.symbolic.problems import Problem, scheduled, wild

LANES = {"i": (0, "ceildiv(N, 4)"), "j": (0, 4)}


@pytest.mark.parametrize("generate", [wild, scheduled])
def test_steps_are_a_chain_of_equal_formulas_and_their_facts_hold(generate):
    rng = random.Random(3)
    for _ in range(30):
        problem = generate(rng)
        try:
            result = simplify(problem.expr, problem.ranges, problem.facts)
        except FormulaError:
            continue
        derivation = derive(problem.expr, problem.ranges, problem.facts)
        chain = [derivation.formula, *(step.after for step in derivation.steps)]
        assert [step.before for step in derivation.steps] == chain[:-1]
        assert chain[-1] == derivation.result == result
        for step in rng.sample(derivation.steps, min(len(derivation.steps), 4)):
            assert step.rule in {*RULES, "collect-terms", "use-fact", "use-other-conditions"}
            assert problem.counterexample(formula(step.after), rng) is None
            for fact in step.facts:
                claim = Problem(formula(fact), problem.ranges, problem.facts)
                assert claim.counterexample("True", rng) is None


def test_text():
    assert str(derive("(4*i + j) // 4", LANES)).split("\n") == [
        "  (4*i + j) // 4",
        "      by small-remainder, since 0 <= j and j < 4",
        "= i",
    ]


def test_a_users_fact_is_cited():
    [step] = derive("4*i + j < N", LANES, ["N % 4 == 0"]).steps
    assert "N % 4 == 0" in map(formula, step.facts)


@pytest.mark.parametrize(
    ("expr", "ranges", "line"),
    [
        ("4*i + j < N", LANES, "needs N % 4 == 0 to become True"),
        ("(N*i + j) % 4", LANES, "needs N % 4 == 0 to become j"),
        ("ceildiv(N, 8)*8", {}, "needs N % 8 == 0 to become N"),
        ("(4*i + j)//4", {"i": (0, "M"), "j": (0, "N")}, "needs j < 4 to become i"),
    ],
)
def test_the_missing_fact_is_named(expr, ranges, line):
    derivation = derive(expr, ranges)
    assert line in str(derivation).split("\n")
    for fact, result in derivation.missing:
        assuming = Problem(expr, ranges, [formula(fact)])
        assert assuming.counterexample(formula(result), random.Random(0)) is None
