"""The exclusive or, against Python's own."""

import itertools
import pickle

import numpy as np
import pytest
import sympy

import fusersym as fs
from fusersym.symbolic import Xor, symbol, to_expr

RANGES = {"i": (0, 8), "j": (0, 6), "k": (-3, 3)}
FORMULAS = [
    "i ^ j + 1", "i ^ j << 1", "2*i ^ j ^ k", "-i ^ 3", "i ^ j < 5", "3 - (i ^ k)", "i ^ i",
    "(i ^ j) % 8", "(i ^ j) % 4", "(i ^ k) // 8", "(i ^ j) < 7", "0 <= i ^ k", "(i + 1 ^ j) // 8",
    "(8*k + (i ^ j)) // 8", "((8*j + i) // 8 ^ (8*j + i) % 8)*4 + k", "(i ^ j)*(j ^ k)", "5 ^ -3",
    "0 ^ k",
]  # fmt: skip


@pytest.mark.parametrize("text", FORMULAS)
def test_every_form_has_pythons_value(text):
    points = list(itertools.product(*(range(*bounds) for bounds in RANGES.values())))
    arrays = dict(zip(RANGES, np.array(points).T, strict=True))
    expected = eval(text, arrays.copy())
    simple = pickle.loads(pickle.dumps(fs.simplify(text, RANGES)))
    for form in (text, simple, fs.formula(text), fs.formula(simple, named=True), str(simple)):
        assert np.all(fs.evaluate(form, **arrays) == expected)
    assert np.all(eval(fs.formula(simple), arrays.copy()) == expected)


def test_it_stays_below_a_power_of_two():
    assert fs.formula(fs.simplify("(8*k + (i ^ j)) % 8", RANGES)) == "i ^ j"
    assert fs.simplify("(N % 8 ^ M % 4) < 8", RANGES) is sympy.true
    assert fs.simplify("(i ^ j) - (j ^ i)", RANGES) == 0
    assert fs.simplify("0 <= N ^ i", RANGES) is sympy.true


def test_styles():
    assert fs.formula("i ^ j + 1 < N", "c") == "((j + 1) ^ i) < N"
    assert fs.formula("2*(i ^ j)", "latex") == r"2 \, \left(i \oplus j\right)"
    assert sympy.latex(to_expr("k + (i ^ j)")) == r"k + \left(i \oplus j\right)"
    i, j = symbol("i"), symbol("j")
    assert sympy.lambdify((i, j), 2 * Xor(i + 1, j))(4, 6) == 6
