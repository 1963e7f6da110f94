"""Every kind and layout of host data, on both devices."""

import array
import ctypes
import pickle
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest

from fusersym.errors import FusersymError, LaunchError
from fusersym.fused import fuse
from fusersym.ir.layout import Layout
from fusersym.kernel import lower
from fusersym.runtime.placement import place
from tests.support import ar, copying


def strided(array, shape, strides):
    return np.lib.stride_tricks.as_strided(array, shape, [s * array.itemsize for s in strides])


def unaligned():
    array = np.zeros(49, np.uint8)[1:].view(np.float32)
    array[:] = range(12)
    return array


class Subclass(np.ndarray):
    pass


LAYOUTS = {
    "reversed": ar(6)[::-2],
    "reversed rows": ar(4, 8)[::-1],
    "sliced": ar(6, 9)[1::2, 2:7],
    "fortran": np.asfortranarray(ar(3, 5)),
    "expanded": np.broadcast_to(ar(1, 8), (3, 8)),
    "all expanded": np.broadcast_to(np.float32(2), (3, 8)),
    "overlapping": strided(ar(9), (6, 4), (1, 1)),
    "odd runs": strided(ar(64, dtype=np.float16), (2, 4, 2, 2), (28, 1, 14, 7)),
    "unaligned": unaligned(),
    "byte-swapped": ar(2, 6).astype(">f4"),
    "read-only": np.frombuffer(ar(12).tobytes(), np.float32),
    "field": np.array([(1, 2), (3, 4)], "u1, f4")["f1"],
    "subclass": ar(12).view(Subclass),
    "no axes": np.array(2.5, np.float32),
    "one element": ar(1, 1),
    "empty": ar(2, 0, 3),
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_layouts(agrees, name):
    agrees(lambda x: x.astype(np.float32) + 1, LAYOUTS[name])


def test_an_axis_of_size_one_may_have_any_stride(agrees):
    f = agrees(lambda x: x.copy(), ar(3, 1, 4))
    agrees(f, strided(ar(12), (3, 1, 4), (4, 7, 1)))
    assert f.compilations == 1


def test_a_kernel_is_not_reused_on_a_less_aligned_address(agrees):
    b = ar((1 << 18) + 1)
    f = agrees(lambda x: x + 1, b[:-1])
    agrees(f, b[1:])
    widths = [f.kernels(x, device="cuda")[0].vector_width("x") for x in (b[:-1], b[1:])]
    assert widths == [4, 1]


def test_empty_arrays_need_no_kernel(agrees):
    f = agrees(lambda x, b: x + b, ar(0, 3), ar(3))
    assert f.compilations == 0 and f.kernels(ar(0, 3), ar(3)) == []
    agrees(f, ar(2, 3), ar(3))


def test_some_outputs_may_be_empty_and_others_not(agrees):
    f = agrees(lambda x, b, unused: (x + b, b * 2 + len(x)), ar(0, 3), ar(3), ar(0))
    agrees(f, ar(2, 3), ar(3), ar(0))


def test_lists_and_numpy_scalars(device):
    f = fuse(lambda x, y: x * y, device=device)
    np.testing.assert_array_equal(f([1, 2], [[1.5], [2]]), [[1.5, 3], [2, 4]], strict=True)
    np.testing.assert_array_equal(f(ar(2), np.float64(3)), ar(2) * np.float64(3), strict=True)
    assert f(np.float32(2), 3) == 6


def test_a_memory_map(agrees, tmp_path):
    ar(25).tofile(tmp_path / "data")
    mapped = np.memmap(tmp_path / "data", np.float32, "r", offset=4, shape=(4, 6))
    agrees(lambda x: x + 1, mapped[::-1, 1:])


class Convertible:
    def __init__(self, values):
        self.values = values

    def __array__(self, dtype=None, copy=None):
        return self.values


class Labelled(Convertible):
    """As a pandas Series is: its operators align labels, and its sums skip NaN."""

    def __array_ufunc__(self, *args, **kwargs):
        return NotImplemented


THREE = ar(3)
ARRAY_LIKES = {
    "array.array": array.array("h", [1, 2, 3]),
    "memoryview": memoryview(ar(6))[::-2],
    "bytearray": bytearray(b"abc"),
    "ctypes": (ctypes.c_double * 3)(1, 2, 3),
    "__array__": Convertible(THREE),
    "__array_interface__": SimpleNamespace(__array_interface__=THREE.__array_interface__),
    "bools": [True, False, True],
    "ints beside floats": [1, 2.5, True],
    "NumPy scalars": [np.float32(1), np.int8(2), np.float32(3)],
    "nested": [[[1, 2, 3]], [(4, 5, 6)]],
    "empty rows": [[[]], [[]]],
    "tuple": (1, 2.5, 3),
    "no axes": np.array(2, np.int64),
    "half": np.float16(0.1),
    "NumPy bool": np.True_,
}


@pytest.mark.parametrize("name", ARRAY_LIKES)
def test_array_likes(agrees, name):
    agrees(lambda x, y: np.add(x, y), ar(1) + 1, ARRAY_LIKES[name])


def test_a_list_of_more_than_numbers_stays_a_list(agrees):
    def layers(x, pairs, steps):
        for weight, bias in pairs:
            x = x * weight + bias
        return steps[0](x) + steps[1]["shift"] + len(steps[2])

    pairs = [(ar(3, dtype=np.int8), ar(1, dtype=np.int8)), (ar(3), 2)]
    agrees(layers, ar(3, dtype=np.int8), pairs, [np.negative, {"shift": ar(3)}, ["a", None]])


def test_keywords_and_defaults(agrees):
    def affine(x, w=THREE, /, b=[1, 2, 3], *rest, scale=0.5, **named):  # noqa: B006
        return (x * w + b) * scale + sum(rest) - named.get("first", 0) * named.get("second", 1)

    f = agrees(affine, ar(3))
    agrees(f, ar(3), scale=3, b=ar(2, 1))
    agrees(f, ar(3), 2, 1, ar(3), 4)
    agrees(f, ar(3), first=ar(3), second=2.0)
    agrees(f, ar(3), second=ar(3), first=2.0)


def test_python_numbers_adapt_to_a_kernel_if_they_fit():
    k = lower(copying(2, dtype=np.uint8))
    np.testing.assert_array_equal(k([True, 255]), np.uint8([1, 255]), strict=True)
    for bad, cause in [([1, -1], "fit"), ([1, 2.5], "dtype"), (array.array("i", [1, 2]), "dtype")]:
        with pytest.raises(LaunchError, match=cause):
            k(bad)


MASKED = np.ma.masked_less(ar(3), 1)


@pytest.mark.parametrize("value", [MASKED, [[MASKED]], [1, np.ma.masked, 2], Convertible(MASKED)])
def test_the_mask_of_an_argument_is_never_dropped(value):
    for call in [
        lambda: fuse(lambda x, y: x + y)(ar(3), value),
        lambda: fuse(lambda x, y: x + y["key"][0])(ar(3), y={"key": (value,)}),
        lambda: lower(copying(3))(value),
    ]:
        with pytest.raises(LaunchError, match="Masked"):
            call()


@pytest.mark.parametrize("value", [MASKED, [[MASKED]], (MASKED,)])
def test_the_mask_of_a_constant_is_never_dropped(value):
    with pytest.raises(FusersymError, match="Masked"):
        fuse(lambda x: x + value)(ar(3))


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
def test_a_constant_with_operators_of_its_own_is_refused():
    matrix = np.matrix(ar(3, 3))
    for function in (lambda x: x * matrix, lambda x: matrix * x, lambda x: MASKED + x):
        with pytest.raises(FusersymError):
            fuse(function)(ar(3, 3))


def test_a_container_that_holds_itself_is_refused():
    items, table = [], {}
    items += [items, items]
    table["self"] = table
    for value in (items, table):
        with pytest.raises(FusersymError, match="holds itself"):
            fuse(lambda x, y: x + 1)(ar(3), value)


def test_two_gpus_are_refused():
    layouts = [Layout(np.dtype(np.float32), (3,), (1,), gpu=gpu) for gpu in (0, 1)]
    with pytest.raises(LaunchError, match="different devices, cuda:0 and cuda:1"):
        place(layouts, None)


@pytest.mark.parametrize("rows", [2**50, 2**62])
def test_the_host_runs_out_of_memory(agrees, rows):
    f = fuse(lambda x, n: np.broadcast_to(x, (n, 3)) + 1)
    with pytest.raises(MemoryError) as caught:
        f(ar(3), rows)
    again = pickle.loads(pickle.dumps(caught.value))
    assert isinstance(again, LaunchError) and str(again) == str(caught.value)
    agrees(f, ar(3), 2)


def test_the_index_width_covers_the_output():
    f = fuse(lambda a, b: a + b)

    def bits(n):
        a = np.zeros((n, 1), np.int8)
        return f.kernels(a, a.reshape(1, n), device="cuda")[0]._program.index_bits

    assert [bits(1000), bits(46341), bits(1000)] == [32, 64, 32]


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: Labelled(ar(3)), "Pass np.asarray"),
        (lambda: np.matrix(ar(2, 2)), "meaning of its own"),
        (lambda: np.ones(2, complex), "complex128 is not supported"),
        (lambda: np.array(["a"]), "not supported"),
        (lambda: [[1], [2, 3]], "Cannot make an array"),
        (lambda: 1j, "complex"),
    ],
)
def test_refusals(make, cause):
    with pytest.raises(LaunchError, match=cause):
        fuse(lambda x: x * x)(make())


def test_the_cpu_needs_no_gpu_library():
    script = (
        "import sys, numpy; from fusersym import fuse;"
        "assert fuse(lambda x: x + 1)(numpy.zeros(3)).sum() == 3;"
        "assert not {'torch', 'cupy', 'numba.cuda', 'cuda.bindings'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
