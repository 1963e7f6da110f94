"""The hand schedules: their values at whole and ragged sizes, and what each is meant to show."""

from functools import cache

import numpy as np
import pytest
from ml_dtypes import bfloat16

import fusersym as fs
from fusersym import examples
from fusersym.bench.results import Options
from fusersym.bench.suites import hand_schedules
from tests.support import run


@cache
def kernel(name, *options):
    return fs.lower(getattr(examples, name)(*options))


def normal(*shape, dtype=np.float32):
    return np.random.default_rng(shape).standard_normal(shape).astype(dtype)


@pytest.mark.parametrize("shape", [(4, 4), (64, 128), (68, 140)])
def test_transpose(shape, device):
    x = normal(*shape)
    assert np.array_equal(run(kernel("transpose"), x, device=device)[0], x.T)


def test_a_transpose_without_vectors_takes_any_size(device):
    x = normal(37, 67)
    assert np.array_equal(run(kernel("transpose", 32, 8, 1), x, device=device)[0], x.T)


@pytest.mark.parametrize("lanes", [1, 4])
def test_a_warp_reads_the_transposed_tile_from_32_banks(lanes):
    found = kernel("transpose", 32, 4, lanes).accesses("tile", M=32, N=32)
    reads = found[~found["write"] & (found["ty"] == 1)]
    for step in reads["offset"].reshape(32, -1).T:
        assert sorted(step % 32) == list(range(32))


@pytest.mark.parametrize("shape", [(1, 1), (64, 256), (101, 391)])
def test_stencil(shape, device):
    x = normal(*shape)
    p = np.pad(x, 1)
    expected = (x + p[2:, 1:-1] + p[:-2, 1:-1] + p[1:-1, 2:] + p[1:-1, :-2]) / 5
    np.testing.assert_allclose(run(kernel("stencil"), x, device=device)[0], expected, atol=1e-6)


def test_a_block_loads_its_tile_and_halo_once():
    found = kernel("stencil", 8, 32, 2).accesses("x", M=24, N=96)
    middle = found["offset"][(found["bx"] == 1) & (found["by"] == 1)]
    assert sorted(middle) == [96 * i + j for i in range(7, 17) for j in range(31, 65)]


@pytest.mark.parametrize("shape", [(1, 4), (3, 4096), (5, 5004)])
def test_row_sum(shape, device):
    x = normal(*shape)
    expected = x.sum(axis=1, dtype=np.float64)
    np.testing.assert_allclose(run(kernel("row_sum"), x, device=device)[0], expected, atol=1e-4)


@pytest.mark.parametrize("shape", [(1, 8), (3, 4096), (5, 1048)])
def test_softmax(shape, device):
    x = (normal(*shape) * 4 + 100).astype(bfloat16)
    e = np.exp(x.astype(np.float64) - 100)
    [y] = run(kernel("softmax"), x, device=device)
    np.testing.assert_allclose(y.astype(np.float64), e / e.sum(1, keepdims=True), rtol=2**-8)


def test_softmax_reads_once_and_refuses_a_longer_row():
    assert sorted(kernel("softmax").accesses("x", M=2, N=1048)["offset"]) == list(range(2096))
    with pytest.raises(fs.FusersymError, match="N <= 4096"):
        kernel("softmax")(normal(1, 4104, dtype=bfloat16))


@pytest.mark.parametrize(("m", "k", "n"), [(1, 8, 8), (64, 128, 64), (70, 200, 88)])
def test_matmul(m, k, n, device):
    a, b = normal(m, k, dtype=np.float16), normal(k, n, dtype=np.float16)
    tiles = ((64, 64), (32, 16)) if device == "cpu" else ()
    [y] = run(kernel("matmul", np.float16, *tiles), a, b, device=device)
    np.testing.assert_allclose(y, a.astype(float) @ b.astype(float), rtol=2**-10, atol=1e-4)


@pytest.mark.parametrize(
    ("name", "instructions"),
    [
        ("transpose", ["ld.global.v4", "st.shared.v4", "st.global.v4"]),
        ("stencil", ["ld.shared"]),
        ("row_sum", ["ld.global.v4", "shfl.sync"]),
        ("softmax", ["ld.global.v4", "shfl.sync", "st.global.v4"]),
        ("matmul", ["cp.async.cg", "ldmatrix", ".trans", "mma.sync"]),
    ],
)
def test_machine_code(name, instructions):
    pytest.importorskip("numba_cuda")
    ptx = kernel(name).ptx().replace(".nc.", ".")
    assert [word for word in instructions if word not in ptx] == []
    assert ".local" not in ptx


@pytest.mark.gpu
def test_the_benchmark_suite():
    pytest.importorskip("torch")
    small = {s: w.resized(*[72] * len(w.sizes)) for s, w in hand_schedules.EXAMPLES.items()}
    report = hand_schedules.run(Options(), small)
    assert [cell.status for row in report.grid.values() for cell in row.values()] == ["ok"] * 5
