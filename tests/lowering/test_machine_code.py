"""Index widths and PTX. Neither needs a GPU."""

import re

import numpy as np
import pytest
from sympy import S

import fusersym as fs
from fusersym.kernel_ir import Store, guarded, loop
from fusersym.lowering.arithmetic import peaks, tighten
from fusersym.lowering.memory.buffers import load, local
from fusersym.symbolic import Context, less, symbol
from tests.support import ar, copying

N = fs.sizes("N")


@pytest.mark.parametrize("scheduler", ["auto", "classic"])
@pytest.mark.parametrize("columns", [1024, 12])
def test_ptx_has_vectors_and_nothing_slow(scheduler, columns):
    pytest.importorskip("numba_cuda")
    f = fs.fuse(lambda x, b: np.maximum(x + b, 0), scheduler=scheduler)
    [k] = f.kernels(ar(300, columns), ar(columns), device="cuda")
    ptx = k.ptx()
    assert re.search(r"ld\.global(\.nc)?\.v4", ptx)
    assert re.search(r"st\.global\.v4", ptx)
    assert not re.findall(r"(?:div|rem)\.[su]64|\.local", ptx)


@pytest.mark.parametrize(("n", "bits"), [(1000, 32), (2**31 - 2**21, 32), (2**31 + 1, 64)])
def test_the_width_covers_the_size(n, bits):
    assert fs.lower(copying(N).split("y", 0, 128))._lowered.index_bits({N.expr: n}) == bits


def test_the_width_covers_iterations_that_the_guard_rejects():
    k = fs.lower(copying(N).split("y", 0, 1000).parallelize("y", 1, "TIDx"))
    assert k._lowered.index_bits({N.expr: 2**31 - 5}) == 64


def test_the_width_covers_the_end_of_a_loop_that_replaces_a_guard():
    """Both sides of ``j - 2**30*i < N`` fit, but the loop that ends at ``N + 2**30*i`` does not."""
    i, j, y = symbol("i"), symbol("j"), local("y", np.dtype(np.int32))
    work = guarded([less(j - 2**30 * i, N.expr)], (Store(y, S.Zero, load(y)),))
    nest, ranges = loop(i, S(2), loop(j, S(8), work)), {i: S(2), j: S(8)}
    for body, fits in (nest, True), (tighten(nest), False):
        found = peaks(body, ranges, Context({}))
        assert all(fs.evaluate(x, N=2**30) < 2**31 for x in found) == fits


@pytest.mark.parametrize("stride", [2**22, -(2**22)])
def test_the_width_covers_strides(stride):
    k = fs.lower(copying(N, contiguous=False))
    [symbol] = k.schedule.fusion.stride_symbols
    assert [k._lowered.index_bits({N.expr: n, symbol: stride}) for n in (100, 1000)] == [32, 64]
