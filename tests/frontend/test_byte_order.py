"""Byte-swapped arrays have NumPy's dtypes in a trace, and NumPy's bytes in a view."""

import numpy as np
import pytest

import fusersym as fs

X = (np.arange(12).reshape(3, 4) * 259 + 1).astype(">u2")
TABLE = X[0].copy()


def in_place(x):
    y = x.copy()
    y += 1
    y[0] = 7
    y[y > 2000] = 9
    return y


FUNCTIONS = """
x; x.T; x[1:, ::-2]; x[None]; x[0, 1]; x[0, 1, ...]; x[0, 1].reshape(1); x.reshape(2, 6); x.copy()
x.ravel(); np.flip(x); np.roll(x, 1); np.tile(x, 2); np.repeat(x, 2); np.pad(x, 1); in_place(x)
np.pad(x, 1, "reflect"); np.broadcast_to(x, (2, 3, 4)); np.split(x, 2, 1)[0]; np.diff(x); +x
np.diff(x, 0); np.concatenate([x, x]); np.concatenate([x]); np.stack([x, x], dtype=x.dtype)
np.vstack([x] * 17, dtype=">f8"); np.where(x > 5, x, x); x + x; x * 2; x.clip(1, 500); x.clip()
x.clip(3); x.round(); x.round(-1); x.round(1); x.real; np.nan_to_num(x); x.sum(0); x.max(0)
x.mean(0); x.var(0); x.std(1); x.astype(x.dtype); (x + 1).astype(x.dtype); x.astype(">f4")
x.astype("<i8"); x.astype(x.dtype.newbyteorder(), copy=False); x.sum().astype(">f4"); x.view()
x.view(x.dtype.newbyteorder()); x.view(np.uint8); x.view(">i2"); (x + 1).view(x.dtype)
np.zeros_like(x); np.full_like(x, 3, ">i4"); np.ones(3, x.dtype, like=x); np.add(x, 1, out=x.copy())
np.arange(x.shape[0], dtype=x.dtype, like=x); np.eye(3, dtype=x.dtype, like=x); np.fix(x)
np.broadcast_arrays(x, TABLE)[1]; x + TABLE; x.astype(np.result_type(x)); np.full((3, 4), x, like=x)
"""


@pytest.mark.parametrize("dtype", [">u2", ">f2", ">f8", "<i4"])
def test_every_operation_gives_numpys_dtype(dtype):
    texts = [text.strip() for line in FUNCTIONS.strip().splitlines() for text in line.split(";")]
    function, x = eval(f"lambda x: [{', '.join(texts)}]"), X.astype(dtype) % 50
    x, traced = x.astype(dtype), []
    fs.fuse(lambda x: traced.extend(y.dtype for y in function(x)) or x).kernels(x)
    expected = [y.dtype for y in function(x)]
    assert dict(zip(texts, traced, strict=False)) == dict(zip(texts, expected, strict=True))


def views(x):
    doubled = x.astype(">u4") * 2
    return (
        x.view(np.uint8),
        x.T[1:].copy().view(np.int8),
        x.view("<u2"),
        (x + 1).view(">i2"),
        doubled.astype(">f8").view(">u2"),
        doubled.astype(">u8").view("<u4"),
        np.broadcast_arrays(x, TABLE)[1].copy().view(np.uint8),
        x[1, 1].view(np.int16),
    )


def test_views_have_numpys_bytes(device):
    f = fs.fuse(views, device=device)
    for x in (X, X.astype("<u2"), X):
        for ours, theirs in zip(f(x), views(x), strict=True):
            assert (ours.dtype, ours.tobytes()) == (theirs.dtype, theirs.tobytes())


def test_view_as_scalar_is_in_the_order_of_memory():
    x = np.array([1.5, -2], ">f4")
    assert fs.fuse(lambda x: fs.view_as_scalar(x, np.uint8))(x).tobytes() == x.tobytes()


@pytest.mark.parametrize("dtype", [">f2", ">i8"])
def test_arithmetic_gives_values_in_the_order_that_numpy_does(dtype):
    def function(x):
        return (in_place(x) * 2 + x.mean()).astype(x.dtype) if not x.dtype.isnative else x

    x = np.arange(13).astype(dtype)
    np.testing.assert_array_equal(fs.fuse(function)(x), function(x), strict=True)


def test_a_swapped_view_is_still_a_view():
    def stale(x):
        y = x.copy()
        octets = y.view(np.uint8)
        y += 1
        return octets

    with pytest.raises(fs.FusersymError, match="may or may not have seen"):
        fs.fuse(stale)(X)


def test_a_hand_built_fusion_cannot_see_swapped_bytes():
    x = fs.tensor("x", (fs.sizes("N"),), X.dtype)
    for operation in (x.astype, x.view):
        with pytest.raises(fs.FusersymError, match="no byte-swapped types"):
            fs.Fusion([x], [operation(">u2") + 1])
    add, view = (fs.lower(fs.Schedule(fs.Fusion([x], [y]))) for y in (x + 1, x.view(np.uint8)))
    np.testing.assert_array_equal(add(X[0]), X[0] + 1, strict=True)
    with pytest.raises(fs.FusersymError, match="byte-swapped"):
        view(X[0])
