"""Unchanged NumPy code gives NumPy's results."""

import numpy as np
import pytest

from fusersym.errors import DefinitionError, FusersymError
from fusersym.fused import fuse
from fusersym.ir.dtypes import bfloat16

X = np.arange(-6, 6, dtype=np.float32).reshape(3, 4) / 2
EDGES = np.array([np.nan, np.inf, -np.inf, -2.5, -0.0, 0.125, 1.0, 1.000001, 2.5], np.float32)


def ar(*shape, dtype=np.float32):
    return np.arange(np.prod(shape), dtype=dtype).reshape(shape)


def test_operators(agrees):
    def f(x, n):
        return -x + 1, 2 - x * x, x / 4, x // 2, x % 2, abs(x) ** 2, x >= 1, (n << 2 | 1) ^ ~n

    agrees(f, X, np.arange(-2, 2, dtype=np.int16))


@pytest.mark.filterwarnings("ignore:numpy.fix is deprecated")
def test_functions_at_the_edges(agrees):
    def f(x):
        return (
            *(np.where(x > 0, x, 0), np.clip(x, -1, 1), x.clip(None, 1), np.clip(x, min=0)),
            *(np.round(x), x.round(2), np.fix(x), np.nan_to_num(x, nan=7), np.isposinf(x)),
            *(np.isclose(x, 1), np.isclose(x, x, equal_nan=True), x**0.5, x**-1, x.real),
        )

    agrees(f, EDGES, rtol=1e-6)


def test_an_exponent_that_is_a_half_gives_a_square_root(agrees):
    f = agrees(lambda x, s: x**s, EDGES, 1.5, rtol=1e-6)
    agrees(f, EDGES, 0.5)


def test_integers(agrees):
    def f(x):
        return *divmod(x, 7), x.round(-1), x < 1000, x == -(2**70), np.clip(x, -999, 5), x / 300

    agrees(f, np.array([-128, -15, 0, 25, 127], np.int8))


def test_int32_wraps_and_float32_stays_narrow(agrees):
    agrees(lambda a, x: ((a + a) // 2, x * 0.1), np.full(2, 2**30, np.int32), np.full(2, 9, "f4"))


@pytest.mark.parametrize("dtype", [np.float16, bfloat16])
def test_halves_are_computed_in_float32_but_compared_as_numpy_does(dtype, device):
    x = np.array([0.1, 1.5, 3.3, -7], dtype)
    y, same, above = fuse(lambda x, t: (x * 3.3 + 0.7, x == 0.1, x > t), device=device)(x, 3.3)
    assert y.tobytes() == (x.astype(np.float32) * 3.3 + 0.7).astype(dtype).tobytes()
    assert same.tolist() == [True, False, False, False] and not above.any()


def test_broadcasting(agrees):
    agrees(lambda x, y: x + 100 * y, ar(2, 3, 5), ar(2, 3, 1))
    agrees(lambda x: (y := 2 * x)[None, :] + y[:, None], ar(3))
    agrees(lambda x, b: (np.broadcast_to(b, (2, *x.shape)), *np.broadcast_arrays(x, b)), X, ar(4))


def test_outputs_of_unrelated_shapes(agrees):
    f = agrees(lambda x, y: (x + 1, y * 2), ar(3), ar(3))
    agrees(f, ar(3), ar(5))


def test_an_argument_that_is_returned_is_copied(device):
    a, b = fuse(lambda x: (x, x), device=device)(X)
    assert not np.shares_memory(a, X) and not np.shares_memory(a, b)
    assert (a == X).all() and (b == X).all()


def test_the_structure_of_the_result_is_kept():
    result = fuse(lambda x: {"a": [x + 1, None], "b": (x * 2,)})(X)
    np.testing.assert_equal(result, {"a": [X + 1, None], "b": (X * 2,)})
    assert type(result["a"]) is list and type(result["b"]) is tuple


def test_writes_in_place_reach_every_alias(agrees):
    def f(x, b):
        y = x * 2
        alias, before = y, y.copy()
        y += b
        np.maximum(y, -3, out=y)
        np.multiply(b, 2, out=before, where=x > 1)
        y[y > 4] = 0
        narrow = x.astype(np.float16)
        narrow *= b
        filled = x.copy()
        filled[...] = b
        return alias, before, narrow, filled

    agrees(f, X, ar(4, dtype=np.float64))


def write_that_grows(x):
    y = x + 1
    y += x[:, None]
    return y


def write_that_narrows(x):
    y = x.astype(int)
    y *= 0.5
    return y


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (write_that_grows, r"shape \(3, 3, 4\) into y of shape \(3, 4\)"),
        (write_that_narrows, "float64 in place into y: int64"),
        (lambda x: np.add(x, 1, out=X), "real array"),
        (lambda x: x if x == x + 0 else -x, "Cannot branch"),
        (lambda x: x + np.ones(5), r"\(3, 4\) and .* \(5,\) do not broadcast"),
        (lambda x: "x", "must return arrays"),
        (lambda x: None, "must return an array"),
    ],
)
def test_refusals(function, cause):
    with pytest.raises(DefinitionError, match=cause):
        fuse(function)(X)


def test_arrays_that_are_not_arguments(agrees):
    def normalise(x):
        return (x - np.array([1, 2, 3, 4], np.float32)) * [[1], [2], [3]] + np.array(0.5)

    f = agrees(normalise, X)
    agrees(f, X[:, :1])
    with pytest.raises(FusersymError, match="do not broadcast"):
        f(ar(3, 5))
