"""Asynchronous copies, matrix loads and tensor-core products."""

import re
from dataclasses import replace

import numpy as np
import pytest
from sympy import S

from fusersym.backends import ptx, source
from fusersym.backends.cpu.checked import CheckError
from fusersym.backends.cuda.compiler import cubin
from fusersym.errors import LaunchError
from fusersym.ir.dtypes import HALVES, bfloat16
from fusersym.kernel_ir import (
    Allocate,
    AsyncCopy,
    AsyncWait,
    Barrier,
    If,
    Let,
    Literal,
    MatrixLoad,
    MatrixMultiply,
    UDiv,
    UMod,
)
from fusersym.symbolic import less, symbol
from fusersym.target import H100
from tests.backends.programs import (
    N,
    buffer,
    f32,
    i,
    j,
    k,
    local,
    loop,
    program,
    read,
    run,
    shared,
    tx,
    ty,
    write,
)

halves = pytest.mark.parametrize("dtype", sorted(HALVES, key=str), ids=str)
g, t = UDiv(tx, 4), UMod(tx, 4)


def mirrored(lanes, *between, dtype=f32):
    """Each of 8 threads copies some lanes to a tile, and then reads those of its opposite."""
    x, y = (buffer(name, dtype, 8 * lanes, alignment=16) for name in "xy")
    tile = shared("tile", dtype, 8 * lanes)
    drain = loop(k, lanes, write(y, lanes * tx + k, read(tile, lanes * (7 - tx) + k)))
    copy = AsyncCopy(tile, lanes * tx, x, lanes * tx, lanes)
    values = np.arange(8 * lanes).astype(dtype).reshape(8, lanes)
    kernel = program([x, y], Allocate(tile), copy, *between, drain, block=[8])
    return kernel, [values, np.zeros_like(values)]


@pytest.mark.parametrize(("dtype", "lanes"), [(f32, 1), (np.int8, 8), (bfloat16, 8)])
def test_an_asynchronous_copy_arrives(mode, dtype, lanes):
    kernel, (values, result) = mirrored(lanes, AsyncWait(), Barrier(), dtype=dtype)
    run(kernel, mode, [values, result])
    np.testing.assert_array_equal(result, values[::-1])


@pytest.mark.parametrize(
    "between",
    [[Barrier()], [Barrier(), AsyncWait()], [If(less(tx, 7), (AsyncWait(),)), Barrier()]],
    ids=["no wait", "wait after the barrier", "one thread does not wait"],
)
def test_a_copy_cannot_be_read_before_its_wait_is_known(between):
    kernel, arrays = mirrored(4, *between)
    with pytest.raises(CheckError, match="may still be copying"):
        run(kernel, "checked", arrays)


def test_a_thread_needs_only_to_wait_for_its_own_copy():
    x, y, tile = buffer("x", f32, 8), buffer("y", f32, 8), shared("tile", f32, 8)
    start, finish = (Allocate(tile), AsyncCopy(tile, tx, x, tx, 1)), write(y, tx, read(tile, tx))
    values, result = np.arange(8, dtype=f32), np.zeros(8, f32)
    run(program([x, y], *start, AsyncWait(), finish, block=[8]), "checked", [values, result])
    np.testing.assert_array_equal(result, values)
    with pytest.raises(CheckError, match="may still be copying"):
        run(program([x, y], *start, finish, block=[8]), "checked", [values, result])


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("count", [1, 2, 4])
def test_a_matrix_load_deals_out_rows(mode, count, transposed):
    x, y = buffer("x", np.float16, 512), buffer("y", np.float16, 128 * count)
    tile, fragment = shared("tile", np.float16, 512), local("fragment", np.float16, 2 * count)
    me = 32 * ty + tx
    kernel = program(
        [x, y],
        *map(Allocate, (tile, fragment)),
        loop(k, 8, write(tile, 8 * me + k, read(x, 8 * me + k))),
        Barrier(),
        MatrixLoad(fragment, tile, 8 * (63 - me), transposed),
        loop(k, 2 * count, write(y, 2 * count * me + k, read(fragment, k)), unroll=True),
        block=[32, 2],
    )
    values, result = np.arange(512, dtype=np.float16), np.zeros((2, 32, count, 2), np.float16)
    run(kernel, mode, [values, result])
    matrices = values.reshape(64, 8)[::-1].reshape(2, 4, 8, 8)[:, :count]
    matrices = matrices.swapaxes(2, 3) if transposed else matrices
    np.testing.assert_array_equal(result, matrices.reshape(2, count, 32, 2).swapaxes(1, 2))


def product(dtype):
    """A 32 x 16N by 16N x 16 product, in two warps. A comes by matrix loads, and B in both ways."""
    a, b = (buffer(name, dtype, n * 16 * N, alignment=16) for name, n in (("a", 32), ("b", 16)))
    c, total = buffer("c", f32, 32 * 16), local("total", f32, 8)
    a_tile, b_tile = shared("a_tile", dtype, 32 * 16), shared("b_tile", dtype, 16 * 16)
    left, right, gathered = local("left", dtype, 8), local("right", dtype, 4), local("g", dtype, 4)
    me = symbol("me")
    depth = 8 * UDiv(k, 2) + 2 * t + UMod(k, 2)
    step = (
        AsyncCopy(a_tile, 8 * me, a, 16 * (N * UDiv(me, 2) + i) + 8 * UMod(me, 2), 8),
        AsyncCopy(b_tile, 4 * me, b, 256 * i + 4 * me, 4),
        AsyncWait(),
        Barrier(),
        *map(Allocate, (left, right, gathered)),
        MatrixLoad(left, a_tile, 16 * (16 * ty + UMod(tx, 16)) + 8 * UDiv(tx, 16)),
        MatrixLoad(right, b_tile, 16 * UMod(tx, 16), transposed=True),
        loop(k, 4, write(gathered, k, read(b_tile, 16 * depth + 8 + g)), unroll=True),
        MatrixMultiply(total, S.Zero, left, right),
        MatrixMultiply(total, S(4), left, gathered),
        Barrier(),
    )
    place = 16 * (16 * ty + 8 * UDiv(k, 2) + g) + 8 * j + 2 * t + UMod(k, 2)
    return program(
        [a, b, c],
        *map(Allocate, (a_tile, b_tile, total)),
        Let(me, 32 * ty + tx),
        loop(k, 8, write(total, k, Literal(f32.type(0))), unroll=True),
        loop(i, N, *step),
        loop(j, 2, loop(k, 4, write(c, place, read(total, 4 * j + k)), unroll=True), unroll=True),
        block=[32, 2],
        sizes=[N],
    )


@halves
def test_tensor_cores_multiply_matrices(mode, dtype):
    rng = np.random.default_rng(0)
    a, b, c = rng.integers(-9, 9, (32, 48)), rng.integers(-9, 9, (48, 16)), np.zeros((32, 16), f32)
    run(product(dtype), mode, [a.astype(dtype), b.astype(dtype), c], {N: 3})
    np.testing.assert_array_equal(c, a @ b)


@halves
def test_fragments_stay_in_registers_and_are_never_converted(dtype):
    code = ptx(product(dtype))
    for instruction in ("cp.async.cg", "cp.async.ca", "m8n8.x4.shared", "x2.trans", "m16n8k16"):
        assert instruction in code
    assert not re.findall(r"\.local|cvt\S*f16", code)
    assert cubin(source(product(dtype), "cuda"), H100).startswith(b"\x7fELF")


def test_an_older_gpu_is_refused():
    with pytest.raises(LaunchError, match=r"capability 8\.0 or more, but this one has 7\.5"):
        cubin(source(product(bfloat16), "cuda"), replace(H100, capability=(7, 5)))
