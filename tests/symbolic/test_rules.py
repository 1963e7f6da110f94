"""Every rule is proved over all integers, from the text that the simplifier applies."""

import itertools
import re

import pytest

from fusersym.proving.encoding import Encoding
from fusersym.symbolic import derive
from fusersym.symbolic.convert import to_formula
from fusersym.symbolic.functions import Division
from fusersym.symbolic.simplifier.rules import RULES, Rule
from fusersym.symbolic.terms import BITWISE


def defined(encoding, formula):
    """That no divisor in a formula is zero."""
    divisors = (encoding.read(x.args[1]) != 0 for x in formula.atoms(Division))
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


class Recursive(Encoding):
    """Knows bit operations and powers of two only by one step of their recursive definitions."""

    def _bitwise(self, sign, x, y):
        z3, integer = self.z3, self._number(0).sort()
        f = z3.Function(sign, integer, integer, integer)
        for a, b in itertools.product((0, -1), repeat=2):
            bit = z3.Implies(
                z3.And(x % 2 == -a, y % 2 == -b),
                f(x, y) == 2 * f(x / 2, y / 2) - BITWISE[sign](a, b),
            )
            self.definitions += [bit, f(a, b) == BITWISE[sign](a, b)]
        self.definitions += [f(x, y) == f(y, x), f(x / 2, y / 2) == f(y / 2, x / 2)]
        return f(x, y)

    def _power_of_two(self, k):
        z3, integer = self.z3, self._number(0).sort()
        f = z3.Function("2**", integer, integer)
        self.definitions += [f(0) == 1, f(k) > 0, z3.Implies(k > 0, f(k) == 2 * f(k - 1))]
        return f(k)


def follows(rule, goal, *hypotheses, given="True"):
    """Whether one instance of a rule follows from others. Each gives formulas for some letters."""
    encoding = Recursive()
    z3 = encoding.z3

    def instance(letters):
        when = rule.when.replace("g & (g - 1) == 0", "True")
        text = f"not ({when}) or ({rule.lhs}) == ({rule.rhs})"
        return encoding.read(
            to_formula(re.sub(r"\b\w\b", lambda m: f"({letters.get(m[0], m[0])})", text))
        )

    premises = [
        *map(instance, hypotheses),
        encoding.read(to_formula(given)),
        z3.Not(instance(goal)),
    ]
    solver = encoding.solver(50_000_000)
    solver.add(*premises)
    return solver.check() == z3.unsat


def by_induction(rule):
    """On a power of two `g`, on an exponent `b`, or else on the bits of all the letters."""
    letters = sorted(set(re.findall(r"\b[a-fh-z]\b", rule.lhs)))
    if "2**" in rule.lhs:
        lower = {"b": "b - 1"}, {"a": "a - 1", "b": "b - 1"}
        return follows(rule, {"b": "0"}) and follows(rule, {}, *lower, given="b > 0")
    if rule.rhs == "x % g":  # By its definition, that is the r of x == g*q + r.
        return by_induction(Rule("", rule.lhs.replace("x", "(g*q + r)"), "r", "0 <= r < g"))
    if re.search(r"\bg\b", rule.lhs):
        low = {x: f"{x} // 2" for x in letters if x in "rs" or "g*" not in rule.lhs}
        return follows(rule, {"g": "1"}) and follows(rule, {"g": "2*g"}, low, given="g > 0")
    bases = (
        dict(zip(letters, x, strict=True))
        for x in itertools.product(("0", "-1"), repeat=len(letters))
    )
    return all(follows(rule, x) for x in bases) and follows(
        rule, {}, {x: f"{x} // 2" for x in letters}
    )


@pytest.mark.parametrize("name", RULES)
def test_rule_holds_for_all_integers(name):
    rule = RULES[name]
    assert by_induction(rule) if re.search(r"[&|^]|2\*\*", rule.lhs) else search(rule) == "unsat"
    assert search(rule, refuting=False) == "sat"


@pytest.mark.parametrize(
    "rule",
    [
        Rule("carry-ignored", "a | b", "a + b"),
        Rule("wide-digit", "(g*a + r) ^ (g*b)", "g*(a ^ b) + r", "0 < g and 0 <= r <= g"),
        Rule("powers-added", "2**(a + b)", "2**a + 2**b", "0 <= a and 0 <= b"),
    ],
    ids=lambda rule: rule.name,
)
def test_false_rule_about_bits_is_not_proved(rule):
    assert not by_induction(rule)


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
