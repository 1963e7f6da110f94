"""Operations are tested on the unscheduled kernel, in checked mode, against NumPy."""

import numpy as np
import pytest

import fusersym as fs
from fusersym.frontend.state.search import Search
from fusersym.frontend.tracing.run import Traced
from fusersym.runtime.arguments import Arguments
from fusersym.runtime.libraries import layout_of


def _tuple(value):
    return tuple(value) if isinstance(value, tuple | list) else (value,)


def _traced(function, *values):
    arguments = Arguments(values)
    names = [f"x{n}" for n in range(len(values))]
    layouts = list(map(layout_of, arguments.readings))
    traced = Traced(lambda xs: function(*xs), names, arguments, layouts, Search(abs, ()))
    sizes = traced.match(layouts, arguments).sizes
    kernel = fs.lower(fs.Schedule(traced.fusion))
    used = {*kernel._program.sizes, *traced.fusion.size_symbols}
    used = used.union(*(fact.free_symbols for fact in traced.fusion.facts))
    return _tuple(kernel(*values, sizes={s: sizes[s] for s in used & set(sizes)}, checked=True))


def _by_hand(function, *arrays):
    """Equal sizes share a symbol, and so does a 0."""
    inputs = [
        fs.tensor(f"x{k}", [1 if n == 1 else fs.sizes(f"N{n}") for n in x.shape], x.dtype)
        for k, x in enumerate(arrays)
    ]
    fusion = fs.Fusion(inputs, _tuple(function(*inputs)))
    return _tuple(fs.lower(fs.Schedule(fusion))(*arrays, checked=True))


@pytest.fixture
def traced():
    """The results of a function that is traced on these arguments, as a tuple."""
    return _traced


@pytest.fixture
def by_hand():
    """The results of a function of symbolic tensors, run on these arrays, as a tuple."""
    return _by_hand


@pytest.fixture(params=[_traced, _by_hand], ids=["traced", "by_hand"])
def run(request):
    return request.param


@pytest.fixture
def same():
    """Asserts that a way of running a function gives NumPy's shapes, dtypes and values."""

    def check(run, function, *values, rtol=0.0, reference=None):
        with np.errstate(all="ignore"):
            expected = _tuple((reference or function)(*values))
        for ours, theirs in zip(run(function, *values), map(np.asarray, expected), strict=True):
            assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
            if ours.dtype.kind in "biu":
                np.testing.assert_array_equal(ours, theirs)
            else:
                np.testing.assert_allclose(ours.astype(float), theirs.astype(float), rtol=rtol)

    return check
