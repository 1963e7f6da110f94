"""Questions about several tensors, or about operations of one kind."""

import numpy as np
import pytest

import fusersym as fs
from fusersym import analysis
from fusersym.errors import DefinitionError

M, N = fs.sizes("M N")


@pytest.fixture(scope="module")
def fusion():
    x, b, unused = fs.tensor("x", (M, N)), fs.tensor("b", (M, 1)), fs.tensor("unused", N)
    a = fs.scalar("a")
    s = ((x * a).named("p") + x).named("s")
    mean, m2, count = fs.welford(s, 1)
    mean.named("mean"), m2.named("m2"), count.named("count")
    low = np.clip(b, 2, 2).named("c").min(1).named("low")
    flat = x.T.named("t").ravel().named("flat")
    return fs.Fusion([x, b, unused, a], [m2, low, flat, b.reshape(1, M).named("row")])


@pytest.mark.parametrize(
    ("query", "given", "expected"),
    [
        (analysis.producers_of, "s p m2 x", "x p s"),
        (analysis.consumers_of, "p x", "p s t"),
        (analysis.consumers_of, "s", "mean m2 count"),
        (analysis.siblings_of, "m2 low", "mean count"),
        (analysis.inputs_of, "low m2 flat", "x b"),
        (analysis.outputs_of, "c p", "m2 low"),
        (analysis.tensors_except, "x p s t c row", "b unused mean m2 count low flat"),
    ],
)
def test_tensors_come_in_order_without_repeats(fusion, query, given, expected):
    assert [tensor.name for tensor in query(fusion, *given.split())] == expected.split()


def test_operands_include_numbers(fusion):
    found = analysis.operands_read_by(fusion, "c", "s", "p", "x")
    assert [getattr(x, "name", x) for x in found] == ["x", "a", "p", "b", 2]


def test_reductions_and_reshapes(fusion):
    welford, minimum = fusion.definition("mean"), fusion.definition("low")
    assert analysis.reductions(fusion) == (welford, minimum)
    assert analysis.reductions(fusion, trivial=False) == (welford,)
    assert analysis.reshapes(fusion) == (fusion.definition("flat"),)


def test_initial_values(fusion):
    assert analysis.initial_value(fusion, "low") == np.inf
    assert repr(analysis.initial_value(fusion, "count")) == repr(np.int64(0))
    with pytest.raises(DefinitionError, match="no reduction"):
        analysis.initial_value(fusion, "s")
