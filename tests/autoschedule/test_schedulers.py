"""Every scheduler on awkward fusions, and how many kernels they need."""

import numpy as np
import pytest

import fusersym as fs
from tests.support import ar, run

AWKWARD = {
    "read two ways": (lambda x: ((a := 2 * x)[:, None] + a, a), [(5,)]),
    "an output is read": (lambda x, b: ((a := b + 1), x * a), [(3, 5), (5,)]),
    "no covering output": (lambda a, b: (a + 1, b + 1), [(3, 1), (1, 5)]),
    "no axes": (lambda a, b: (a + b,), [(), (1, 1)]),
    "unused input": (lambda a, b: (a + 1,), [(6,), (4, 4)]),
    "expanded output": (lambda a: (np.broadcast_to(a, (4, 3, 8)),), [(3, 1)]),
}


@pytest.mark.parametrize(
    ("name", "target"), [("auto", "cpu"), ("auto", "cuda"), ("classic", "cuda")]
)
@pytest.mark.parametrize("case", AWKWARD)
def test_awkward_fusions(case, name, target, device):
    function, shapes = AWKWARD[case]
    arrays = [ar(*shape) for shape in shapes]
    kernels = fs.fuse(function, scheduler=name).kernels(*arrays, device=target)
    results = [y for k in kernels for y in run(k, *arrays, device=device)]
    for got, want in zip(results, function(*arrays), strict=True):
        np.testing.assert_array_equal(got, want, strict=True)


@pytest.mark.parametrize("target", ["cpu", "cuda"])
def test_fifty_shapes_need_at_most_six_kernels(target):
    bias_relu = fs.fuse(lambda x, b: np.maximum(x + b, 0))
    shapes = np.random.default_rng(0).uniform(1, 12, (60, 2))
    for m, n in list(dict.fromkeys(map(tuple, (2**shapes).astype(int))))[:50]:
        bias_relu.kernels(np.empty((m, n), np.float32), np.empty(n, np.float32), device=target)
    assert 1 <= bias_relu.compilations <= 6


def test_a_classic_output_may_recompute_a_reversed_read(device):
    def f(x):
        flipped = np.concatenate([x, x + 1], 1)[:, ::-1]
        return (folded := flipped.reshape(-1, 11, flipped.shape[1])) + 1, folded, flipped

    x = ar(33, 5, dtype=np.int32)
    for got, want in zip(fs.fuse(f, scheduler="classic")(x, device=device), f(x), strict=True):
        np.testing.assert_array_equal(got, want, strict=True)
