"""Tensor cores, matrix loads and asynchronous copies, from schedules."""

import numpy as np
import pytest
from ml_dtypes import bfloat16

import fusersym as fs
from fusersym.kernel_ir import AsyncCopy, MatrixLoad, MatrixMultiply, walk
from tests.support import ar, check, copying, parallelize, run, schedule, tensor

M, N, K = fs.sizes("M N K")


def product(dtype=np.float16, layouts="kk", through=None, columns=8, swapped=False):
    """One warp for each tile of 16 rows. An operand's layout is its contiguous axis: k or other.

    The operands are read from global memory, or ``through`` a "shared" tile or a "matrix" load.
    """
    inputs, views = [], []
    for name, size, layout in zip("ab", (M, N), layouts, strict=True):
        x = tensor(name, *((size, K) if layout == "k" else (K, size)), dtype=dtype)
        rows = x if layout == "k" else x.T
        inputs.append(x)
        views.append(rows[:, None] if name == "a" else rows[None])
    s = schedule(inputs, [c := fs.mma(*views[:: -1 if swapped else 1]).named("c")])
    folded = [t for t in s.fusion.computed if t is not c]
    tiles = dict(zip(("a_tile", "b_tile"), views, strict=True)) if through else {}
    for name, view in tiles.items():
        s = s.cache_after(view, name).memory(name, "shared")
        if through == "matrix":
            s = s.cache_after(name, f"{name}_matrix", "matrix").recompute(f"{name}_matrix")
    s = s.recompute(*folded).split(c, 2, 16).split(c, 1, columns).split(c, 0, 16)
    s = parallelize(s.reorder(c, [0, 2, 4, 1, 3, 5]), c, "BIDy", "BIDx").propagate(c)
    for name, layout in zip(tiles, layouts, strict=False):
        s = s if layout == "k" else s.reorder(name, {5: 3})
    s = s.split(c, 4, 8).reorder(c, {4: 3}).parallelize(c, 3, "Mma")
    return s.fragment(c).inline(list(tiles), 3)


def check_product(s, dtype, layouts, device):
    """Small integers, whose products are exact."""
    k, random = fs.lower(s), np.random.default_rng(0)
    for m, n, depth in [(32, 16, 32), (19, 11, 21), (1, 1, 1)]:
        a, b = random.integers(-9, 9, (m, depth)), random.integers(-9, 9, (n, depth))
        stored = (x if layout == "k" else x.T for x, layout in zip((a, b), layouts, strict=True))
        [got] = run(k, *(np.ascontiguousarray(x, dtype) for x in stored), device=device)
        assert np.array_equal(got, a @ b.T)
    return k


def found(kernel, kind):
    return [statement for statement in walk(kernel._program.body) if isinstance(statement, kind)]


@pytest.mark.parametrize("through", [None, "shared", "matrix"])
@pytest.mark.parametrize(("dtype", "layouts"), [(np.float16, "ko"), (bfloat16, "ok")])
def test_products(dtype, layouts, through, device):
    k = check_product(product(dtype, layouts, through), dtype, layouts, device)
    transposed = [layout == "o" for layout in layouts] if through == "matrix" else []
    assert [load.transposed for load in found(k, MatrixLoad)] == transposed


@pytest.mark.parametrize("through", [None, "matrix"])
def test_outer_mma_loops_share_fragments(through, device):
    s = product(through=through, columns=24, swapped=True)
    products = found(check_product(s, np.float16, "kk", device), MatrixMultiply)
    assert (len({x.a for x in products}), len({x.b for x in products})) == (1, 3)


def test_an_infinity_stays_in_its_row_and_step(device):
    """The stale half of a ragged step is cleared in both operands, or 0 * inf would give NaN."""
    a, b = np.ones((3, 17), np.float16), np.ones((5, 17), np.float16)
    a[0, 9] = b[1, 5] = np.inf
    [got] = run(fs.lower(product(through="matrix")), a, b, device=device)
    assert np.array_equal(got, (a[:, None].astype(float) * b).sum(axis=2))


def unscheduled(reduce=fs.mma):
    a, b = tensor("a", 16, 16, dtype=np.float16), tensor("b", 8, 16, dtype=np.float16)
    return schedule([a, b], [reduce(a[:, None].named("p"), b[None].named("q")).named("c")])


def test_a_single_instruction(device):
    a, b = ar(16, 16, dtype=np.float16), ar(8, 16, dtype=np.float16)
    check(unscheduled().recompute("p", "q").fragment("c"), [a, b], [a.astype(int) @ b.T], device)


def test_a_reduction_across_warps_and_blocks(device):
    a, b = tensor("a", 16, K, dtype=np.float16), tensor("b", 8, K, dtype=np.float16)
    s = schedule([a, b], [fs.mma(p := a[:, None], q := b[None]).named("c")]).recompute(p, q)
    s = s.split("c", 2, 16).split("c", 2, 2).reorder("c", {2: 0, 3: 1})
    a, b = ar(16, 70, dtype=np.float16) % 7, ar(8, 70, dtype=np.float16) % 5
    check(parallelize(s, "c", "BIDx", "TIDy").fragment("c"), [a, b], [a.astype(int) @ b.T], device)


def batched():
    a, b = (tensor(name, 16, 8, 16, dtype=np.float16) for name in "ab")
    return schedule([a, b], [fs.mma(a, b).named("c")])


def with_matrix_load():
    return unscheduled().cache_after("p", "t").cache_after("t", "m", "matrix").recompute("p", "q")


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: unscheduled().fragment("c"), r"registers.*recompute\('p'\)"),
        (lambda: unscheduled().parallelize("c", 2, "Mma"), r"call fragment\(\)"),
        (lambda: unscheduled().split("c", 2, 8).fragment("c"), "must be 16 and 8"),
        (lambda: unscheduled(lambda a, b: (a * b).sum(2)).fragment("c"), "one fs.mma"),
        (lambda: batched().fragment("c"), "must be a broadcast"),
        (lambda: with_matrix_load().memory("m", "shared").fragment("c"), r"recompute\('m'\)"),
        (lambda: with_matrix_load().recompute("t", "m").fragment("c"), "shared memory, which a is"),
        (
            lambda: with_matrix_load().recompute("m").memory("t", "shared").fragment("c")
            .swizzle("t", "xor", 0, 2),
            "aligned runs of 8",
        ),
        (
            lambda: with_matrix_load().recompute("m").memory("t", "shared").fragment("c")
            .merge("t", 0, 2).parallelize("t", 0, "TIDx"),
            "makes it 256 long",
        ),
    ],
)  # fmt: skip
def test_refused_products(make, message):
    with pytest.raises(fs.FusersymError, match=message):
        fs.lower(make())


def copied(lanes, dtype=np.float32):
    """``y = x[::-1]`` in each row, so that a thread reads what another copied."""
    x = tensor("x", M, N, dtype=dtype)
    s = schedule([x], [x[:, ::-1].named("y")]).cache_after(x, "t", "async").memory("t", "shared")
    s = parallelize(s.split("t", 1, lanes), "t", None, "TIDx", "Vectorize")
    return s.parallelize("y", 1, "TIDx").inline("t", 1)


@pytest.mark.parametrize("ahead", [False, True])
@pytest.mark.parametrize("lanes", [1, 2, 8])
def test_asynchronous_copies(lanes, ahead, device):
    s = copied(lanes).double_buffer("t") if ahead else copied(lanes)
    k = check(s, [ar(5, 44)], [ar(5, 44)[:, ::-1]], device)
    assert {copy.lanes for copy in found(k, AsyncCopy)} == {min(lanes, 4)}


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: copied(1, np.float16), "at least 4 aligned bytes"),
        (lambda: copying(N).cache_after("x", "t", "async"), r"memory\('t', 'shared'\)"),
        (
            lambda: copying(N).cache_after("x", "c").cache_after("c", "t", "async")
            .memory("t", "shared"),
            "from an input",
        ),
    ],
)  # fmt: skip
def test_refused_copies(make, message):
    with pytest.raises(fs.FusersymError, match=message):
        fs.lower(make())
