"""JAX's arrays come back as JAX's arrays. These tests are skipped where it is not installed."""

import gc

import numpy as np
import pytest

import fusersym as fs
from fusersym.errors import LaunchError
from fusersym.ir.dtypes import bfloat16

X = np.arange(48, dtype=np.float32).reshape(6, 8)
increment = fs.fuse(lambda x: x + 1)


@pytest.fixture
def put(jax, device):
    return lambda x: jax.device_put(x, jax.devices(device)[0])


def test_results_own_their_memory(jax, put):
    given = [X, X.astype(bfloat16), X.astype(np.int8), X[0, 1], X[0, :1], X[:0]]
    pairs = [(x + x.dtype.type(k), k) for x in given for k in range(3)]
    results = [jax.numpy.asarray(increment(put(x))) for x, _ in pairs]
    gc.collect()
    for (x, _), y in zip(pairs, results, strict=True):
        assert isinstance(increment(put(x - x)), jax.Array) and y.device == put(X).device
        np.testing.assert_array_equal(y, x + x.dtype.type(1), strict=True)
        np.testing.assert_array_equal(y * 2, 2 * x + 2)
    assert jax.numpy.zeros(()) == 0 and not jax.numpy.zeros(X.shape).any()


def test_a_deleted_array(put):
    (x := put(X)).delete()
    with pytest.raises(LaunchError, match="deleted"):
        increment(x)


def test_several_kernels(put):
    def alternating(x):
        return (x - (x + x.sum(0)).sum(1, keepdims=True)).max(0), x.T

    x = np.random.default_rng(0).integers(0, 9, (300, 200)).astype(np.float32)
    for ours, theirs in zip(fs.fuse(alternating)(put(x)), alternating(x), strict=True):
        np.testing.assert_array_equal(ours, theirs, strict=True)


def test_wide_results_are_never_narrowed(jax, put):
    total, x = fs.fuse(lambda x: (x.sum(), x / 7)), np.array([2**30, 5], np.int32)
    for ours, theirs in zip(total(put(x)), (x.sum(), x / 7), strict=True):
        np.testing.assert_array_equal(ours, theirs, strict=True)
    with pytest.raises(LaunchError, match="jax_enable_x64"):
        total(put(np.tile(x, 2)))
    with jax.enable_x64(True):
        assert total(put(np.tile(x, 2)))[0] + 1 == 2**31 + 11


def test_transforms_are_refused(jax, put):
    x = put(X)
    increment(x)
    for transform in (jax.jit, jax.vmap, jax.grad, jax.make_jaxpr):
        with pytest.raises(LaunchError, match="cannot record a kernel"):
            transform(lambda y: increment(y).sum())(x)
    np.testing.assert_array_equal(jax.jit(lambda y: y + increment(x))(x), 2 * X + 1)
    called = jax.jit(lambda y: jax.pure_callback(increment, y, y) * 2)
    np.testing.assert_array_equal(called(x), 2 * X + 2)


@pytest.mark.gpu
def test_host_arrays_come_back_from_the_gpu(jax):
    x = jax.device_put(X, jax.devices("cpu")[0])
    y = increment(x, device="cuda")
    assert y.device == x.device
    np.testing.assert_array_equal(y, X + 1)
