"""What is traced again, what is compiled again, and what is neither."""

import functools
import math
import pickle
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest

from fusersym import caches
from fusersym.errors import FusersymError, LaunchError
from fusersym.fused import fuse

X = np.arange(12, dtype=np.float32).reshape(3, 4)
W = 2


def ar(*shape):
    return np.arange(np.prod(shape), dtype=np.float32).reshape(shape)


@fuse
def bias_relu(x, b):
    return np.maximum(x + b, 0)


def test_sizes_that_meet_are_one_and_others_stay_distinct():
    [k] = bias_relu.kernels(ar(4, 4), ar(4))
    assert [repr(x) for x in k.inputs] == ["x: float32[M, N]", "b: float32[N]"]
    assert all(t.name and t._witness is None for t in (*k.inputs, *k.outputs))


def test_one_trace_serves_every_shape_that_broadcasts_alike(traces):
    f = fuse(lambda x, b: x - b)
    for m, n in [(4, 4), (3, 5), (1, 5), (7, 2), (1, 9)]:
        np.testing.assert_array_equal(f(ar(m, n), ar(n)), ar(m, n) - ar(n))
    assert len(traces) == 2
    with pytest.raises(FusersymError, match=r"x \(3, 5\) and b \(4,\) do not broadcast"):
        f(ar(3, 5), ar(4))


def test_fifty_shapes_need_few_kernels():
    f = fuse(bias_relu.__wrapped__)
    for m, n in np.random.default_rng(0).integers(2, 3000, (50, 2)):
        f.kernels(np.empty((m, n), np.float16), np.empty(n, np.float16), device="cuda")
    assert f.compilations <= 6


def test_scalars_and_sizes_are_passed_at_run_time(agrees):
    def f(x, a, n):
        return x * (1 - a) ** 2 / (x.shape[1] ** 0.5 + n // 2) + np.exp(a) * x.size - 1 / x.shape[0]

    fused = agrees(f, X, 0.5, 3, rtol=1e-6)
    for shape, a, n in [((3, 4), -1.25, 8), ((5, 8), 3.0, -1), ((2, 12), float("nan"), 0)]:
        agrees(fused, ar(*shape), a, n, rtol=1e-6)
    assert fused.compilations == 1


def test_the_type_of_a_scalar_matters(agrees):
    x = np.arange(4, dtype=np.int8)
    f = agrees(lambda x, a: x * a, x, 2)
    for a in (2.0, np.float32(2), np.int64(2), True):
        agrees(f, x, a)
    with pytest.raises(LaunchError, match="300, which is out of range for int8"):
        f(x, 300)


def test_an_integer_argument_may_be_out_of_range_where_numpy_allows(agrees):
    x = np.array([0, 7, 255], np.uint8)
    f = agrees(lambda x, n: (x < n, np.clip(x, -n, n)), x, 7)
    agrees(f, x, 1000)
    assert f.compilations == 1


@pytest.mark.parametrize(
    ("function", "values", "compilations"),
    [
        (lambda x, a: x * a if a > 0 else x - a, [1.0, 2.0, -1.0, 3.0, -2.0], 2),
        (lambda x, a: x * (1 / a) if a and 1 / a < 9 else x + 0, [2, 0, 4], 2),
        (lambda x, a: x * math.sqrt(a), [4.0, 9.0, 4.0], 2),
        (lambda x, a: x + math.copysign(1, a), [0.0, -0.0], 2),
        (lambda x, a: x + (1 if a in {1, 2} else 0), [1, 3, 2], 2),
        (lambda x, a: x.astype(int) * 2**a, [1, -1, 2, -2], 2),
        (lambda x, a: x * a if isinstance(a, float) else x + 0, [1.0, 2, 3.0], 2),
        (lambda x, a: x * a if np.isscalar(a) and isinstance(x, np.ndarray) else x, [1, 2], 1),
        (lambda x, a: x * float(f"{a:.1f}") + a.is_integer(), [1.26, 2.0], 2),
        (lambda x, a: x * (a * x.shape[0]).astype(a.dtype), [np.int8(1), np.int8(2)], 2),
        (lambda x, a: x + 1 if a is True else x - 1, [True, False, None], 2),
        (lambda x, a: x * 2 if a == "double" else x + 0, ["double", "same"], 2),
        (lambda x, a: x.astype(a), [np.int8, np.dtype("f8")], 2),
        (lambda x, a: np.broadcast_to(x, a), [(2, 3, 4), (5, 3, 4)], 1),
    ],
)
def test_whatever_was_asked_of_an_argument_is_checked(function, values, compilations):
    f = fuse(function)
    for value in values * 2:
        np.testing.assert_array_equal(f(X, value), function(X, value), strict=True)
    assert f.compilations == compilations


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x + 1 if x.shape[0] > x.shape[1] else x - 1,
        lambda x: x + 1 if x.shape == (3, 4) else x - 1,
        lambda x: x + 1 if x.shape[0] in {3, 4} else x - 1,
        lambda x: x / len(x) + np.arange(x.shape[1]),
    ],
)
def test_whatever_was_asked_of_a_size_is_checked(function):
    f = fuse(function)
    for x in (ar(3, 4), ar(5, 4), ar(3, 4), ar(4, 8)):
        np.testing.assert_array_equal(f(x), function(x), strict=True)


def test_keywords_defaults_and_containers():
    def f(x, scale=2.0, *rest, shift=1, **more):
        return x * scale + shift + sum(rest) + sum(sum(pair) for pair in more.values())

    fused = fuse(f)
    for args, kwargs in [((X,), {}), ((X, 3.0), {}), ((), {"shift": 4, "x": X})]:
        np.testing.assert_array_equal(fused(*args, **kwargs), f(*args, **kwargs))
    assert fused.compilations == 1
    np.testing.assert_array_equal(fused(X, 1, X, 2, p=[X, X]), f(X, 1, X, 2, p=[X, X]))
    with pytest.raises(LaunchError, match="missing a required argument: 'x'"):
        fused(scale=1.0)


def test_a_changed_global_is_seen(agrees, monkeypatch):
    def helper(x):
        return x * W

    direct, indirect = agrees(lambda x: x * W, X), agrees(lambda x: helper(x), X)
    monkeypatch.setitem(globals(), "W", 5)
    agrees(direct, X)
    agrees(indirect, X)


def test_changed_cells_and_their_contents_are_seen(agrees):
    k, weights, options, config = 1, ar(4), {"shift": [1]}, SimpleNamespace(scale=2)
    f = agrees(lambda x: x * (weights + k) * config.scale + options["shift"][0], X)
    k = 2
    agrees(f, X)
    weights[1] = 9
    agrees(f, X)
    assert f.compilations == 1
    options["shift"][0] = 5
    agrees(f, X)
    config.scale = 3
    agrees(f, X)


def test_attributes_are_seen_wherever_they_are_kept(agrees):
    class Affine:
        __slots__ = ("__dict__", "shift")
        scale = 2

        @property
        def twice(self):
            return 2 * self.shift

        def apply(self, x):
            return x * self.scale

        def __call__(self, x):
            return self.apply(x) + self.twice

    affine = Affine()
    affine.shift = 1
    f = agrees(affine, X)
    for owner, name, value in [(Affine, "scale", 3), (affine, "scale", 4), (affine, "shift", 5)]:
        setattr(owner, name, value)
        agrees(f, X)


def test_methods_partials_ufuncs_and_nesting():
    class Layer:
        scale = None

        @fuse
        def forward(self, x):
            return bias_relu(x, -3) * self.scale

    layer = Layer()
    for layer.scale in (2, 3):
        np.testing.assert_array_equal(layer.forward(X), np.maximum(X - 3, 0) * layer.scale)
    np.testing.assert_array_equal(fuse(np.add)(X, X), X + X)
    np.testing.assert_array_equal(fuse(functools.partial(lambda a, x: a - x, 1))(X), 1 - X)


def test_kernels_and_calls_count_the_same_compilations():
    f = fuse(lambda x: x + 1, scheduler="classic")
    [k] = f.kernels(X)
    assert f.compilations == 1
    np.testing.assert_array_equal(f(X), X + 1)
    np.testing.assert_array_equal(k(X), X + 1)
    assert f.compilations == 1


def test_caches_are_bounded(monkeypatch):
    monkeypatch.setattr(caches, "CAPACITY", 3)
    f = fuse(lambda x: x + 1)
    for n in [*range(2, 9), 2]:
        np.testing.assert_array_equal(f(ar(n)), ar(n) + 1)
    assert len(f._plans) == 3


def test_many_threads(device):
    f = fuse(lambda x, a: x * a, device=device)
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda n: f(ar(4 + n % 3 * 4), n), range(60)))
    for n, y in enumerate(results):
        np.testing.assert_array_equal(y, ar(4 + n % 3 * 4) * n)


def test_pickling():
    assert pickle.loads(pickle.dumps(bias_relu)) is bias_relu
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(fuse(np.negative)))(X), -X)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: fuse(3), "takes a function"),
        (lambda: fuse(np.exp, scheduler="best"), "best"),
        (lambda: fuse(np.exp, device="tpu"), "tpu"),
        (lambda: bias_relu(X, X, stream=0), "stream is for the GPU"),
        (lambda: fuse(lambda x, a: x * (1 / a))(X, 0), "Cannot compute 1 / a"),
    ],
)
def test_refusals(call, cause):
    with pytest.raises(FusersymError, match=cause):
        call()
