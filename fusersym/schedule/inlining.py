"""Compute producers inside their consumers' loops."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Generic

import networkx as nx

from fusersym.analysis import ComputeAtMap
from fusersym.analysis.loops import Agreement, LoopNest
from fusersym.errors import ScheduleError
from fusersym.ir import Fusion, Operation, ParallelType, SwizzleMode, Tensor
from fusersym.schedule.propagation import copy_transforms
from fusersym.schedule.state import AnyState, with_domains

#: Besides vectors, the loops that one instruction or one exchange runs as a whole.
_WHOLE = (ParallelType.Group, ParallelType.Mma)


class Inliner(Generic[AnyState]):
    """Moves compute-at positions, one legal step at a time."""

    def __init__(self, state: AnyState) -> None:
        self.state, self.fusion = state, state.fusion
        self.agreement = Agreement(state)
        self.positions = {tensor: domain.position for tensor, domain in state.domains.items()}
        self._limits: dict[tuple[Operation, bool], tuple[int, str]] = {}
        self._order = {tensor: number for number, tensor in enumerate(self.fusion.tensors)}

    def limit(self, tensor: Tensor, *, best_effort: bool) -> tuple[int, str]:
        """The deepest position that the tensor and its consumers allow, and what stops it."""
        key = self.fusion.definition(tensor), best_effort  # Siblings share their loops.
        if key not in self._limits:
            self._limits[key] = self._limit(tensor, best_effort)
        return self._limits[key]

    def _limit(self, tensor: Tensor, best_effort: bool) -> tuple[int, str]:
        fusion, domains = self.fusion, self.state.domains
        domain, consumers = domains[tensor], _readers(fusion, tensor)
        data = [s for s in domain.swizzles if s.mode is SwizzleMode.Data]
        permuted = domain.downstream(axis for swizzle in data for axis in swizzle.outputs)
        outputs = fusion.definition(tensor).outputs
        padded = {leaf for t in outputs for leaf in self.state._padding.get(t, ())}
        for depth, leaf in enumerate(domain.leaves):
            if leaf.is_reduction:
                return depth, "it is a reduction, which must be complete before it is read"
            if leaf in permuted:
                return depth, "its storage is swizzled along that axis"
            if leaf in padded and not domain.parallel_type(leaf).is_thread:
                return depth, "its storage is padded along that axis"
            for producer, consumer in consumers:
                if self.agreement[producer, consumer].first_mismatch <= depth:
                    return depth, f"it is not axis {depth} of its consumer {fusion.names[consumer]}"
            for member in (tensor, *(consumer for _, consumer in consumers)):
                kind = domains[member].parallel_type(domains[member].leaves[depth])
                if (
                    kind.is_vector
                    or kind in _WHOLE
                    or (best_effort and kind is ParallelType.Unroll)
                ):
                    return depth, f"it is {kind} in {fusion.names[member]}"
        return len(domains[tensor].leaves), "there are no more"

    def obstacle(self, tensor: Tensor) -> str | None:
        """What keeps a tensor out of its next loop, if anything."""
        if self.fusion.is_input(tensor):
            return "an input is not computed"
        if not _readers(self.fusion, tensor):
            return "nothing reads it"
        position, (limit, reason) = self.positions[tensor], self.limit(tensor, best_effort=True)
        if position > limit:  # It was given a position inside an unrolled loop.
            limit, reason = self.limit(tensor, best_effort=False)
        if position >= limit:
            is_last = limit == len(self.state.domains[tensor].leaves)
            return "it has no more loops" if is_last else f"axis {limit} stops it, since {reason}"
        deeper = [p for p in range(position + 1, limit + 1) if self._hoisted(tensor, p) == p]
        if not deeper:
            return f"axis {position} is a broadcast, along which nothing would change"
        try:
            self._check(self.positions | self._with_siblings([(tensor, deeper[0])]))
        except ScheduleError as error:
            return f"position {deeper[0]} is refused. {error}".rstrip(".")
        return None

    def exactly(self, wanted: Mapping[Tensor, int]) -> None:
        """Take these positions, or refuse."""
        for tensor, position in wanted.items():
            self._check_limit(tensor, position)
            self.positions |= self._with_siblings([(tensor, self._hoisted(tensor, position))])
        self._check(self.positions)

    def deepen(self, wanted: Mapping[Tensor, int]) -> None:
        """Go as far towards these positions as is legal, consumers first."""
        goals = []
        for tensor in reversed(self.fusion.computed):
            outputs = self.fusion.definition(tensor).outputs
            if tensor in wanted and any(map(self.fusion.consumers, outputs)):
                goal = min(wanted[tensor], self.limit(tensor, best_effort=True)[0])
                goals.append((tensor, min([goal, *self._mismatches_between_readers(tensor)])))
        self._try(goals)

    def result(self) -> AnyState:
        domains = self.state.domains
        moved = {t: p for t, p in self.positions.items() if p != domains[t].position}
        return with_domains(self.state, {t: replace(domains[t], position=moved[t]) for t in moved})

    def _mismatches_between_readers(self, tensor: Tensor) -> list[int]:
        """All that lies between two consumers joins their loops, so it must agree on them too.

        Bisection would find the same, but at the cost of many checks for each reduction.
        """
        graph, consumers = self.fusion.graph, self.fusion.consumers(tensor)
        if len(consumers) < 2:
            return []
        last = max(map(self._order.__getitem__, consumers))
        near = nx.subgraph_view(graph, filter_node=lambda t: self._order[t] <= last)
        after = nx.descendants(near, tensor)
        backwards = nx.subgraph_view(graph, filter_node=after.__contains__).reverse(copy=False)
        between = (t for layer in nx.bfs_layers(backwards, consumers) for t in layer)
        return [self.agreement[p, c].first_mismatch for c in between for p in backwards[c]]

    def _try(self, goals: Sequence[tuple[Tensor, int]]) -> None:
        """Conflicts are rare, so try all goals at once, and bisect to find one."""
        goals = [(t, p) for t, goal in goals if (p := self._hoisted(t, goal)) > self.positions[t]]
        if not goals:
            return
        try:
            self._check(trial := self.positions | self._with_siblings(goals))
            self.positions = trial
        except ScheduleError:
            if not self._starts_legal:
                return
            if len(goals) == 1:
                self._try([(goals[0][0], goals[0][1] - 1)])
            else:
                self._try(goals[: len(goals) // 2])
                self._try(goals[len(goals) // 2 :])

    @cached_property
    def _starts_legal(self) -> bool:
        """If the schedule is refused as it stands, there is no conflict to look for."""
        try:
            self._check(self.positions)
        except ScheduleError:
            return False
        return True

    def _with_siblings(self, goals: Sequence[tuple[Tensor, int]]) -> dict[Tensor, int]:
        return {t: goal for tensor, goal in goals for t in self.fusion.definition(tensor).outputs}

    def _check(self, positions: Mapping[Tensor, int]) -> None:
        ComputeAtMap(self.state, LoopNest(self.state, positions, self.agreement))

    def _check_limit(self, tensor: Tensor, position: int) -> None:
        limit, reason = self.limit(tensor, best_effort=False)
        if self._hoisted(tensor, position) > limit:
            name = self.fusion.names[tensor]
            raise ScheduleError(
                f"Cannot inline {name} past axis {limit}: {reason}. Use inline({name!r}, {limit}), "
                "or first give both the same loops with propagate() or compute_at()."
            )

    def _hoisted(self, tensor: Tensor, position: int) -> int:
        """Stay outside trailing broadcast loops, in which nothing would change."""
        leaves = self.state.domains[tensor].leaves
        while position and leaves[position - 1].is_broadcast:
            position -= 1
        return position


def _readers(fusion: Fusion, tensor: Tensor) -> list[tuple[Tensor, Tensor]]:
    """The edges to the consumers of a tensor and of its siblings."""
    return list(fusion.graph.out_edges(fusion.definition(tensor).outputs))


def inline(state: AnyState, tensor: Tensor, position: int) -> AnyState:
    fusion, name = state.fusion, state.fusion.names[tensor]
    if fusion.is_input(tensor):
        raise ScheduleError(
            f"Cannot inline {name} at axis {position}: an input is not computed. "
            f"Inline a copy of it, made with cache_after({name!r}, name)."
        )
    if not _readers(fusion, tensor):
        return state
    inliner = Inliner(state)
    inliner.exactly({tensor: position})
    return inliner.result()


def inline_best_effort(state: AnyState, wanted: Mapping[Tensor, int]) -> AnyState:
    inliner = Inliner(state)
    inliner.deepen(wanted)
    return inliner.result()


def compute_at(state: AnyState, producer: Tensor, consumer: Tensor, position: int) -> AnyState:
    fusion = state.fusion
    between = set(fusion.downstream(producer)) & set(fusion.upstream(consumer))
    if producer is consumer or not between:
        p, c = fusion.names[producer], fusion.names[consumer]
        raise ScheduleError(
            f"Cannot compute {p} at axis {position} of {c}: {c} is not computed from {p}. "
            "Name a producer, then a tensor that depends on it."
        )
    followers = set(fusion.downstream(producer))
    if (meeting := _meeting_point(fusion, producer, consumer)) is not None:
        followers &= set(fusion.upstream(meeting))
    followers.update(*map(fusion.siblings, followers.copy()))
    state, images = copy_transforms(state, consumer, position, followers)
    wanted = {t: len(images[t]) for t in images if not fusion.is_input(t) and t is not meeting}

    # Tensors on the way that have all those loops must get there. The others follow if they can.
    inliner = Inliner(state)
    direct = [t for t in wanted if t in between - {consumer} and wanted[t] == position]
    inliner.exactly({t: max(position, state.domains[t].position) for t in direct})
    inliner.deepen(wanted)
    return inliner.result()


def _meeting_point(fusion: Fusion, producer: Tensor, consumer: Tensor) -> Tensor | None:
    """The first tensor from ``consumer`` on that every use of ``producer`` leads through."""
    uses = fusion.downstream(producer)
    flow: nx.DiGraph[Tensor | str] = nx.DiGraph(fusion.graph.subgraph(uses).edges)
    flow.add_edges_from((t, "end") for t in uses if not fusion.consumers(t))
    dominator, unavoidable = nx.immediate_dominators(flow, producer), set()
    tensor: Tensor | str = "end"
    while (tensor := dominator[tensor]) is not producer:
        unavoidable.add(tensor)
    return next((t for t in fusion.downstream(consumer) if t in unavoidable), None)
