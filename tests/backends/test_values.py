"""Positions, selections, reinterpreted bits and random words."""

import numpy as np
import pytest
from sympy import And, Or, S

from fusersym.ir.dtypes import bfloat16
from fusersym.kernel_ir import Apply, Position, Reinterpret, Select, UDiv, UMod
from fusersym.symbolic import Xor, equal, less
from tests.backends.programs import M, N, buffer, f32, for_each, i, read, run, write

# The "philox4x32 10" lines of tests/kat_vectors in D. E. Shaw Research's Random123.
# Each has four words of counter, two of key, and the four of the answer.
KNOWN_ANSWERS = """
00000000 00000000 00000000 00000000 00000000 00000000 6627e8d5 e169c58d bc57ac4c 9b00dbd8
ffffffff ffffffff ffffffff ffffffff ffffffff ffffffff 408f276d 41c83b0e a20bc7c6 6d5451fd
243f6a88 85a308d3 13198a2e 03707344 a4093822 299f31d0 d16cfe09 94fdcceb 5001e420 24126ea1
"""


def test_philox_gives_the_published_answers(mode):
    table = np.array([int(word, 16) for word in KNOWN_ANSWERS.split()], np.uint32).reshape(3, 10)
    u32, given, words = np.dtype(np.uint32), buffer("given", np.uint64, 9), buffer("y", "u4", N)
    low, high, key = (read(given, 3 * UDiv(i, 4) + n) for n in range(3))
    value = Apply("philox", (key, low, high, Position(UMod(i, 4), u32)), u32)
    result = np.zeros((3, 4), u32)
    arrays = [table[:, :6].copy().view(np.uint64), result]
    run(for_each([given, words], write(words, i, value)), mode, arrays, {N: 12})
    np.testing.assert_array_equal(result, table[:, 6:])


def test_positions_and_selections(mode):
    y, z = buffer("y", f32, N), buffer("z", np.int64, N)
    condition = Or(And(less(2, i), less(i, M)), equal(UMod(i, M), 1))
    chosen = Select(condition, (Position(3 - i, f32), Position(M, f32)), f32)
    fixed = Select(S.true, (Position(i * M, z.dtype), Position(S(5), z.dtype)), z.dtype)
    results, n = [np.zeros(20, f32), np.zeros(20, np.int64)], np.arange(20)
    kernel = for_each([y, z], write(y, i, chosen), write(z, i, fixed), sizes=[M, N])
    run(kernel, mode, results, {M: 7, N: 20})
    np.testing.assert_array_equal(results[0], np.where((n > 2) & (n < 7) | (n % 7 == 1), 3 - n, 7))
    np.testing.assert_array_equal(results[1], 7 * n)


def test_an_index_may_have_an_exclusive_or(mode):
    y, result, n = buffer("y", np.int32, N), np.zeros(40, np.int32), np.arange(40)
    index = 2 * Xor(UDiv(i, M), UMod(i, M) + 1) + Xor(i, 5) - Xor(M, i) + UDiv(Xor(M, 9), 2)
    kernel = for_each([y], write(y, i, Position(index, y.dtype)), sizes=[M, N])
    run(kernel, mode, [result], {M: 7, N: 40})
    np.testing.assert_array_equal(result, 2 * (n // 7 ^ n % 7 + 1) + (n ^ 5) - (7 ^ n) + 7)


@pytest.mark.parametrize(
    "kinds",
    [("f4", "i4", "u4"), ("f8", "i8"), ("f2", bfloat16, "i2", "u2"), ("?", "i1", "u1")],
    ids=lambda kinds: kinds[0],
)
def test_reinterpreting_is_numpys_view(mode, kinds):
    kinds = list(map(np.dtype, kinds))
    start = np.array([0, 1, -2.5, 1e-6, -0.0, 300.25, np.inf]).astype(kinds[0])
    pairs = [(source, target) for source in kinds for target in kinds if source != target]
    inputs = [buffer("x", source, N) for source, _ in pairs]
    outputs = [buffer("y", target, N) for _, target in pairs]
    body = [
        write(y, i, Reinterpret(read(x, i), x.dtype, y.dtype))
        for x, y in zip(inputs, outputs, strict=True)
    ]
    results = [np.zeros(len(start), target) for _, target in pairs]
    arrays = [start.view(source) for source, _ in pairs] + results
    run(for_each(inputs + outputs, *body), mode, arrays, {N: len(start)})
    assert {result.tobytes() for result in results} == {start.tobytes()}
