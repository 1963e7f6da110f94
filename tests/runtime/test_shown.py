"""Source, PTX, proofs and pictures are of a kernel that can run, and of the one that does."""

import pickle

import numpy as np
import pytest

import fusersym as fs
from fusersym.compile import Stage
from fusersym.errors import LaunchError, ScheduleError
from fusersym.runtime.placement import Placement
from tests.support import ar, copying, parallelize, schedule, tensor

M, N = fs.sizes("M N")
LONG = 2**31 + 1024


def flat(*shape):
    x = tensor("x", *shape)
    s = schedule([x], [(x + 1).named("y")])
    s = s.merge("y", 0) if shape[1:] else s
    return parallelize(s.split("y", 0, 256), "y", "BIDx", "TIDx")


def launched_bits(k, **sizes):
    return Placement(0).program(Stage(k._lowered, (), k._lowered.bound(sizes))).index_bits


@pytest.mark.parametrize(
    "s", [lambda: flat(LONG), lambda: flat(LONG, N), lambda: flat(N).assume(f"N >= {LONG}")]
)
def test_source_is_wide_if_every_call_is(s):
    k = fs.lower(s())
    assert launched_bits(k, N=LONG) == 64
    for text in (k.source(), k.source("cpu"), pickle.loads(pickle.dumps(k)).source()):
        assert "index_bits=64" in text and "32-bit" not in text


def test_ptx_is_wide_if_every_call_is():
    pytest.importorskip("numba_cuda")
    from fusersym import backends

    k = fs.lower(flat(LONG))
    assert k.ptx() == backends.ptx(Placement(0).program(Stage(k._lowered, (), {})))
    assert fs.lower(flat(N)).ptx().startswith("// These 32-bit indices serve")


def test_source_says_which_calls_it_serves():
    k = fs.lower(flat(N))
    assert [launched_bits(k, N=n) for n in (1000, LONG)] == [32, 64]
    assert "index_bits=32" in k.source() and "A larger call" in k.source()
    assert "A larger call" not in fs.lower(flat(1000)).source() + k.source("cpu")


def test_the_kernel_of_a_large_call_stays_wide():
    a = np.zeros((46341, 1), np.int8)
    [k] = fs.fuse(lambda a, b: a + b).kernels(a, a.reshape(1, -1), device="cuda")
    for kernel in (k, pickle.loads(pickle.dumps(k))):
        assert "index_bits=64" in kernel.source()
        assert launched_bits(kernel, **{size.name: 16 for size in k._program.sizes}) == 64


@pytest.mark.parametrize(
    ("shape", "kinds", "message"),
    [
        ((2048,), ["TIDx"], "TIDx has extent 2048"),
        ((65,), ["TIDz"], "at most 64"),
        ((64, 32), ["TIDx", "TIDy"], "2048 threads"),
        ((N, 64, 32), ["TIDz", "TIDx", "TIDy"], r"2048\*N threads"),
        ((N + 1024,), ["TIDx"], "at most 1024"),
    ],
)
def test_a_block_that_is_always_too_large_is_refused(shape, kinds, message):
    with pytest.raises(ScheduleError, match=message):
        fs.lower(parallelize(copying(*shape), "y", *kinds))


def test_a_block_that_may_be_too_large_is_proved_and_drawn_only_where_it_fits():
    k = fs.lower(parallelize(copying(M, N), "y", "BIDx", "TIDx"))
    assert k.verify().ok and k.verify().assumptions == ("M >= 1", "N >= 1", "N <= 1024")
    assert len(k.accesses("y", M=1, N=1024)) == 1024
    for ask in (k.draw_threads, k.accesses, k.traffic, k.layout):
        with pytest.raises(LaunchError, match="TIDx has extent 2048"):
            ask("y", M=1, N=2048)


def test_too_many_threads_cannot_fold_on_the_cpu_either():
    x = tensor("x", N)
    k = fs.lower(schedule([x], [x.sum().named("y")]).parallelize("y", 0, "TIDx"))
    assert k(ar(1000)) == 499_500
    with pytest.raises(LaunchError, match="TIDx has extent 2048"):
        k(ar(2048))
