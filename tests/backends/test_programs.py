"""Each kind of statement means the same on the CPU, in checked mode and on the GPU."""

import itertools

import numpy as np
import pytest
from sympy import And, Or, S

from fusersym.ir import Scalar, compute_type
from fusersym.ir.dtypes import DTYPES, bfloat16
from fusersym.kernel_ir import (
    Allocate,
    Apply,
    Argument,
    Barrier,
    Convert,
    If,
    Let,
    Literal,
    UDiv,
    UMod,
    VectorLoad,
    VectorStore,
)
from fusersym.symbolic import CeilDiv, Div, Max, Min, Mod, equal, less, less_equal, symbol
from tests.backends.programs import (
    M,
    N,
    apply,
    bias_activation,
    buffer,
    bx,
    by,
    bz,
    f32,
    for_each,
    gelu,
    i,
    j,
    k,
    local,
    loop,
    program,
    read,
    relu,
    run,
    shared,
    tx,
    ty,
    tz,
    write,
)

ONE = Literal(np.int32(1))


def ramp(count, dtype=f32):
    return np.arange(count).astype(dtype)


def test_bias_relu_in_vectors(mode):
    rng = np.random.default_rng(0)
    x, b = rng.standard_normal((67, 72)).astype(bfloat16), rng.standard_normal(72).astype(bfloat16)
    y = np.zeros_like(x)
    run(bias_activation(relu), mode, [x, b, y], {M: 67, N: 72})
    np.testing.assert_array_equal(y, np.maximum(x.astype(f32) + b.astype(f32), 0).astype(bfloat16))


def test_bias_gelu_in_vectors(device):
    rng = np.random.default_rng(0)
    x, b = rng.standard_normal((67, 72)).astype(bfloat16), rng.standard_normal(72).astype(bfloat16)
    y = np.zeros_like(x)
    run(bias_activation(gelu), device, [x, b, y], {M: 67, N: 72})
    s = x.astype(float) + b.astype(float)
    expected = s / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (s + 0.044715 * s**3)))
    np.testing.assert_allclose(y.astype(float), expected, rtol=2**-8, atol=1e-6)


def test_every_thread_of_a_grid_runs_once(mode):
    shape = (2, 3, M, 2, N, 5)
    y, place = buffer("y", np.int32, 60 * M * N), S.Zero
    for index, extent in zip((bz, by, bx, tz, ty, tx), shape, strict=True):
        place = place * extent + index
    count = write(y, place, apply("add", read(y, place), 1))
    kernel = program([y], count, grid=shape[2::-1], block=shape[:2:-1], sizes=[M, N])
    counts = np.zeros(60 * 7 * 3, np.int32)
    run(kernel, mode, [counts], {M: 7, N: 3})
    assert (counts == 1).all()


def test_an_axis_of_extent_one_has_index_zero(mode):
    y, result = buffer("y", np.int32, 4), np.zeros(4, np.int32)
    run(program([y], write(y, 2 + bx + by + tx + tz, ONE)), mode, [result])
    assert result.tolist() == [0, 0, 1, 0]


def test_signed_index_arithmetic_is_pythons(mode):
    a = i - 20
    formulas = [Div(a, M), Mod(a, M), CeilDiv(a, M), Div(a, -3), Mod(a, -3), CeilDiv(a, -M), -a]
    formulas += [Min(a, M, 3), Max(a, -M), UDiv(i, 3), UMod(i, 6), UDiv(50, i + 1), UMod(i, M + 1)]
    x, y = buffer("x", np.int32, 200), buffer("y", np.int32, len(formulas) * N)
    stores = [write(y, n * N + i, read(x, formula + 100)) for n, formula in enumerate(formulas)]
    result = np.zeros((len(formulas), 41), np.int32)
    run(
        for_each([x, y], *stores, sizes=[M, N]),
        mode,
        [ramp(200, np.int32) - 100, result],
        {M: 7, N: 41},
    )
    n = np.arange(41)
    a = n - 20
    expected = [a // 7, a % 7, -(-a // 7), a // -3, a % -3, -(-a // -7), -a]
    expected += [np.minimum(a, 3), np.maximum(a, -7), n // 3, n % 6, 50 // (n + 1), n % 8]
    np.testing.assert_array_equal(result, expected)


@pytest.mark.parametrize("bits", [32, 64])
def test_division_by_a_size_is_exact_up_to_the_largest_index(mode, bits):
    x, d, q, r = map(symbol, "xdqr")
    y = buffer("y", np.int32, 1)
    right = And(equal(UDiv(x, d), q), equal(UMod(x, d), r))
    kernel = program([y], If(right, (write(y, 0, ONE),)), sizes=[x, d, q, r], bits=bits)
    top = 2 ** (bits - 1) - 1
    for divisor in (1, 2, 3, 7, 641, 50257, 2**16, 2**30 + 1, top // 2, top // 2 + 2, top):
        last = top - top % divisor
        for dividend in (0, divisor - 1, divisor, last - 1, last, top):
            result = np.zeros(1, np.int32)
            values = dividend, divisor, *divmod(dividend, divisor)
            run(kernel, mode, [result], dict(zip((x, d, q, r), values, strict=True)))
            assert result[0], values


def test_derived_values_build_on_one_another(mode):
    half, rest = symbol("half"), symbol("rest")
    x, y = buffer("x", f32, N), buffer("y", f32, N)
    derived = [Let(half, UDiv(N, 2)), Let(rest, N - half)]
    body = Let(j, rest), Let(k, S(2)), write(y, i, read(x, UMod(i, rest) + j - k))
    result = np.zeros(11, f32)
    run(for_each([x, y], *body, derived=derived), mode, [ramp(11), result], {N: 11})
    np.testing.assert_array_equal(result, np.arange(11) % 6 + 4)


def test_conditions_and_branches(mode):
    y = buffer("y", np.int32, N)
    test = Or(And(less(2, i), less_equal(i, 5)), equal(i, N - 1))
    branch = If(
        test, (write(y, i, ONE),), (If(less(i, 1), (), (write(y, i, Literal(np.int32(2))),)),)
    )
    result = np.zeros(9, np.int32)
    run(for_each([y], branch), mode, [result], {N: 9})
    assert result.tolist() == [0, 2, 2, 1, 1, 1, 2, 2, 1]


def test_a_variable_may_be_set_under_one_guard_and_read_under_another(mode):
    x, y, t = buffer("x", f32, N), buffer("y", f32, N), local("t", f32)
    body = (
        Allocate(t),
        If(less(tx, N), (write(t, 0, read(x, tx)),)),
        If(less(tx, N), (write(y, tx, read(t)),)),
    )
    result = np.zeros(5, f32)
    run(program([x, y], *body, block=[8], sizes=[N]), mode, [ramp(5), result], {N: 5})
    np.testing.assert_array_equal(result, ramp(5))


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_vectors_of_every_width(mode, dtype):
    widths = [n for n in (1, 2, 4, 8, 16) if 2 <= n * dtype.itemsize <= 16]
    x, y = (buffer(name, dtype, 16 * len(widths), alignment=16) for name in "xy")
    body = []
    for row, n in enumerate(widths):
        lanes, turned = (local("lanes", compute_type(dtype), n) for _ in range(2))
        body += [Allocate(lanes), Allocate(turned), VectorLoad(lanes, x, S(16 * row + 16 - n))]
        body += [loop(k, n, write(turned, k, read(lanes, n - 1 - k)), unroll=True)]
        body += [VectorStore(y, S(16 * row), turned)]
    source = np.random.default_rng(0).integers(-2, 3, (len(widths), 16)).astype(dtype)
    result, expected = np.zeros_like(source), np.zeros_like(source)
    run(program([x, y], *body), mode, [source, result])
    for row, n in enumerate(widths):
        expected[row, :n] = source[row, ::-1][:n]
    assert result.tobytes() == expected.tobytes()


def test_elements_need_not_be_aligned(mode):
    x, y = buffer("x", np.float64, N, alignment=1), buffer("y", f32, N, alignment=2)
    source, result = (
        np.zeros(73, np.uint8)[1:].view(np.float64),
        np.zeros(38, np.uint8)[2:].view(f32),
    )
    source[:] = np.arange(9) / 4
    run(for_each([x, y], write(y, i, Convert(read(x, i), f32))), mode, [source, result], {N: 9})
    np.testing.assert_array_equal(result, source)


def test_any_nonzero_byte_is_true(mode):
    x, y = buffer("x", bool, N), buffer("y", bool, N)
    result = np.ones(4, bool)
    kernel = for_each([x, y], write(y, i, apply("invert", read(x, i))))
    run(kernel, mode, [np.uint8([0, 1, 2, 128]).view(bool), result], {N: 4})
    assert result.view(np.uint8).tolist() == [1, 0, 0, 0]


def test_local_buffers_of_symbolic_and_large_size(mode):
    x, y = buffer("x", f32, 24 * N), buffer("y", f32, 24 * N)
    row, large = local("row", f32, N), local("large", f32, 5000)
    start = N * (((2 * by + bx) * 2 + ty) * 3 + tx)
    kernel = program(
        [x, y],
        Allocate(row),
        Allocate(large),
        loop(i, N, write(row, i, read(x, start + i))),
        loop(i, N, write(large, 4999 - i, read(row, i))),
        loop(i, N, write(y, start + i, read(large, 5000 - N + i))),
        grid=[2, 2],
        block=[3, 2],
        sizes=[N],
    )
    source, result = ramp(24 * 37).reshape(24, 37), np.zeros((24, 37), f32)
    run(kernel, mode, [source, result], {N: 37})
    np.testing.assert_array_equal(result, source[:, ::-1])


def test_locals_and_indices_live_across_barriers_in_a_loop(mode):
    """Each thread adds up its own element and its mirror's, over the rows of a block."""
    x, y = buffer("x", f32, 2 * M * N), buffer("y", f32, 2 * N)
    tile, total, mine = shared("tile", f32, N), local("total", f32), local("mine", f32, 2)
    mirror, rows = symbol("mirror"), symbol("rows")
    step = (
        Allocate(mine),
        Let(i, (bx * M + j) * N + tx),
        write(mine, 1, read(x, i)),
        write(tile, tx, read(x, i)),
        Barrier(),
        write(
            total,
            0,
            apply("add", read(total), apply("multiply", read(mine, 1), read(tile, mirror))),
        ),
        Barrier(),
    )
    kernel = program(
        [x, y],
        *(Allocate(tile), Allocate(total), Let(k, N - tx), Let(mirror, k - 1), Let(rows, M)),
        write(total, 0, Literal(np.float32(0))),
        loop(j, rows, *step),
        write(y, bx * N + tx, read(total)),
        grid=[2],
        block=[N],
        sizes=[M, N],
    )
    source, result = ramp(2 * 3 * 70).reshape(2, 3, 70), np.zeros((2, 70), f32)
    run(kernel, mode, [source, result], {M: 3, N: 70})
    np.testing.assert_array_equal(result, (source * source[..., ::-1]).sum(axis=1))


def test_shared_memory_beyond_48_kilobytes_with_vectors(mode):
    x, y = (buffer(name, f32, 128 * N, alignment=16) for name in "xy")
    odd, tile, lanes = (
        shared("odd", np.int8, 33),
        shared("tile", f32, 128 * N),
        local("lanes", f32, 4),
    )
    place, mirror = 4 * (32 * j + tx), 128 * N - 4 - 4 * (32 * j + tx)
    kernel = program(
        [x, y],
        *map(Allocate, (odd, tile, lanes)),
        loop(j, N, VectorLoad(lanes, x, place), VectorStore(tile, place, lanes)),
        write(odd, tx, Literal(np.int8(-1))),
        Barrier(),
        loop(j, N, VectorLoad(lanes, tile, mirror), VectorStore(y, place, lanes)),
        block=[32],
        sizes=[N],
    )
    source, result = ramp(128 * 300).reshape(-1, 4), np.zeros((32 * 300, 4), f32)
    run(kernel, mode, [source, result], {N: 300})
    np.testing.assert_array_equal(result, source[::-1])


def test_names_are_only_text(mode):
    names = [
        "for",
        "λ",
        "λ",
        "a b",
        "'''\n\"",
        "bx",
        "i",
        "add",
        "cuda",
        "fused",
        "",
        "7",
        "__debug__",
    ]
    names += ["None", "漢字", "first", "scratch", "x = 1 #", "Index", "lambda_1"]
    size = symbol("import os\n")
    inputs, y = [buffer(name, f32, N) for name in names], buffer("N", f32, N)
    scale = Argument(Scalar("float32", f32), f32)
    sums = [local(name, f32) for name in names]
    body = [*map(Allocate, sums), write(sums[0], 0, read(inputs[0], UMod(i, size)))]
    for (before, after), x in zip(itertools.pairwise(sums), inputs[1:], strict=True):
        body.append(write(after, 0, apply("add", read(before), read(x, i))))
    body.append(write(y, i, Apply("multiply", (read(sums[-1]), scale), f32)))
    kernel = for_each([*inputs, y], *body, sizes=[N, size], arguments=[scale])
    arrays, result = [ramp(3) + n * n for n in range(len(names))], np.zeros(3, f32)
    run(kernel, mode, [*arrays, result], {N: 3, size: 3}, [0.5])
    np.testing.assert_array_equal(result, sum(arrays) / 2)
