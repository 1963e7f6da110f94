"""Arrays that a function makes for itself, with no ``like=``."""

import functools
import threading

import numpy as np
import pytest
from numpy import zeros

import fusersym as fs
from tests.runtime.programs import holds, program
from tests.support import ar

SYMBOLIC = [
    "z = np.zeros(x.shape); z[1:] = x[:-1]; z[0] += 1; return z",
    "z = np.empty((2, x.shape[1]), x.dtype); z[0], z[1] = x[0], x[1]; return z",
    "z = np.ndarray(x.shape, dtype=x.dtype); z[...] = x; return z",
    "z = np.ones(x.shape[1]) * 0.5; view = z[1:]; z += x[0]; return view",
    "return x * np.eye(*x.shape) + np.identity(x.shape[1])[0] + np.tri(*x.shape, 1)",
    "return x + np.arange(x.shape[1]) + np.linspace(0, y, x.shape[0])[:, None]",
    "i, j = np.ogrid[: x.shape[0], 1 : x.shape[1] + 1]; return x * i + j",
    "return np.indices(x.shape) + x + np.mgrid[0 : x.shape[0], 0 : x.shape[1]]",
    "a, b = np.meshgrid(np.linspace(0, 1, x.shape[1]), np.arange(x.shape[0])); return a * x + b",
    "z = np.asarray(x); z += 1; return np.array(x, float), np.ascontiguousarray(x.T)",
    (
        "z = np.array(x); z += 1; "
        "return np.array([z[0], x[1]]), np.array([[x[0, 0], 1], [2, x.max()]])"
    ),
    "return np.r_[0, x[0], 1], np.c_[x, np.full(x.shape[0], y)]",
    "z = np.zeros(x.shape[1], int); np.add.at(z, x.argmax(1), 1); return z",
]
REAL = [
    "w = np.arange(x.shape[1])[::-1] % 3; w.sort(); return x * w",
    (
        "w = np.linspace(-1, y, x.shape[1]); "
        "return x * (2 if w[0] < 0 < w.sum() else 3) + np.median(w)"
    ),
    "w = np.arange(x.shape[1]); return x[:, w[w % 2 == 0]] * float(w.sum()) + len(w.tolist())",
    "return x @ np.linalg.inv(2 * np.eye(x.shape[1])) + np.fft.fft(np.ones(x.shape[1])).real",
    (
        "z = np.zeros(x.shape); v = z[1]; z[1] = 2; v.sort(); "
        "z[0] = v.max().item(); v += x[0]; return z"
    ),
    (
        "z = np.zeros(x.shape) ¶ for i, j in np.ndindex(x.shape): z[i, j] = i * j ¶ "
        "z[0] = x[0]; return z"
    ),
    (
        "z = np.zeros((2, 3), order='F'); z.T[1:] = x[:2, :2]; "
        "z.flags.c_contiguous if y is None else 0; return z"
    ),
    (
        "z = np.zeros(4, complex); z[1] = 1j; names = np.array(['a', 'b']); "
        "return x * abs(z).sum() * names.size"
    ),
    "z = np.arange(x.shape[1]); np.random.default_rng(0).shuffle(z); return x[:, z]",
    "z = np.eye(x.shape[1]); np.random.default_rng(0).shuffle(z); return x @ z",
    (
        "z = np.zeros(x.shape[1]); "
        "np.random.default_rng(0).random(out=z.view(np.ndarray)); return x * z"
    ),
    (
        "z = np.ones(x.shape[1]); "
        "return x * isinstance(z, np.ndarray) * len(bytes(memoryview(z.view(np.ndarray))))"
    ),
    (
        "w = np.array([1.0, 2.0]); "
        "z = np.ones(x.shape[1]) * w[0] + np.arange(x.shape[1]); w[0] = 9; return np.sort(z) + x"
    ),
    "z = np.zeros(3); z.shape = (1, 3); z.flat[1] = 4; z[0, 0] = x[0, 0]; return z",
]


@pytest.mark.parametrize("line", SYMBOLIC)
def test_sizes_stay_symbolic(line, device, traces):
    fused = holds(line, lambda: (ar(4, 6), 2.0), device)
    x, again = ar(8, 10), ar(8, 10)
    for got, want in zip(fused(x, 3.0), program(line)(again, 3.0), strict=True):
        np.testing.assert_array_equal(got, want)
    assert len(traces) == 1


@pytest.mark.parametrize("line", REAL)
def test_what_needs_values_has_them(line):
    fused = holds(line, lambda: (ar(4, 6), 2.0), rtol=1e-6)
    np.testing.assert_allclose(fused(ar(7, 9), 3.0), program(line)(ar(7, 9), 3.0), 1e-6)


def helper(x):
    result = zeros(x.shape, x.dtype)
    result[1:] = x[1:]
    return result


class Model:
    def padded(self, x):
        self.weights = np.ones(x.shape[1]) * 2
        self.last = np.zeros(x.shape)
        self.last += helper(x)
        return self.last * self.weights


@functools.cache
def window(n):
    return np.linspace(0, 1, n)


def test_called_functions_make_arrays_too_and_what_they_keep_is_real():
    model, x = Model(), ar(3, 4)
    got = fs.fuse(lambda x: model.padded(x) * window(x.shape[1]))(x)
    assert type(model.weights) is type(model.last) is type(window(4)) is np.ndarray
    np.testing.assert_array_equal(model.last, helper(x))
    np.testing.assert_array_equal(got, Model().padded(x) * window(4))
    assert zeros is np.zeros and type(np).__name__ == "module"


def test_other_threads_see_numpy_unchanged():
    seen, usual = [], (np.zeros, np.ndarray, np.ogrid)

    def look():
        seen.extend([(np.zeros, np.ndarray, np.ogrid) == usual, type(zeros(3)) is usual[1]])

    def f(x):
        (thread := threading.Thread(target=look)).start()
        thread.join()
        return helper(x)

    fs.fuse(f)(ar(3, 4))
    assert seen == [True, True]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("z = np.zeros(3); z[0] = x[0, 0]; z.sort()", "does not sort"),
        ("z = np.zeros(3); z[0] = x[0, 0]; return x if z[1] else -x", "Cannot branch"),
        ("z = np.zeros(3); kept = np.ma.array(z); z[0] = x[0, 0]; return z", "shares its memory"),
    ],
)
def test_once_a_traced_value_is_in_it_its_values_are_not_known(line, cause):
    with pytest.raises(fs.FusersymError, match=cause):
        fs.fuse(program(line))(ar(3, 4))


def test_compiled_code_that_needs_the_array_itself_is_told_how_to_get_it():
    def f(x):
        noise = np.empty(x.shape)
        np.random.default_rng(0).random(out=noise)
        return x + noise

    with pytest.raises(ValueError, match=r"noise\.view\(np\.ndarray\)"):
        fs.fuse(f)(ar(3, 4))


def test_a_shuffle_under_another_name_loses_no_rows():
    from numpy.random import shuffle as mix

    def f(x):
        mix(rows := np.eye(9))
        return x + rows.sum(0)

    np.testing.assert_array_equal(fs.fuse(f)(np.zeros(9)), np.ones(9))
