"""Which tensors are computed in which loops, and in what order."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product

import networkx as nx

from fusersym.analysis.best_effort import BestEffortReplay
from fusersym.analysis.roots import Scheduled
from fusersym.errors import ScheduleError
from fusersym.ir import Fusion, MemoryType, ParallelType, Reduction, Scan, Tensor


@dataclass(frozen=True, eq=False)
class Loop:
    """One emitted loop. It runs leaf ``depth`` of each of its members."""

    depth: int
    members: tuple[Tensor, ...]
    parallel: ParallelType
    body: tuple["Loop | Tensor", ...]


class Agreement(dict[tuple[Tensor, Tensor], BestEffortReplay]):
    """How the loops of each producer match those of its consumer. Filled on demand."""

    def __init__(self, schedule: Scheduled) -> None:
        self.schedule = schedule

    def __missing__(self, edge: tuple[Tensor, Tensor]) -> BestEffortReplay:
        self[edge] = BestEffortReplay.producer_as_consumer(self.schedule, *edge)
        return self[edge]


class LoopNest:
    """The loops of a schedule, as a tree whose tips are the computed tensors.

    A tensor shares its first ``position`` loops with all its consumers. A tensor that lies on a
    path between two members of a loop has to be computed in that loop, so it joins too.
    Siblings share all their loops, and the first of them stands for all in the tree.

    Attributes:
        body: the outermost loops and tensors, each after those that it reads.
        loops: for each computed tensor, the loop that runs each of its leaves.
        agreement: the matches that decide which loops can be shared.
    """

    def __init__(
        self,
        schedule: Scheduled,
        positions: Mapping[Tensor, int] | None = None,
        agreement: Agreement | None = None,
    ) -> None:
        self.schedule, self._fusion, self._domains = schedule, schedule.fusion, schedule.domains
        self._positions = positions or {t: domain.position for t, domain in self._domains.items()}
        self.agreement = Agreement(schedule) if agreement is None else agreement
        self.body = self._nest(self._fusion.computed, 0, {})
        self.loops: dict[Tensor, list[Loop]] = {tensor: [] for tensor in self._fusion.computed}
        for loop in self:
            for member in loop.members:
                self.loops[member].append(loop)

    def __iter__(self) -> Iterator[Loop]:
        """Every loop, each before those inside it."""
        pending = list(reversed(self.body))
        while pending:
            if isinstance(item := pending.pop(), Loop):
                yield item
                pending += reversed(item.body)

    def shared(self, first: Tensor, second: Tensor) -> int:
        """How many loops two computed tensors have in common."""
        return sum(a is b for a, b in zip(self.loops[first], self.loops[second], strict=False))

    def paired(self, producer: Tensor, consumer: Tensor) -> list[tuple[int, int]]:
        """The positions of a producer's and a consumer's leaves that must run in step.

        Those are the shared loops, and matching leaves on a hardware index across which the
        producer's memory is not visible.
        """
        private = self.schedule.memory_type(producer) is not MemoryType.Shared
        return [(depth, depth) for depth in range(self.shared(producer, consumer))] + [
            (ours, theirs)
            for ours, theirs in self.on_like_hardware(producer, consumer)
            if private or self.loops[producer][ours].parallel.is_block
        ]

    def on_like_hardware(self, producer: Tensor, consumer: Tensor) -> list[tuple[int, int]]:
        """The positions of matching leaves that share no loop, but have one hardware index."""
        shared, pairs = self.shared(producer, consumer), []
        for ours, theirs in product(self.loops[producer][shared:], self.loops[consumer][shared:]):
            if ours.parallel.is_hardware and theirs.parallel is ours.parallel:
                target = self._domains[consumer].leaves[theirs.depth]
                image = self.agreement[producer, consumer].leaf_image(target)
                if image is self._domains[producer].leaves[ours.depth]:
                    pairs.append((ours.depth, theirs.depth))
        return pairs

    def _nest(
        self, tensors: Sequence[Tensor], depth: int, bound: Mapping[ParallelType, int]
    ) -> tuple[Loop | Tensor, ...]:
        """Arrange tensors that share ``depth`` loops. ``bound`` places those loops' types."""
        items: list[Loop | Tensor] = []
        for group in self._groups(tensors, depth):
            alone = len(group) == len(self._fusion.definition(group[0]).outputs)
            if alone and len(self._domains[group[0]].leaves) == depth:
                items.append(group[0])
                continue
            self._check_agreement(group, depth)
            kind = self._parallel_type(group, depth, bound)
            body = self._nest(group, depth + 1, {**bound, kind: depth})
            items.append(Loop(depth, tuple(group), kind, body))
        return tuple(items)

    def _edges(self, tensors: Sequence[Tensor]) -> list[tuple[Tensor, Tensor]]:
        inside, successors = set(tensors), self._fusion.graph.succ
        return [(p, c) for p in tensors for c in successors[p] if c in inside]

    def _groups(self, tensors: Sequence[Tensor], depth: int) -> list[Sequence[Tensor]]:
        """Inlining ties a producer to its consumer both ways; the cycles are then the loops."""
        operations = dict.fromkeys(map(self._fusion.definition, tensors))
        if all(self._positions[tensor] <= depth for tensor in tensors):
            return [operation.outputs for operation in operations]
        edges = self._edges(tensors)
        graph: nx.DiGraph[Tensor] = nx.DiGraph()
        graph.add_nodes_from(tensors)
        graph.add_edges_from(edges + [(c, p) for p, c in edges if self._positions[p] > depth])
        for operation in operations:
            nx.add_cycle(graph, operation.outputs)
        cycles = nx.condensation(graph)
        groups: dict[int, list[Tensor]] = {}
        for tensor in tensors:
            groups.setdefault(cycles.graph["mapping"][tensor], []).append(tensor)
        rank = {cycle: order for order, cycle in enumerate(groups)}
        return [groups[cycle] for cycle in nx.lexicographical_topological_sort(cycles, rank.get)]

    def _check_agreement(self, group: Sequence[Tensor], depth: int) -> None:
        for producer, consumer in self._edges(group):
            if self.agreement[producer, consumer].first_mismatch <= depth:
                inlined = next(t for t in group if self._positions[t] > depth)
                p, c, t = (self._fusion.names[t] for t in (producer, consumer, inlined))
                raise ScheduleError(
                    f"Cannot inline {t} past axis {depth}: that puts {p} and {c} in one loop, "
                    f"but their axes differ there, so {c} would read elements of {p} that are "
                    f"not computed yet. Use inline({t!r}, {depth}), or give both the same loops."
                )

    def _parallel_type(
        self, group: Sequence[Tensor], depth: int, bound: Mapping[ParallelType, int]
    ) -> ParallelType:
        """The one type other than Serial that the members ask for."""
        asked: dict[ParallelType, str] = {}
        for tensor in group:
            domain = self._domains[tensor]
            asked.setdefault(domain.parallel_type(domain.leaves[depth]), self._fusion.names[tensor])
        asked.pop(ParallelType.Serial, None)
        if not asked:
            return ParallelType.Serial
        (kind, name), *others = asked.items()
        if others:
            raise ScheduleError(
                f"Axis {depth} is {kind} in {name} but {others[0][0]} in {others[0][1]}, and "
                f"they share that loop. Give both one type, or inline no further than {depth}."
            )
        if kind.is_vector and len(group) > len(self._fusion.definition(group[0]).outputs):
            raise ScheduleError(
                f"Cannot vectorize axis {depth} of {name}: other tensors are computed in that "
                f"loop. Vectorize before inlining, or inline no further than {depth}."
            )
        if kind in bound and (kind.is_hardware or kind.is_vector):
            raise ScheduleError(
                f"Axes {bound[kind]} and {depth} of {name} are both {kind}, but one index "
                "cannot run two loops. Merge the two axes, or give one another type."
            )
        return kind


def or_recompute(fusion: Fusion, tensor: Tensor) -> str:
    """Where loops cannot be shared, the clause that suggests recomputing, if that can be done."""
    name = fusion.names[tensor]
    if isinstance(fusion.definition(tensor).core, Reduction | Scan) or not fusion.consumers(tensor):
        return ""
    first = f"cache_fork({name!r}, name) and " if fusion.is_output(tensor) else ""
    return f"; or use {first}recompute({name!r})"
