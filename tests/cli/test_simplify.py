import argparse

import pytest

from fusersym.cli import simplify
from fusersym.errors import FormulaError


@pytest.fixture
def run(capsys):
    def command(*words):
        parser = argparse.ArgumentParser()
        simplify.add_arguments(parser)
        assert simplify.run(parser.parse_args(words)) == 0
        return capsys.readouterr()

    return command


@pytest.mark.parametrize("bounds", ["0 <= j < 4", "0<=j<=3", "4 > j > -1", "j >= 0 && j < 4"])
def test_ranges(run, bounds):
    assert run("(4*i + j) // 4", "--range", bounds).out == "i\n"


def test_an_inclusive_bound_is_included(run):
    assert run("j // 4", "--range", "0 <= j <= 4").out == "j // 4\n"


def test_steps_end_with_the_result(run):
    lines = run("(4*i + j) // 4", "--range", "0 <= j < 4", "--steps").out.splitlines()
    assert "small-remainder" in lines[1]
    assert lines[-1] == "i"


def test_facts(run):
    assert run("ceildiv(N, 4)*4", "--fact", "N % 4 == 0").out == "N\n"


def test_a_name_with_no_range_is_any_integer(run):
    assert run("max(i, 1) + max(N, 1)").out == "max(i, 1) + N\n"
    assert "needs 0 < i to become i" in run("max(i, 1)", "--steps").out


def test_c_comes_with_its_helpers(run):
    helper, code = run("(i - 5) // N", "--range", "0 <= i < M", "--style", "c").out.splitlines()
    assert helper.startswith("static inline long long floordiv(")
    assert code == "floordiv(i - 5, N)"


@pytest.mark.parametrize("ranges", [["i < N"], ["0 <= 2*i < 4"], ["i == 3"], ["0 <= i", "i < 4"]])
def test_a_bad_range_is_explained(run, ranges):
    with pytest.raises(FormulaError, match="range"):
        run("i", *(f"--range={text}" for text in ranges))
