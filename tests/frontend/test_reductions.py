"""Reductions have NumPy's values, shapes and types."""

import numpy as np
import pytest

import fusersym as fs
from fusersym.errors import DefinitionError, FusersymError
from fusersym.ir.dtypes import DTYPES, bfloat16

X = np.random.default_rng(0).uniform(0.5, 2, (4, 1, 5)).astype(np.float32)
METHODS = ["sum", "prod", "max", "min", "any", "all", "mean", "var", "std"]
empty_means = pytest.mark.filterwarnings("ignore:Mean of empty", "ignore:Degrees of freedom")


@pytest.mark.parametrize("axis", [None, 0, 1, -1, (0, 2), ()])
@pytest.mark.parametrize("keepdims", [False, True])
def test_axes(same, traced, axis, keepdims):
    same(traced, lambda x: [getattr(x, m)(axis, keepdims=keepdims) for m in METHODS], X, rtol=1e-5)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_types(same, by_hand, dtype):
    x = np.array([[-3, 2, -1], [-2, -1, -4]]).astype(dtype)
    rtol = 2e-2 if dtype.itemsize == 2 else 1e-6
    same(by_hand, lambda x: [getattr(np, m)(x, 1) for m in METHODS], x, rtol=rtol)


OPTIONS = {
    "dtype": lambda x: (x.sum(0, np.float64), (x * 60).sum(dtype=np.int16), x.mean(2, float)),
    "initial": lambda x: (x.sum(0, initial=10), x.max(2, initial=1.9), x.prod(initial=-2)),
    "where": lambda x: (x.sum(0, where=x > 1), x.min(2, where=x[0] > 1, initial=1.5)),
    "masked moments": lambda x: (x.mean(2, where=x > 0.7), x.std(2, ddof=1, where=x > 0.7)),
    "ddof": lambda x: (x.var(0, ddof=1), x.std(ddof=2), np.var(x, 2, ddof=0.5)),
    "floats": lambda x: [f.reduce(x) for f in (np.fmax, np.fmin, np.logaddexp, np.hypot)],
    "bits": lambda x: [
        f.reduce((x * 90).astype(np.uint8), -1)
        for f in (np.bitwise_and, np.bitwise_or, np.bitwise_xor, np.gcd, np.logical_xor)
    ],
    "expanded": lambda x: np.broadcast_to(x, (x.shape[0], 3, x.shape[2])).sum(1),
    "softmax": lambda x: (e := np.exp(x - x.max(-1, keepdims=True))) / e.sum(-1, keepdims=True),
}


@pytest.mark.parametrize("name", OPTIONS)
def test_options(same, run, name):
    same(run, OPTIONS[name], X, rtol=1e-5)


def test_special_values(same, traced):
    x = np.array([[1, np.nan, 2], [np.inf, 1, 2], [-np.inf] * 3, [np.nan] * 3], np.float32)
    same(traced, lambda x: (x.max(1), x.min(1), np.fmax.reduce(x, 1), x.sum(1), x.var(1)), x)


def test_half_totals_do_not_overflow(traced):
    x = np.array([200, 60000] * 4, np.float16)
    mean, std = traced(lambda x: (x.mean(), x.std()), x)
    np.testing.assert_allclose([mean, std], [30100, 29900], rtol=1e-3)


def test_welford_is_stable(run):
    x = X[:, 0] + np.float32(1000)
    mean, m2, count = run(lambda x: fs.welford(x, 1), x)
    np.testing.assert_allclose(mean, x.mean(1, float), rtol=1e-6)
    np.testing.assert_allclose(m2, 5 * x.var(1, float), rtol=1e-3)
    np.testing.assert_array_equal(count, [5] * 4, strict=True)


def test_reductions_together(same, run):
    def grouped(x):
        total, (mean, _, _), (_, m2, _), top = fs.reduce_together(
            x.sum(2).named("total"), fs.welford(x, 2), fs.welford(x * x, 2), (-x).max(2)
        )
        assert total._origin is top._origin is m2._origin and total.name == "total"
        return total, mean, m2, top

    def apart(x):
        return x.sum(2), x.mean(2), 5 * (x * x).var(2), (-x).max(2)

    same(run, grouped, X, reference=apart, rtol=1e-5)


@pytest.mark.parametrize("dtype", [np.float16, bfloat16])
def test_mma(run, dtype):
    a, b = X[:, 0].astype(dtype), X[:3, 0].astype(dtype)
    [y] = run(lambda a, b: fs.mma(a[:, None], b, initial=2), a, b)
    assert y.dtype == np.float32
    np.testing.assert_allclose(y, 2 + a.astype(float) @ b.astype(float).T, rtol=1e-6)


EMPTY = {
    "folds": lambda x, y: (x.sum(0) + y, x.prod(), x.all(0), x.max(0, initial=3), x.max(1)),
    "moments": lambda x, y: (x.mean(0), x.var(0)),
    "pad": lambda x, y: (np.pad(x, 1, constant_values=5), np.pad(x, ((1, 0), (0, 0))) + 1),
    "join": lambda x, y: (np.concatenate([x, y, x]), np.concatenate([y[:1], x]).sum(0)),
    "views": lambda x, y: (x.T, x.reshape(-1) + 1, np.roll(x, 1, 0), y[1:-1].sum(0)),
}


@empty_means
@pytest.mark.parametrize("name", EMPTY)
def test_empty_axes(same, run, name):
    same(run, EMPTY[name], np.ones((0, 5), np.float32), X[:2, 0])


def test_the_maximum_of_nothing(run):
    with pytest.raises(FusersymError, match="initial="):
        run(lambda x: np.maximum(x.max(0), 0), np.ones((0, 5)))


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda x: x.sum(3), "no axis 3"),
        (lambda x: x.sum((0, -3)), "repeated"),
        (lambda x: x.max(where=x > 1), "initial="),
        (lambda x: x.sum(where=x), "booleans"),
        (lambda x: x.mean(dtype=int), "float dtype"),
        (lambda x: np.subtract.reduce(x), "any order"),
        (lambda x: np.bitwise_or.reduce(x), "rejects float32"),
        (lambda x: fs.mma(x, x), "float16"),
        (lambda x: fs.reduce_together(x.sum(0), x.sum(2)), "same axes"),
        (lambda x: fs.reduce_together(x.sum(0), x.mean(0)), "straight from"),
    ],
)
def test_refusals(traced, function, cause):
    with pytest.raises(DefinitionError, match=cause):
        traced(function, X)
