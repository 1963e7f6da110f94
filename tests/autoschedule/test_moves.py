"""A GPU's schedules for transposes, joins and tall stencils, at odd and short sides."""

import numpy as np
import pytest

import fusersym as fs
from fusersym.autoschedule.gpu import tables
from tests.fuzz.devices import imitating_a_gpu
from tests.support import run


def data(*shape, dtype=np.float16):
    return np.random.default_rng(sum(shape)).integers(0, 60, shape).astype(dtype)


def agrees(function, *arrays, device):
    [kernel] = fs.fuse(function).kernels(*arrays, device="cuda")
    want = function(*arrays)
    pairs = zip(
        run(kernel, *arrays, device=device), want if type(want) is tuple else [want], strict=True
    )
    for got, expected in pairs:
        np.testing.assert_array_equal(got, expected, strict=True)
    return kernel


TRANSPOSES = {
    "odd sides": (lambda x: x.T, data(201, 187)),
    "short rows": (lambda x: x.T, data(3001, 6, dtype=np.float32)),
    "small matrices": (lambda x: x.swapaxes(1, 2), data(401, 5, 7)),
    "flattened": (lambda x: (x + 1).transpose(0, 2, 3, 1).reshape(-1), data(2, 40, 15, 15)),
    "stored across": (lambda x: x * 2, data(3, 5001).T),
}


@pytest.mark.parametrize("name", TRANSPOSES)
def test_a_transpose_goes_through_tiles(name, device):
    function, x = TRANSPOSES[name]
    assert "height" in agrees(function, x, device=device).parameters


def test_a_transposed_operand_is_read_along_memory(device):
    a, b = data(256, 256), np.asfortranarray(data(256, 256))
    kernel = agrees(lambda a, b, c: (a + b, c + 1), a, b, data(700), device=device)
    assert kernel.vector_width("a") == kernel.vector_width("b") == 8 and kernel.verify().ok


def test_a_write_through_a_transpose_is_not_itself_a_tile():
    def write(y, x):
        y.T[...] = x.T

    x, y = data(130, 120), np.zeros((130, 120), np.float16)
    with imitating_a_gpu():
        fs.fuse(write)(y, x)
    np.testing.assert_array_equal(y, x)


def joined(*parts):
    return np.concatenate([parts[0] + 1, *parts[1:]], -1)


def interleaved(*parts):
    return np.stack(parts, -1).reshape(len(parts[0]), -1) * 2


@pytest.mark.parametrize(
    ("function", "rows", "widths"),
    [(joined, 4001, (5, 1, 7, 9)), (joined, 70, (301, 724)), (interleaved, 200, (111,) * 3)],
)
def test_a_join_of_awkward_widths_goes_through_tiles(function, rows, widths, device):
    parts = [data(rows, width) + k for k, width in enumerate(widths)]
    kernel = agrees(function, *parts, device=device)
    assert "height" in kernel.parameters


def test_a_vector_of_an_aligned_join_has_one_part():
    def rotated(x):
        half = x.shape[-1] // 2
        return np.concatenate([-x[:, half:], x[:, :half]], -1)

    [kernel] = fs.fuse(rotated).kernels(data(5, 32), device="cuda")
    assert "x[" not in kernel.source()


def test_a_tall_stencil_shares_its_loads(device):
    def box(x):
        r = x[:, :-4] + x[:, 1:-3] + x[:, 2:-2] + x[:, 3:-1] + x[:, 4:]
        return r[:-4] + r[2:-2] + r[4:]

    kernel = agrees(box, data(41, 24, dtype=np.float32), device=device)
    assert kernel.parameters["depth"] > 1


def test_one_simple_fact_takes_the_place_of_several_on_products():
    def twice(a):
        return np.concatenate([a, a[..., :3] * 2], -1), a

    kernel = agrees(twice, np.asfortranarray(data(2, 16, 9)), device="cpu")
    assert [fs.formula(x) for x in kernel.facts if "%" in str(x)] == ["N % 8 == 0"]


def test_each_vector_of_a_long_join_loads_only_its_own_part(device):
    parts = [data(3 + k, 24) for k in range(4)]
    kernel = agrees(lambda *xs: np.concatenate(xs) + 1, *parts, device=device)
    assert "where(u" not in kernel.source() and kernel.verify().ok


def rotated(x, cos, sin):
    half = x.shape[-1] // 2
    return x * cos + np.concatenate([-x[..., half:], x[..., :half]], -1) * sin


def test_rows_that_are_not_whole_vectors_share_the_loads_of_their_tables(device, monkeypatch):
    monkeypatch.setattr(tables, "MIN_ELEMENTS", 0)
    x, cos, sin = data(261, 37, 14), data(37, 14) % 5, data(37, 14) % 3
    kernel = agrees(rotated, x, cos, sin, device=device)
    assert "span" in kernel.parameters and "load_shifted" in kernel.source()
    agrees(rotated, x.ravel()[1:-13].reshape(-1, 14), cos[0], sin[0], device=device)


def test_a_table_that_the_cache_cannot_keep_is_read_once():
    x, w = np.empty((3, 1 << 23), np.float32), np.empty(1 << 23, np.float32)
    [kernel] = fs.fuse(lambda x, w: x * w).kernels(x, w, device="cuda")
    x, w = data(5, 44, dtype=np.float32), data(44, dtype=np.float32)
    assert kernel.parameters["depth"] == 3
    np.testing.assert_array_equal(kernel(x, w), x * w)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_division_by_an_odd_constant_is_exact_and_has_no_branch(dtype, device):
    size, limits = np.dtype(dtype).itemsize, np.finfo(dtype)
    bits = np.random.default_rng(0).integers(0, 256, size << 16, np.uint8).view(dtype)
    tiny = np.arange(-4096, 4096, dtype=dtype) * limits.smallest_subnormal
    x = np.concatenate([bits, tiny, np.array([-0.0, np.inf, -np.inf, limits.max], dtype)])
    [kernel] = fs.fuse(lambda x: (x / 3, x / 255, x / 4095)).kernels(x, device="cuda")
    with np.errstate(all="ignore"):
        for got, want in zip(
            run(kernel, x, device=device), (x / 3, x / 255, x / 4095), strict=True
        ):
            assert got[want == want].tobytes() == want[want == want].tobytes()
            assert np.isnan(got[want != want]).all()
    assert "div." not in kernel.ptx()
