"""What the simplifier knows of bits, conditionals, extrema and residues."""

import random

import pytest
import sympy

import fusersym as fs
from tests.symbolic.problems import Problem

RANGES = {"i": (-20, "N"), "j": (0, 8), "k": (0, "M")}
GROUPED = """
width = G * PN
first = pid // width * G
rows = min(PM - first, G)
0 <= first + pid % width % rows < PM and 0 <= pid % width // rows < PN
"""


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("(i ^ k) ^ k", "i"),
        ("(i ^ j) ^ (k ^ i)", "j ^ k"),
        ("(i << 3) | j", "8*i + j"),
        ("k & 31", "k % 32"),
        ("(i & ~31) | (i & 31)", "i"),
        ("(i ^ j) >> 3", "i // 8"),
        ("j ^ 7", "7 - j"),
        ("(i | k) + (i & k)", "i + k"),
        ("i & (i | k)", "i"),
        ("(i << j) >> j", "i"),
        ("(k ^ j) < 8*M", "True"),
        ("i if i < N else N - 1", "i"),
        ("k if k < N else N - 1", "min(N - 1, k)"),
        ("(i if i < 0 else j) + (1 if i < 0 else k)", "i + 1 if i < 0 else j + k"),
        ("4 if i % 2 == 0 else 3 + i % 2", "4"),
        ("(1 if i < k else 0) > 0", "i < k"),
        ("min(i + 3, k + 3) - min(i, k)", "3"),
        ("max(i, k - j) + j", "max(i + j, k)"),
        ("min(i, k) + max(i, k)", "i + k"),
        ("-min(-i, -k)", "max(i, k)"),
        ("min(i // 6, k // 6)", "min(i, k) // 6"),
        ("min(4*i, 4*k) // 4", "min(i, k)"),
        ("min(max(i, j), max(i, k))", "max(i, min(j, k))"),
        ("i*k + 10*i", "i*(k + 10)"),
        ("i % 2 + (i + 1) % 2", "1"),
        ("i // 3 + (i + 1) // 3 + (i + 2) // 3", "i"),
        ("i // 6 == 2 and i % 6 < 4", "12 <= i and i < 16"),
        ("i // 8 != -1 or i % 8 != 4", "i != -4"),
        ("truncdiv(k, 4) * 4 + truncmod(k, 4)", "k"),
        ("truncdiv(i, 4) < 3", "i < 12"),
    ],
)
def test_result_and_its_steps(text, expected):
    derivation = fs.derive(text, RANGES)
    assert fs.formula(derivation.result) == expected == fs.formula(fs.simplify(text, RANGES))
    for step in derivation.steps:
        assert (
            Problem(text, RANGES).counterexample(fs.formula(step.after), random.Random(0)) is None
        )


def test_a_division_stays_behind_its_test():
    for text in (
        "i // j if j != 0 else i",
        "j != 0 and i // j < 2",
        "j == 0 or i % j < 1 or i < 0",
    ):
        result = fs.simplify(text, RANGES)
        for i in range(-3, 4):
            assert fs.evaluate(result, i=i, j=0) == eval(text, {"i": i, "j": 0})


@pytest.mark.parametrize(
    "facts",
    [[], ["PM % G == 0"], ["PM % G == 0", "PN % 4 == 0"], ["PM == 2*K", "G <= PM", "G % 2 == 0"]],
)
def test_more_facts_lose_no_proof(facts):
    assert fs.simplify(GROUPED, {"pid": (0, "PM*PN")}, facts) is sympy.true


@pytest.mark.parametrize("batch", [8, "B"])
def test_nchw_to_nhwc_is_in_bounds(batch):
    index = "((i // (C*H*W)*H + i // W % H)*W + i % W)*C + i // (H*W) % C"
    assert fs.simplify(f"{index} < {batch}*C*H*W", {"i": (0, f"{batch}*C*H*W")}) is sympy.true


def test_a_fact_can_say_that_a_size_is_a_power_of_two():
    ranges = {"i": (0, "N"), "j": (0, "N")}
    assert fs.simplify("(i ^ j) < N", ranges) is not sympy.true
    for fact in ("N & (N - 1) == 0", "N == 1 << K"):
        assert fs.simplify("(i ^ j) < N and i & (N - 1) == i", ranges, [fact]) is sympy.true
