"""Indexing by values: reading, writing, counting, and indices that are out of range."""

import numpy as np
import pytest

import fusersym as fs
from tests.runtime.programs import holds, program
from tests.support import ar, parallelize, run, schedule, tensor

IDS = np.array([[2, 0, -1], [0, 0, -3]])

LINES = [
    *("return x[y]", "return x[:, y] * 2", "return x[y, y[0]]", "return x[y, :, y]"),
    *("return x[1, :, y]", "return x[:, 1, y]", "return x[..., y, None]", "return x[y, ..., 0]"),
    *("return x[[2, 0], 1:]", "return x[[]]", "return x[y[:0]]", "return x[y[0, 0]]"),
    *(
        "return x[np.array([True, False, True])]",
        "return x[:, :, y][y[0]]",
        "return y[0][y][y % 2]",
    ),
    "return np.pad(x, 1)[y + 1, ::-1]",
    "return np.take(x, y * 9), x.take(y * 5, 1, mode='wrap'), np.take(x, y * 5, -1, mode='clip')",
    "return np.take_along_axis(x, y[None, :1], 2), np.take_along_axis(x, x.argmin(1)[:, None], 1)",
    "return np.eye(3)[y], np.array([10, 20, 30])[y], np.arange(x.shape[0])[y]",
    *("x[y] = 1", "x[y] += 1", "x[:, y] = x[::-1, y + 1]", "x[y, y] = y[..., None]"),
    *("x[np.arange(3), y[0]] -= 1", "x[0, y, 1:] = y[..., None]", "x[[0, 0, 1]] = x"),
    *(
        "np.add.at(x, y, 1)",
        "np.subtract.at(x, (y, 1), x[0, 0])",
        "np.multiply.at(x, np.s_[:, y], 2)",
    ),
    *("np.maximum.at(x, y, x[0] * 2)", "np.minimum.at(x[1], (y, y), y)"),
    *("np.put(x, y * 4, [7, 8])", "np.put_along_axis(x, y[:1, None], 9, 2)"),
    "return np.bincount(y.ravel() % 3, minlength=4), np.bincount(y[0] % 3, x[:, 0, 0], 3)",
    "return np.histogram(x, 4, (0, 5))",
    "return np.histogram(x, 3)",
    "return np.histogram(x, [0, 1, 4, 5], weights=x)",
    "return x[x > 2].sum(), x[x[:, 0, 0] > 0].mean(0), (x[x > 1] * 2).any()",
]


@pytest.mark.parametrize("line", LINES)
def test_numpys_values(line, device):
    holds(line, lambda: (ar(3, 4, 5) * 5 % 7, IDS.copy()), device, rtol=1e-6)


@pytest.mark.parametrize(
    "dtype", ["bool", "int8", "uint16", "int32", "uint64", "float16", "float64"]
)
def test_each_dtype_is_read_and_updated(dtype, device):
    line = "z = x[y]; np.add.at(x, y, z); np.maximum.at(x, y[0], x[0]); x[y[1]] = z[0]; return z"
    holds(line, lambda: ((ar(3, 4) % 3).astype(dtype), IDS.astype(np.int8)), device)


def test_many_duplicates(device):
    ids = np.random.default_rng(0).integers(-5, 5, 100_000)
    line = "z = np.zeros(5, int); np.add.at(z, y, y); x[y] = np.arange(y.size); return z"
    holds(line, lambda: (np.zeros(5), ids), device)


def test_a_histogram_has_numpys_bins_at_their_edges(device):
    for dtype, bins in (np.float32, 7), (np.float64, 10), (np.int16, 6):
        edges = np.linspace(-1, 2, bins + 1).astype(dtype)
        x = np.r_[edges, np.nextafter(edges, 9), np.nextafter(edges, -9), 5].astype(dtype)
        holds(f"return np.histogram(x, {bins}, (-1, 2))", lambda x=x: (x,), device)


@pytest.mark.parametrize("index", [3, -4, 2**40, -(2**63)])
@pytest.mark.parametrize(
    "line", ["return x[y][0]", "return x.take(y, 0).sum()", "x[y] = 1", "np.add.at(x, y, 1)"]
)
def test_an_index_out_of_range_raises_even_if_its_element_is_not_used(line, index, device):
    fused, x = fs.fuse(program(line), device=device), ar(3, 4)
    for _ in range(2):
        with pytest.raises(IndexError, match=f"line 2.*\\nIndex {index} .* axis 0 with size 3"):
            fused(x, np.array([0, 1, index]))
    np.testing.assert_array_equal(x, ar(3, 4))
    fused(x, np.array([0, 1, -3]))


def test_a_value_with_no_bin_raises(device):
    for value in -1, 4:
        with pytest.raises(ValueError, match=f"value {value}.*minlength=4"):
            fs.fuse(lambda x: np.bincount(x, minlength=4), device=device)(np.array([0, value]))
    with pytest.raises(ValueError, match="not finite"):
        fs.fuse(np.histogram, device=device)(np.array([0, np.nan]))


@pytest.mark.parametrize(
    ("index", "is_checked"),
    [
        *[(x, False) for x in ("y % x.shape[0]", "y.clip(0, len(x) - 1)", "y & 255", "[1, -2]")],
        *[(x, False) for x in ("y.astype('u1')", "np.where(y > 0, 3, 5)", "np.arange(9) * 2 + 1")],
        ("np.minimum(np.maximum(y, 0) // 2, x.shape[0] - 1)", False),
        *[(x, True) for x in ("y", "y & 511", "np.minimum(y, 9)", "y.astype('u1') + np.int16(50)")],
        ("y % x.shape[0] + 1", True),
        ("abs(y.astype('i1')).astype(int) * 3", True),
    ],
)
def test_an_index_that_is_proved_in_range_has_no_check(index, is_checked):
    kernels = fs.fuse(program(f"return x[{index}]")).kernels(ar(300, 4), IDS)
    assert any("check" in repr(kernel) for kernel in kernels) == is_checked


def embedding():
    V, D, N = fs.sizes("V D N")
    table, ids = tensor("table", V, D), tensor("ids", N, dtype=np.int32)
    return schedule([table, ids], [table[ids].named("y")])


@pytest.mark.parametrize("staged", [False, True])
def test_a_loaded_index_is_a_bounded_symbol(staged, device):
    s = embedding().split("y", 1, 4)
    s = parallelize(s, "y", "BIDx", "TIDx", "Vectorize")
    s = s.cache_after("table", "tile").memory("tile", "shared") if staged else s
    kernel = fs.lower(s.recompute(s.fusion.producers("y")[0]))
    assert kernel.ranges["v0"] == (0, kernel.inputs[0].extents[0])
    assert fs.formula(kernel.index("tile" if staged else "table", "y")) == "D*v0 + 4*tx + i2"
    assert kernel.verify().ok
    x, ids = ar(5, 8), np.array([4, -1, 0], np.int32)
    np.testing.assert_array_equal(run(kernel, x, ids, device=device)[0], x[ids])
    with pytest.raises(IndexError, match="Index 5"):
        run(kernel, x, ids + 1, device=device)


def test_the_reports_serve_a_kernel_with_loaded_indices():
    kernel = fs.fuse(program("return x[y] * 2")).kernels(ar(9, 64), IDS[0], device="cuda")[-1]
    sizes = {"M": 9, "N": 64, "K": 3}
    assert kernel.vector_width("x") == 4 and "v0" in str(kernel.explain())
    assert kernel.traffic("x", **sizes).sectors == 3 * 64 * 4 // 32
    assert len(kernel.accesses("x", **sizes)) == 3 * 64
    assert kernel.index_map("x").within("M*N").ok
    assert kernel.draw_threads("x", **sizes)._repr_png_()[0].startswith(b"\x89PNG")


@pytest.mark.gpu
def test_a_graph_leaves_its_error_to_the_next_call():
    import torch

    fused = fs.fuse(program("x[y] = 7; return x[y] * 2"))
    x, ids = torch.zeros(4, 8, device="cuda"), torch.tensor([1, 2], device="cuda")
    fused(x.clone(), ids)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        result = fused(x, ids)
    for index in 9, 0:
        ids[0] = index
        graph.replay()
    torch.cuda.synchronize()
    assert x[:, 0].tolist() == [7, 0, 7, 0] and bool((result == 14).all())
    with pytest.raises(IndexError, match=r"Index 9 .* earlier replay"):
        fused(x, ids)
    fused(x, ids)


TABLE = ar(3, 4)


def test_take_serves_an_array_from_outside(device):
    def f(ids):
        return np.take(TABLE, ids, axis=0), np.full_like(TABLE, ids[0, 0]), np.take(TABLE, [1])

    for got, want in zip(fs.fuse(f, device=device)(IDS), f(IDS), strict=True):
        np.testing.assert_array_equal(got, want, strict=True)
