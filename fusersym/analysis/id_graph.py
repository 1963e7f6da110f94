"""Which axes of a fusion are the same, in three senses."""

from collections.abc import Hashable, Iterable
from functools import cached_property
from itertools import pairwise

import networkx as nx

from fusersym.analysis.best_effort import BestEffortReplay
from fusersym.analysis.loops import LoopNest
from fusersym.analysis.partition import Partition
from fusersym.analysis.roots import Scheduled, inverse, root_map
from fusersym.ir import Axes, IterDomain, Tensor, TensorRef
from fusersym.ir.axis import NamedEnum


class MappingMode(NamedEnum):
    """EXACT: the same extent and index. PERMISSIVE: also a broadcast and what it is stretched
    to. LOOP: the same emitted loop."""

    EXACT = "exact"
    PERMISSIVE = "permissive"
    LOOP = "loop"


class IterDomainGraph:
    """The EXACT, PERMISSIVE and LOOP partitions of all the axes in a schedule.

    The LOOP classes are the loops that lowering emits, and the PERMISSIVE ones are made of the
    matches that let tensors share them.

    An axis prints as ``y.2``: the third axis in the DAG of ``y``, counting roots first. Siblings
    have the very same axes, which go by the name of the first.

    Attributes:
        edges: from each producer axis to the consumer axes that it matches.
    """

    def __init__(self, schedule: Scheduled, nest: LoopNest | None = None) -> None:
        self.schedule = schedule
        nest = nest or LoopNest(schedule)
        self._partitions = {mode: Partition((a, a) for a in self.labels) for mode in MappingMode}
        self.edges: nx.DiGraph[IterDomain] = nx.DiGraph()
        self.edges.add_nodes_from(self.labels)
        for producer, consumer in schedule.fusion.graph.edges:
            self._join_pair(producer, consumer, nest.agreement[producer, consumer])
        for loop in nest:
            leaves = (schedule.domains[tensor].leaves[loop.depth] for tensor in loop.members)
            self._join(MappingMode.LOOP, pairwise(leaves))
        while self._join_views():
            pass

    @cached_property
    def labels(self) -> dict[IterDomain, str]:
        fusion, domains = self.schedule.fusion, self.schedule.domains
        return {
            axis: f"{fusion.names[tensor]}.{number}"
            for tensor in fusion.tensors
            if fusion.is_input(tensor) or tensor is fusion.definition(tensor).outputs[0]
            for number, axis in enumerate(domains[tensor].axes)
        }

    def __getitem__(self, mode: MappingMode | str) -> Partition:
        return self._partitions[MappingMode.of(mode)]

    def are_mapped(self, first: IterDomain, second: IterDomain, mode: MappingMode | str) -> bool:
        return self[mode].same(first, second)

    def classes(self, mode: MappingMode | str) -> tuple[Axes, ...]:
        return tuple(self[mode])

    def _join_pair(self, producer: Tensor, consumer: Tensor, match: BestEffortReplay) -> None:
        ours, theirs = self.schedule.domains[producer], self.schedule.domains[consumer]
        roots = inverse(root_map(self.schedule, producer, consumer, exact=True))
        self._join(
            MappingMode.EXACT, [*roots.items(), *BestEffortReplay(theirs, ours, roots).map.items()]
        )
        for swizzle in (*ours.swizzles, *theirs.swizzles):
            self._join(MappingMode.EXACT, zip(swizzle.inputs, swizzle.outputs, strict=True))

        pairs = [*match.roots.items(), *match.map.items()]
        self._join(MappingMode.PERMISSIVE, pairs)
        self.edges.add_edges_from((mine, yours) for yours, mine in pairs)
        for forwarding in (match.target_forwarding, match.replay_forwarding):
            self._join(MappingMode.PERMISSIVE, forwarding.map.items())

    def _join_views(self) -> bool:
        """Equal frozen transforms of EXACT axes give EXACT axes. Says whether anything changed.

        It holds backwards too, if merges also agree on an extent: ``2*6`` is not ``3*4``.
        """
        exact, changed = self[MappingMode.EXACT], False
        steps = dict.fromkeys(s for domain in self.schedule.domains.values() for s in domain.frozen)
        seen: dict[Hashable, Axes] = {}
        for step in steps:
            keys: list[tuple[Axes, Hashable, Axes]] = [
                (tuple(map(exact.key, step.inputs)), "forwards", step.outputs)
            ]
            for k, axis in enumerate(step.inputs):
                keys.append((tuple(map(exact.key, step.outputs)), (k, axis.extent), step.inputs))
            for classes, direction, others in keys:
                known = seen.setdefault((step.signature, classes, direction), others)
                for pair in zip(known, others, strict=True):
                    changed |= exact.join(*pair)
                    self[MappingMode.PERMISSIVE].join(*pair)
        return changed

    def _join(self, mode: MappingMode, pairs: Iterable[tuple[IterDomain, IterDomain]]) -> None:
        for first, second in pairs:
            self._partitions[mode].join(first, second)

    def describe(self, axes: Iterable[IterDomain]) -> str:
        return "{" + ", ".join(f"{self.labels[axis]} {axis}" for axis in axes) + "}"

    def __repr__(self) -> str:
        lines = ["IterDomainGraph"]
        for mode in MappingMode:
            lines += [f"  {mode}", *(f"    {self.describe(c)}" for c in self[mode] if len(c) > 1)]
        return "\n".join(lines)


def first_mismatch(schedule: Scheduled, first: TensorRef, second: TensorRef) -> int:
    """The first position at which two tensors' loops differ, or else the shorter rank.

    Roots are paired by the operations that join them, never because their sizes are equal.
    """
    fusion = schedule.fusion
    for producer, consumer in ((first, second), (second, first)):
        if fusion.graph.has_edge(fusion[producer], fusion[consumer]):
            match = BestEffortReplay.producer_as_consumer(schedule, producer, consumer)
            return match.first_mismatch
    exact = IterDomainGraph(schedule)[MappingMode.EXACT]
    ours, theirs = schedule.domains[fusion[first]], schedule.domains[fusion[second]]
    unpaired, roots = list(theirs.root), {}
    for axis in ours.root:
        if partner := next((other for other in unpaired if exact.same(axis, other)), None):
            roots[axis] = partner
            unpaired.remove(partner)
    return BestEffortReplay(ours, theirs, roots, strict=False).first_mismatch
