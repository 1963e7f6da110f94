"""What a table of values does not show: sizes, views, refusals, and the order of contractions."""

import runpy
from pathlib import Path

import numpy as np
import pytest
from ml_dtypes import bfloat16

import fusersym as fs
from fusersym.errors import DefinitionError, LaunchError
from fusersym.frontend.ops import erf, library
from fusersym.frontend.ops.memory import Memory
from tests.frontend.composed.holding import compiled, data, evaluated, function, hold

GENERAL = [
    "x @ x.T",
    "np.convolve(x[0], x[:, 0], 'same')",
    "np.gradient(x)",
    "np.cov(x)",
    "np.trace(x, 1)",
    "np.diag(x[0])",
    "np.array_split(x, 2, 1)",
    "np.delete(x, 1, 0)",
    "np.kron(x, x)",
    "window(x, 2, 1).sum(-1)",
    "la.norm(x, axis=1)",
]


@pytest.mark.parametrize("line", GENERAL)
def test_one_trace_serves_other_sizes(line):
    first, second = (data(shape, "f8") for shape in [(5, 7), (6, 11)])
    hold(line, second, run=lambda f, x: evaluated(f, x, traced_on=[first]))


@pytest.mark.parametrize("line", GENERAL)
def test_a_hand_built_fusion_can_use_it(line, by_hand):
    hold(line, data((4, 6), "f8"), run=by_hand)


@pytest.mark.parametrize("size", [0, 1, 5, 16, 17, 31, 32, 33, 200])
@pytest.mark.parametrize("dtype", ["wild", "i1"])
def test_searching_a_table(size, dtype):
    table, keys = np.sort(data((size,), dtype)), data((4, 9), dtype, 1)
    hold("np.searchsorted(x, y), x.searchsorted(y, 'right'), np.searchsorted(x, 0.5)", table, keys)


def test_interpolating_and_binning_by_tensors():
    keys = data((40,), "wild", 1)
    for points in (np.arange(-2.0, 3), np.arange(-12, 12) / 4, np.array([-1, 0, 0, 2.0])):
        hold("np.interp(x, y, z, right=7)", keys, points, data(points.shape, "wild"))
        hold("np.digitize(x, y), np.digitize(x, y[::-1], True)", keys, points)
    hold("np.searchsorted(x, y, sorter=z)", keys, keys, np.argsort(keys))


@pytest.mark.parametrize("order", [1, 2])
@pytest.mark.parametrize("points", [[0, 1, 3, 4, 8], [1.0, 3, 5, 7, 9], [0, 1, 2]])
@pytest.mark.parametrize("dtype", ["wild", "f4", "u1"])
def test_a_gradient_at_coordinates(order, points, dtype):
    hold(f"np.gradient(x, 2, y, edge_order={order})", data((3, 5), dtype), np.array(points))


@pytest.mark.parametrize(
    "line",
    [
        "np.unravel_index(x, (3, 4)), np.unravel_index(x, (2, 3, 2), 'F')",
        "np.ravel_multi_index((x % 3, x % 4), (3, 4), order='F')",
        "np.ravel_multi_index((x - 5, x), (3, 4), ('wrap', 'clip'))",
        "np.choose(x % 3, [x, -x, 7]), np.choose(x - 5, [1, 2.5], mode='wrap')",
        "np.unravel_index(x, (2, 4))",
        "np.unravel_index(x - 1, (3, 4))",
        "np.ravel_multi_index((x, x), (3, 20))",
        "np.choose(x % 3 - 1, [1, 2, 3])",
        "np.nanargmax(x * nan)",
    ],
)
def test_positions_are_checked(line):
    hold(line, np.arange(12), run=compiled)


@pytest.mark.parametrize(
    "line",
    [
        "x @ x.T",
        "np.einsum('ij,kj,kl', x, x, x)",
        "np.convolve(x[0], x[1])",
        "la.norm(x, axis=0)",
        "np.nanmean(x, 0)",
        "np.gradient(x, axis=0)",
        "np.modf(x)",
        "np.sinc(x)",
        "np.trace(x)",
        "np.select([x > 0], [x], 0.5)",
    ],
)
def test_bfloat16_stays_as_float16_does(line):
    def reference(x):
        return np.array(function(line)(x.astype(np.float32))).astype(bfloat16)

    def run(f, x):
        return np.array(evaluated(f, x))

    hold(line, data((3, 4), "bf"), run=run, reference=reference)


def test_halves_accumulate_in_float32():
    x = np.ones(5000, np.float16)
    assert compiled(lambda x: x @ x, x) == 5000


def test_out_is_written():
    def f(x):
        y = np.zeros_like(x)
        np.matmul(x, x, out=y)
        z = np.dot(y, x, out=np.zeros_like(x))
        return y, z, np.einsum("ij->ji", x, out=np.zeros_like(x)) + 1

    hold(f, data((3, 3), "f8"), run=compiled)


def test_an_operand_is_read_as_it_is_after_a_write():
    def f(x):
        y = x + 0
        y *= 3
        return np.frexp(y), erf(y), y @ y, np.diagflat(y), np.atleast_3d(y), np.cov(y), np.trace(y)

    hold(f, data((3, 3), "f8"))


def shares(x, y):
    return Memory().owner(y) is x


@pytest.mark.parametrize(
    "line",
    [
        *("np.rot90(x)", "np.rot90(x, 4)", "np.atleast_3d(x)", "np.rollaxis(x, 1)"),
        *("np.array_split(x, 2)[1]", "np.einsum('ij->ji', x)", "np.einsum('ij', x)"),
        *("np.meshgrid(x[0], copy=False)[0]", "np.meshgrid(x[0])[0]", "np.block(x)"),
        *("np.block([x])", "np.column_stack([x])", "np.resize(x, x.shape)", "np.diagflat(x)"),
        *("np.pad(x, 0, 'mean')", "np.ediff1d(x)", "np.kron(x, 1)", "np.append(x, x[:0], 0)"),
        *("np.einsum('ij,->ij', x, 1.0)", "np.modf(x)[1]", "np.piecewise(x, [x > 0], [abs])"),
    ],
)
def test_a_result_is_a_view_where_numpys_is(line):
    x, array = fs.tensor("x", (4, 3), np.float64), data((4, 3), "f8")
    assert shares(x, function(line)(x)) == np.shares_memory(array, function(line)(array))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("x @ x", r"axis 1 of shape \(3, 4\) to be as long as axis 0 of shape \(3, 4\)"),
        ("la.norm(x, 2)", "singular values"),
        ("la.matrix_power(x @ x.T, -1)", "inverse"),
        ("np.interp(x, x[0], x[1], period=2)", "period="),
        ("np.pad(x, 1, 'reflect', reflect_type='odd')", "does not support"),
        ("np.pad(x, 1, 'median')", "supports the modes"),
        ("window(x, 2, 0, writeable=True)", "read-only"),
        ("np.delete(x[0], x[1] > 0)", "must be constants"),
        ("np.matmul(x, x, axes=[(0, 1), (1, 0), (0, 1)])", "axes"),
        ("np.einsum('ij,j', x)", "needs 2 operands"),
        ("np.piecewise(x, [x > 0], [lambda v: v - v.mean()])", "must be elementwise"),
        ("np.piecewise(x, [x > 0], [lambda v: v + x])", "must be elementwise"),
        ("np.piecewise(x, [x > 0], [lambda v: v / v.size])", "must be elementwise"),
        ("np.piecewise(x, [x > 0], [lambda v: v / len(v)])", "must be elementwise"),
    ],
)
def test_what_cannot_be_right_is_refused(line, message):
    with pytest.raises((DefinitionError, LaunchError), match=message):
        compiled(function(line), data((3, 4), "f8"))


@pytest.fixture
def asked(monkeypatch):
    """The shapes that a library is given, where it takes every product."""
    shapes = []

    def product(a, b):
        shapes.append(tuple(tuple(map(int, x.shape)) for x in (a, b)))
        assert a.dtype == b.dtype
        return (a[..., None] * b[:, None]).sum(2)

    monkeypatch.setattr(library, "wants_library", lambda *_: True, raising=False)
    monkeypatch.setattr(library, "library_product", product)
    return shapes


@pytest.mark.parametrize(
    ("line", "shapes", "expected"),
    [
        ("x @ y", [(2, 3, 4), (4, 5)], [((1, 6, 4), (1, 4, 5))]),
        ("x @ y", [(3, 4), (2, 4, 5)], [((1, 3, 4), (1, 4, 10))]),
        ("x @ y", [(2, 1, 3, 4), (2, 6, 4, 5)], [((2, 3, 4), (2, 4, 30))]),
        ("np.einsum('ikb,jbk->jbi', x, y)", [(3, 4, 2), (5, 2, 4)], [((2, 3, 4), (2, 4, 5))]),
        (
            "la.multi_dot([x, y, z])",
            [(9, 8), (8, 7), (7, 2)],
            [((1, 8, 7), (1, 7, 2)), ((1, 9, 8), (1, 8, 2))],
        ),
    ],
)
def test_a_library_gets_stacks_of_matrices(asked, line, shapes, expected):
    hold(line, *(data(s, "f4" if k else "f8", k) for k, s in enumerate(shapes)))
    assert asked == expected


def test_the_table_for_the_docs_names_every_function():
    script = runpy.run_path(str(Path(__file__).parents[3] / "docs" / "table.py"))
    page = script["with_table"]("a\n<!-- table -->\nold\n<!-- end -->\nb")
    assert page == f"a\n<!-- table -->\n{script['table']()}\n<!-- end -->\nb"
    assert all(f"`{name}`" in page for name in ("linalg.norm", "matmul", "erf", "ufunc.outer"))


@pytest.mark.parametrize(
    "line",
    [
        "np.histogram2d(x, y, 4)",
        "np.histogram2d(x, y, (2, 4), [[-2, 2], [0, 0]], weights=x)",
        "np.histogram2d(x, y, [-1, 0, 2.5], density=True)",
        "np.histogram2d(x, y, [np.arange(3), 2])",
        "np.histogramdd(np.stack([x, y, -x], 1), 2)[0], np.histogramdd(x, 4)[0]",
    ],
)
@pytest.mark.parametrize(("size", "dtype"), [(30, "f4"), (9, "i8"), (0, "f8")])
def test_a_histogram_of_several_coordinates(line, size, dtype):
    hold(line, data((size,), dtype), data((size,), dtype, 1))
