"""Real architectures. ``python -m tests.pytorch.models`` runs them all on a CPU too."""

import pytest

from tests.pytorch.models import FACTOR, NAMES, errors

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::DeprecationWarning")


@pytest.mark.parametrize(
    ("name", "device"),
    [("llama", "cpu"), *(pytest.param(x, "cuda", marks=pytest.mark.gpu) for x in NAMES)],
)
def test_a_model_is_as_accurate_as_in_eager(name, device):
    pytest.importorskip(NAMES[name].library) if device == "cuda" else None
    assert all(error <= FACTOR for error in errors(name, device))
