"""A schedule's log, applied to the fusion that it started from, makes the same kernel."""

import copy
import pickle

import numpy as np
import pytest
import sympy

import fusersym as fs
from fusersym import examples
from fusersym.schedule.log import applied
from tests import drawing
from tests.support import ar, chain, schedule, tensor


def calls(s):
    return [(x.name, x.arguments, x.keywords) for x in applied(s._last_primitive)]


def is_plain(value):
    if isinstance(value, dict):
        return is_plain(list(value.items()))
    if isinstance(value, list | tuple):
        return all(map(is_plain, value))
    return value is None or type(value) in (bool, int, str) or isinstance(value, sympy.Basic)


def outcome(s):
    try:
        return fs.lower(s).source()
    except fs.FusersymError as error:
        return str(error)


def assert_replays(s):
    sent = pickle.loads(pickle.dumps(s))
    again = fs.Schedule(sent._first_fusion)
    for name, arguments, keywords in calls(sent):
        again = getattr(again, name)(*arguments, **keywords)
    assert is_plain(calls(s)) and calls(again) == calls(s)
    source = outcome(again)
    assert source == outcome(s)
    return "def " in source


@pytest.mark.parametrize("name", examples.__all__)
def test_examples(name):
    small = {"block": (16, 64), "warp": (16, 32)} if name == "matmul" else {}
    assert assert_replays(getattr(examples, name)(**small))


@pytest.mark.parametrize(
    ("function", "scheduler", "device"),
    [
        (lambda x: x.T + 1, "auto", "cuda"),
        (lambda x: x / x.sum(1, keepdims=True), "auto", "cuda"),
        (lambda x: x.max(0), "auto", "cpu"),
        (lambda x: x + x[0], "classic", "cuda"),
    ],
)
def test_automatic_schedules(function, scheduler, device):
    [kernel] = fs.fuse(function, scheduler=scheduler).kernels(ar(256, 512), device=device)
    assert calls(kernel.schedule) and assert_replays(kernel.schedule)


def test_random_schedules():
    families = ["serial", "swizzled", "vectors", "tiled stencils", "staged", "pipelined", "wild"]
    drawn = (drawing.draw(x, drawing.seeded(x, seed))[1] for x in families for seed in range(2))
    assert sum(map(assert_replays, drawn)) >= 7


def test_arguments_are_kept_by_name_and_value():
    x, width = tensor("x", N := fs.sizes("N"), 4), fs.scalar("width", int)
    s, order = schedule([x, width], [y := ((a := (x + 1).named("a")) * 2).named("y")]), [1, 0, 2]
    s = s.split(y, np.int64(0), width).reorder(y, order).parallelize(y, 0, fs.ParallelType.TIDx)
    s = s.assume(N % 2 == 0).propagate(y).inline(iter([a]), position=1)
    order.clear()
    assert s.position(a) == 1 and assert_replays(s)
    assert str(calls(s)[:3] + calls(s)[5:]) == (
        "[('split', ('y', 0, width), {}), ('reorder', ('y', [1, 0, 2]), {}), "
        "('parallelize', ('y', 0, 'TIDx'), {}), ('inline', (['a'],), {'position': 1})]"
    )


def test_a_long_log_is_shared_and_needs_no_recursion():
    s = chain(3)
    for _ in range(1500):
        before, s = s, s.memory("a", "local")
    assert s._last_primitive.previous is before._last_primitive
    assert len(calls(pickle.loads(pickle.dumps(s)))) == len(calls(copy.deepcopy(s))) == 1500
