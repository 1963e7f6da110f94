"""The classic heuristic against worked numbers, for 132 multiprocessors and 50 MiB of L2."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest

import fusersym as fs
from tests.support import ar, assert_formula, check, fusion_of, strided, tensor

P = fs.ClassicParameters
M, N = fs.sizes("M N")


def chosen(*shapes, dtype=np.float32):
    """For the sum of contiguous arrays, which are never touched."""
    arrays = [np.empty(shape, dtype) for shape in shapes]
    return fs.classic_parameters(fusion_of(lambda *xs: sum(xs), *arrays), *arrays)


def bias():
    x, b = tensor("x", M, N), tensor("b", N)
    return fs.Fusion([x, b], [(x + b).named("y")])


@pytest.mark.parametrize(
    ("dtype", "inputs", "factor"),
    [("f4", 1, 4), ("f2", 1, 8), ("i1", 1, 8), ("f8", 1, 2), ("f4", 6, 4), ("f4", 7, 2)],
)
def test_the_factor_follows_item_size_and_tensor_count(dtype, inputs, factor):
    assert chosen(*[1 << 16] * inputs, dtype=dtype) == P(factor=factor, vectorize=True)


@pytest.mark.parametrize(("n", "factor"), [(101, 1), (16897, 2), (33793, 3), (100001, 4)])
def test_a_small_problem_is_unrolled_less(n, factor):
    assert chosen(n) == P(factor=factor)  # a wave is 128 * 132 = 16896 elements


def test_trailing_axes_widen_the_vector():
    assert chosen((5, 2, 2)) == P(factor=4, vectorize=True, vector_axes=3)


@pytest.mark.parametrize(
    ("rows", "columns", "expected"),
    [
        (1000, 1024, {"break_point": 1}),  # 8*12 against 12*12 for each element
        (1000, 132, {"break_point": 1, "bdimx": 33, "bdimy": 3}),
        (132, 132, {"break_point": 1, "bdimx": 33}),  # no more rows than multiprocessors
        (1000, 128, {}),  # 128/4 threads do not exceed a warp
        (8, 1056, {}),  # 8448 elements are half a wave
        (65536, 512, {"break_point": 1, "split_y": True}),
        (2, 2184532, {"break_point": 1}),  # 2 * 12 * columns is just within L2
        (2, 2184536, {"break_point": 1, "flip": True}),
    ],
)
def test_the_cut_of_a_bias(rows, columns, expected):
    assert chosen((rows, columns), columns) == P(factor=4, vectorize=True, **expected)


def test_transfer_costs_do_not_depend_on_rank():
    for shapes in [((10, 100, 1024), 1024), ((1000, 32, 32), (32, 32))]:
        p = chosen(*shapes)
        assert (p.break_point, p.flip, p.bdimx) == (1, False, 128)


def test_the_grid_is_sized_by_the_real_factor():
    columns = 65535 * 256 + 2  # one block too many at width 2, and half as many at 4
    assert chosen((2, columns), columns) == P(
        break_point=1, factor=2, vectorize=True, flip=True, split_y=True
    )


def test_a_strided_input_is_not_vectorised():
    x = tensor("x", N, contiguous=False)
    fusion = fs.Fusion([x], [x + 1])
    p = fs.classic_parameters(fusion, strided((64,), (2,)))
    assert fs.lower(fs.classic_schedule(fusion, p)).vector_width(x) == 1


@pytest.mark.parametrize(
    ("vectorize", "element"), [(True, "(bx*128 + tx)*4 + i2"), (False, "(bx*4 + i2)*128 + tx")]
)
def test_one_dimensional_elements(vectorize, element, device):
    s = fs.classic_schedule(bias(), P(factor=4, vectorize=vectorize))
    k = check(s, [ar(9, 100), ar(100)], [ar(9, 100) + ar(100)], device)
    assert_formula(k, k.index("y"), element, M=9, N=100)


@pytest.mark.parametrize(("vectorize", "flip", "split_y"), list(product([False, True], repeat=3)))
def test_edited_two_dimensional_parameters(vectorize, flip, split_y, device):
    arrays = [ar(7, 36), ar(36)]
    p = replace(fs.classic_parameters(bias(), *arrays), break_point=1, bdimx=2, bdimy=3)
    p = replace(p, vectorize=vectorize, flip=flip, split_y=split_y)
    k = fs.lower(fs.classic_schedule(bias(), p))
    np.testing.assert_array_equal(k(*arrays, device=device), arrays[0] + arrays[1])
    writes = k.accesses("y", M=7, N=36)
    assert sorted(writes["offset"]) == list(range(7 * 36))
    assert np.array_equal(writes["bx" if flip else "by"] * 3 + writes["ty"], writes["offset"] // 36)


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        ({"break_point": 2}, "from 0 to 1"),
        ({"factor": 0}, "factor"),
        ({"bdimy": 1.5}, "bdimy"),
        ({"vector_axes": 0}, "vector_axes"),
        ({"factor": 3, "vectorize": True}, "power of two"),
    ],
)
def test_bad_parameters(edit, cause):
    with pytest.raises(fs.FusersymError, match=cause):
        fs.classic_schedule(bias(), P(**edit))


@pytest.mark.parametrize(
    "p",
    [P(factor=2, vectorize=True), P(factor=2, break_point=2, bdimx=4, bdimy=2)],
    ids=["1D", "2D"],
)
@pytest.mark.parametrize(
    "reshaped",
    [
        lambda y, b: (2 * y).reshape(-1),
        lambda y, b: y.reshape(6, 8),
        lambda y, b: y.transpose(2, 0, 1).reshape(4, 12),
        lambda y, b: b.reshape(2, 4),
    ],
    ids=["flat", "rows", "turned", "bias"],
)
def test_an_output_that_reshapes_the_reference_is_spread_over_threads(reshaped, p, device):
    def function(x, b):
        return (y := x + b), reshaped(y, b)

    arrays = ar(2, 3, 8), ar(8)
    s = fs.classic_schedule(fusion_of(function, *arrays), p)
    k = check(s, arrays, function(*arrays), device)
    written = k.accesses(k.outputs[1])
    _, each = np.unique(written[["bx", "by", "tx", "ty"]], return_counts=True)
    assert each.max() == p.factor and k.verify().ok


def test_a_reshaped_output_of_any_size(device):
    x = tensor("x", M, N)
    fusion = fs.Fusion([x], [y := x + 1, y.reshape(-1)])
    for p in P(factor=2), P(break_point=1, bdimx=4):
        k = check(fs.classic_schedule(fusion, p), [ar(5, 7)], [ar(5, 7) + 1, ar(35) + 1], device)
        assert k.accesses(k.outputs[1], M=5, N=7)["tx"].max() > 0 and k.verify().ok
