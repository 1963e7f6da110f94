"""Views and reductions in fused functions: what is traced again, and what runs between kernels."""

import math
import pickle
import weakref

import numpy as np
import pytest

import fusersym as fs
from fusersym.errors import DefinitionError
from fusersym.runtime.libraries import NUMPY


def ar(*shape):
    return np.arange(np.prod(shape), dtype=np.float32).reshape(shape)


@pytest.mark.parametrize(
    ("function", "calls", "count"),
    [
        (lambda x: x[1:-1] * 2, [(9,), (20,), (4,), (3,), (2,), (1,), (0,), (7,)], 5),
        (lambda x: x[:5] + 1, [(9,), (5,), (4,), (2,), (30,)], 2),
        (lambda x: x.reshape(-1, 4) + 1, [(8,), (4,), (24,), (0,)], 3),
        (lambda x, k: np.roll(x, k), [(7, k) for k in (3, 0, 1, -1, -20, 7)] + [(9, 2)], 1),
        (lambda x, k: x[k:] + x[k], [(9, k) for k in (2, 5, -3, -6, 0, 3)], 3),
        (lambda x, k: np.pad(x, (k, 1)), [(3, 2), (5, 9), (3, 0)], 2),
        (lambda x, n: fs.arange(n) if type(x) is fs.Tensor else np.arange(n), [(2, 5), (2, 8)], 1),
    ],
)
def test_a_trace_holds_for_all_sizes_that_clamp_alike(device, traces, function, calls, count):
    fused = fs.fuse(function, device=device)
    for size, *numbers in calls * 2:
        found = fused(ar(size), *numbers)
        np.testing.assert_array_equal(found, function(ar(size), *numbers), strict=True)
    assert len(traces) == count


def test_a_reshape_that_fits_one_call_is_refused_for_another():
    fused = fs.fuse(lambda x, k: x.reshape(-1, k) + 1)
    np.testing.assert_array_equal(fused(ar(12), 4), ar(3, 4) + 1)
    for size, k in [(14, 4), (12, 5), (12, 0)]:
        with pytest.raises(DefinitionError, match="Cannot reshape"):
            fused(ar(size), k)


def test_a_fusion_with_no_tensor_input(device):
    fused = fs.fuse(lambda n, seed: fs.random(n, seed), device=device)
    first, longer, other = fused(40, 1), fused(44, 1), fused(40, 2)
    np.testing.assert_array_equal(first, longer[:40])
    assert not (first == other).any() and fused.compilations == 1


def test_invalid_positions_are_zeroed(device):
    fused = fs.fuse(lambda x: fs.shift(x, 2, padding=0) + 1, device=device)
    for _ in range(3):  # on memory that held something else
        result = fused(ar(64))
        np.testing.assert_array_equal(result, np.pad(ar(62) + 1, (2, 0)))
        result[:] = 7


def alternating(x):
    """Each reduction needs all of the one before, along the other axis."""
    a = (x * x.sum(0)).sum(1, keepdims=True)
    b = (x * a).max(0)
    return (x * b).min(1)


def test_a_function_of_several_kernels_says_why(agrees):
    x = ar(5, 7) / 9
    kernels = agrees(alternating, x, rtol=1e-5).kernels(x)
    assert len(kernels) > 1 and any(k.reason for k in kernels)
    assert all(k.reason in repr(k) for k in kernels)
    assert [k.reason for k in fs.fuse(np.exp).kernels(x)] == [""]


def test_a_tensor_between_kernels_lives_only_while_it_is_needed(monkeypatch):
    made, alive, allocator = [], [], NUMPY.allocator

    def watched(*arguments, **options):
        def allocate(stream):
            array, address = allocator(*arguments, **options)(stream)
            made.append(weakref.ref(array))
            alive.append(sum(ref() is not None for ref in made))
            return array, address

        return allocate

    monkeypatch.setattr(NUMPY, "allocator", watched)
    x = ar(5, 7) / 9
    np.testing.assert_allclose(fs.fuse(alternating)(x), alternating(x), rtol=1e-5)
    assert max(alive) <= 3 < len(made)  # the output, what a kernel reads, and what it writes


def test_a_kernel_takes_the_sizes_that_its_scalars_stand_for():
    [k] = fs.fuse(lambda x, s: np.roll(x, s)).kernels(ar(7), 2)
    for n, shift in [(7, 2), (7, -1), (12, 30)]:
        np.testing.assert_array_equal(k(ar(n), shift), np.roll(ar(n), shift))
    [k] = fs.fuse(lambda x, n: np.pad(x[n:], (0, n))).kernels(ar(7), 2)
    for kernel in (k, pickle.loads(pickle.dumps(k))):
        np.testing.assert_array_equal(kernel(ar(9), 4), np.pad(ar(9)[4:], (0, 4)))


@pytest.mark.parametrize("f", [lambda x, a: x[a:], lambda x, a: x * math.exp(a) if a > 0 else -x])
def test_a_kernel_refuses_a_scalar_that_its_trace_does_not_hold_for(f):
    [k] = fs.fuse(f).kernels(ar(7), 2)
    np.testing.assert_array_equal(k(ar(7), 2), f(ar(7), 2))
    with pytest.raises(fs.FusersymError, match="traced for another value"):
        k(ar(7), -2)
