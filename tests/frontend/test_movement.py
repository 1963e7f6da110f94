"""Views, slices, pads and joins move each element to where NumPy puts it."""

import itertools

import numpy as np
import pytest

import fusersym as fs
from fusersym.errors import DefinitionError, LaunchError
from fusersym.ir.dtypes import bfloat16

M, N, K = fs.sizes("M N K")


def ar(*shape, dtype=np.float32):
    return np.arange(1, np.prod(shape) + 1).reshape(shape).astype(dtype)


VIEWS = {
    "reshape": lambda x: (x.reshape(-1, 4), x.reshape(x.shape[0], -1, 2), np.reshape(x, (6, 24))),
    "reshape by sizes": lambda x: x.reshape(x.shape[0] // 2, 2, x.shape[2], x.shape[1]),
    "there and back": lambda x: x.reshape(*x.shape[:2], -1, 4).reshape(*x.shape[:2], -1) + x,
    "ravel": lambda x: (x.ravel(), x.T.flatten(), x.ravel("F"), x.reshape(1, -1, 1)),
    "transpose": lambda x: (x.T, x.mT, x.transpose(1, 2, 0), np.transpose(x, (-1, 0, 1))),
    "move": lambda x: (x.swapaxes(0, -1), np.moveaxis(x, 0, -1), np.moveaxis(x, (0, 2), (1, 0))),
    "squeeze": lambda x: (x[None, :, :1].squeeze(), np.expand_dims(x, (0, -1)).squeeze(0)),
    "slice": lambda x: (x[1:-1, ::2, 1::3], x[::-1, -2:, 6:1:-2], x[2, None, ..., -1], x[1, 2, 3]),
    "slice by sizes": lambda x: (x[: x.shape[0] // 2], x[x.shape[1] - 1], x[..., -x.shape[1] :]),
    "slices meet": lambda x: (x[1:] - x[:-1], x[:, :1] * x, x[::2] + x[::-2]),
    "flip": lambda x: (np.flip(x), np.flip(x, 1), np.flipud(x), np.fliplr(x)),
    "split": lambda x: (*np.split(x, 2, axis=-1), *np.split(x, [1, 4])),
    "diff": lambda x: (np.diff(x * x, 2), np.diff(x % 3 > 0, axis=0)),
    "pad": lambda x: (np.pad(x, 1), np.pad(x, ((0, 2), (0, 0), (3, 1)), constant_values=-1.5)),
    "pad each side": lambda x: np.pad(x[0], (1, 2), constant_values=((7, 8), (9, 10))),
    "pad by sizes": lambda x: np.pad(x[0], ((0, 0), (0, x.shape[1]))),
    "pad modes": lambda x: [
        np.pad(x[0], (2, 1), m) for m in ("edge", "wrap", "reflect", "symmetric")
    ],
    "concatenate": lambda x: (np.concatenate([x, -x[:1], x]), np.concatenate([x[0], x[1].T], None)),
    "mixed types": lambda x: np.concatenate([x.astype(np.int8), x.astype(np.uint8)], -1),
    "stack": lambda x: (np.stack([x[0], x[1], x[0]], 1), np.stack([x], -1)),
    "hstack": lambda x: (
        np.hstack([x[0], x[1]]),
        np.hstack([x[0, 0], 3.0]),
        np.vstack([x[0, 0], x[1]]),
    ),
    "roll": lambda x: (np.roll(x, 2, 0), np.roll(x, (-1, 19), (1, 2)), np.roll(x, 5)),
    "repeat": lambda x: (
        x.repeat(2, 1),
        np.repeat(x[0], 3),
        np.tile(x[0], (2, 1, 2)),
        np.tile(x, 2),
    ),
    "triangles": lambda x: (np.tril(x), np.triu(x, 2), np.tril(x[0, 0], -1)),
    "bytes": lambda x: (x.view(np.int32), x.view(np.uint8), x.view(np.float16).view(np.uint16)),
}


@pytest.mark.parametrize("name", VIEWS)
def test_against_numpy(same, run, name):
    same(run, VIEWS[name], ar(6, 3, 8))


@pytest.mark.parametrize("size", [0, 1, 4])
@pytest.mark.parametrize("step", [1, 3, -1, -2])
def test_a_trace_clamps_slices_as_python_does(same, traced, size, step):
    bounds = list(itertools.product([None, -6, -2, 0, 3, 6], repeat=2))
    same(traced, lambda x: np.concatenate([x[a:b:step] for a, b in bounds]), ar(size))


@pytest.mark.parametrize("mode", ["edge", "wrap", "reflect", "symmetric"])
def test_padding_wider_than_the_tensor(same, traced, mode):
    same(traced, lambda x: np.pad(x, ((2, 3), (8, 7)), mode), ar(1, 3))


def test_a_size_that_is_1_only_at_run_time_broadcasts(same, traced):
    same(traced, lambda x: (x[1:-1] + x, x.reshape(-1, 3) * x[:, None]), ar(3))


def test_an_expanded_axis_is_reshaped(same, run):
    same(run, lambda x: np.broadcast_to(x, (*x.shape[:2], 2)).reshape(4, 3), ar(2, 3, 1))


def test_writes_to_slices(same, traced):
    def patch(x, value):
        y = np.zeros_like(x)
        y[1:-1, ::2] = x[2:, ::2]
        y[0] = value
        y[::-2, None, 3] = x[0, 0]
        y[:, 1:] = y[:, :-1]
        return y

    same(traced, patch, ar(5, 7), 2.5)


def test_a_view_as_scalars(run):
    x = ar(3, 2, dtype=np.float64)
    [y] = run(lambda x: fs.view_as_scalar(x, np.uint16), x)
    np.testing.assert_array_equal(y, x.view(np.uint16).reshape(3, 2, 4), strict=True)


def test_a_fill_is_rounded_to_the_dtype(same, run):
    same(run, lambda x: np.pad(x, 1, constant_values=0.1).astype(float), ar(3, dtype=bfloat16))


def test_shift(run):
    x = ar(3, 6)
    there, back = run(lambda x: (y := fs.shift(x, (-1, 2)), fs.shift(y, (1, -2))), x)
    np.testing.assert_array_equal(there, np.pad(x[1:, :-2], ((0, 1), (2, 0))))
    np.testing.assert_array_equal(back, np.pad(x[1:, :-2], ((1, 0), (0, 2))))


def test_invalid_positions_are_inherited_and_read_as_zero(run):
    def stencil(x):
        y = fs.shift(x, (0, 3), padding=(0, 1)) + fs.shift(x, (0, -1), padding=0) + 1
        masked = y.mean(1, where=x > 0), y.max(1, keepdims=True).mean(1)
        return y, y.T, y.min(1), y.mean(1), y.sum(0), *masked

    x = ar(2, 8)
    valid = np.pad(x[:, :4], ((0, 0), (1, 0))) + x[:, 3:] + 1
    y = np.pad(valid, ((0, 0), (2, 1)))
    expected = y, y.T, valid.min(1), valid.mean(1), y.sum(0), valid.mean(1), valid.max(1)
    for ours, theirs in zip(run(stencil, x), expected, strict=True):
        np.testing.assert_array_equal(ours, theirs, strict=True)


@pytest.mark.parametrize(
    ("window", "pad", "stride"),
    [((1, 3), ((0, 0), (1, 1)), (1, 3)), ((2, 2), 0, (2, 1)), ((3, 4), (2, 0), (4, 5))],
)
def test_gather(run, window, pad, stride):
    x = ar(11, 13)
    [y] = run(lambda x: fs.gather(x, window, pad, stride), x)
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(x, pad), window)
    np.testing.assert_array_equal(y, windows[:: stride[0], :: stride[1]], strict=True)


def test_each_operation_makes_one_tensor_with_simple_extents():
    x = fs.tensor("x", (M, N))
    for y, shape in [
        (x[1:-1, None, ::-1], "M - 2, 1, N"),
        (x.reshape(M, -1, 64), "M, N // 64, 64"),
        (np.pad(x, 1), "M + 2, N + 2"),
        (np.stack([x, x]), "2, M, N"),
        (x.sum(0, keepdims=True), "1, N"),
        (fs.gather(x, 3), "M - 2, N - 2, 3, 3"),
    ]:
        assert fs.Fusion([x], [y]).computed == (y,) and repr(y).endswith(f"[{shape}]")
    assert x.reshape(M, -1, 64).reshape(M, -1).extents == x.extents


@pytest.mark.parametrize(
    ("function", "good", "bad"),
    [
        (lambda x: x.reshape(-1, 4), 8, 6),
        (lambda x: x.reshape(2, 3), 6, 7),
        (lambda x: x.reshape(x.shape[0] // 2, 2), 6, 7),
        (lambda x: x[:5], 5, 4),
        (lambda x: x[3], 4, 3),
        (lambda x: x[0], 1, 0),
        (lambda x: np.pad(x, 1)[:3], 1, 0),
        (lambda x: np.pad(x, 1, "edge"), 1, 0),
        (lambda x: x.squeeze(0), 1, 2),
    ],
)
def test_what_a_hand_built_operation_needs_is_checked(function, good, bad):
    x = fs.tensor("x", N)
    kernel = fs.lower(fs.Schedule(fs.Fusion([x], [function(x)])))
    np.testing.assert_array_equal(kernel(ar(good), checked=True), function(ar(good)), strict=True)
    with pytest.raises(LaunchError, match=r"does not hold|empty"):
        kernel(ar(bad), checked=True)


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda x: x.reshape(5, -1), "numbers of elements"),
        (lambda x: x.reshape(-1, -1), "only one size"),
        (lambda x: x[:0].reshape(0, -1), "numbers of elements"),
        (lambda x: x.reshape(-2, 6), "negative"),
        (lambda x: x.transpose(0, 0), "repeated"),
        (lambda x: x.transpose(0), "all of its axes"),
        (lambda x: x.swapaxes(0, 2), "no axis 2"),
        (lambda x: x.squeeze(0), "has size 3"),
        (lambda x: x[3], "out of range"),
        (lambda x: x[-4], "out of range"),
        (lambda x: x[::0], "zero"),
        (lambda x: x[0.5:], "integer"),
        (lambda x: x["a"], "Use integers"),
        (lambda x: x.view(np.float64), "no wider"),
        (lambda x: np.pad(x, -1), "negative"),
        (lambda x: np.pad(x, (1, 2, 3)), "pair"),
        (lambda x: np.pad(x, 1, "median"), "modes"),
        (lambda x: np.concatenate([x, x.T]), "Cannot join"),
        (lambda x: np.stack([x, x[0]]), "Cannot join"),
        (lambda x: np.split(x, 2), "equal parts"),
        (lambda x: np.roll(x, (1, 2, 3), (0, 1)), "one shift"),
        (lambda x: fs.shift(x, (1,)), "each of the 2 axes"),
        (lambda x: fs.shift(x, 3, padding=0), "no valid position"),
        (lambda x: fs.gather(x, 4), "does not fit"),
        (lambda x: np.add(x, 1, out=np.broadcast_to(x[0] * 2, x.shape)), "read-only view"),
    ],
)
def test_refusals(traced, function, cause):
    with pytest.raises(DefinitionError, match=cause):
        traced(function, ar(3, 4))
