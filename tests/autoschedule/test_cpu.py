"""The CPU's own schedules, at sizes that are just large enough to get them."""

import numpy as np
import pytest

import fusersym as fs
from tests.autoschedule.test_tuned import data, softmax, tupled
from tests.support import run


def agrees(function, *arrays):
    """The one kernel gives NumPy's values, in checked mode too, and is proved."""
    fused, expected = fs.fuse(function), tupled(function(*arrays))
    [kernel] = fused.kernels(*arrays, device="cpu")
    for results in tupled(fused(*arrays)), run(kernel, *arrays):
        for got, want in zip(results, expected, strict=True):
            np.testing.assert_allclose(got, want, rtol=1e-5, atol=1e-6, strict=True)
    assert kernel.verify().ok
    return kernel


@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize(
    "function",
    [
        lambda x, w: softmax(x * w),
        lambda x, w: (np.tanh(x).sum(-1, keepdims=True) * w[:3], x.max(-1)),
        lambda x, w: x.argmax(-1),
    ],
)
def test_short_rows_with_dear_terms_lie_side_by_side(function):
    x = data(3, 70, 13)[..., :11]
    x[0, 1, 2], x[1, 2, 3], x[2, -1] = np.nan, np.inf, -np.inf
    assert agrees(function, x, np.exp(data(11))).parameters["abreast"]


@pytest.mark.parametrize(
    ("function", "shape", "copied"),
    [
        (lambda x: (x + 1).transpose(0, 2, 3, 1).reshape(-1), (2, 70, 5, 15), True),
        (lambda x: (y := np.exp(x.T), y + x.T[::-1], x.T), (17, 70), True),
        (lambda x: x.T + 1, (3, 600), False),
        (lambda x: x.transpose(1, 0, 2).reshape(-1), (3, 4, 5), False),
    ],
)
def test_an_operand_that_is_out_of_order_is_tiled(function, shape, copied):
    assert agrees(function, data(*shape)).parameters["copied"] == copied


def test_a_joined_row_is_taken_a_part_at_a_time():
    kernel = agrees(lambda a, b: np.concatenate([a, -a, b], -1), data(3, 9), data(3, 20))
    assert len(kernel.schedule.extents(kernel.outputs[0])) == 3


def test_a_write_across_memory_is_tiled():
    def f(x, y):
        x.T[:, 1:] = y.T

    ours, theirs, y = data(21, 30), data(21, 30), data(20, 30)
    fs.fuse(f)(ours, y)
    f(theirs, y)
    np.testing.assert_array_equal(ours, theirs)
