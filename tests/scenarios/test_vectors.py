"""Vector widths, by hand and from the automatic schedulers."""

import numpy as np
import pytest

import fusersym as fs
from fusersym.autoschedule.classic.reference import Reference
from tests.support import ar, check, copying, fusion_of, parallelize, run, schedule, strided, tensor

both = pytest.mark.parametrize("scheduler", ["auto", "classic"])


def widths(function, arrays, scheduler, device):
    """Of each input and output in the GPU's kernel, which is also run."""
    [k] = fs.fuse(function, scheduler=scheduler).kernels(*arrays, device="cuda")
    np.testing.assert_array_equal(k(*arrays, device=device), function(*arrays))
    return [k.vector_width(t) for t in (*k.inputs, *k.outputs)]


@both
@pytest.mark.parametrize(("pitch", "width"), [(17, 1), (18, 2), (32, 4)])
def test_s26_the_row_pitch_limits_the_width(pitch, width, scheduler, device):
    xs = strided((9, 16), (pitch, 1))
    assert widths(lambda x: x.copy(), [xs], scheduler, device)[0] == width


def crossing_rows(contiguous):
    x = tensor("x", 14, 14, contiguous=contiguous)
    y = (a := x.copy()).copy()
    s = schedule([x], [y]).merge(y, 0).split(y, 0, 4).compute_at(x, y, 1)
    return parallelize(s, [a, y], "TIDx", "Vectorize")


def test_s27_a_vector_crosses_rows(device):
    k = check(crossing_rows(True), [ar(14, 14)], [ar(14, 14)], device)
    reads = k.accesses("x")
    assert reads["offset"].tolist() == list(range(196))
    assert reads["tx"].tolist() == [offset // 4 for offset in range(196)]
    assert k.vector_width("x") == k.vector_width(k.outputs[0]) == 4


def test_s27_but_not_padded_rows():
    with pytest.raises(fs.FusersymError, match="vectorize"):
        fs.lower(crossing_rows([False, True]))(strided((14, 14), (16, 1)))


def test_s28_divisibility_at_run_time(device):
    s = copying(fs.sizes("N")).split("y", 0, 8, inner=False).split("y", 1, 4)
    k = check(s.parallelize("y", 2, "Vectorize"), [ar(32)], [ar(32)], device)
    assert k.vector_width("y") == 4
    with pytest.raises(fs.FusersymError, match="Axis 2 of y is vectorized"):
        k(ar(8), device=device)


@both
def test_s29_inner_axes_count_together(scheduler, device):
    arrays = [ar(100, 14, 2, 14), ar(100, 2, 14)]
    assert widths(lambda x, y: x + y[:, None, :, :], arrays, scheduler, device) == [4, 4, 4]


@both
def test_s30_an_innermost_broadcast_narrows_nothing_else(scheduler, device):
    arrays = [ar(1024, 2, 1), ar(1024, 2, 512)]
    assert widths(lambda x, y: x + y, arrays, scheduler, device) == [1, 4, 4]


@both
def test_s31_the_reference_covers_every_axis(scheduler, device):
    def define(x, w):
        return x.reshape(8), w + x[None, :, :]

    arrays = ar(2, 4), ar(3, 2, 4)
    fusion = fusion_of(define, *arrays)
    y, z = fusion.outputs
    assert Reference.of(fs.Schedule(fusion), z).covers(y)
    assert not Reference.of(fs.Schedule(fusion), y).covers(z)
    [k] = fs.fuse(define, scheduler=scheduler).kernels(*arrays, device="cuda")
    for got, want in zip(run(k, *arrays, device=device), define(*arrays), strict=True):
        np.testing.assert_array_equal(got, want)


@pytest.mark.parametrize("shape", [(), (1, 1)])
def test_with_no_tensor_to_vectorise_there_is_no_vector(shape):
    assert not fs.classic_parameters(copying(*shape).fusion, ar(*shape)).vectorize
