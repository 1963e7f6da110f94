"""Replays, mismatches, contiguity and concrete axes."""

import pytest

import fusersym as fs
from fusersym import analysis
from fusersym.ir import SwizzleMode
from tests.support import chain, copying, schedule, tensor


def test_replay_repeats_a_history():
    model, other = (
        copying(3, 5).merge("y", 0).split("y", 0, 4).domain("y"),
        tensor("t", 7, 2).domain,
    )
    roots = dict(zip(model.root, other.root, strict=True))
    replay = analysis.ReplayTransformations(model, model.leaves, roots, strict=True)
    assert [leaf.extent for leaf in replay.leaves] == [4, 4]
    del roots[model.root[0]]
    assert not analysis.ReplayTransformations(model, model.leaves, roots).transforms
    with pytest.raises(fs.FusersymError, match="no image"):
        analysis.ReplayTransformations(model, model.leaves, roots, strict=True)


def test_the_unmerged_part_of_a_complement_is_a_leaf():
    x = tensor("x", 8)
    y = (a := x + 1)[:, None]
    s = schedule([x], [y]).split(a, 0, 4).split(y, 1, 2).merge(y, 0, 2).split(y, 0, 4)
    match = analysis.BestEffortReplay.consumer_as_producer(s, y, a)
    assert set(match.leaves) == set(s.domain(y).leaves)


def test_the_first_mismatch_of_a_prefix_is_its_rank():
    x = tensor("x", 3)
    s = schedule([x], [y := x[:, None]])
    assert analysis.first_mismatch(s, x, y) == analysis.first_mismatch(s, y, x) == 1


def test_equal_sizes_do_not_pair_roots():
    x, w = tensor("x", 3), tensor("w", 3)
    assert analysis.first_mismatch(schedule([x, w], [x + 1, w + 1]), x, w) == 0


@pytest.mark.parametrize(
    ("flags", "runs"),
    [([True] * 3, [3]), ([True, True, False], [3]), ([False, True, True], [2]), (False, [])],
)
def test_contiguity_ignores_only_the_last_flag(flags, runs):
    domain = copying(2, 3, 5, contiguous=flags).merge("x", 1).merge("x", 0).domain("x")
    assert [len(run) for run in analysis.ContigIDs(domain).runs.values()] == runs


def test_loop_classes_stop_at_the_position():
    s = chain(3, 5).inline("a", 1)
    loops, a, y = analysis.ComputeAtMap(s), s.domain("a").leaves, s.domain("y").leaves
    assert [loops.are_mapped(a[k], y[k], "loop") for k in (0, 1)] == [True, False]
    assert loops.concrete(a[0], "loop") is y[0]


@pytest.mark.parametrize("mode", SwizzleMode)
def test_a_swizzle_is_replayed_and_matched_with_its_mode(mode):
    model = chain(4, 4).swizzle("a", "xor", 0, 1, mode).domain("a")
    for other_mode in SwizzleMode:
        other = chain(4, 4).swizzle("a", "xor", 0, 1, other_mode).domain("a")
        roots = dict(zip(model.root, other.root, strict=True))
        match = analysis.BestEffortReplay(model, other, roots, skip_swizzles=False)
        assert bool(match.matches) == (mode is other_mode)
        assert analysis.BestEffortReplay(model, other, roots).first_mismatch == 2
    replay = analysis.ReplayTransformations(model, model.leaves, roots, copy_swizzles=True)
    assert [step.mode for step in replay.transforms] == [mode]


def test_a_broadcast_excuses_only_its_own_conflict_with_a_reshape():
    reshaped = tensor("t", 4, 6).reshape(2, 2, 2, 3).domain
    excused = copying(1, 4, 6, 5).merge("y", 0)
    roots = dict(zip(excused.domain("y").root[1:], reshaped.root, strict=False))
    assert len(analysis.BestEffortReplay(excused.domain("y"), reshaped, roots).mismatches) == 1
    with pytest.raises(fs.FusersymError, match="part of the tensor's definition"):
        analysis.BestEffortReplay(excused.merge("y", 1).domain("y"), reshaped, roots)


def test_reshapes_are_mapped_to_a_fixed_point():
    x, y, u, v = (
        tensor(n, *shape) for n, shape in zip("xyuv", [(2, 6)] * 2 + [(2, 2, 3)] * 2, strict=True)
    )
    late = u.reshape(4, 3), v.reshape(4, 3)  # forwards, once u and v are mapped
    ties = x.reshape(2, 2, 3) + u, y.reshape(2, 2, 3) + v  # forwards, once x and y are
    s = schedule([x, y, u, v], [*late, *ties, x.reshape(12) + y.reshape(12)])  # backwards
    assert analysis.IterDomainGraph(s).are_mapped(*(t.domain.logical[0] for t in late), "exact")


def test_merges_of_other_extents_are_not_mapped_backwards():
    x, y = tensor("x", 2, 6), tensor("y", 3, 4)
    graph = analysis.IterDomainGraph(schedule([x, y], [x.reshape(12) + y.reshape(12)]))
    assert not graph.are_mapped(x.domain.root[0], y.domain.root[0], "permissive")
