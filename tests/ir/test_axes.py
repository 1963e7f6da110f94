"""Transforms as changes of coordinates."""

import pytest
from sympy import Integer

from fusersym.ir import IterDomain, IterType, Merge, Split


@pytest.mark.parametrize(("inner", "width"), [(True, 4), (False, 3)])
def test_a_split_is_divmod(inner, width):
    step = Split.of(IterDomain(Integer(11)), Integer(4), inner=inner)
    for i in map(Integer, range(11)):
        assert step.forward(i) == divmod(int(i), width)
        assert step.backward(*step.forward(i)) == (i,)


@pytest.mark.parametrize(
    "sizes", [(None, Integer(6)), (Integer(6), None), (Integer(2), Integer(3))]
)
def test_a_merge_keeps_either_expanded_extent(sizes):
    fused = Merge.of(*(IterDomain(Integer(1), IterType.Broadcast, expanded=n) for n in sizes)).fused
    assert (fused.extent, fused.size, fused.is_broadcast) == (1, 6, True)
