"""Every layout of a host array, on both devices."""

import subprocess
import sys

import numpy as np
import pytest

from fusersym.errors import LaunchError
from fusersym.runtime import fuse


def ar(*shape, dtype=np.float32):
    return np.arange(np.prod(shape), dtype=dtype).reshape(shape)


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


def test_the_index_width_covers_the_output():
    f = fuse(lambda a, b: a + b)

    def bits(n):
        a = np.zeros((n, 1), np.int8)
        return f.kernels(a, a.reshape(1, n), device="cuda")[0].program.index_bits

    assert [bits(1000), bits(46341), bits(1000)] == [32, 64, 32]


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: np.ma.masked_less(ar(3), 1), "Masked"),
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
        "import sys, numpy; from fusersym.runtime import fuse;"
        "assert fuse(lambda x: x + 1)(numpy.zeros(3)).sum() == 3;"
        "assert not {'torch', 'cupy', 'numba.cuda', 'cuda.bindings'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
