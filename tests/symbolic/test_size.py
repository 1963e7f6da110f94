import itertools
import pickle

import numpy as np
import pytest

from fusersym.errors import FormulaError
from fusersym.symbolic import Size, evaluate, formula, sizes, to_condition

M, N = sizes("M N")


def test_arithmetic_is_pythons():
    def compute(m, n):
        return (7 - m * n) // 4 + 100 % n - np.int64(3) * (m % -3) + 50 // n**2 + abs(-m)

    assert evaluate(compute(M, N), M=5, N=3) == compute(5, 3)


def test_what_is_proved_has_a_truth():
    assert (M, N * 2) == (M, N + N)
    assert M != M + 1 and M < M + N + 1 and 2 * N % 2 == 0 and N % 4 < 4.5 and N != 0.5
    assert Size(4) == 4 == Size(4) == 4.0
    assert {M: 1}[sizes("M")] == 1
    assert formula(to_condition((N % 4 == 0) & (M > 1))) == "1 < M and N % 4 == 0"
    assert pickle.loads(pickle.dumps(M // 2)) == M // 2


@pytest.mark.parametrize(
    "ask",
    [
        *(lambda: N % 2 == 0, lambda: M != N, lambda: M < N, lambda: N % 2, lambda: N == 4.0),
        *(lambda: N % 2 or M, lambda: N in (3, 4), lambda: (M, N) == (N, M), lambda: max(M, N)),
        *(lambda: N, lambda: N > 0),  # an array may be empty
        *(lambda: range(N), lambda: N / 2, lambda: 2**N, lambda: f"{N:d}", lambda: int(N > 3)),
    ],
)
def test_what_is_not_proved_is_an_error(ask):
    with pytest.raises(FormulaError, match="symbolic"):
        bool(ask())


def test_bits_and_comparisons_stay_symbolic():
    def compute(m, n):
        bits = n & 31, n << 1, n ^ m, n | m, n & m, ~n & -12, 37 | n, -n >> 2, 0b101101 & n
        flags = n // 3 + (n % 3 > 0), ((n > 3) & (m > 1)) * 2, ((n == m) ^ (m <= 2)) + 0, ~(n != 2)
        return *bits, *flags, (n > 2.5) - (m < float("inf")), *divmod(17, n + 1), round(n)

    for m, n in itertools.product(range(5), (0, 1, 2, 3, 4, 37, 100)):
        assert tuple(evaluate(x, M=m, N=n) for x in compute(M, N)) == compute(m, n)


def test_other_operands_get_their_turn():
    class Tensor:
        def __rmul__(self, size):
            return "mine"

    assert N * Tensor() == "mine"
    assert N != "N"


def test_sizes_need_names():
    with pytest.raises(FormulaError, match="one string"):
        sizes(" ")
