"""The usual teaching kernels are proved, and each usual bug in them is refuted."""

import numpy as np
import pytest

import fusersym as fs
from tests.foreign.support import KERNELS, line_of

TILES = {"grid": ("ceildiv(N, 32)", "ceildiv(M, 32)"), "block": (32, 8)}
TRANSPOSE = TILES | {"buffers": {"in": ("M", "N"), "out": ("N", "M")}}
LAUNCHES = {
    "add": ("vector_add.cu", {"grid": None, "buffers": {}}),
    "naive": ("transpose.cu", TRANSPOSE),
    "tiled<0>": ("transpose.cu", TRANSPOSE),
    "tiled<1>": ("transpose.cu", TRANSPOSE),
    "tree_sum": (
        "reduction.cu",
        {"grid": ("G",), "block": (256,), "buffers": {"in": "n", "out": "G", "partial": 256}},
    ),
    "smooth": (
        "stencil.cu",
        {"grid": ("ceildiv(n, BLOCK)",), "block": ("BLOCK",), "buffers": {"in": "n", "out": "n"}},
    ),
    "matmul<float>": (
        "matmul.cu",
        {
            "grid": ("ceildiv(N, TILE)", "ceildiv(M, TILE)"),
            "block": ("TILE", "TILE"),
            "buffers": {"A": "M*K", "B": "K*N", "C": "M*N"},
        },
    ),
    "softmax_rows": (
        "softmax.py",
        {"grid": None, "buffers": {"x": "rows*columns", "out": "rows*columns"}},
    ),
    "matmul": (
        "matmul.py",
        {"grid": ("cdiv(M, BM) * cdiv(N, BN)",), "buffers": {"a": "M*K", "b": "K*N", "c": "M*N"}},
    ),
}
#: A kernel, some of its text, what takes the place of that, the claim that then fails, and some
#: text from each line that the fault names.
BUGS = [
    ("add", "i < n", "i <= n", "bounds", ["c[i]"]),
    ("add", "blockIdx.x * blockDim.x", "blockIdx.x", "races", ["c[i]"]),
    ("naive", "out[x * M", "out[x * N", "bounds", ["out[x"]),
    ("tiled<1>", "__syncthreads();", "", "races", ["] = in[", "] = tile"]),
    ("tiled<1>", "if (x < M && y + j < N)", "if (x < N && y + j < M)", "written", ["] = tile"]),
    ("tiled<0>", "[TILE][TILE + PAD]", "[TILE + 2][TILE - 1]", "subscripts", ["tile[threadIdx.y"]),
    ("tree_sum", "s];\n    __syncthreads();", "s];\n", "races", ["t + s"]),
    ("tree_sum", "s];\n    __syncthreads();", "s];\nif (t < s) __syncthreads();", "barriers", []),
    ("tree_sum", "s = blockDim.x / 2", "s = blockDim.x", "bounds", ["t + s"]),
    ("tree_sum", "if (t == 0) ", "", "races", ["out[blockIdx.x]"]),
    ("smooth", "i >= 0 && ", "", "bounds", ["__ldg"]),
    ("smooth", "threadIdx.x < RADIUS", "threadIdx.x < RADIUS - 1", "written", ["at + d"]),
    (
        "smooth",
        "__syncthreads();\n  if (i >= n) return;",
        "if (i >= n) return;\n__syncthreads();",
        "barriers",
        [],
    ),
    (
        "matmul<float>",
        "__syncthreads();  // The tiles are free.",
        "",
        "races",
        ["a[ty][tx] =", "a[ty][i]"],
    ),
    ("matmul<float>", "row < M && k + tx < K", "row < M", "bounds", ["a[ty][tx] ="]),
    ("softmax_rows", "axis=0), mask=inside)", "axis=0))", "bounds", ["tl.store"]),
    ("softmax_rows", "out + row * stride", "out + row", "races", ["tl.store"]),
    (
        "matmul",
        "mask=depths[None, :] < K - k * BK",
        "mask=depths[None, :] < K",
        "bounds",
        ["x = tl"],
    ),
    ("matmul", "within // height", "within // GROUP", "races", ["tl.store"]),
]


def read(name, text=None):
    file, launch = LAUNCHES[name]
    return fs.read_kernel(text or KERNELS / file, name, **launch)


@pytest.mark.parametrize("name", LAUNCHES)
def test_is_proved(name):
    proof = read(name).verify()
    assert proof.ok, proof
    assert "the buffers do not overlap" in proof.assumptions
    assert any("32-bit" in assumption for assumption in proof.assumptions)


@pytest.mark.parametrize(("name", "old", "new", "kind", "places"), BUGS)
def test_a_usual_bug_is_refuted(name, old, new, kind, places):
    text = (KERNELS / LAUNCHES[name][0]).read_text()
    assert old in text
    kernel = read(name, text := text.replace(old, new))
    claims = [x for x in kernel.verify().claims if (x.kind, x.status) == (kind, "refuted")]
    assert claims, kernel.verify()
    fault = claims[0].counterexample
    assert fault.lines and fault.thread is not None and fault.block is not None
    for words in places:
        assert any(words in text.splitlines()[line - 1] for line in fault.lines)
    if kind == "races":
        assert fault.other is not None
    if kind in ("bounds", "races") and max(fault.sizes.values()) < 300:
        rows = kernel.accesses(fault.tensor, **fault.sizes)
        touching = rows[rows["offset"] == fault.offset][["bx", "by", "bz", "tx", "ty", "tz"]]
        assert (*fault.block, *fault.thread) in touching.tolist()


def test_a_transpose_moves_each_element_to_its_place():
    """A thread's nth read is the value of its nth write, so the accesses can be replayed."""
    kernel, x = read("naive"), np.arange(37 * 45).reshape(37, 45)
    out = np.full(x.size, -1)
    out[kernel.accesses("out", M=37, N=45)["offset"]] = kernel.accesses("in", M=37, N=45)["offset"]
    np.testing.assert_array_equal(out.reshape(45, 37), x.T)


def test_padding_removes_the_conflicts_and_tiling_the_scattered_writes():
    naive, tiled, padded = (read(x).traffic(M=64, N=64) for x in ("naive", "tiled<0>", "tiled<1>"))
    assert naive.writes.sectors_per_request == 32 and tiled.writes.sectors_per_request == 4
    assert (tiled.ways, padded.ways) == (32, 1)


def test_a_reduction_is_proved_for_any_block():
    buffers = {"in": "n", "out": "G", "partial": "B"}
    proof = fs.read_kernel(
        KERNELS / "reduction.cu", grid=("G",), block=("B",), buffers=buffers
    ).verify()
    assert proof.ok and "B <= 1024" in proof.assumptions


def test_the_stated_limit_is_one_at_which_no_index_overflows():
    [assumption] = [x for x in read("naive").verify().assumptions if "32-bit" in x]
    limit = int(assumption.rpartition(" ")[2].strip(")").replace(",", ""))
    assert limit * limit - 1 < 2**31 <= (limit + 64) ** 2


def test_the_table_has_each_access_with_its_line():
    text = (KERNELS / "stencil.cu").read_text()
    table = str(read("smooth").explain())
    assert f"\n{line_of(text, 'out[i] =')}    write out" in table and "no conflict" in table
