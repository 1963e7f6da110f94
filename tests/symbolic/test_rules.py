"""Every rule is proved over all integers, from the text that the simplifier applies."""

import ast
import operator

import pytest
import z3

from fusersym.symbolic import derive
from fusersym.symbolic.rules import RULES, Rule

OPERATORS = {
    ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.Lt: operator.lt,
    ast.LtE: operator.le, ast.Eq: operator.eq,
}  # fmt: skip


class Encoding:
    """Python's integer arithmetic for z3. A division is a quotient and a remainder that fit."""

    def __init__(self):
        self.context = z3.Context()
        self.definitions = []
        self.divisors = []

    def divide(self, x, d):
        q, r = (z3.FreshInt(name, self.context) for name in "qr")
        fits = z3.And(x == d * q + r, z3.If(d > 0, z3.And(r >= 0, r < d), z3.And(d < r, r <= 0)))
        self.definitions.append(z3.Implies(d != 0, fits))
        self.divisors.append(d)
        return q, r

    def read(self, text):
        """The value of `text`, and that none of its divisors is zero."""
        start = len(self.divisors)
        value = self.visit(ast.parse(text, mode="eval").body)
        return value, z3.And(*(d != 0 for d in self.divisors[start:]), self.context)

    def visit(self, node):
        visit = self.visit
        match node:
            case ast.Constant(value):
                return (z3.BoolVal if isinstance(value, bool) else z3.IntVal)(value, self.context)
            case ast.Name(name):
                return z3.Int(name, self.context)
            case ast.UnaryOp(ast.USub(), x):
                return -visit(x)
            case ast.BinOp(x, ast.FloorDiv() | ast.Mod() as op, d):
                return self.divide(visit(x), visit(d))[isinstance(op, ast.Mod)]
            case ast.BinOp(x, op, y):
                return OPERATORS[type(op)](visit(x), visit(y))
            case ast.Call(ast.Name("ceildiv"), [x, d]):
                return -self.divide(-visit(x), visit(d))[0]
            case ast.Call(ast.Name("min" | "max" as name), [x, y]):
                a, b = visit(x), visit(y)
                return z3.If(a <= b, a, b) if name == "min" else z3.If(a <= b, b, a)
            case ast.Compare(first, ops, rest):
                values = [visit(x) for x in (first, *rest)]
                links = zip(ops, values, values[1:], strict=False)
                return z3.And(*(OPERATORS[type(op)](a, b) for op, a, b in links))
            case ast.BoolOp(ast.And(), parts):
                return z3.And(*map(visit, parts))
        raise ValueError(ast.unparse(node))


def search(rule, refuting=True):
    """Look for integers where the rule applies and, if `refuting`, goes wrong."""
    encoding = Encoding()
    lhs, lhs_defined = encoding.read(rule.lhs)
    rhs, rhs_defined = encoding.read(rule.rhs)
    when, _ = encoding.read(rule.when)
    solver = z3.Solver(ctx=encoding.context)
    solver.set(rlimit=20_000_000)  # steps, not seconds, so that the verdict is reproducible
    solver.add(*encoding.definitions, lhs_defined, when)
    if refuting:
        solver.add(z3.Not(z3.And(rhs_defined, lhs == rhs)))
    return solver.check()


@pytest.mark.parametrize("name", RULES)
def test_rule_holds_for_all_integers(name):
    assert search(RULES[name]) == z3.unsat
    assert search(RULES[name], refuting=False) == z3.sat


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
    assert search(rule) == z3.sat


def test_the_statement_is_what_is_applied_and_cited(monkeypatch):
    planted = Rule("small-remainder", "(d*q + r) // d", "q + 1000", "0 <= r < d")
    monkeypatch.setitem(RULES, planted.name, planted)
    derivation = derive("(4*planted + j) // 4", {"planted": (0, 9), "j": (0, 4)})
    assert str(derivation.result) == "planted + 1000"
    assert [step.statement for step in derivation.steps] == [str(planted)]
