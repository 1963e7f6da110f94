"""A fold that the package does not know runs under every kind of schedule."""

import pickle

import numpy as np
import pytest

import fusersym as fs
from fusersym.frontend.ops.reductions import fold
from fusersym.ir import Fold
from fusersym.ir.terms import Part, Update, holds, where
from tests.support import parallelize, run, schedule, tensor


def argmax(x):
    """The second result reads the first part of the state, which the first result replaces."""
    (best, at), (value, index) = ([Part(of, k) for k in (0, 1)] for of in ("state", "taken"))
    ties = holds("logical_and", holds("equal", value, best), holds("less", index, at))
    wins = holds("logical_or", holds("less", best, value), ties)
    step = Update("argmax", (where(wins, value, best), where(wins, index, at)))
    types = x.dtype, np.dtype(np.int64)
    folds = [Fold((np.float32(-np.inf), np.int64(2**62)), step, step, types)]
    return fold([x, fs.arange(x.shape[1])[None]], folds, types, [1], False)


def staged(s, *kinds):
    s = s.split("at", 1, 32).split("at", 1, 2).rfactor("at", 1, "partial")
    return parallelize(s, "partial", None, None, *kinds).propagate("partial")


@pytest.mark.parametrize("plan", [lambda s: s, lambda s: staged(s, "BIDx", "TIDx")])
def test_argmax(plan, device):
    x = tensor("x", *fs.sizes("M N"))
    best, at = argmax(x)
    s = pickle.loads(pickle.dumps(plan(schedule([x], [best, at.named("at")]))))
    data = np.random.default_rng(0).integers(0, 40, (3, 150)).astype(np.float32)
    got = run(fs.lower(s), data, device=device)
    assert np.array_equal(got[0], data.max(1)) and np.array_equal(got[1], data.argmax(1))
