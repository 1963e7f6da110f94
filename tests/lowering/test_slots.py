"""Automatic schedules fit the shared memory of every GPU, since exchanges reuse their slots."""

from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pytest

import fusersym as fs
from fusersym.backends import ptx
from fusersym.backends.printing.storage import shared_arena
from fusersym.ir import Reduction
from fusersym.target import H100, check_block
from tests.support import run, schedule, tensor

#: The most that a block may ask for, by compute capability.
SHARED_BYTES = {(7, 5): 65_536, (8, 6): 101_376, (9, 0): 232_448}
TYPES = "?", "i1", "u2", "i4", "f4", "i8", "u8", "f8"


def data(*shape, dtype):
    return np.random.default_rng(0).integers(0, 200, shape).astype(dtype)


def clipping(x, rounds=6):
    """Mean and spread, each time without what lay far from the last."""
    keep = x >= 0
    for _ in range(rounds):
        mean, spread = x.mean(0, where=keep), x.std(0, where=keep)
        keep = abs(x - mean) <= 1.6 * spread
    return mean, spread


def mixed(x):
    """More values than there are slots, of every width."""
    extremes = ((x + k).astype(t).max(0) for t in TYPES for k in (1, 2))
    return *extremes, x.var(0), x.astype("f8").var(0)


def column_sum(x):
    return x.sum(0)


def fitting(f, *arrays):
    """The kernels for the GPU with the least shared memory, which they must fit."""
    gpu = replace(H100, max_shared_bytes=min(SHARED_BYTES.values()))
    with patch("fusersym.backends.gpu_target", lambda *_: gpu):
        kernels = fs.fuse(f).kernels(*arrays, device="cuda")
    for k in kernels:
        size = fs.evaluate(
            shared_arena(k._program).size, **dict(zip("MN", arrays[0].shape, strict=True))
        )
        check_block([int(n) for n in k._program.block], size, gpu)
    return kernels


def slots(kernel):
    return sum(x.size * x.dtype.itemsize for x in kernel._lowered.buffers.slots)


def agrees(kernel, f, x, device):
    """On the CPU, the checked mode fails on a race."""
    for got, want in zip(run(kernel, x, device=device), f(x), strict=True):
        np.testing.assert_allclose(got, want, rtol=1e-5)


def test_six_rounds_take_no_more_slots_than_one(device):
    x = data(1000, 64, dtype="u2")
    [one], kernels = fitting(lambda x: clipping(x, 1), x), fitting(clipping, x)
    assert max(map(slots, kernels)) <= slots(one)
    if device == "cuda":
        np.testing.assert_allclose(fs.fuse(clipping)(x, device=device), clipping(x), rtol=1e-12)


def test_reuse_has_no_race_and_is_proved(device):
    def f(x):
        return ((x - (x - x.max(0)).sum(0)).astype("i4").min(0),)

    x = data(200, 6, dtype="f4")
    [k] = fitting(f, x)
    agrees(k, f, x, device)
    assert k.verify().ok


def test_any_number_of_grouped_reductions_fits():
    assert len(fitting(mixed, data(2100, 2, dtype="f4"))) == 1


def test_values_of_every_width_take_turns(device):
    def f(x):
        wide = x.astype("f8")
        return (x > 198).any(), x.astype("u2").max(), x.max(), x.astype("i8").sum(), wide.var()

    x = tensor("x", fs.sizes("N"))
    s = schedule([x], f(x))
    first, *others = (op.outputs[0] for op in s.fusion.operations if isinstance(op, Reduction))
    s = s.group(first, *others).split(first, 0, 1024).parallelize(first, 1, "TIDy")
    s = s.recompute(*dict.fromkeys(p for p in s.fusion.producers(first) if p is not x))
    k = fs.lower(s)
    assert shared_arena(k._program).size <= 48 * 1024
    agrees(k, f, data(1500, dtype="f4"), device)


@pytest.mark.parametrize(
    ("f", "dtype"),
    [(column_sum, "u1"), (lambda x: x.var(0), "f2"), (lambda x: x.T + (x * 2).T, "f8")],
)
def test_wide_vectors_and_tiles_fit(f, dtype):
    assert fitting(f, np.empty((8192, 1024), dtype))


def test_many_transposed_operands_fit():
    assert fitting(lambda a, b, c: a.T + b.T + c.T, *np.empty((3, 256, 256)))


@pytest.mark.parametrize("capability", SHARED_BYTES)
def test_ptx_builds(capability):
    pytest.importorskip("numba_cuda")
    [k] = fitting(column_sum, np.empty((8192, 1024), "u1"))
    code = ptx(k._program, replace(H100, capability=capability))
    assert ".target sm_{}{}".format(*capability) in code
