"""``erf``, and SciPy's ufuncs, which are reached by name."""

import math

import numpy as np
import pytest
from ml_dtypes import bfloat16

import fusersym as fs
from fusersym.frontend.ops import erf
from fusersym.frontend.ops.registry import FUNCTIONS
from tests.frontend.composed.holding import compiled, hold

NAMES = sorted(name for name in FUNCTIONS if isinstance(name, str))
EDGES = np.array([np.nan, -np.inf, -40, -2.5, -1, 0, 1e-9, 0.25, 0.5001, 0.75, 1, 3, 30, np.inf])
FORMULAS = {
    "erfc": math.erfc,
    "gamma": math.gamma,
    "gammaln": math.lgamma,
    "ndtr": lambda x: (1 + math.erf(x / math.sqrt(2))) / 2,
    "expit": lambda x: 1 / (1 + math.exp(-x)),
    "log_expit": lambda x: -math.log1p(math.exp(-x)),
    "logit": lambda x: math.log(x / (1 - x)),
    "entr": lambda x: -x * math.log(x),
}


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.float16, bfloat16])
def test_erf_is_that_of_math(dtype):
    x = EDGES.astype(dtype)
    hold(erf, x, run=compiled, reference=lambda x: np.array([*map(math.erf, x)], dtype))


def test_erf_takes_plain_and_symbolic_numbers():
    assert erf(0.5) == math.erf(0.5)
    assert erf(np.float32(0.5)) == np.float32(math.erf(0.5))
    assert erf([[1, 2]]).tolist() == [[math.erf(1), math.erf(2)]]
    f = fs.fuse(lambda x, s: x * erf(s) + erf(x.shape[0]))
    assert [f(np.ones(2), s)[0] for s in (0.5, 1.0)] == [erf(s) + erf(2) for s in (0.5, 1.0)]


def test_scipys_functions_follow_their_formulas():
    def expected(x):
        return [np.array([*map(formula, x)]) for formula in FORMULAS.values()]

    x = np.array([0.01, 0.25, 0.5001, 0.9])
    hold(lambda x: [FUNCTIONS[name](x) for name in FORMULAS], x, run=compiled, reference=expected)


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int8])
def test_scipys_ufuncs_agree_with_it(dtype):
    ufuncs = [getattr(pytest.importorskip("scipy.special"), name) for name in NAMES]
    x = np.nan_to_num(EDGES).clip(-9, 9).astype(dtype) if dtype is np.int8 else EDGES.astype(dtype)

    def everything(x, y):
        return [u(x) if u.nin == 1 else u(x, y[:, None]) for u in ufuncs]

    with np.errstate(all="ignore"):
        expected = everything(x, x)
    for name, ours, theirs in zip(NAMES, compiled(everything, x, x), expected, strict=True):
        assert ours.dtype == theirs.dtype, name
        np.testing.assert_allclose(ours, theirs, 50 * np.finfo(ours.dtype).eps, 1e-37, err_msg=name)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_libdevice_has_them_all(dtype):
    pytest.importorskip("numba_cuda")
    x = fs.tensor("x", fs.sizes("M N"), dtype)
    outputs = [*np.frexp(x), *(FUNCTIONS[name](x) for name in ("erf", "erfc", "gamma", "gammaln"))]
    ptx = fs.lower(fs.Schedule(fs.Fusion([x], outputs))).ptx()
    assert ".entry" in ptx
    assert ".extern .func" not in ptx
