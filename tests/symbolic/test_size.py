import pickle

import numpy as np
import pytest

from fusersym.errors import FormulaError
from fusersym.symbolic import Size, evaluate, formula, sizes, symbol, to_condition

M, N = sizes("M N")


class Recorder:
    """A witness for which N is 6."""

    def __init__(self):
        self.asked = []

    def decide(self, condition):
        self.asked.append(formula(condition))
        return evaluate(condition, N=6)

    value = decide


def test_arithmetic_is_pythons():
    def compute(m, n):
        return (7 - m * n) // 4 + 100 % n - np.int64(3) * (m % -3) + 50 // n**2 + abs(-m)

    assert evaluate(compute(M, N), M=5, N=3) == compute(5, 3)


def test_comparisons_without_a_witness():
    assert (M, N * 2) == (M, N + N)
    assert M != N
    assert Size(4) == 4
    assert {M: 1}[sizes("M")] == 1
    assert formula(to_condition(N % 4 == 0)) == "N % 4 == 0"
    assert pickle.loads(pickle.dumps(M // 2)) == M // 2
    with pytest.raises(FormulaError, match="M < N"):
        bool(M < N)
    with pytest.raises(FormulaError, match="symbolic"):
        range(N)


def test_a_witness_is_inherited_and_asked():
    witness = Recorder()
    n = Size(symbol("N"), witness)
    assert (n + 2) % 4 == 0
    assert not 2 * n < 5
    assert (1 / n, n * 0.5, len(range(n - 1))) == (1 / 6, 3.0, 5)
    assert witness.asked == ["(N + 2) % 4 == 0", "2*N < 5", "N", "N", "N - 1"]


def test_other_operands_get_their_turn():
    class Tensor:
        def __rmul__(self, size):
            return "mine"

    assert N * Tensor() == "mine"
    assert N != "N"


def test_sizes_need_names():
    with pytest.raises(FormulaError, match="one string"):
        sizes(" ")
