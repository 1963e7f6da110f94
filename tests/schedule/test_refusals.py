"""A bad argument or an illegal step raises an error that says what and where."""

import numpy as np
import pytest

import fusersym as fs
from fusersym.errors import LaunchError, ScheduleError
from tests.support import ar, chain, check, copying, parallelize, schedule, tensor

M, N = fs.sizes("M N")

REFUSALS = [
    (lambda s: s.split("nope", 0, 4), "'nope' is not a tensor.*x, a, y"),
    (lambda s: s.split(tensor("x", 3), 0, 4), "not a tensor of this fusion"),
    (lambda s: s.split(["y"], 0, 4), "not a tensor of this fusion"),
    (lambda s: s.split("y", 2, 4), "y has no axis 2.*-2 to 1"),
    (lambda s: s.split("y", -3, 4), "y has no axis -3"),
    (lambda s: s.split("y", 0.5, 4), "y has no axis 0.5"),
    (lambda s: s.split("y", np.arange(2), 4), "y has no axis"),
    (lambda s: s.split("y", M, 4), "y has no axis M"),
    (lambda s: s.split("y", s.fusion["x"], 4), "y has no axis"),
    (lambda s: s.split("y", 0, 0), "axis 0 of y by 0.*at least 1"),
    (lambda s: s.split("y", 0, -4), "at least 1"),
    (lambda s: s.split("y", 0, N - 1), "assume"),
    (lambda s: s.split("y", 0, 2.5), "axis 0 of y.*float"),
    (lambda s: s.split("y", 0, None), "axis 0 of y.*None"),
    (lambda s: s.merge("y", 1), "y has no axis 2"),
    (lambda s: s.merge("y", 0, -2), "axis 0 of y with itself"),
    (lambda s: s.reorder("y", [0]), "all 2 axes"),
    (lambda s: s.reorder("y", [0, 0]), "named twice"),
    (lambda s: s.reorder("y", {-1: 0, 1: 1}), "axis 1 is named twice"),
    (lambda s: s.reorder("y", {0: 2}), "y has no axis 2"),
    (lambda s: s.reorder("y", 1), "reorder y.*old: new"),
    (lambda s: s.reorder("y", {1, 0}), "reorder y.*old: new"),
    (lambda s: s.parallelize("y", 0, "warp"), "'warp' is not.*TIDx"),
    (lambda s: s.parallelize("y", 0, "Unroll"), "axis 0 of y.*M is not a constant.*Split"),
    (lambda s: s.split("y", 1, 3).parallelize("y", 2, "Vectorize"), "power of two"),
    (lambda s: s.parallelize("y", 0, "TIDx").parallelize("y", 1, "TIDx"), "axis 0 is TIDx"),
    (lambda s: s.parallelize("y", 0, "TIDx").split("y", 0, 2), "TIDx already"),
    (lambda s: s.inline().parallelize("y", 0, "TIDx").parallelize("a", 0, "BIDx"), "share"),
    (lambda s: s.propagate("y", 3), "y has no position 3"),
    (lambda s: s.inline().split("y", 0, 2), "axis 0 of y.*Transform first"),
    (lambda s: s.inline("a", 1).merge("a", 0), "axis 0 of a.*Transform first"),
    (lambda s: s.inline("a", 1).reorder("y", [1, 0]), "Transform first"),
    (lambda s: s.inline("x", 1), "input.*cache_after"),
    (lambda s: s.inline("a", 3), "a has no position 3"),
    (lambda s: s.inline(2), "position="),
    (lambda s: s.inline(position="1"), "position '1'"),
    (lambda s: s.inline(position=1.5), "position 1.5"),
    (lambda s: s.split("y", 1, 2).inline("a", 2), r"a past axis 1.*inline\('a', 1\)"),
    (lambda s: s.compute_at("y", "a", 1), "a is not computed from y"),
    (lambda s: s.compute_at("a", "y", None), "y has no position None"),
    (lambda s: s.cache_after("y", "c"), "cache_before"),
    (lambda s: s.cache_before("x", "c"), "cache_after"),
    (lambda s: s.cache_fork("a", "c"), "only an output"),
    (lambda s: s.cache_after("x", "a"), "no other tensor has"),
    (lambda s: s.cache_after("x", None), "name"),
    (lambda s: s.cache_after("x", ""), "name"),
    (lambda s: s.inline().cache_before("y", "c"), "caches first"),
    (lambda s: s.recompute("y"), "input or output"),
    (lambda s: s.inline().recompute("a"), "Recompute first"),
    (lambda s: s.assume("K > 4"), "no size K"),
    (lambda s: s.assume("4 < 3"), "holds for no sizes"),
    (lambda s: s.assume("N < 1"), "N < 1: it holds for no sizes"),
    (lambda s: s.assume("N > 8").assume("N < 5"), "N < 5: it contradicts 8 < N"),
    (lambda s: s.assume("N % 2 == 1 and N % 4 == 0"), "contradicts"),
    (lambda s: s.assume("M < N").assume("N < M"), "contradicts M < N"),
    (lambda s: s.memory("y", "shared"), "y in shared memory.*cache_before"),
    (lambda s: s.memory("a", "global"), "a in global memory.*output"),
    (lambda s: s.double_buffer("x"), "double-buffer x.*cache_after"),
    (lambda s: fs.lower(s.double_buffer("a")), r"not inlined in a serial loop.*inline\('a'"),
    (lambda s: s.rfactor("y", 0, "r"), "rfactor axes .0. of y.*reduction axes"),
    (lambda s: s.swizzle("y", "zshape", 0, 1), "Swizzle a cache of y"),
    (lambda s: s.swizzle("a", "xor", 0, 1), "axes 0 and 1 of a.*power of two"),
    (lambda s: s.swizzle("a", "zshape", 0, 0), "two different axes"),
    (lambda s: s.swizzle("a", "zshape", 0, 1).inline("a", 1), "storage is swizzled"),
    (lambda s: s.swizzle("a", "zshape", 0, 1, "loop").inline("a", 1), "both or neither"),
    (lambda s: s.swizzle("y", "zshape", 0, 1, "loop").split("y", 0, 2), "Swizzle last"),
    (lambda s: s.assume("N"), "condition"),
    (lambda s: s.assume_alignment("y", 4), "Name an input"),
    (lambda s: s.assume_alignment("x", 3), "power of two"),
    (lambda s: s.assume_alignment("x", 4.0), "power of two"),
    (lambda s: s.assume_alignment("x", np.arange(2)), "power of two"),
    (lambda s: s.launch_with(N, 4), "fs.blockDim"),
    (lambda s: s.launch_with(fs.blockDim.x, 0), "positive"),
    (lambda s: s.launch_with(fs.blockDim.x, "4"), "positive"),
    (lambda s: s.launch_with(fs.blockDim.x, 1.5), "positive"),
    (lambda s: s.extents(0), "not a tensor"),
    (lambda s: fs.Schedule(s), "starts from a fusion"),
    (lambda s: fs.lower(s.fusion), "Only a schedule"),
    (lambda s: fs.lower(s.parallelize("a", 0, "TIDx")), "y cannot read a.*axis 0.*propagate"),
    (lambda s: fs.lower(s.parallelize("a", 0, "BIDx")), "each block holds"),
    (lambda s: fs.lower(s).index("z"), "not a tensor"),
    (lambda s: fs.lower(s).index("y", at="a"), "a does not read y"),
    (lambda s: fs.lower(s).accesses("y", M=2), "value for N"),
    (lambda s: fs.lower(s).accesses("y", M=2, N=0), "N = 0"),
    (lambda s: fs.lower(s).accesses("y", M=2, N=2.5), "N.*2.5"),
    (lambda s: fs.lower(s).accesses("y", M=2, N="3"), "N.*'3'"),
    (lambda s: fs.lower(s).accesses("y", M=10**5, N=10**5), "smaller sizes"),
    (lambda s: fs.lower(s).accesses("y", M=2, N=10**30), "smaller sizes"),
    (lambda s: fs.lower(s.split("y", 0, "F")).accesses("y", M=2, N=2, F=0), "F = 0"),
    (lambda s: fs.lower(s.assume("N % 4 == 0")).accesses("y", M=2, N=3), "N % 4 == 0"),
    (lambda s: fs.lower(s).source("tpu"), "tpu"),
]


@pytest.mark.parametrize(("step", "message"), REFUSALS, ids=[text for _, text in REFUSALS])
def test_refusal(step, message):
    with pytest.raises(fs.FusersymError, match=message):
        step(chain(M, N))


def test_a_scalar_has_no_loops():
    with pytest.raises(fs.FusersymError, match="no loops"):
        copying().split("y", 0, 2)


def test_a_strided_vector_suggests_unrolling():
    s = copying(N, contiguous=False).split("y", 0, 4).parallelize("y", 1, "Vectorize")
    with pytest.raises(fs.FusersymError, match=r"axis 1 of y.*x at .*'y', 1, 'Unroll'"):
        fs.lower(s)


def test_inlining_under_two_different_stretches_is_refused_at_once():
    x, p, q = tensor("x", 4, 1), tensor("p", 4, 3), tensor("q", 4, 5)
    a = (x + 1).named("a")
    s = schedule([x, p, q], [y := a + p, z := a + q]).merge(a, 0).merge(y, 0).merge(z, 0)
    with pytest.raises(fs.FusersymError, match=r"consumers of a.*recompute\('a'\)"):
        s.inline(a, 1)
    assert s.inline().position(a) == 0


def test_a_read_from_another_thread_suggests_two_repairs(device):
    x = tensor("x", 4)
    a = (x + 1).named("a")
    s = parallelize(schedule([x], [y := a[::-1]]), [a, y], "TIDx")
    with pytest.raises(ScheduleError, match=r"axis 0 of a is TIDx.*'shared'.*recompute\('a'\)"):
        fs.lower(s)
    for repaired in (s.memory(a, "shared"), s.recompute(a)):
        check(repaired, [ar(4)], [[4, 3, 2, 1]], device)


def test_one_loop_has_one_parallel_type():
    s = chain(M, N).parallelize("a", 0, "BIDx").parallelize("y", 0, "TIDx")
    with pytest.raises(ScheduleError, match=r"Axis 0 is BIDx in a but TIDx in y.*one type"):
        s.inline("a", 1)
    assert s.inline().position("a") == 0


def test_a_block_has_only_so_many_threads(device):
    x = tensor("x", N)
    s = schedule([x], [y := x.sum()]).parallelize(y, 0, "TIDx")
    with pytest.raises(LaunchError, match=r"TIDx has extent 1025.*Split that axis"):
        check(s, [ar(1025)], [ar(1025).sum()], device)


@pytest.mark.parametrize("size", [100_000, N])
def test_a_block_has_only_so_much_shared_memory(size, device):
    with pytest.raises(LaunchError, match=r"400000 bytes of shared memory.*smaller tiles"):
        check(chain(size).memory("a", "shared"), [ar(100_000)], [None], device)


def test_only_the_last_block_has_a_grid_reduction():
    x = tensor("x", M, N)
    y = (x - (total := x.sum(1, keepdims=True).named("total"))).named("y")
    s = parallelize(schedule([x], [y]), [total, y], "BIDy", "BIDx")
    with pytest.raises(ScheduleError, match=r"Axis 1 of y cannot be BIDx.*second kernel"):
        fs.lower(s)


def test_no_block_sees_every_step_of_a_grid_reduction():
    x = tensor("x", M, N)
    rows = x.sum(1).named("rows")
    s = schedule([x], [rows.max().named("y")]).parallelize(rows, 1, "BIDx").inline()
    with pytest.raises(ScheduleError, match="y must be complete within one step of axis 0 of rows"):
        fs.lower(s)
