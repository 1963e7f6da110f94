"""Outputs whose axes lie in memory in a chosen order."""

import pickle

import numpy as np
import pytest
import torch

import fusersym as fs
from fusersym.analysis import substitute_in_fusion
from fusersym.errors import DefinitionError, LaunchError
from tests.fuzz.devices import imitating_a_gpu
from tests.support import ar, check

LAST = 0, 2, 3, 1
X = ar(2, 3, 4)


def lying(x, order):
    """NumPy's copy of an array in this order."""
    return x.transpose(order).copy().transpose(np.argsort(order))


def assert_same(got, want):
    np.testing.assert_allclose(got, want, rtol=1e-5, atol=1e-5, strict=True)
    assert got.strides == want.strides


def increment(x):
    return x + 1


def normalised(x, axes):
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + 1)


def test_a_hand_schedule_follows_the_order(device):
    x = fs.tensor("x", (L := fs.sizes("L"), M := fs.sizes("M"), 4))
    y = fs.with_order(x * 2, (2, 0, -2)).named("y")
    fusion = fs.Fusion([x], [y, y.sum(0), y])
    assert "y = with_order(t1, (2, 0, 1))" in repr(pickle.loads(pickle.dumps(fusion)))
    assert fusion.strides(y) == fusion.strides(fusion.outputs[2]) == (M.expr, 1, (L * M).expr)
    assert substitute_in_fusion(fusion, {L: 2, M: 3}).strides("y") == (3, 1, 6)

    s = fs.Schedule(fusion).cache_fork(y, "z").reorder("z", [2, 0, 1]).merge("z", 0).merge("z", 0)
    s = s.split("z", 0, 4).parallelize("z", 1, "Vectorize")
    k = check(s, [X], [X * 2, X.sum(0) * 2, X * 2], device)
    assert k.vector_width("z") == 4 and "%" not in fs.formula(k.index("z"))
    assert [a.strides for a in k.launch(X).arguments if a.name == "z"] == [(3, 1, 6)]
    assert_same(k(X, checked=True)[0], lying(X * 2, (2, 0, 1)))


@pytest.mark.parametrize(
    "function",
    [
        lambda x: np.maximum(x, 0) * np.arange(64, dtype=np.float32),
        lambda x: normalised(x, 3),
        lambda x: x.max(1, keepdims=True),
        lambda x: np.concatenate([x, -x], 3),
    ],
    ids=["pointwise", "layer norm", "reduction", "join"],
)
def test_channels_last_has_the_kernels_of_a_contiguous_array(function):
    x = np.empty((8, 28, 28, 64), np.float32)
    ordered = fs.fuse(lambda x: function(x.transpose(LAST)).transpose(0, 3, 1, 2), order="K")
    [ours] = ordered.kernels(x.transpose(0, 3, 1, 2), device="cuda")
    [theirs] = fs.fuse(function).kernels(x, device="cuda")
    assert ours.parameters == theirs.parameters
    assert ours.vector_width("x") == theirs.vector_width("x")
    assert ours.vector_width(ours.outputs[0]) == 4


def test_the_parts_of_a_join_stay_lined_up(device):
    f = fs.fuse(lambda x: np.concatenate([x[:1], x]), order="F", device=device)
    with imitating_a_gpu(device):
        assert_same(f(x := ar(4, 8).T), np.asfortranarray(np.concatenate([x[:1], x])))


def test_a_kernel_takes_and_gives_the_arrays_that_its_function_does(device):
    def function(x, w):
        n, c, h, v = x.shape
        return (
            normalised(x.reshape(n, 2, c // 2, h * v), (2, 3)).reshape(x.shape) * w[:, None, None]
        )

    x, w = lying(ar(2, 4, 3, 5), LAST), ar(4)
    [k] = fs.fuse(function, order=LAST).kernels(x, w, device="cuda")
    how = {"checked": True} if device == "cpu" else {"device": device}
    assert_same(k(x, w, **how), want := lying(function(x, w), LAST))
    [output] = (a for a in k.launch(x, w).arguments if a.role == "output")
    assert (output.shape, output.strides) == (want.shape, (60, 1, 20, 4))
    with pytest.raises(LaunchError, match="stride must be"):
        k(x.copy(), w)
    exec(k.schedule.code(), scope := {})
    [again] = fs.fuse(function, order=LAST, scheduler=scope["schedule"]).kernels(
        x, w, device="cuda"
    )
    assert again.source() == k.source() and not again.parameters


def test_steps_and_cuts(device):
    def function(x, i, w):
        w += x[0]
        return np.cumsum(x, 1), x[:, i % 3], x[:, :0], x[:, :1]

    x, i, w = lying(X, (1, 2, 0)), np.array([2, 0]), ar(3, 4)
    with imitating_a_gpu(device):
        found = fs.fuse(function, order="F", device=device)(x, i, ours := w.copy())
    for got, want in zip((*found, ours.T), (*function(x, i, w), w.T), strict=True):
        np.testing.assert_allclose(got, want, rtol=1e-6)
        assert got.flags.f_contiguous


def test_numpys_spellings_win_over_the_option():
    def function(x):
        y, z = x + 1, np.zeros_like(x, order="F")
        z += 1
        fortran = np.asfortranarray(y), y.copy(order="F"), y.astype("f8", order="F"), z
        return *fortran, np.add(y, y, order="F"), np.ascontiguousarray(y), y.copy("C"), y

    fusions = []

    def serially(fusion):
        fusions.append(fusion)
        return fs.Schedule(fusion)

    *found, last = fs.fuse(function, order=(1, 0, 2), scheduler=serially)(X)
    for got, want in zip(found, function(X), strict=False):
        assert_same(got, want)
    assert_same(last, lying(X + 1, (1, 0, 2)))
    assert [x.is_part for x in fusions] == [False]


def test_k_follows_the_largest_argument_of_each_call(device):
    f = pickle.loads(pickle.dumps(fs.fuse(np.add, order="K", scheduler="classic", device=device)))
    for order in (2, 0, 1), (2, 1, 0):
        with imitating_a_gpu(device):
            assert_same(f(X[:1], lying(X, order)), lying(X[:1] + X, order))


def test_bad_orders_are_refused():
    for order in "A", (0, 0), (1, 2), 1, None, (0.0, 1.0):
        with pytest.raises(DefinitionError, match="An order is"):
            fs.fuse(increment, order=order)
    for order in "K", (0, 1):
        with pytest.raises(DefinitionError, match="each of 3 axes once"):
            fs.with_order(fs.tensor("x", X.shape), order)
    with pytest.raises(DefinitionError, match="no result has so many"):
        fs.fuse(increment, order=LAST)(X)


ORDERED, WANTED = fs.fuse(increment, order=(2, 0, 1)), lying(X + 1, (2, 0, 1))


def test_torch(device):
    assert_same(ORDERED(torch.tensor(X, device=device)).cpu().numpy(), WANTED)
    assert_same(ORDERED(torch.tensor(X), device=device).numpy(), WANTED)


def test_jax_gets_the_values(jax, device):
    np.testing.assert_array_equal(ORDERED(jax.device_put(X, jax.devices(device)[0])), WANTED)


@pytest.mark.gpu
def test_cupy_and_numba(cupy):
    from numba import cuda

    y = ORDERED(cupy.asarray(X))
    assert y.strides == WANTED.strides and (y.get() == WANTED).all()
    assert_same(ORDERED(cuda.to_device(X)).copy_to_host(), WANTED)
