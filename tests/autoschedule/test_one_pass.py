"""A sum of exponentials about an extreme is taken in the pass that finds it, if rows are long."""

from contextlib import nullcontext

import numpy as np
import pytest

import fusersym as fs
from tests.fuzz.devices import imitating_a_gpu
from tests.runtime.programs import holds, program

N = 16_400
LARGEST = "m = x.max(1, keepdims=True); "
RESCALED = [
    LARGEST + "return np.log(np.exp(x - m).sum(1)) + m[:, 0]",
    LARGEST + "e = np.exp2(0.5 * (x - m)); return e / e.sum(1, keepdims=True)",
    "m = x.min(1); return (np.exp((m[:, None] - x) / 3) ** 2).mean(1, keepdims=True)",
    "z = x.T * 2; return 1 / np.exp(z - z.max(0)).sum(0)",
]
LEFT = [
    LARGEST + "return 2 * np.exp(m - x).sum(1)",
    LARGEST + "return 2 * np.exp(x * 2 - m).sum(1)",
    LARGEST + "return 2 * (np.exp(x) / np.exp(m)).sum(1)",
    LARGEST + "return 2 * np.exp(x[::-1] - m).sum(1)",
    LARGEST + "return 2 * np.exp(x - m[::-1]).sum(1)",
    LARGEST + "return 2 * np.exp(x - m + 1).sum(1)",
    LARGEST + "return 2 * np.exp(np.square(x - m)).sum(1)",
    LARGEST + "return 2 * np.exp((x - m).astype(np.float16)).sum(1)",
]


def as_on_a_gpu(device):
    return imitating_a_gpu() if device == "cpu" else nullcontext()


@pytest.mark.parametrize("line", RESCALED + LEFT)
def test_which_sums_are_rescaled(line):
    kernels = fs.fuse(program(line)).kernels(np.empty((2000, N), np.float32), device="cuda")
    assert any("rescaled_sum" in str(k.schedule) for k in kernels) == (line in RESCALED)


@pytest.mark.parametrize("line", RESCALED)
def test_values_that_are_not_finite(line, device):
    x = np.random.default_rng(0).normal(0, 9, (9, N)).astype(np.float32)
    x[0], x[1], x[2, :9000], x[3, :9000] = -np.inf, np.inf, -np.inf, np.inf
    x[4, 7], x[5, 7], x[6], x[7] = np.nan, np.inf, -1e38, np.arange(N) * 3 - 1e4
    with as_on_a_gpu(device):
        holds(line, lambda: (x,), device, rtol=3e-6)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_it_is_accurate_on_a_slow_drift_and_proved(dtype, device):
    x = np.stack([np.linspace(9, 9.01, N), np.linspace(-9, 3, N), np.full(N, 0.1)]).astype(dtype)
    x[2, 0], fused = 0.7, fs.fuse(f := program(LARGEST + "return np.exp(x - m).mean(1)"))
    with as_on_a_gpu(device):
        got = fused(x, device=device)
    np.testing.assert_allclose(got, f(x.astype(np.longdouble)), 4 * np.finfo(dtype).eps)
    [kernel] = fused.kernels(x, device="cuda")
    assert kernel.verify().ok
