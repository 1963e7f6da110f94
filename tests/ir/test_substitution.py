"""Substitution in its three scopes."""

import dataclasses

import numpy as np
import pytest
from sympy import Integer

import fusersym as fs
from fusersym.errors import DefinitionError
from fusersym.frontend.ops import scalar, tensor
from fusersym.ir import Composite, Fusion, LoadStore, Operation, Patch, Product, Scatter
from fusersym.ir.fusion import like
from fusersym.ir.operations import define
from fusersym.ir.substitution import (
    substitute,
    substitute_in_fusion,
    substitute_in_index,
    substitute_in_operation,
)
from fusersym.symbolic import CeilDiv, Div, Mod, equal, sizes, symbol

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
    assert substitute_in_operation(y._origin, {K: 3}) is y._origin
    assert substitute_in_fusion(Fusion([x], [y]), {K: 3}).outputs[0] is y


def loaded(x):
    return define(LoadStore((like(x),), (x,), "async")).outputs[0]


def folded(x):
    inner = x + 1
    y = inner.sum(1, keepdims=True)
    return define(Composite((y,), (x,), (inner._origin, y._origin), {inner: "inner"})).outputs[0]


#: One of every kind of operation, each with a size in every place that can hold one.
BUILDERS = {
    "elementwise": lambda x: x * x.shape[1],
    "broadcast": lambda x: x[:, None],
    "expand": lambda x: np.broadcast_to(x, (K, *x.shape)),
    "transpose": lambda x: x.T,
    "reshape": lambda x: x.reshape(-1, 2, x.shape[0]),
    "unpack": lambda x: fs.view_as_scalar(x, np.uint8),
    "remap": lambda x: np.pad(x, ((0, 0), (x.shape[1], 1)), constant_values=3),
    "shift": lambda x: fs.shift(x, (1, -2), padding=0),
    "reduction": lambda x: x.max(1, keepdims=True),
    "grouped welford": lambda x: fs.reduce_together(fs.welford(x, 1), fs.welford(x, 1))[1][1],
    "full": lambda x: fs.full(x.shape, x.shape[1]),
    "arange": lambda x: fs.arange(x.shape[1], 3 * x.shape[1]),
    "random": lambda x: fs.random(x.shape, x.shape[1], stream=4),
    "scan": lambda x: x.cumsum(1),
    "product": lambda x: define(Product((like(x),), (x, x))).outputs[0],
    "scatter": lambda x: define(Scatter((like(x),), (x, x), Patch(x.extents, (), ()))).outputs[0],
    "load": loaded,
    "composite": folded,
}


def test_the_builders_make_every_kind_of_operation():
    made = {type(build(tensor("x", (M, N)))._origin) for build in BUILDERS.values()}
    assert made >= {k for k in Operation.__subclasses__() if k.__module__.startswith("fusersym")}


@pytest.mark.parametrize("kind", BUILDERS)
def test_an_operation_keeps_its_other_attributes(kind):
    x, other = tensor("x", (M, N)), tensor("other", (M, N))
    old = BUILDERS[kind](x)._origin
    output = like(old.outputs[0])
    new = substitute_in_operation(old, {x: other, old.outputs[0]: output})
    assert type(new) is type(old) and new.outputs[0] is output
    assert new.producers == (other,) * len(old.producers)
    for name in {field.name for field in dataclasses.fields(old)} - {"operands", "outputs", "body"}:
        assert getattr(new, name) is getattr(old, name)


@pytest.mark.parametrize("kind", [kind for kind in BUILDERS if kind != "composite"])
def test_replacing_a_size_is_building_with_it(kind):
    x, fixed = tensor("x", (M, N)), tensor("x", (M, 6))
    replaced = substitute_in_fusion(Fusion([x], [BUILDERS[kind](x)]), {N: 6})
    built = Fusion([fixed], [BUILDERS[kind](fixed)])
    assert [str(t.domain) for t in replaced.tensors] == [str(t.domain) for t in built.tensors]
    assert len({t.domain for t in replaced.computed}) == 1  # siblings still share theirs
    if kind not in ("load", "product", "scatter"):  # which no plain schedule can run
        data = np.arange(18, dtype=np.float32).reshape(3, 6)
        sizes = {"K": 2} if kind == "expand" else {}
        ours, theirs = (
            fs.lower(fs.Schedule(f))(data, sizes=sizes, checked=True) for f in (replaced, built)
        )
        np.testing.assert_array_equal(ours, theirs, strict=True)


def test_a_size_is_replaced_inside_a_composite():
    x = tensor("x", (M, N))
    [operation] = substitute_in_fusion(Fusion([x], [folded(x)]), {N: 6}).operations
    first, last = operation.body
    assert first.outputs == last.operands == tuple(operation.names)
    assert first.outputs[0].extents == (M.expr, 6) and last.outputs == operation.outputs


def test_transforms_keep_their_attributes():
    x = tensor("x", (M, N))
    y = x.copy()
    s = fs.Schedule(Fusion([x], [y])).split(y, 1, K, inner=False).merge(y, 0)
    s = s.swizzle(y, "ZShape", 0, 1, mode="loop").parallelize(y, 0, "BIDx")
    old = s.domain(y)
    new = substitute(old, {K: 4, M: 3})
    assert [axis.extent for axis in new.leaves] == [12, CeilDiv(N.expr, 4)]
    assert new.transforms[0].signature[:3] == ("split", 4, False)
    assert new.transforms[2].signature == old.transforms[2].signature
    assert new.parallel == {new.leaves[0]: fs.ParallelType.BIDx}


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


def test_formulas_may_be_text():
    assert substitute_in_index("i // N", {"i": "j + 1", N: 4}) == Div(j + 1, 4)


def test_replacements_that_would_not_make_a_fusion_are_refused():
    x, a = tensor("x", (N,)), scalar("a")
    fusion = Fusion([x, a], [(x * a).named("p")[1:]])
    for wrong in ({a: 2 * scalar("b")}, {a: x}, {a: 2}, {N - 1: 2}, {"p": "N"}, {3: 4}, [N]):
        with pytest.raises(DefinitionError, match=r"cannot replace|as a dict"):
            substitute_in_fusion(fusion, wrong)
