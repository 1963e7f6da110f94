"""NumPy's integers and C's have a fixed width. A formula has its own value there, or is refused."""

import numpy as np
import pytest
import sympy

import fusersym as fs
from fusersym.cli import main
from tests.symbolic.problems import python

TEXTS = "ceildiv(N, 4)", "N*N // 3 % 1000", "-N", "min(N - 1, 2**70)", "(N ^ -2) + N", "N + 1 > N"


@pytest.mark.parametrize("dtype", [f"{kind}{size}" for kind in "iu" for size in (1, 2, 4, 8)])
@pytest.mark.parametrize("text", TEXTS)
def test_nothing_wraps(text, dtype):
    values = np.array([np.iinfo(dtype).min, 0, 5, np.iinfo(dtype).max], dtype)
    want = [python(text)({"N": n}) for n in values.tolist()]
    function, alone = fs.python_function(text), {}
    exec(function.source, alone)
    for value_of in (function, alone["formula"], lambda N: fs.evaluate(text, N=N)):
        assert [value_of(N=n) for n in values] == want
    for given in (values, values.tolist(), values.astype(object)):
        assert function(given).tolist() == fs.evaluate(text, N=given).tolist() == want


def test_an_array_is_of_int64_if_its_values_fit():
    assert fs.evaluate("N*N // N", N=np.array([2**40, 3])).dtype == np.int64


@pytest.mark.parametrize("top", [7, 2**70])
@pytest.mark.parametrize("text", ["a // b", "a % b", "ceildiv(a, b)"])
def test_an_array_that_divides_by_zero_is_refused(text, top):
    with pytest.raises(fs.FusersymError, match="divides by zero"):
        fs.evaluate(text, a=top, b=np.arange(3))


def test_values_that_are_not_integers_of_one_shape_are_refused():
    with pytest.raises(fs.FusersymError, match="must be an integer"):
        fs.python_function("N + 1")(2.5)
    with pytest.raises(fs.FusersymError, match="do not broadcast"):
        fs.evaluate("a + b", a=np.arange(2), b=np.arange(3))


@pytest.mark.parametrize("text", ["i + 2**63", "i - 2**63", "i // 2**64", "2**70*i < N"])
def test_c_has_no_literal_past_64_bits(text):
    with pytest.raises(fs.FusersymError, match="64 bits"):
        fs.formula(text, "c")


def test_c_means_what_the_formula_means():
    assert fs.formula("i + 2**63 - 1", "c") == "i + 9223372036854775807"
    assert fs.formula("threadIdx.x - 4 < 0", "c") == "(long long)threadIdx.x - 4 < 0"
    assert fs.formula("threadIdx.x < n", "c") == "(long long)threadIdx.x < n"
    assert fs.formula("4*blockIdx.x + threadIdx.x", "c") == "4*blockIdx.x + threadIdx.x"
    assert fs.formula("unix + 1", "c") == "_xunix + 1"
    assert fs.formula("(t.x + 1) // 3 + (t.x + 1) % 5", "c", named=True).startswith(
        "const long long t1 = t.x + 1;"
    )
    n = sympy.Symbol("n", integer=True)
    assert fs.formula(abs(n), "c") in ("max(n, -n)", "max(-n, n)")
    for export in (fs.python_function, lambda x: fs.formula(x, "c")):
        with pytest.raises(fs.FusersymError, match="sign"):
            export(sympy.sign(n))


@pytest.mark.parametrize(
    ("words", "answer"),
    [
        (["-i//4"], "(-i) // 4"),
        (["-h+1"], "1 - h"),
        (["--", "-i+i"], "0"),
        (["-i//4", "--range", "-4<i<1"], "0"),
        (["--fact", "-i==8", "-i//4", "--style=c"], "2"),
    ],
)
def test_the_command_line_takes_a_leading_minus(words, answer, capsys):
    assert main(["simplify", *words]) == 0
    assert capsys.readouterr().out == f"{answer}\n"
