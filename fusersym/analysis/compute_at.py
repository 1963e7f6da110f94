"""Everything about a schedule's loops: members, extents, parallel types and variables."""

from collections.abc import Collection
from functools import cached_property
from itertools import count

from sympy import S, Symbol

from fusersym.analysis.id_graph import IterDomainGraph, MappingMode
from fusersym.analysis.loops import Loop, LoopNest
from fusersym.analysis.promoted import Promoted
from fusersym.analysis.promotion import Promotion
from fusersym.analysis.roots import Scheduled
from fusersym.analysis.swizzles import checked_swizzles
from fusersym.ir import BLOCK_TYPES, THREAD_TYPES, IterDomain, ParallelType, Tensor, TensorRef
from fusersym.symbolic import Expr, formula, symbol
from fusersym.symbolic.names import unused_names


class ComputeAtMap:
    """The loop nest of a schedule, with each tensor promoted to the loops that it really runs.

    The leaves of a loop are a LOOP class, and the loop's extent is that of the class's concrete
    axis, once promoted. Building one refuses a schedule whose inlining cannot be honoured.

    Attributes:
        nest: the tree of loops.
        extents: the extent of each loop.
        swizzles: the permutation of each pair of loops that has one.
    """

    def __init__(self, schedule: Scheduled, nest: LoopNest | None = None) -> None:
        self.schedule = schedule
        self.nest = nest or LoopNest(schedule)
        self._promotion = Promotion(self.nest)
        self._concrete = {loop: self._covering(loop) for loop in self.nest}
        self.extents = {loop: self._leaf(t, loop).extent for loop, t in self._concrete.items()}
        self.swizzles = checked_swizzles(self.nest, self._promotion.promoted, self.extents)

    @cached_property
    def graph(self) -> IterDomainGraph:
        return IterDomainGraph(self.schedule, self.nest)

    def are_mapped(self, first: IterDomain, second: IterDomain, mode: MappingMode | str) -> bool:
        return self.graph.are_mapped(first, second, mode)

    def concrete(self, axis: IterDomain, mode: MappingMode | str) -> IterDomain:
        """The member that stands for the class of ``axis``.

        Candidates have no consumer in the class. Most real roots wins, then most broadcast
        roots, then the earliest.
        """
        tensor = self._owners.get(axis)
        if MappingMode.of(mode) is MappingMode.LOOP and tensor in self.nest.loops:
            if axis not in (leaves := self.schedule.domains[tensor].leaves):
                return axis
            loop = self.nest.loops[tensor][leaves.index(axis)]
            return self.schedule.domains[self._concrete[loop]].leaves[loop.depth]
        members = self.graph[mode][axis]
        inside = set(members)
        candidates = [a for a in members if inside.isdisjoint(self.graph.edges.successors(a))]
        return max(candidates, key=self._root_counts)

    def promoted(self, tensor: TensorRef) -> Promoted:
        return self._promotion.promoted[self.schedule.fusion[tensor]]

    def loops(self, tensor: TensorRef) -> list[Loop]:
        """The loop that runs each leaf of a computed tensor."""
        return self.nest.loops[self.schedule.fusion[tensor]]

    def parallel_type(self, tensor: TensorRef, axis: int) -> ParallelType:
        """The type that a leaf receives from its LOOP class."""
        return self.loops(tensor)[axis].parallel

    @cached_property
    def variables(self) -> dict[Loop, Expr]:
        """The index of each loop: ``bx`` to ``tz``, 0 for a single pass, or else ``i<depth>``.

        Loops at one depth share a name if they share an extent, so a name has one range. The
        outputs choose first, and other extents get ``j``, ``k`` and so on.
        """
        fusion, taken = self.schedule.fusion, set(self._size_names)
        names: dict[tuple[int, Expr], str] = {}
        variables: dict[Loop, Expr] = {}
        for tensor in (*fusion.outputs, *fusion.computed):
            for loop in self.nest.loops[tensor]:
                key = (loop.depth, self.extents[loop])
                if loop.parallel.is_hardware:
                    variables[loop] = self.hardware[loop.parallel]
                elif self.extents[loop] == 1:
                    variables[loop] = S.Zero
                else:
                    if key not in names:
                        fresh = (f"{_letter(n)}{loop.depth}" for n in count())
                        names[key] = next(name for name in fresh if name not in taken)
                        taken.add(names[key])
                    variables[loop] = symbol(names[key])
        return variables

    @cached_property
    def hardware(self) -> dict[ParallelType, Symbol]:
        """The index of each block and thread type. It gives way to a size of the same name."""
        return {kind: self.fresh_symbol(kind.value) for kind in BLOCK_TYPES + THREAD_TYPES}

    def fresh_symbol(self, name: str, taken: Collection[Symbol] = ()) -> Symbol:
        """A symbol with about that name, which is no size and is not taken."""
        return next(s for s in map(symbol, unused_names(name, self._size_names)) if s not in taken)

    @cached_property
    def _size_names(self) -> frozenset[str]:
        fusion = self.schedule.fusion
        sizes = fusion.size_symbols.union(*(n.free_symbols for n in set(self.extents.values())))
        return frozenset(size.name for size in sizes | fusion.stride_symbols)

    def _covering(self, loop: Loop) -> Tensor:
        """The owner of a loop's concrete axis, which must have the extent of every real member."""
        fusion, domains = self.schedule.fusion, self.schedule.domains
        real = [t for t in loop.members if not self._leaf(t, loop).is_broadcast]
        inside = dict.fromkeys(real or loop.members)
        owner, *rivals = (t for t in inside if inside.keys().isdisjoint(fusion.graph.succ[t]))
        if rivals:
            leaves = {t: domains[t].leaves[loop.depth] for t in (owner, *rivals)}
            owner = max(leaves, key=lambda t: self._root_counts(leaves[t]))
        extent = self._leaf(owner, loop).extent
        if not all(self._promotion.equal(extent, self._leaf(t, loop).extent) for t in real):
            forks = (t for t in loop.members if len(fusion.consumers(t)) > 1)
            raise self._promotion.conflict(next(forks, loop.members[0]))
        return owner

    def _leaf(self, tensor: Tensor, loop: Loop) -> IterDomain:
        return self._promotion.promoted[tensor].domain.leaves[loop.depth]

    def _root_counts(self, axis: IterDomain) -> tuple[int, int]:
        domain = self.schedule.domains[self._owners[axis]]
        sources = domain.upstream([axis])
        roots = [a for a in domain.logical if a in sources] or [
            a for a in domain.root if a in sources
        ]
        broadcasts = sum(root.is_trivial for root in roots)
        return len(roots) - broadcasts, broadcasts

    @cached_property
    def _owners(self) -> dict[IterDomain, Tensor]:
        return {axis: t for t, domain in self.schedule.domains.items() for axis in domain.axes}

    def __repr__(self) -> str:
        lines = ["ComputeAtMap"]
        for loop in self.nest:
            leaves = [self.schedule.domains[t].leaves[loop.depth] for t in loop.members]
            concrete = self.graph.labels[self.concrete(leaves[0], MappingMode.LOOP)]
            lines.append(
                f"{'  ' * (loop.depth + 1)}{formula(self.variables[loop])} < "
                f"{formula(self.extents[loop])}, {loop.parallel}, concrete {concrete}: "
                f"{self.graph.describe(leaves)}"
            )
        return "\n".join(lines)


def _letter(n: int) -> str:
    letters = "ijklmnpq"
    return letters[n % len(letters)] * (n // len(letters) + 1)
