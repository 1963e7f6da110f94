import random
from contextlib import suppress

import pytest

from fusersym.errors import FormulaError
from fusersym.symbolic import evaluate, formula, simplify, symbol, to_condition, to_expr
from fusersym.symbolic.convert import to_formula
from tests.symbolic.problems import python, wild


@pytest.mark.parametrize(
    "text",
    [
        "-i//2", "2*-i % 3*N", "i - -j - 1", "-2**2*i", "i//2*3//N % 5", "i + 1 << 2 >> 1",
        "0x10 + 1_0", "(i + j)**2*3", "0 <= i < j != N", "not i < 2 and j > 1 or N == 3",
        "not (i < 2 and not j >= 1)",
    ],
)  # fmt: skip
def test_operators_bind_as_in_python(text):
    for point in ({"i": i, "j": j, "N": 3} for i in range(-4, 5) for j in range(4)):
        assert evaluate(text, **point) == python(text)(point)


def test_random_formulas_have_pythons_value():
    rng = random.Random(0)
    for _ in range(150):
        text = wild(rng, foreign=True).expr
        point = {name: rng.choice([-7, -5, 3, 5, 11]) for name in "ijkKMNS"}
        with suppress(ZeroDivisionError):
            assert python(text)(point) == evaluate(text, **point), text


@pytest.mark.parametrize(
    "pasted",
    [
        "  0 <= 4*i - j and i < N \n",
        "0 <= 4*i\n\t- j and \\\n i < N",
        "\ufeff0 \u2264 4\u00d7i \u2212 j and\u00a0i < N",
        "4L*i - j >= 0 && N > i",
        "0 <= t and i < N where u = 4*i, t = u - j",
    ],
)
def test_text_as_it_is_pasted(pasted):
    assert to_condition(pasted) == to_condition("0 <= 4*i - j and i < N")


@pytest.mark.parametrize(
    ("text", "cause", "at"),
    [
        ("(i + 1) / 2**j", "Write //", "/"),
        ("i < 3 and j = 3", "Write ==|Cannot assign", "i"),
        ("2*(i + 1", "never closed", "("),
        ("i + 1)", "closes nothing", ")"),
        ("4i + j", "To multiply", "4"),
        ("i + 0.5", "not a plain integer", "0"),
        ("i +\n j k", "Expected an operator", "i"),
        ("i + * j", "does not allow", "*"),
        ("i // (j - j)", "divides by zero", "/"),
        ("i << -1", "negative count", "<"),
        ("~(i < 3)", "Write 'not'", "~"),
        ("ceildiv(i)", "two operands", "c"),
        ("i ** j", "followed by a number", "*"),
        ("a[0] + 1", "Subscripts", "a"),
        ("__import__('os').getcwd()", "Unknown function", "_"),
    ],
)
def test_a_mistake_is_pointed_at(text, cause, at):
    with pytest.raises(FormulaError, match=cause) as error:
        to_formula(text)
    *_, line, caret = str(error.value).split("\n")
    assert line[caret.index("^")] == at


@pytest.mark.parametrize(
    ("text", "limit"),
    [
        ("i + " * 6000 + "i", "characters"),
        ("(" * 5000 + "i" + ")" * 5000, "nested"),
        ("i" + "//N" * 5000, "nested"),
        ("1" + "+2*(-j" * 3000, "nested"),
        ("9" * 101, "digits"),
        ("(9**100)**100", "digits"),
        ("((i + 1)**100 + 1)**100", "factors"),
        ("i" + "*(j + 1)" * 2000, "factors"),
        ("2**" * 5000 + "2", "nested"),
    ],
    ids=lambda text: text[:12],
)
def test_limits(text, limit):
    with pytest.raises(FormulaError, match=limit):
        simplify(text)


def test_a_formula_at_the_depth_limit_works():
    text = "i"
    for _ in range(64):
        text = f"((3*{text} + j) % N)"
    result = simplify(text, {"i": (0, "M"), "j": (0, "M")})
    point = {"i": 5, "j": 7, "N": 101}
    assert python(formula(result))(point) == python(text)(point)


def test_any_name_can_be_quoted():
    for name in [
        "two words",
        "and",
        "lambda",
        "a`b",
        "1st",
        "\u03bb",
        "blockIdx.x",
        "x + y",
        "where",
    ]:
        assert to_expr(formula(2 * symbol(name) + 1)) == 2 * symbol(name) + 1
