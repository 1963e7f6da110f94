"""Queries and caches."""

import networkx as nx
import numpy as np

import fusersym as fs
from tests.support import ar, check, schedule, tensor


def test_s44_dependencies_and_caches(device):
    x = tensor("x", 32, 457)
    y = (3 * (a := (x + 1).named("a"))).named("y")
    s = schedule([x], [a, y]).cache_after(x, "c").cache_before(y, "d").cache_fork(a, "f")

    def names(tensors):
        return "".join(map(s.fusion.name, tensors))

    assert [names(path) for path in nx.all_simple_paths(s.fusion.graph, x, y)] == ["xcady"]
    assert not nx.has_path(s.fusion.graph, y, x)
    assert (names(s.fusion.consumers(a)), names(s.fusion.outputs)) == ("df", "fy")
    check(s, [ar(32, 457)], [ar(32, 457) + 1, 3 * (ar(32, 457) + 1)], device)


def test_s45_a_random_value_is_drawn_before_it_is_broadcast(device):
    f = fs.fuse(lambda x, w: x + (w + fs.random_like(x, seed=3)), device=device)
    y = f(np.zeros((5, 1), np.float32), np.zeros((5, 5), np.float32))
    assert np.all(y == y[:, :1]) and np.all((y >= 0) & (y <= 1))
    assert len(np.unique(y)) == 5
