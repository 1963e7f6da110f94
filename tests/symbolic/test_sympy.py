"""Formulas are ordinary SymPy objects, without SymPy's faults in integer division."""

import pickle

import numpy as np
import pytest
import sympy

from fusersym.errors import FormulaError
from fusersym.symbolic import (
    Div,
    Mod,
    all_of,
    compile_expressions,
    conjuncts,
    equal,
    evaluate,
    less,
    less_equal,
    negate,
    simplify,
    symbol,
    to_condition,
    to_expr,
)
from fusersym.symbolic.conditions import replaced
from tests.symbolic.problems import python

x, m, n = map(symbol, "xmn")
TEXT = "n - 2*(x % 4) - (x - 3)//n*ceildiv(x, 3) + min(x, n, 2)*max(x, 0)"


def test_a_nested_remainder_is_not_squared():
    assert [Mod(4 * Mod(x, 3), 10).subs(x, value) for value in range(3)] == [0, 4, 8]


def test_a_fraction_is_not_taken_for_an_integer():
    a, b = sympy.symbols("a b", integer=True, positive=True)
    expr = Div(a * (4 * b + 8) + 1, 6)
    assert expr.subs({a: 5, b: 2}) == evaluate(simplify(expr), a=5, b=2) == 13


@pytest.mark.parametrize("printer", [str, sympy.pycode])
def test_a_printed_remainder_keeps_its_parentheses(printer):
    assert python(printer(n - 2 * Mod(x, 4)))({"n": 0, "x": 7}) == -6


def test_subs_lambdify_and_compiled_code_agree_with_python():
    expr, xs = to_expr(TEXT), np.arange(-6, 7)
    expected = [python(TEXT)({"x": int(value), "n": 5}) for value in xs]
    assert expr.free_symbols == {x, n}
    assert [expr.subs({x: int(value), n: 5}) for value in xs] == expected
    assert [sympy.lambdify([x, n], expr, "math")(int(value), 5) for value in xs] == expected
    assert list(sympy.lambdify([x, n], expr)(xs, 5)) == expected
    values, signs = compile_expressions([expr, less(expr, 0)], [x, n])(xs, 5)
    assert list(values) == expected
    assert list(signs) == [value < 0 for value in expected]


def test_pickling():
    for value in (to_expr(TEXT), to_condition(f"0 <= {TEXT} < 9 and (x != 2 or n == 3)")):
        assert pickle.loads(pickle.dumps(value)) == value


def test_latex():
    assert sympy.latex(Div(x, 4)) == r"\left\lfloor \frac{x}{4} \right\rfloor"
    assert sympy.latex(2 * Mod(x + 1, n)) == r"2 \left(\left(x + 1\right) \bmod n\right)"


@pytest.mark.parametrize(
    "theirs",
    [
        sympy.floor(x / 3 + m / n),
        sympy.ceiling((x - 1) / (2 * n)),
        sympy.floor(sympy.floor(x / n) / 2 - sympy.Rational(1, 3)),
        sympy.floor(x / (n + 1) + m / (n + 1) ** 2),
        sympy.Mod(x, n) + sympy.Min(x, m) * sympy.Max(x, 2),
        sympy.Not((x > m) & sympy.Ne(x, 2)),
    ],
)
def test_sympys_own_functions_are_accepted(theirs):
    for point in ({"x": a, "m": -2, "n": b} for a in range(-5, 6) for b in (1, 3)):
        expected = theirs.subs({symbol(name): value for name, value in point.items()})
        assert evaluate(theirs, **point) == expected


@pytest.mark.parametrize("value", [x / 2, x / n, 3**x, sympy.sin(x), x + 0.5, 1.5, None, x < 2])
def test_what_is_not_an_integer_is_refused(value):
    with pytest.raises(FormulaError, match="integer"):
        to_expr(value)


def test_a_very_deep_sympy_formula_is_refused():
    expr = x
    for _ in range(300):
        expr = Div(expr, n)
    with pytest.raises(FormulaError, match="nested"):
        simplify(expr)


def test_conditions():
    both = all_of(less(x, n), sympy.true, less_equal(0, x))
    assert both == sympy.And(x < n, sympy.Le(0, x))
    assert set(conjuncts(both)) == {less(x, n), less_equal(0, x)}
    assert (less(1, 2), equal(x, x), all_of(both, less(x, x))) == (True, True, False)
    for value in range(-1, 4):
        assert evaluate(negate(both), x=value, n=2) == (not 0 <= value < 2)


def test_replacing_symbols_in_a_condition():
    condition = to_condition("0 <= x and x // 2 < n")
    assert replaced(condition, {x: m + 1}) == to_condition("0 <= m + 1 and (m + 1) // 2 < n")
    assert replaced(condition, {x: 5, n: x}) == less(2, x)


def test_evaluate_binds_any_name():
    assert evaluate(symbol("expr") + symbol("a b"), expr=2**70, **{"a b": np.int8(1)}) == 2**70 + 1


@pytest.mark.parametrize(
    ("values", "message"),
    [({"x": 1}, "value for n"), ({"x": 1, "n": 0}, "by zero"), ({"x": 1.0, "n": 1}, "integer")],
)
def test_evaluate_refuses(values, message):
    with pytest.raises(FormulaError, match=message):
        evaluate("x // n", **values)
