"""A sample of the hundred. ``python -m tests.everyday`` runs them all."""

import pytest

from . import CASES, outcome


@pytest.mark.parametrize("name", sorted(CASES)[::5])
def test_it_runs_unchanged(name, device):
    assert outcome(CASES[name], device) == "right"
