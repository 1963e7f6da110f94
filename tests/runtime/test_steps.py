"""Functions that take many steps: loops, whose steps share kernels, and large matrix products."""

import traceback

import numpy as np
import pytest

import fusersym as fs
from fusersym.ir.dtypes import bfloat16
from tests.runtime.programs import holds, program
from tests.support import ar

LOOPS = [
    "for _ in range({}): x[1:-1] = (x[:-2] + x[2:]) % 5",
    "for _ in range({}): x = (np.roll(x, 1, 0) + np.roll(x, -1, 1)) % 5 ¶ return x",
    "for t in range({}): x[1:, 1:] = (y[:-1, 1:] + t / 2) % 5; x[0] = x[1]; y[:] = (y - x) % 3",
    "for i in range(1, {}): x[i, :i] = (x[i, :i] + x[:i, :i] @ y[:i, i]) % 5",
    "for _ in range({}): x = (x + y.T @ (y @ x[0] % 3)) % 5 ¶ return x",
]


@pytest.mark.parametrize("loop", LOOPS)
def test_equal_steps_share_their_kernels(loop, device):
    few, many = (
        holds(loop.format(n), lambda: (ar(50, 50) % 7, ar(50, 50) % 4), device) for n in (20, 40)
    )
    # A GPU's reductions follow their lengths, which grow in one of these.
    assert many.compilations <= few.compilations + (4 if device == "cuda" else 1) <= 19


def test_a_long_loop_needs_few_buffers():
    import tracemalloc

    fused, x = fs.fuse(program(LOOPS[0].format(40))), ar(300, 300)
    fused(x)
    tracemalloc.start()
    fused(x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3 * x.nbytes


PRODUCTS = [
    "return x @ y",
    "return np.maximum((x + 1).T @ x, 0), y[:, 3:40] @ y[:, 4:41].T",
    "return x[::2, ::-1] @ y",
    "z = x.reshape(2, 32, -1); return np.stack([x, 2 * x]) @ y, np.einsum('bij,bkj->bik', z, z)",
    "z = x @ y; return z, z.reshape(-1), z * 2, z.T",
    "z = (x @ y).cumsum(0); w = z.copy(); w[0] = 1; return z.ravel(), w.ravel()",
    "x[:, :48] += x @ y @ y.T",
]


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.float16])
@pytest.mark.parametrize("line", PRODUCTS)
def test_large_products(line, dtype, device):
    rng = np.random.default_rng(0)
    x, y = rng.integers(-1, 2, (64, 48)), rng.integers(-1, 2, (56, 48))
    holds(line, lambda: (x.astype(dtype), y.astype(dtype).T), device)


def test_large_products_are_left_to_blas_and_small_ones_fuse(device):
    fused = fs.fuse(program("return np.tanh(x @ y)"), device=device)
    x = (ar(64, 64) % 3).astype(bfloat16) / 64
    assert ["reduce" in str(k.schedule) for k in fused.kernels(x, x)] == [False]
    assert ["reduce" in str(k.schedule) for k in fused.kernels(x[:8, :8], x[:8, :8])] == [True]
    np.testing.assert_allclose(
        fused(x, x).astype(float), np.tanh(x.astype(float) @ x.astype(float)), 1e-2
    )


def test_a_product_goes_straight_into_its_result():
    assert not fs.fuse(np.matmul).kernels(ar(64, 64), ar(64, 64))


def mismatch(image, weights):
    scaled = image * 2
    return scaled + weights


def sorting(image, weights):
    rows = image + 1
    return rows.argsort()


TABLE = np.arange(9)


def looking_up(image, weights):
    return TABLE[image.astype(int)]


def filling(image, weights):
    total = image.sum()
    TABLE[0] = total


@pytest.mark.parametrize(
    ("function", "line", "words"),
    [
        (mismatch, "return scaled + weights", r"scaled \(3, 4\) and weights \(3,\).*\[:, None\]"),
        (sorting, "return rows.argsort()", "argsort .* rows.*argmax"),
        (looking_up, "return TABLE[image.astype(int)]", "np.take"),
        (filling, "TABLE[0] = total", "total"),
    ],
)
def test_a_refusal_shows_the_users_line_and_names(function, line, words):
    with pytest.raises(fs.FusersymError, match=words) as caught:
        fs.fuse(function)(ar(3, 4), ar(3))
    place, text, *_ = str(caught.value).splitlines()
    assert place.startswith("test_steps.py, line") and text.strip() == line
    assert len("".join(traceback.format_exception(caught.value)).splitlines()) < 14
