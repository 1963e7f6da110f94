"""The first seeds of the campaign of random torch programs, and that it would notice a fault."""

import pytest

from fusersym.pytorch import tidying
from tests.fuzz import graphs
from tests.fuzz.shrinking import fault_of


@pytest.mark.parametrize("seed", range(4))
def test_drawn_programs_do_as_in_eager(seed, device):
    [graph] = graphs.draw(seed, device)
    assert graph.check()["calls right"]


def test_a_copy_that_is_dropped_is_noticed(monkeypatch):
    graph = graphs.Graph(("t = x.clone()",), ("t",), ((2, 3, 4),), graphs.LAYOUTS[:2], "", False)
    assert fault_of(graph) is None
    monkeypatch.setattr(tidying, "_is_returned", lambda node: False)
    assert isinstance(fault_of(graph), AssertionError)
