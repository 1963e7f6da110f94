"""Every rule is proved over all integers, from the text that the simplifier applies."""

import pytest

from fusersym.symbolic import CeilDiv, Div, Mod, derive
from fusersym.symbolic.convert import to_formula
from fusersym.symbolic.simplifier.rules import RULES, Rule
from fusersym.verify.encoding import Encoding


def defined(encoding, formula):
    """That no divisor in a formula is zero."""
    divisors = (encoding.read(x.args[1]) != 0 for x in formula.atoms(Div, Mod, CeilDiv))
    return encoding.z3.And(*divisors, encoding.context)


def search(rule, refuting=True):
    """Look for integers where the rule applies and, if `refuting`, goes wrong."""
    encoding = Encoding()
    z3 = encoding.z3
    lhs, rhs, when = map(to_formula, (rule.lhs, rule.rhs, rule.when))
    applies = defined(encoding, lhs), encoding.read(when)
    right = z3.And(defined(encoding, rhs), encoding.read(lhs) == encoding.read(rhs))
    solver = encoding.solver(20_000_000)
    solver.add(*applies)
    if refuting:
        solver.add(z3.Not(right))
    return str(solver.check())


@pytest.mark.parametrize("name", RULES)
def test_rule_holds_for_all_integers(name):
    assert search(RULES[name]) == "unsat"
    assert search(RULES[name], refuting=False) == "sat"


@pytest.mark.parametrize(
    "rule",
    [
        Rule("carry-ignored", "(d*q + r) // d", "q", "0 <= r <= d"),
        Rule("sign-ignored", "(x // a) // d", "x // (a*d)"),
        Rule("truncating", "(-x) // d", "-(x // d)", "0 < d"),
        Rule("swapped", "(x % a) // d", "(x // d) % (a // d)", "0 < d < a"),
        Rule("new-division", "x", "(x*d) // d"),
    ],
    ids=lambda rule: rule.name,
)
def test_false_rule_is_caught(rule):
    assert search(rule) == "sat"


def test_the_statement_is_what_is_applied_and_cited(monkeypatch):
    planted = Rule("small-remainder", "(d*q + r) // d", "q + 1000", "0 <= r < d")
    monkeypatch.setitem(RULES, planted.name, planted)
    derivation = derive("(4*planted + j) // 4", {"planted": (0, 9), "j": (0, 4)})
    assert str(derivation.result) == "planted + 1000"
    assert [step.statement for step in derivation.steps] == [str(planted)]
