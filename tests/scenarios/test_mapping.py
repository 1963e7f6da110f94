"""Which axes are the same."""

import fusersym as fs
from fusersym.analysis import IterDomainGraph
from tests.support import schedule, tensor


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
