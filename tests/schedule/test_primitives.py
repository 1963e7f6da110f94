"""What each primitive does, and that it leaves its schedule alone."""

import pickle

import networkx as nx
import numpy as np
import pytest

import fusersym as fs
from tests.support import ar, chain, check, copying, parallelize, schedule, tensor

M, N = fs.sizes("M N")
XS = ar(5, 12)
STEPS = {
    "split": lambda s: s.split("y", np.int64(-1), np.int32(5)),
    "outer split": lambda s: s.split("a", 0, 2, inner=False),
    "split by a size": lambda s: s.split("y", 1, M),
    "merge": lambda s: s.merge("y", -1, 0),
    "reorder": lambda s: s.reorder("a", np.array([1, 0])),
    "parallelize": lambda s: s.parallelize("y", 0, fs.ParallelType.TIDx),
    "propagate": lambda s: s.merge("a", 0).parallelize("a", 0, "bidx").propagate("a"),
    "inline": lambda s: s.inline("a", -2),
    "compute_at": lambda s: s.compute_at("x", "y", -1),
    "cache_after": lambda s: s.cache_after("a", "c"),
    "cache_before": lambda s: s.cache_before("y", "c"),
    "recompute": lambda s: s.recompute("a"),
    "assume": lambda s: s.assume(N % 4 == 0),
}


@pytest.mark.parametrize("name", STEPS)
def test_a_primitive_makes_a_new_schedule_that_pickles(name, device):
    s = chain(M, N)
    before = repr(s), repr(s.fusion), dict(s.domains)
    after = STEPS[name](s)
    assert (repr(s), repr(s.fusion), dict(s.domains)) == before
    restored = pickle.loads(pickle.dumps(after))
    assert repr(restored) == repr(after) != repr(s)
    check(restored, [XS], [2 * (XS + 1)], device)


def test_unmentioned_axes_fill_the_free_places():
    assert copying(2, 3, 5, 7).reorder("y", {0: 2, -1: 0}).extents("y") == (7, 3, 2, 5)


def test_the_history_is_a_private_dag():
    s = copying(M, N).merge("y", 0).split("y", 0, 4)
    graph = s.history("y")
    assert nx.is_directed_acyclic_graph(graph)
    assert {n for n in graph if not graph.out_degree(n)} == set(s.domain("y").leaves)
    graph.clear()
    assert len(s.history("y")) == 7


def test_parallel_types_propagate_on_request():
    s = parallelize(chain(M, N), "y", "BIDx", "TIDx")
    assert list(map(str, s.propagate("y").domain("a").parallel.values())) == ["BIDx", "TIDx"]
    assert not s.propagate("y", parallel=False).domain("a").parallel


@pytest.mark.parametrize(("position", "size"), [(0, 60), (1, 12), (2, 1), (-1, 1), (-2, 12)])
def test_the_position_sets_the_allocation(position, size):
    assert fs.lower(chain(5, 12).inline("a", position)).allocation("a") == size


def test_best_effort_inlining_stops_at_an_unrolled_loop():
    s = chain(N).split("y", 0, 4).parallelize("y", 1, "Unroll").propagate("y")
    assert [t.position("a") for t in (s.inline(), s.inline(position=9), s.inline("a", 2))] == [
        1,
        1,
        2,
    ]


def test_a_tensor_between_two_members_joins_their_loop(device):
    x = tensor("x", N)
    y = (a := x + 1) + (b := 2 * a)
    s = schedule([x], [y]).inline(a, 1)
    k = check(s, [ar(7)], [3 * (ar(7) + 1)], device)
    assert (s.position(b), k.allocation(a), repr(s).count("for ")) == (0, 1, 1)


@pytest.mark.parametrize(("given", "threads"), [({}, 32), ({"bdimx": 8}, 8)])
def test_a_launch_dimension_is_a_factor(given, threads, device):
    s = copying(N).split("y", 0, fs.blockDim.x).launch_with(fs.blockDim.x, 32)
    k = check(parallelize(s, "y", "BIDx", "TIDx"), [ar(70)], [ar(70)], device, **given)
    assert k.accesses("y", N=70, **given)["tx"].max() == threads - 1


def test_printing():
    s = parallelize(chain(N).split("y", 0, 4), "y", "BIDx").propagate("y").inline()
    assert repr(s).splitlines() == [
        "schedule(x: float32[N]):",
        "    for bx in range(ceildiv(N, 4)):  # BIDx",
        "        for i1 in range(4):",
        "            a = add(x, 1.0)",
        "            y = multiply(a, 2.0)  # Global",
    ]


def test_propagation_goes_on_from_both_axes_of_a_swizzle_that_it_keeps(device):
    s = chain(8, 4, 4).swizzle("a", "zshape", 1, 2).merge("a", 0)
    s = s.merge("y", 0).split("y", 1, 2).propagate("y")
    assert s.extents("a") == s.extents("y") == (32, 2, 2)
    check(s.inline(), [ar(8, 4, 4)], [2 * (ar(8, 4, 4) + 1)], device)


def test_a_propagation_with_nothing_to_add_moves_no_loop(device):
    x, w = tensor("x", 6), tensor("w", 5, 6, 3)
    y = ((a := (x + 1).named("a"))[None, :, None] * w).named("y")
    s = schedule([x, w], [y]).split(y, 1, 2).split(y, 0, 4).propagate(y)
    for before in (s, s.inline()):
        after = before.propagate(a)
        assert all(after.domain(t).leaves == before.domain(t).leaves for t in s.fusion.computed)
    s = s.parallelize(a, 1, "TIDx").propagate(a)
    assert str(s.domain(y)) == "[i{2}, i{4}, i{3}, TIDx i{2}, i{3}]"
    k = check(s, [ar(6), ar(5, 6, 3)], [(ar(6) + 1)[:, None] * ar(5, 6, 3)], device)
    assert k.verify().ok


def test_a_propagation_of_an_order_has_something_to_add():
    s = chain(3, 4).reorder("y", [1, 0])
    assert s.propagate("y").extents("a") == s.propagate("y", 1).extents("a") == (4, 3)


def test_propagation_neither_changes_nor_passes_a_tensor_that_it_skips():
    s = chain(8).cache_after("x", "c").split("y", 0, 4)
    assert [s.propagate("y", skip="a").extents(t) for t in "ac"] == [(8,), (8,)]
    assert [s.propagate("y", skip=["c"]).extents(t) for t in "ac"] == [(2, 4), (8,)]
