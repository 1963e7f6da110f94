"""Positions of extremes, scans, and a user's own folds."""

import functools
import itertools
import random

import numpy as np
import pytest

import fusersym as fs
from fusersym.errors import ScheduleError
from fusersym.frontend.ops import scans
from tests.fuzz.devices import imitating_a_gpu
from tests.fuzz.mutants import mutants
from tests.runtime.programs import holds, program
from tests.support import ar, parallelize, run, schedule, tensor

SHAPES = [(7,), (1, 1), (3, 9), (5, 300), (2, 4099), (300, 5), (3, 130, 4)]


def data(shape, dtype=np.float32):
    return np.random.default_rng(0).integers(-3, 4, shape).astype(dtype)


@pytest.mark.parametrize("shape", [*SHAPES, (70_000,)])
def test_argmax_and_argmin_have_numpys_ties_and_nans(shape, device):
    def arguments():
        x = data(shape)
        x.flat[5::97], x.flat[3::11] = np.nan, -0.0
        return x, np.full(shape, -np.inf)

    holds(
        "return x.argmax(-1), x.argmin(0, keepdims=True), x.argmax(), y.argmax(-1)",
        arguments,
        device,
    )


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int32", "int64", "float16"])
def test_each_dtype(dtype, device):
    line = (
        "return x.argmax(1), np.argmin(x), x.cumsum(1), np.cumprod(x[:, :4], 1), "
        "np.maximum.accumulate(x)"
    )
    holds(line, lambda: (data((3, 40), dtype),), device)


@pytest.mark.parametrize("shape", [*SHAPES, (0, 3), (3, 0)])
def test_cumulative_sums(shape, device):
    line = (
        "return np.cumsum(x * 2, -1), x.cumsum(0), x.T.cumsum(), "
        "np.cumsum(x / 2 - x.max(initial=3), -1)"
    )
    holds(line, lambda: (data(shape),), device)
    if device == "cpu" and len(shape) < 3:
        with imitating_a_gpu():
            holds("return np.cumsum(x * 2, -1), x.cumsum(0)", lambda: (data(shape),))


@pytest.mark.parametrize(("shape", "axis"), [((9, 4096), 1), ((9, 33), 1), ((70, 50), 0)])
def test_automatic_scans_are_proved(shape, axis):
    [kernel] = fs.fuse(lambda x: x.cumsum(axis)).kernels(data(shape), device="cuda")
    assert kernel.verify().ok


def affine(first, second):
    """``a*x + b`` for the one pair, and then for the other. It does not commute."""
    return first[0] * second[0], first[1] * second[0] + second[1]


def prefixes(a, b, initial):
    with np.errstate(over="ignore"):
        pairs = itertools.accumulate(zip(a.T, b.T, strict=True), affine, initial=initial)
        return [np.stack(x, -1) for x in zip(*list(pairs)[1:], strict=True)]


def odd(shape):
    return data(shape, np.int64) * 2 + 1


@pytest.mark.parametrize("shape", [(2, 1), (3, 7), (2, 700)])
@pytest.mark.parametrize("in_pieces", [False, True])
def test_a_users_scan_and_fold_keep_their_order(shape, in_pieces, device, monkeypatch):
    if in_pieces:
        monkeypatch.setattr(scans, "LONG", 5)
        monkeypatch.setattr(scans, "PIECE", 4)
    a, b = odd(shape), ar(*shape, dtype=np.int64)
    f = fs.fuse(
        lambda *x: (fs.scan(affine, x, (3, 5)), fs.fold(affine, x, (3, 5), 1), np.cumsum(x[1], 1)),
        device=device,
    )
    scanned, folded, sums = f(a, b)
    np.testing.assert_array_equal(scanned, want := prefixes(a, b, (3, 5)))
    np.testing.assert_array_equal(folded, [x[:, -1] for x in want])
    np.testing.assert_array_equal(sums, b.cumsum(1))


def test_a_long_line_has_the_same_bits_on_every_run(device):
    x = np.random.default_rng(0).random(1_000_003, np.float32)
    first, *others = (fs.fuse(np.cumsum, device=device)(x) for _ in range(3))
    assert all(np.array_equal(first, other) for other in others)
    np.testing.assert_allclose(first, x.cumsum(dtype=float), 1e-5)


def online(a, b):
    top = np.maximum(a[0], b[0])
    return top, a[1] * np.exp(a[0] - top) + b[1] * np.exp(b[0] - top)


@pytest.mark.parametrize("shape", [(4, 1000), (1, 5), (2, 0)])
def test_a_fold_that_commutes_is_one_reduction(shape, device):
    def logsumexp(x):
        top, total = fs.fold(online, (x, np.ones_like(x)), (-np.inf, 0), axis=1)
        return top + np.log(total)

    x, fused = data(shape), fs.fuse(logsumexp, device=device)
    np.testing.assert_allclose(fused(x), np.logaddexp.reduce(x.astype(float), 1), 1e-6)
    [kernel] = fused.kernels(x, device="cuda")
    assert kernel.verify().ok


def test_one_tensor_needs_no_tuple_and_any_initial_value_counts_once(device):
    f = fs.fuse(lambda x, n: fs.fold(lambda a, b: (a + b) % n, x, 10, keepdims=True), device=device)
    x = data((30, 50), np.int64)
    for n in 7, 1000:
        assert f(x, n).tolist() == [[functools.reduce(lambda a, b, n=n: (a + b) % n, x.flat, 10)]]


def by_hand(threads, lanes):
    M, N = fs.sizes("M N")
    a, b = (tensor(name, M, N, dtype=np.int64) for name in "ab")
    s = schedule([a, b], [fs.scan(affine, (a, b), (3, 5))[1].named("y")])
    s = s.split("y", 1, lanes).split("y", 1, threads).split("y", 0, max(64 // threads, 1))
    return parallelize(s, "y", "BIDx", "TIDy", None, "TIDx", "Unroll")


@pytest.mark.parametrize(("threads", "lanes"), [(4, 3), (32, 1), (64, 2)])
def test_threads_share_a_line_by_hand(threads, lanes, device):
    kernel, a, b = fs.lower(by_hand(threads, lanes)), odd((5, 150)), ar(5, 150, dtype=np.int64)
    np.testing.assert_array_equal(run(kernel, a, b, device=device)[0], prefixes(a, b, (3, 5))[1])
    assert kernel.verify().ok


@pytest.mark.parametrize("threads", [4, 64, None])
def test_no_mutant_of_a_scan_that_misbehaves_is_proved(threads):
    s = by_hand(threads or 4, 2)
    kernel = fs.lower(s if threads else fs.Schedule(s.fusion).split("y", 1, 4).reorder("y", {0: 2}))
    a, b = odd((5, 150)), ar(5, 150, dtype=np.int64)
    for kind, mutant in mutants(kernel, random.Random(0), 8):
        if mutant.verify().ok:
            got = mutant(a, b, checked=True)
            assert np.array_equal(got, prefixes(a, b, (3, 5))[1]), kind


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda s: s.merge("y", 0), "only be split"),
        (lambda s: s.split("y", 1, 4).reorder("y", {1: 2}), "in their order"),
        (lambda s: s.parallelize("y", 1, "BIDx"), "only TIDx"),
        (lambda s: s.split("y", 1, 96).parallelize("y", 2, "TIDx"), "power of two"),
        (lambda s: s.split("y", 1, 8).parallelize("y", 2, "TIDx"), "whole warps"),
    ],
)
def test_a_schedule_that_would_lose_the_order_is_refused(change, cause):
    x = tensor("x", *fs.sizes("M N"))
    with pytest.raises(ScheduleError, match=cause):
        fs.lower(change(schedule([x], [x.cumsum(1).named("y")])))


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("return fs.fold(lambda a, b: a + b + x[0, 0], x, 0)", "only elementwise"),
        ("return fs.scan(lambda a, b: a[0], (x, x), (0, 0))", "tuple of 2"),
        ("return x[:0].argmax(0)", "no elements"),
    ],
)
def test_refusals(line, cause):
    with pytest.raises(fs.FusersymError, match=cause):
        fs.fuse(program(line))(ar(3, 4))
