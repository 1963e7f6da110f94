"""Hand-built fusions: shapes, what each operation makes, and what is refused."""

import math

import numpy as np
import pytest

from fusersym.errors import DefinitionError
from fusersym.frontend.ops import scalar, tensor
from fusersym.ir import Fusion
from fusersym.symbolic import sizes

M, N = sizes("M N")


@pytest.mark.parametrize(
    "function",
    [
        lambda x, b: x + b,
        lambda x, b: b[:, None] * b,
        lambda x, b: x[None, ..., None],
        lambda x, b: x[:, None],
        lambda x, b: x[...],
        lambda x, b: np.broadcast_to(b, (2, *x.shape)),
        lambda x, b: np.broadcast_arrays(b[:, None, None], x)[1],
        lambda x, b: np.where(b > 0, x, 1),
    ],
)
def test_shapes(function):
    expected = function(np.ones((3, 5)), np.ones(5))
    y = function(tensor("x", (M, N)), tensor("b", (N,)))
    assert tuple(size.subs({M.expr: 3, N.expr: 5}) for size in y.extents) == expected.shape
    assert y.ndim == np.ndim(y) == expected.ndim


def test_broadcasting_and_promotion_make_no_hidden_tensors():
    x, b = tensor("x", (M, N), np.int8), tensor("b", (N,))
    assert len(Fusion([x, b], [np.clip(x + b, 0, b)]).operations) == 2


def test_only_broadcast_to_makes_expanded_axes():
    y = np.broadcast_to(tensor("b", (1, N)), (3, M, N))
    assert repr(y.domain) == "[b{1 as 3}, b{1 as M}, i{N}]"
    assert repr(y.copy().domain) == "[i{3}, i{M}, i{N}]"


def test_sizes():
    x = tensor("x", (M, 4))
    assert x.shape == np.shape(x) == (M, 4)
    assert x.size == np.size(x) == 4 * M
    assert len(tensor("y", (3, N))) == 3


def test_tensors_and_scalars_are_found_in_lists():
    x, b, c, a = tensor("x", (M, N)), tensor("b", (N,)), tensor("c", (M,)), scalar("a")
    everything = [x, b, scalar("other"), a, c]
    assert [everything.index(item) for item in everything] == [0, 1, 2, 3, 4]
    assert c not in [x, b, a, "c", None]
    assert (x == b).dtype == bool


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda x: x + tensor("c", (M,)), "do not broadcast"),
        (lambda x: np.where(x == tensor("c", (M,)), x, 0), "do not broadcast"),
        (lambda x: np.broadcast_to(x, (N, N)), "only axes of size 1"),
        (np.sort, "np.sort is not supported"),
        (np.linalg.inv, "np.linalg.inv is not supported"),
        (lambda x: x @ x, "np.matmul needs axis 1"),
        (np.subtract.accumulate, "np.subtract is not supported"),
        (lambda x: x.argsort(), "argsort is not supported"),
        (np.asarray, "cannot become a real array"),
        (lambda x: 1 if x > 0 else 0, "Cannot branch"),
        (lambda x: 1 if x == 0 else 0, "Cannot branch"),
        (lambda x: max(x, 0), "Cannot branch"),
        (math.exp, "no value"),
        (lambda x: x[[0, 1]], "Make an input for it"),
        (lambda x: x[:, :, :], "too many indices"),
        (np.where, "only as"),
        (lambda x: x * 1j, "not a real number"),
        (lambda x: x.astype(complex), "not supported"),
        (lambda x: x.astype(np.int8) + 300, "out of range for int8"),
        (lambda x: x.astype(int) ** -1, "negative power"),
        (lambda x: x & x, "does not accept float32"),
        (lambda x: x + np.ones(3), "fs.tensor"),
        (lambda x: np.exp(x, out=x + 1), "never changes"),
        (lambda x: x * math.sqrt(scalar("a")), "symbolic"),
        (lambda x: tensor("y", (M, N), contiguous=[True]), "2 such flags"),
        (lambda x: tensor("y", (-1,)), "negative"),
        (lambda x: tensor(3, (M,)), "name"),
    ],
)
def test_refusals(function, cause):
    with pytest.raises(DefinitionError, match=cause):
        function(tensor("x", (M, N)))
