"""The dtype of every result is NumPy's, and what NumPy refuses is refused."""

import itertools

import numpy as np
import pytest

from fusersym.errors import DefinitionError
from fusersym.frontend.ops import scalar, tensor
from fusersym.ir.dtypes import DTYPES, bfloat16

NUMBERS = [True, 3, 300, -1, 70000, 0.5, np.int16(3), np.float32(2), np.float64(2)]
UFUNCS = sorted(
    {
        u
        for u in vars(np).values()
        if isinstance(u, np.ufunc) and u.nout == 1 and u.signature is None
    }
    - {np.spacing, np.isnat, np.nextafter},
    key=lambda u: u.__name__,
)

pytestmark = pytest.mark.filterwarnings("ignore:overflow encountered in cast")


def assert_same_type(function, *operands):
    """An operand that is a dtype stands for an array."""
    arrays = [np.ones(2, x) if isinstance(x, np.dtype) else x for x in operands]
    tensors = [tensor("x", (2,), x) if isinstance(x, np.dtype) else x for x in operands]
    try:
        with np.errstate(all="ignore"):
            expected = function(*arrays).dtype
    except (TypeError, OverflowError, ValueError):
        expected = None
    try:
        found = function(*tensors).dtype
    except DefinitionError:
        found = None
    assert str(found) == str(expected), operands


@pytest.mark.parametrize("ufunc", UFUNCS, ids=lambda u: u.__name__)
def test_ufuncs_of_tensors(ufunc):
    for dtypes in itertools.product(DTYPES, repeat=ufunc.nin):
        assert_same_type(ufunc, *dtypes)


@pytest.mark.parametrize(
    "ufunc", [np.add, np.divide, np.less, np.power, np.bitwise_and, np.maximum]
)
def test_ufuncs_beside_numbers(ufunc):
    for dtype, number in itertools.product(set(DTYPES) - {bfloat16}, NUMBERS):
        assert_same_type(ufunc, dtype, number)
        assert_same_type(ufunc, number, dtype)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x**2,
        lambda x: np.where(x > 0, x, 0),
        lambda x: np.where(x > 0, 1.0, 0),
        lambda x: np.clip(x, -1000, 1000),
        lambda x: np.clip(x, 0.5, None),
        lambda x: x.clip(max=np.float32(1)),
        lambda x: np.add(x, 1, dtype=np.float32),
        lambda x: np.add(x, x, dtype=np.int8, casting="unsafe"),
        lambda x: x.astype(np.int32, casting="safe"),
        lambda x: x.astype(float),
        lambda x: np.round(x, 1),
        lambda x: np.nan_to_num(x),
        lambda x: np.isclose(x, 1),
        lambda x: divmod(x, 3)[1],
        lambda x: x.astype(np.result_type(x, 1.0)),
    ],
)
def test_functions(function):
    for dtype in set(DTYPES) - {bfloat16}:
        assert_same_type(function, dtype)


def test_bfloat16_stays_beside_python_numbers():
    x = tensor("x", (2,), bfloat16)
    results = x * 0.5, x + 1, np.where(x > 0, x, 0.0), np.clip(x, 0, 6.0), x * scalar("a")
    assert {y.dtype for y in results} == {bfloat16}
    assert (x * np.float32(2)).dtype == (x * scalar("a", np.float32)).dtype == np.float32


def test_a_literal_has_the_type_that_is_computed_in():
    for dtype, literal in [(np.float16, np.float32), (np.float32, np.float32), (np.int8, np.int8)]:
        assert type((tensor("x", (2,), dtype) * 3)._origin.operands[1]) is literal


def test_scalar_arithmetic_has_the_kind_that_python_and_numpy_give():
    x, n = tensor("x", (2,), np.int8), scalar("n", int)
    real = np.ones(2, np.int8)
    for f in (
        lambda n: n + 1,
        lambda n: n / 2,
        np.sqrt,
        lambda n: n > 0,
        lambda n: np.int16(2) * n,
    ):
        assert (x * f(n)).dtype == (real * f(4)).dtype
