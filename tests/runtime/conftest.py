import numpy as np
import pytest

from fusersym import runtime
from fusersym.fused import fuse


@pytest.fixture
def agrees(device):
    """Asserts that a fused function gives what NumPy does, and gives the fused function back."""

    def check(function, *args, rtol=0.0, **kwargs):
        fused = function if hasattr(function, "compilations") else fuse(function, device=device)
        with np.errstate(all="ignore"):
            expected = fused.__wrapped__(*args, **kwargs)
        found = fused(*args, **kwargs)
        several = isinstance(expected, tuple)
        for ours, theirs in zip(found, expected, strict=True) if several else [(found, expected)]:
            theirs = np.asarray(theirs)
            assert type(ours) is np.ndarray and ours.flags.c_contiguous
            assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
            if rtol:
                np.testing.assert_allclose(ours.astype(float), theirs.astype(float), rtol=rtol)
            elif ours.dtype.kind in "biu":
                np.testing.assert_array_equal(ours, theirs)
            else:
                np.testing.assert_array_equal(ours.astype(float), theirs.astype(float))
        return fused

    return check


@pytest.fixture
def traces(monkeypatch):
    """A list that grows with each trace. A counter in the function would be a write to repeat."""
    made, traced = [], runtime.traces.Traced
    monkeypatch.setattr(
        runtime.traces, "Traced", lambda *parts: made.append(None) or traced(*parts)
    )
    return made


@pytest.fixture
def cupy():
    return pytest.importorskip("cupy")


@pytest.fixture
def jax(monkeypatch):
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # or it takes most of the GPU
    return pytest.importorskip("jax")
