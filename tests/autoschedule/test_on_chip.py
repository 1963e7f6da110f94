"""On a GPU each byte of a normalisation is read once, however its rows lie."""

from dataclasses import replace

import numpy as np
import pytest

import fusersym as fs
from fusersym import backends
from fusersym.bench.formulas import cross_entropy
from fusersym.ir.dtypes import bfloat16
from fusersym.target import H100
from tests.autoschedule.test_tuned import data, layernorm, softmax, softmax_along
from tests.support import bindings, run

OLDER = {
    (7, 5): replace(H100, capability=(7, 5), multiprocessors=40, max_shared_bytes=64 << 10),
    (8, 0): replace(H100, capability=(8, 0), multiprocessors=108, max_shared_bytes=163 << 10),
    (8, 9): replace(H100, capability=(8, 9), multiprocessors=128, max_shared_bytes=99 << 10),
}


def batchnorm(x):
    return (x - x.mean((0, 2), keepdims=True)) / x.std((0, 2), keepdims=True)


def nearest(p, c):
    return ((p[:, None] - c) ** 2).sum(-1).min(1)


#: A function, the parameters that it is here for, and its shapes.
KINDS = {
    "cluster": (softmax, {"shared": True, "blocks_per_row": 8}, (2, 70000)),
    "skewed cluster": (layernorm, {"skewed": True, "blocks_per_row": 4}, (3, 40001), (40001,)),
    "team": (softmax, {"shared": True, "blocks_per_row": 32}, (1, 300000)),
    "flat": (softmax, {"flat": True, "threads": 2}, (301, 49)),
    "flat sum": (lambda x, y: (x * y).sum(1), {"flat": True}, (301, 21), (301, 21)),
    "narrow": (layernorm, {"lanes": 1, "persistent": True}, (3, 1721), (1721,)),
    "strips": (lambda x: softmax(x.T).T, {"shared": True}, (1030, 72)),
    "a view twice": (lambda x: (x.T - x.T.mean(1, keepdims=True)).T, {"shared": True}, (99, 72)),
    "odd strips": (lambda x: softmax_along(x, 1), {"shared": True}, (3, 21, 131)),
    "batch norm": (batchnorm, {"shared": True}, (130, 3, 49)),
    "skewed runs": (batchnorm, {"skewed": True}, (21, 2, 301)),
    "two operands": (lambda x, y: softmax(x + y[:, 1:]), {"shared": True}, (2, 20000), (2, 20001)),
    "nested": (lambda p, c: (p[:, None] * c).sum(2).max(1), {"batch": 1}, (301, 4), (6, 4)),
    "long nested": (nearest, {"batch": 1}, (301, 3), (50, 3)),
}


@pytest.mark.parametrize("kind", KINDS)
def test_each_element_is_read_once(kind, device):
    function, wanted, *shapes = KINDS[kind]
    arrays = [data(*shape, dtype=bfloat16) for shape in shapes]
    [kernel] = fs.fuse(function).kernels(*arrays, device="cuda")
    assert wanted.items() <= kernel.parameters.items()
    [got], want = run(kernel, *arrays, device=device), function(*(x.astype(float) for x in arrays))
    np.testing.assert_allclose(got.astype(float), want, rtol=2**-8, atol=1e-5)
    assert got.tobytes() == run(kernel, *arrays, device=device)[0].tobytes()
    read = kernel.accesses(kernel.inputs[0], **bindings(kernel, arrays))["offset"]
    shared_ends = 2 * 7 * arrays[0][..., 0].size * kernel.parameters.get("skewed", 0)
    assert len(set(read)) == arrays[0].size >= len(read) - shared_ends


@pytest.mark.parametrize("kind", ["skewed cluster", "nested"])
def test_they_are_proved_and_stay_in_registers(kind):
    function, _, *shapes = KINDS[kind]
    [kernel] = fs.fuse(function).kernels(*(data(*n, dtype=bfloat16) for n in shapes), device="cuda")
    assert kernel.verify().ok and ".local" not in kernel.ptx()


@pytest.mark.parametrize("columns", [4, 8])
def test_rows_of_one_vector_stay_in_registers(columns):
    [kernel] = fs.fuse(softmax).kernels(np.empty((10**6, columns), bfloat16), device="cuda")
    assert not kernel.launch(np.empty((10**6, columns), bfloat16)).workspace
    assert ".local" not in kernel.ptx()


def test_a_packed_row_stays_in_registers(device):
    x = data(3, 4096, dtype=np.float16)
    [kernel] = fs.fuse(softmax).kernels(x, device="cuda")
    assert "packed_array(float16" in kernel.source() and ".local" not in kernel.ptx()
    np.testing.assert_allclose(
        run(kernel, x, device=device)[0], softmax(x.astype(float)), 2**-10, 2**-24
    )


@pytest.mark.parametrize(
    ("capability", "kind"), [*zip(OLDER, ["cluster", "flat", "team"], strict=True)]
)
def test_older_gpus_get_kernels_that_fit(capability, kind, monkeypatch):
    function, _, *shapes = KINDS[kind]
    monkeypatch.setattr(backends, "gpu_target", lambda *_: OLDER[capability])
    arrays = [data(*shape) for shape in shapes]
    [kernel] = fs.fuse(function).kernels(*arrays, device="cuda")
    launch = kernel.launch(*arrays)
    assert launch.cluster == (1, 1, 1) and launch.cooperative == (kind != "flat")
    assert f".target sm_{capability[0]}{capability[1]}" in kernel.ptx()
    np.testing.assert_allclose(run(kernel, *arrays)[0], function(*arrays), 1e-4)


def test_no_thread_repeats_a_long_reduction():
    def standardised(x):
        return ((x - x.mean(1, keepdims=True)) / x.std(1, keepdims=True)).T

    kernels = fs.fuse(standardised).kernels(np.empty((3, 20000), np.float32), device="cuda")
    assert len(kernels) == 2


def test_a_small_axis_is_a_fact_of_its_kernel():
    fused = fs.fuse(nearest)
    kernels = [
        fused.kernels(data(100, k), data(n, k), device="cuda")[0] for n, k in [(5, 9), (70, 11)]
    ]
    assert len({kernel.source() for kernel in kernels}) == 1
    with pytest.raises(fs.FusersymError, match="<= 16"):
        kernels[0](data(100, 17), data(9, 17))


def test_only_a_division_that_nothing_can_tell_is_rough(device):
    x = np.arange(1, 257).astype(bfloat16).reshape(-1, 1) * np.ones(8, bfloat16)
    smooth = fs.fuse(lambda x: x / x.max(1, keepdims=True))
    stepped = fs.fuse(lambda x: np.floor(x / x.max(1, keepdims=True)))
    for fused, is_rough in (smooth, True), (stepped, False), (fs.fuse(lambda x: x / x), False):
        assert ("rough" in fused.kernels(x, device="cuda")[0].source()) == is_rough
        assert np.all(fused(x, device=device) == 1)


@pytest.mark.parametrize("dtype", [np.float16, bfloat16])
def test_short_arithmetic_on_every_16_bit_float(dtype, device):
    x = np.arange(1 << 16, dtype=np.uint16).view(dtype)
    y = np.random.default_rng(0).permutation(x)

    def function(x, y):
        return np.exp(x), y / x[:, None].sum(1)

    with np.errstate(all="ignore"):
        wanted = [a.astype(dtype) for a in function(x.astype(float), y.astype(float))]
    for got, want in zip(fs.fuse(function)(x, y, device=device), wanted, strict=True):
        apart = abs(got.view(np.int16).astype(int) - want.view(np.int16))
        assert np.all((apart <= 1) | (np.isnan(got) & np.isnan(want)))


def test_a_vector_within_one_channel_loads_its_weight_once(device):
    def scaled(x, w):
        rows = x.reshape(len(x), -1)
        return (rows - rows.max(1, keepdims=True)).reshape(x.shape) * w[:, None]

    x, w = (np.random.default_rng(0).integers(0, 40, n).astype(np.float16) for n in [(2, 8, 21), 8])
    [kernel] = fs.fuse(scaled).kernels(x, w, device="cuda")
    np.testing.assert_array_equal(
        run(kernel, x, w, device=device)[0].reshape(x.shape), scaled(x, w)
    )
    assert kernel.verify().ok
    assert "w_lanes" in kernel.source()


def test_the_check_of_indices_comes_before_a_sum_in_one_pass():
    x, labels = np.empty((512, 1 << 16), bfloat16), np.zeros(512, np.int64)
    check, _ = fs.fuse(cross_entropy).kernels(x, labels, device="cuda")
    assert [y.dtype for y in check.outputs] == [np.uint64]
