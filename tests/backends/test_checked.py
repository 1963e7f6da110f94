"""Checked mode finds, without a GPU, the faults that a GPU would show only sometimes."""

from dataclasses import replace

import numpy as np
import pytest
from sympy import S

from fusersym.backends import load
from fusersym.backends.cpu.checked import CheckError
from fusersym.errors import LaunchError
from fusersym.kernel_ir import Allocate, Barrier, Exchange, If, VectorLoad
from fusersym.symbolic import less, symbol
from fusersym.target import check_grid
from tests.backends.programs import (
    M,
    N,
    buffer,
    bx,
    f32,
    i,
    local,
    loop,
    program,
    read,
    run,
    shared,
    tx,
    write,
)

x, y = buffer("x", f32, N, alignment=16), buffer("y", f32, N, alignment=16)
tile, lanes, single = shared("tile", f32, 8), local("lanes", f32, 4), local("single", f32)


def run_checked(*body, size=8, grid=1):
    """Runs eight threads a block, on the start of arrays that have room to spare."""
    source, result = np.arange(1, 17, dtype=f32), np.zeros(16, f32)
    kernel = program([x, y], *body, grid=[grid], block=[8], sizes=[N])
    try:
        run(kernel, "checked", [source, result], {N: size})
    finally:
        assert not result[size:].any()
    return result[:size]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ([write(y, tx + 1, read(x, tx))], "index 8 of the global buffer y .* size is 8"),
        ([write(y, tx, read(x, tx - 1))], "index -1 of the global buffer x"),
        ([Allocate(tile), write(tile, 2 * tx, read(x, tx))], "shared buffer tile is out of bounds"),
        ([Allocate(lanes), write(lanes, tx, read(x, tx))], "local buffer lanes is out of bounds"),
        ([Allocate(single), write(single, tx, read(x, tx))], "buffer single is out of bounds"),
        ([Allocate(lanes), VectorLoad(lanes, x, S(2))], "index 2 .* not aligned to its 16 bytes"),
    ],
)
def test_a_bad_access_is_named_and_not_made(body, message):
    with pytest.raises(CheckError, match=message):
        run_checked(*body)


def test_a_vector_may_not_run_past_the_end():
    with pytest.raises(CheckError, match="index 7 of the global buffer x"):
        run_checked(Allocate(lanes), VectorLoad(lanes, x, S(4)), size=7)


def test_a_reversed_input_has_negative_indices():
    backward, memory = replace(buffer("x", f32, 4), start=S(-3)), np.arange(8, dtype=f32)
    result = np.zeros(4, f32)
    kernel = program([backward, y], write(y, tx, read(backward, -tx)), block=[4], sizes=[N])
    run(kernel, "checked", [memory[3:], result], {N: 4})
    assert result.tolist() == [3, 2, 1, 0]
    kernel = program([backward, y], write(y, 0, read(backward, 1)), sizes=[N])
    with pytest.raises(CheckError, match="index 1 of the global buffer x"):
        run(kernel, "checked", [memory[3:], result], {N: 4})


def test_a_missing_barrier_is_found():
    fill, mirror = write(tile, tx, read(x, tx)), write(y, tx, read(tile, 7 - tx))
    assert run_checked(Allocate(tile), fill, Barrier(), mirror).tolist() == list(range(8, 0, -1))
    with pytest.raises(CheckError, match="barrier is missing"):
        run_checked(Allocate(tile), fill, mirror)


def test_a_missing_barrier_before_overwriting_is_found():
    fill, mirror = write(tile, tx, read(x, tx)), write(y, tx, read(tile, 7 - tx))
    with pytest.raises(CheckError, match="barrier is missing"):
        run_checked(Allocate(tile), fill, Barrier(), mirror, write(tile, tx, read(x, 0)))


def test_blocks_that_race_are_found():
    with pytest.raises(CheckError, match=r"y\[0\] is 2.0 when .* but 1.0"):
        run_checked(write(y, tx, read(x, bx)), grid=2)


@pytest.mark.parametrize("barriers", [0, 1])
@pytest.mark.parametrize("storage", [single, lanes, local("row", f32, N)], ids=lambda b: b.name)
def test_a_thread_cannot_read_what_only_another_wrote(storage, barriers):
    most = If(less(0, tx), (If(less(tx, 7), (write(storage, 0, read(x, 0)),)),))
    with pytest.raises(CheckError, match="read before it is written"):
        run_checked(Allocate(storage), most, *[Barrier()] * barriers, write(y, tx, read(storage)))


def test_an_address_must_be_as_aligned_as_promised():
    kernel = program([x, y], write(y, 0, read(x, 0)), sizes=[N])
    with pytest.raises(CheckError, match="address of x is not a multiple of 16"):
        run(kernel, "checked", [np.zeros(9, f32)[1:], np.zeros(8, f32)], {N: 8})


def test_an_index_wraps_as_it_would_on_the_gpu():
    kernel = program([x, y], write(y, 0, read(x, M + 2**30)), sizes=[M, N])
    with pytest.raises(CheckError, match=f"index {-(2**31)} of"):
        run(kernel, "checked", [np.zeros(4, f32), np.zeros(4, f32)], {M: 2**30, N: 4})


@pytest.mark.parametrize(
    ("block", "elements", "message"),
    [
        ((1025, 1, 1), 1, "TIDx has extent 1025.* Split"),
        ((1, 1, 65), 1, "TIDz has extent 65.* at most 64"),
        ((64, 32, 1), 1, r"2048 threads \(TIDx = 64, TIDy = 32\)"),
        ((1, 1, 1), 100_000, "400000 bytes of shared memory"),
    ],
)
def test_a_block_must_fit_the_gpu(device, block, elements, message):
    extents = [symbol(name) for name in "XYZ"]
    kernel = program([y], Allocate(shared("tile", f32, N)), block=extents, sizes=[N, *extents])
    sizes = {N: elements, **dict(zip(extents, block, strict=True))}
    with pytest.raises(LaunchError, match=message):
        load(kernel, device, checked=device == "cpu").bind(sizes)
    load(kernel, "cpu").bind(sizes)


def test_a_grid_must_fit_the_gpu():
    check_grid((2**31 - 1, 65535, 65535))
    with pytest.raises(LaunchError, match=r"BIDy has extent 65537.* on BIDx instead"):
        check_grid((1, 65537, 1))
    with pytest.raises(LaunchError, match="BIDx has extent 2147483648"):
        check_grid((2**31, 1, 1))


def test_a_race_is_found_even_if_no_order_of_whole_threads_shows_it():
    zero = write(tile, 0, read(x, 0))
    with pytest.raises(
        CheckError, match=r"index 0 of the shared buffer tile, which thread . writes"
    ):
        run_checked(Allocate(tile), zero, write(y, tx, read(tile, 0)))


def test_a_loop_needs_a_barrier_before_it_refills_a_tile():
    step = Allocate(tile), write(tile, tx, read(x, tx)), Barrier(), write(y, tx, read(tile, 0))
    assert not (run_checked(loop(i, 2, *step, Barrier()), grid=2) - 1).any()
    with pytest.raises(CheckError, match=r"Thread 0 writes index 0 .* another thread reads"):
        run_checked(loop(i, 2, *step))


def test_an_exchange_is_no_barrier():
    wide = shared("wide", f32, 32)
    body = (
        write(wide, tx, read(x, 0)),
        Exchange(single, read(x, 0), 1),
        write(single, 0, read(wide)),
    )
    kernel = program([x], Allocate(wide), Allocate(single), *body, block=[32], sizes=[N])
    with pytest.raises(CheckError, match="barrier is missing"):
        run(kernel, "checked", [np.zeros(8, f32)], {N: 8})
