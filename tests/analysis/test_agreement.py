"""The classes and concrete axes that a user studies describe the kernel that runs."""

import numpy as np
import pytest

import fusersym as fs
from fusersym.analysis import ComputeAtMap, IterDomainGraph
from fusersym.indexing import Indexer
from fusersym.indexing.addresses import Lookup
from tests import drawing
from tests.support import ar, check, schedule, tensor

FAMILIES = ["serial", "uniform", "tiled views", "pipelined stencils", "staged", "wild"]


def indexers(family):
    for seed in range(8):
        s = drawing.draw(family, drawing.seeded(family, seed))[1]
        try:
            yield Indexer(drawing.FAMILIES[family].finish(s))
        except fs.FusersymError:
            continue


def assert_loops_are_classes(indexer):
    s, loops = indexer.schedule, indexer.loops
    for loop in loops.nest:
        leaves = {s.domain(t).leaves[loop.depth]: t for t in loop.members}
        first = next(iter(leaves))
        concrete = loops.concrete(first, "loop")
        assert set(loops.graph["loop"][first]) == set(leaves)
        assert all(loops.are_mapped(concrete, leaf, "permissive") for leaf in leaves)

        promoted = loops.promoted(leaves[concrete])
        sources = promoted.domain.upstream([promoted.domain.leaves[loop.depth]])
        written = s.domain(leaves[concrete])
        broadcast = any(a.is_broadcast and a in written.upstream([concrete]) for a in written.root)
        if not broadcast and sources.isdisjoint({*promoted.virtual, *promoted.tiles}):
            assert loops.extents[loop] == concrete.extent
            yield loop


def assert_shared_indices_are_mapped(indexer):
    """Axes that promotion made are in no class, so this looks at the others."""
    graph = indexer.loops.graph
    for producer in indexer.fusion.computed:
        for reader, element in indexer.reads(producer):
            lookup = Lookup(indexer.sites[producer], element, reader)
            lookup.leaves()
            direct = indexer.fusion.definition(reader.tensor)
            for ours, (theirs, _) in lookup.map.items():
                if direct is direct.core and ours in graph.labels and theirs in graph.labels:
                    assert graph.are_mapped(ours, theirs, "permissive")
                    yield ours


@pytest.mark.parametrize("family", FAMILIES)
def test_random_schedules(family):
    loops, axes = [], []
    for indexer in indexers(family):
        loops += assert_loops_are_classes(indexer)
        axes += assert_shared_indices_are_mapped(indexer)
    assert len(loops) > 10 and len(axes) > 5


def test_one_class_may_need_two_indices(device):
    x = tensor("x", 3, 3)
    s = schedule([x], [y := x + x.T]).merge(y, 0).split(y, 0, 2).propagate(y).inline()
    assert IterDomainGraph(s).are_mapped(*s.domain(y).root, "exact")
    check(s, [ar(3, 3)], [ar(3, 3) + ar(3, 3).T], device)


def test_the_concrete_axis_resolves_most_roots():
    b, x = tensor("b", 5), tensor("x", 3, 5)
    a = np.sin(b)[None]
    narrow, wide = -a, x + a
    s = schedule([b, x], [wide, narrow]).merge(wide, 0).propagate(wide).inline()
    loops = ComputeAtMap(s)
    assert loops.concrete(s.domain(narrow).leaves[0], "loop") is s.domain(wide).leaves[0]
    assert loops.extents[loops.loops(narrow)[0]] == 15
