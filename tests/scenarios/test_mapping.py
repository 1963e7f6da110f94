"""Which axes are the same."""

import numpy as np

import fusersym as fs
from fusersym.analysis import ComputeAtMap, IterDomainGraph
from fusersym.autoschedule.classic.reference import Reference
from tests.support import ar, check, parallelize, schedule, tensor


def test_s7_operands_broadcast_along_different_axes():
    A, B, C = fs.sizes("A B C")
    x, y = tensor("x", B, C), tensor("y", A, C)
    z = x[None, :, :].named("p") + y[:, None, :].named("q")
    graph = IterDomainGraph(schedule([x, y], [z.named("z")]))

    def classes(mode):
        return {" ".join(sorted(graph.labels[a] for a in c)) for c in graph.classes(mode)}

    last = "p.2 q.2 x.1 y.1 z.2"
    assert classes("permissive") == {"p.0 q.0 y.0 z.0", "p.1 q.1 x.0 z.1", last}
    assert classes("exact") == {"q.0 y.0 z.0", "p.1 x.0 z.1", last, "p.0", "q.1"}


def test_s8_equal_reshapes_of_mapped_axes_map():
    x, y = tensor("x", 2, 3, 4, 5), tensor("y", 2, 3, 4, 5)
    p, q = np.sin(x).reshape(2, 4, 15), y.reshape(2, 4, 15)
    s = schedule([x, y], [p, q, x + y])
    graph, (xs, ps, qs) = IterDomainGraph(s), (s.domain(t).logical for t in (x, p, q))
    assert all(graph.are_mapped(a, b, "exact") for a, b in zip(ps, qs, strict=True))
    assert not graph.are_mapped(ps[1], xs[2], "exact")


def test_s9_only_some_broadcasts_are_stretched(device):
    def define(u, v, w):
        sums = w.sum(1), w.sum(1)
        p, q = (total[:, None] for total in sums)
        return *sums, p, q, u + p, v + q

    shapes = {"u": (10, 1), "v": (10, 20), "w": (10, 10)}
    inputs, arrays = [tensor(n, *x) for n, x in shapes.items()], [ar(*x) for x in shapes.values()]
    *_, p, q, y, z = tensors = define(*inputs)
    s = parallelize(schedule(inputs, [y, z]), list(tensors), None, "TIDx")
    loops = ComputeAtMap(s)
    assert [loops.concrete(s.domain(t).leaves[1], "permissive").extent for t in (p, q)] == [1, 20]
    assert check(s, arrays, define(*arrays)[-2:], device)._program.block == (20, 1, 1)


def test_s10_reshapes_tie_axes_together():
    x = tensor("x", 2, 3, 5, 7, 11, 13)
    p = x.reshape(2, 3, 5, 7, 13, 11)
    q, y = p.swapaxes(3, 4).reshape(2, 3, 13, 5, 7, 11), x.copy()
    reference = Reference.of(schedule([x], [p, q, y]), y)
    assert {frozenset(axes) for axes in reference.reshaped.values()} == {frozenset({2, 4, 5})}
    assert reference.cuts == [1, 2]
