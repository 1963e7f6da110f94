"""Substitution in its three scopes."""

import dataclasses

import numpy as np
import pytest
from sympy import Integer

from fusersym.errors import DefinitionError
from fusersym.ir import Fusion, Operation
from fusersym.ir.substitution import (
    substitute_in_fusion,
    substitute_in_index,
    substitute_in_operation,
)
from fusersym.ops import scalar, tensor
from fusersym.symbolic import Div, Mod, equal, sizes, symbol

M, N, K = sizes("M N K")
i, j = symbol("i"), symbol("j")


def test_an_index_is_rewritten_but_not_inside_a_replacement():
    index = Div(i, N.expr) + Mod(j, N.expr)
    assert substitute_in_index(index, {i: j + 1, j: i}) == Div(j + 1, N.expr) + Mod(i, N.expr)
    assert substitute_in_index(index, {Div(i, N.expr): 0, N: 4}) == Mod(j, 4)


def test_what_holds_nothing_to_replace_is_the_same_object():
    index, x = Div(i, N.expr) + 1, tensor("x", (M, N))
    y = x + 1
    assert substitute_in_index(index, {j: 3}) is index
    assert substitute_in_operation(y.origin, {K: 3}) is y.origin
    assert substitute_in_fusion(Fusion([x], [y]), {K: 3}).outputs[0] is y


@pytest.mark.parametrize(
    "build", [lambda x: x * 2, lambda x: x[:, None], lambda x: np.broadcast_to(x, (K, M, N))]
)
def test_an_operation_keeps_its_other_attributes(build):
    x, other = tensor("x", (M, N)), tensor("other", (M, N))
    old = build(x).origin
    new = substitute_in_operation(old, {x: other})
    assert type(new) is type(old) and new.operands[0] is other and old.operands[0] is x
    for field in dataclasses.fields(old):
        assert field.name == "operands" or getattr(new, field.name) is getattr(old, field.name)


def test_a_kind_of_operation_that_is_not_known_here():
    @dataclasses.dataclass(frozen=True, eq=False)
    class Fill(Operation):
        value: object
        flag: bool

    y, z = tensor("y", (N,)), tensor("z", (N,))
    new = substitute_in_operation(Fill((y,), (), 2 * N.expr, True), {N: 3, y: z})
    assert (new.value, new.flag) == (6, True) and new.outputs[0] is z


def test_only_the_expanded_extents_that_match_are_replaced():
    x = tensor("x", (1, 1, K))
    fusion = Fusion([x], [np.broadcast_to(x, (M, N, K))])
    [y] = substitute_in_fusion(fusion, {M: 7}).outputs
    assert [axis.expanded for axis in y.domain.logical] == [7, N.expr, None]


def test_sizes_are_replaced_in_unused_inputs_scalars_and_facts():
    x, unused, a = tensor("x", (M, N)), tensor("unused", (2 * N,)), scalar("a")
    y = (x * (a / x.shape[1])).named("y")
    facts = [equal(Mod(N.expr, 4), 0), equal(Mod(M.expr, N.expr), 0)]
    new = substitute_in_fusion(Fusion([x, unused, a], [y], facts=facts), {N: 8})
    assert [t.extents for t in new.tensors] == [(M.expr, 8), (16,), (M.expr, 8)]
    assert new.definition("y").operands[1].operands[1] == Integer(8)
    assert new.facts == (equal(Mod(M.expr, 8), 0),)
    assert y.extents == (M.expr, N.expr)
    with pytest.raises(DefinitionError, match="contradict"):
        substitute_in_fusion(Fusion([x, a], [y], facts=facts), {N: 6})


def test_tensors_and_scalars_are_replaced_downstream():
    x, a, w = tensor("x", (N,)), scalar("a"), tensor("w", (N,))
    s = np.sin(x)
    fusion = Fusion([x, a], [np.exp(s * a)])
    shorter = substitute_in_fusion(fusion, {s: x, a: np.float32(2)})
    assert str(shorter).split("\n    ") == [
        "fusion(x: float32[N]):",
        "t1 = multiply(x, 2.0)",
        "t2 = exp(t1)",
        "return t2",
    ]
    assert substitute_in_fusion(fusion, {x: w}).inputs[0] is w
    with pytest.raises(DefinitionError, match="shape and dtype"):
        substitute_in_fusion(fusion, {x: tensor("v", (M,))})


def test_a_long_chain_needs_no_recursion():
    x = y = tensor("x", (N,))
    for _ in range(2000):
        y = y + 1
    assert len(substitute_in_fusion(Fusion([x], [y]), {N: M}).operations) == 2000
