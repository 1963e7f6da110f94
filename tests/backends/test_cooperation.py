"""Threads that exchange values, and blocks that take tickets."""

import numpy as np
import pytest
from sympy import S

from fusersym.backends import load, ptx
from fusersym.backends.cpu.checked import CheckError
from fusersym.errors import LaunchError
from fusersym.ir import compute_type
from fusersym.ir.dtypes import DTYPES, HALVES
from fusersym.kernel_ir import (
    Allocate,
    Barrier,
    Exchange,
    If,
    Let,
    Literal,
    Position,
    Ticket,
    VectorLoad,
    VectorStore,
)
from fusersym.symbolic import CeilDiv, Max, equal, less, symbol
from tests.backends.programs import (
    M,
    N,
    apply,
    buffer,
    bx,
    by,
    f32,
    i,
    j,
    local,
    loop,
    program,
    read,
    run,
    shared,
    tx,
    ty,
    tz,
    write,
)

ticket, i32 = symbol("ticket"), np.dtype(np.int32)


def test_every_type_can_be_exchanged(mode):
    rng, me, masks = np.random.default_rng(0), tx + M * (ty + 4 * tz), [1, 2, 4, 8, 16, 21, 31]
    buffers, body, arrays, expected = [], [], [], []
    for n, dtype in enumerate(DTYPES):
        x, y, got = (
            buffer("x", dtype, 96),
            buffer("y", dtype, 96),
            local("got", compute_type(dtype)),
        )
        mask = masks[n % len(masks)]
        body += [Allocate(got), Exchange(got, read(x, me), mask), write(y, me, read(got))]
        values = rng.integers(-(2**63), 2**63, 96)
        values = (
            values > 0 if dtype == np.bool_ else values / 2**60 if dtype in HALVES else values
        ).astype(dtype)
        buffers, arrays = [*buffers, x, y], [*arrays, values, np.zeros_like(values)]
        expected.append(values[np.arange(96) ^ mask].tobytes())
    run(program(buffers, *body, block=[M, 4, 2], sizes=[M]), mode, arrays, {M: 12})
    assert [result.tobytes() for result in arrays[1::2]] == expected


def test_an_exchange_needs_whole_warps(device):
    got = local("got", f32)
    kernel = program([], Allocate(got), Exchange(got, read(got), 1), block=[M], sizes=[M])
    with pytest.raises(LaunchError, match=r"48 threads.* multiple of 32"):
        load(kernel, device).bind({M: 48})


def sum_over_warp(total):
    other = local("other", total.dtype)
    yield Allocate(other)
    for mask in (16, 8, 4, 2, 1):
        yield Exchange(other, read(total), mask)
        yield write(total, 0, apply("add", read(total), read(other)))


def row_sums(last=None):
    """``x.sum(axis=1)``: a warp in each block adds 32 columns, and the last block adds those."""
    blocks = CeilDiv(N, 32)
    x, y, total = buffer("x", f32, M * N), buffer("y", f32, M), local("total", f32)
    partial, counters = buffer("partial", f32, M * blocks), buffer("counters", i32, M)
    zero, first = write(total, 0, Literal(f32.type(0))), equal(tx, 0)
    gather = write(total, 0, apply("add", read(total), read(partial, blocks * i + 32 * j + tx)))
    finish = (
        zero,
        loop(j, CeilDiv(blocks, 32), If(less(32 * j + tx, blocks), (gather,))),
        *sum_over_warp(total),
        If(first, (write(y, i, read(total)),)),
    )
    row = (
        Allocate(total),
        zero,
        If(less(32 * bx + tx, N), (write(total, 0, read(x, N * i + 32 * bx + tx)),)),
        *sum_over_warp(total),
        If(first, (write(partial, blocks * i + bx, read(total)),)),
        Ticket(ticket, counters, i, bx),
        If(equal(ticket, blocks - 1 if last is None else last), finish),
    )
    options = {"grid": [blocks], "block": [32], "sizes": [M, N]}
    return program([x, y], loop(i, M, *row), workspaces=[partial, counters], **options)


def test_the_last_block_reads_what_the_others_wrote(mode):
    values = np.random.default_rng(0).integers(-9, 9, (5, 70_001)).astype(f32)
    for _ in range(3):
        result = np.zeros(5, f32)
        run(row_sums(), mode, [values, result], {M: 5, N: 70_001})
        np.testing.assert_array_equal(result, values.sum(axis=1))


def test_a_block_that_reads_the_workspace_too_early_is_found():
    with pytest.raises(CheckError, match="read before it is written"):
        run(row_sums(last=1), "checked", [np.ones(96, f32), np.zeros(1, f32)], {M: 1, N: 96})


def test_workspace_loads_are_coherent():
    before, after = ptx(row_sums()).split("atom.acq_rel.gpu.global.add")
    assert "ld.global.nc.f32" in before or "ld.global.nc.b32" in before
    assert "ld.global." in after
    assert "ld.global.nc" not in after


def test_tickets_are_distinct_and_may_bound_a_loop(mode):
    y, counters = buffer("y", i32, 2 * N * 4), buffer("counters", i32, 2)
    row, turns = local("row", i32, N), symbol("turns")  # lies in scratch memory, beside counters
    body = (
        Allocate(row),
        write(row, 0, Position(ticket + 1, i32)),
        Let(turns, Max(ticket - N + 3, 1)),
        loop(j, turns, Barrier(), write(row, 0, apply("add", read(row), 100))),
        write(y, 4 * (N * by + ticket) + tx, read(row)),
    )
    options = {"grid": [N, 2], "block": [4], "sizes": [N], "workspaces": [counters]}
    result, n = np.zeros((2, 50, 4), i32), np.arange(50)
    run(program([y], Ticket(ticket, counters, by, bx), *body, **options), mode, [result], {N: 50})
    assert (result == (n + 1 + 100 * np.maximum(n - 47, 1))[:, None]).all()


@pytest.mark.parametrize("dtype", sorted(HALVES, key=str), ids=str)
def test_shared_buffers_hold_16_bit_floats(mode, dtype):
    x, y = (buffer(name, dtype, 256, alignment=16) for name in "xy")
    tile, lanes, wide = shared("tile", dtype, 256), local("lanes", dtype, 8), local("wide", f32, 4)
    kernel = program(
        [x, y],
        *map(Allocate, (tile, lanes, wide)),
        VectorLoad(lanes, x, 8 * tx),
        VectorStore(tile, 8 * tx, lanes),
        write(tile, 8 * tx, apply("multiply", read(tile, 8 * tx), 2)),
        Barrier(),
        VectorLoad(wide, tile, 8 * (31 - tx)),
        VectorStore(y, 8 * tx, wide),
        loop(j, 4, write(y, 8 * tx + 4 + j, read(tile, 8 * (31 - tx) + 4 + j))),
        block=[S(32)],
    )
    values = np.random.default_rng(0).normal(size=(32, 8)).astype(dtype)
    result = np.zeros_like(values)
    run(kernel, mode, [values, result])
    values[:, 0] *= 2
    assert result.tobytes() == values[::-1].tobytes()


@pytest.mark.gpu
def test_a_graph_zeroes_the_counters_each_time_it_runs():
    torch = pytest.importorskip("torch")
    launch, graph = load(row_sums(), "cuda").bind({M: 2, N: 5000}), torch.cuda.CUDAGraph()
    x, y = torch.zeros(2, 5000, device="cuda"), torch.zeros(2, device="cuda")
    scratch = torch.ones(launch.scratch_bytes, dtype=torch.uint8, device="cuda")
    with torch.cuda.graph(graph):
        stream = torch.cuda.current_stream().cuda_stream
        launch([x.data_ptr(), y.data_ptr()], [], stream, scratch.data_ptr())
    for n in (1, 2, 3):
        x.fill_(n)
        graph.replay()
        assert y.tolist() == [5000 * n] * 2
