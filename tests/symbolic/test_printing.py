import ast
import random
import re

import pytest
import sympy

from fusersym.errors import FormulaError
from fusersym.symbolic import (
    Div,
    Mod,
    Printer,
    evaluate,
    formula,
    name_subexpressions,
    simplify,
    symbol,
    to_expr,
)
from fusersym.symbolic.convert import to_formula
from fusersym.symbolic.machine_styles import C_HELPERS
from tests.symbolic.problems import Problem, python, scheduled, wild


def truncated(a, b):
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


class Truncating(ast.NodeTransformer):
    def visit_BinOp(self, node):
        self.generic_visit(node)
        name = {ast.Div: "quotient", ast.Mod: "remainder"}.get(type(node.op))
        return ast.Call(ast.Name(name, ast.Load()), [node.left, node.right], []) if name else node


def c_value(text, scope):
    """The value of C source, whose ``/`` and ``%`` round towards zero."""
    *declarations, text = text.replace("&&", "and").replace("||", "or").split(";\n")
    scope = scope | {"quotient": truncated, "remainder": lambda a, b: a - b * truncated(a, b)}
    scope |= {
        name: lambda a, b, body=body: c_helper(body, a, b) for name, body in C_HELPERS.items()
    }
    for declaration in declarations:
        name, value = declaration.removeprefix("const long long ").split(" = ")
        scope[name] = c_value(value, scope)
    return eval(ast.unparse(Truncating().visit(ast.parse(text))), scope)


def c_helper(body, a, b):
    body = re.sub(r"\((a %.*) \? (\w) : (\w)\)$", r"(\2 if \1 else \3)", body)
    return c_value(re.sub(r"^(.*) \? (\w) : (\w)$", r"\2 if \1 else \3", body), {"a": a, "b": b})


@pytest.mark.parametrize("generate", [wild, scheduled])
def test_every_style_of_code_keeps_the_value(generate):
    rng = random.Random(1)
    for _ in range(60):
        problem = generate(rng)
        expr, given = to_formula(problem.expr), python(problem.expr)
        named = formula(expr, named=True)
        in_c = [formula(expr, "c"), formula(expr, "c", named=True, ranges=problem.ranges)]
        for point in list(Problem(problem.expr, problem.ranges).points(rng, settings=2))[::17]:
            try:
                expected = given(point)
            except ZeroDivisionError:
                continue
            assert python(formula(expr))(point) == expected, problem
            assert evaluate(formula(expr), **point) == evaluate(named, **point) == expected, problem
            assert [c_value(text, point) for text in in_c] == [expected] * 2, problem
            if isinstance(expr, sympy.Expr):
                assert python(str(expr))(point) == expected, problem


def test_c_helpers_round_as_python_does():
    for a in range(-7, 8):
        for b in (-3, -1, 1, 2, 3):
            expected = [a // b, a % b, -(-a // b), min(a, b), max(a, b)]
            assert [c_helper(body, a, b) for body in C_HELPERS.values()] == expected


def test_c_divides_natively_only_with_a_proof():
    assert formula("(4*a - 3)//2", "c", ranges={"a": (0, 4)}) == "floordiv(4*a - 3, 2)"
    assert formula("(4*a - 3)//2", "c", ranges={"a": (1, 4)}) == "(4*a - 3) / 2"
    assert formula("a % N", "c") == "floormod(a, N)"


@pytest.mark.parametrize(
    "text",
    ["4*(i + j)", "3*(i - j) + k", "N - i - 1", "-(i // 2)", "n - 2*(x % 4)", "(N + 2)*i + j",
     "3*(4*i + j) + (4*i + j) // N", "0 <= i and i < N", "i < 2 or (j < 2 and k < 2)"],
)  # fmt: skip
def test_prints_as_written(text):
    assert formula(text) == text


def test_latex():
    assert formula("ceildiv(N0, 4)*(bx//2) <= (i + 1) % N", "latex") == (
        r"\left\lceil \frac{N_{0}}{4} \right\rceil \, \left\lfloor \frac{\mathit{bx}}{2} "
        r"\right\rfloor \le \left(i + 1\right) \bmod N"
    )


def test_names_stay_text():
    name = symbol(r"a}; \x $")
    assert formula(name, "latex") == r"\text{a\}; \textbackslash{}x \$}"
    spelled = [formula(symbol(n), "c") for n in (name.name, "int", "a b", "a_20_b", "_xa_20_b")]
    assert all(re.fullmatch(r"\w+", text) and text != "int" for text in spelled)
    assert len(set(spelled)) == len(spelled)


def test_named_subexpressions():
    expr = simplify(
        "(128*bx + tx)//N*(N + 2) + (128*bx + tx) % N", {"bx": (0, "M"), "tx": (0, 128)}
    )
    assert formula(expr, named=True) == "2*(t // N) + t where t = 128*bx + tx"


def test_names_are_shared_between_formulas_and_never_clash():
    exprs = [to_formula(text) for text in ("4*t + j < N", "8*t + 2*j + k", "(4*t + j) % (M*N)")]
    [(name, value)], short = name_subexpressions(exprs)
    assert (name.name, value) == ("t1", to_expr("4*t + j"))
    assert [formula(x) for x in short] == ["t1 < N", "2*t1 + k", "t1 % (M*N)"]


def test_a_formula_too_long_to_write_can_be_named():
    e = symbol("i")
    for _ in range(30):
        e = Div(e, 7) + 5 * Mod(e, 7)
    with pytest.raises(FormulaError, match="named=True"):
        formula(e)
    assert formula(e, named=True).count("//") == 30


def test_a_backend_chooses_how_operations_are_written():
    class Unsigned(sympy.Function):
        is_integer = True

    class Backend(Printer):
        def symbol(self, symbol):
            return f"v_{symbol.name}"

        def mod(self, a, b):
            return f"mod({a}, {b})"

        def function(self, expr, args):
            return self.quotient(args[0], "/", args[1])

    i, j = symbol("i"), symbol("j")
    text = Backend([i, j]).print(3 * Unsigned(i + j, 2) + 3 * Mod(j, 5))
    assert text == "3*(mod(v_j, 5) + (v_i + v_j) / 2)"


def test_unknown_style():
    with pytest.raises(FormulaError, match="python, c, triton, latex"):
        formula("i", "fortran")
