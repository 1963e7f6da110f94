"""What one consumer's loops ask of a producer that runs in step with them."""

from dataclasses import dataclass, field

from fusersym.analysis.advice import or_recompute
from fusersym.analysis.loops import LoopNest
from fusersym.analysis.roots import Scheduled, differ
from fusersym.analysis.widening import NONE, Padding, absorbed
from fusersym.errors import ScheduleError
from fusersym.ir import IterDomain, Merge, Split, Tensor, TensorDomain, Transform
from fusersym.symbolic import Expr


@dataclass(frozen=True)
class TileDemand:
    """The consumer's split, and the halo that the producer's must have.

    A rigid demand comes from sharing the inner loop too, so that no other halo will do.
    """

    split: Split
    before: Expr
    after: Expr
    rigid: bool


@dataclass
class Demands:
    """Found by descending both DAGs from the paired loops.

    ``ours`` is the producer's skeleton, and ``theirs`` the consumer's promoted DAG.

    Attributes:
        paddings: for an axis of the producer, its padding, and the consumer's axis that it is then.
        tiles: for a split of the producer, what the consumer's matching split needs.
    """

    schedule: Scheduled
    producer: Tensor
    consumer: Tensor
    ours: TensorDomain
    theirs: TensorDomain
    paddings: dict[IterDomain, tuple[Padding, IterDomain]] = field(default_factory=dict)
    tiles: dict[Transform, TileDemand] = field(default_factory=dict)

    def find(self, nest: LoopNest) -> "Demands":
        ours, theirs = self.ours, self.theirs
        paired = nest.paired(self.producer, self.consumer)
        if not paired:
            return self
        operation = self.schedule.fusion.definition(self.consumer)
        placed = zip(
            ours.shown,
            operation.placement(self.producer),
            operation.reach(self.producer),
            strict=True,
        )
        roots = {
            axis: (theirs.root[place], reach)
            for axis, place, reach in placed
            if place is not None and not (axis.is_broadcast or axis.is_reduction)
        }
        matches = self._descend(
            [(ours.leaves[k], theirs.leaves[m]) for k, m in paired],
            theirs.downstream(root for root, _ in roots.values()),
        )
        for split, other in matches.items():
            low, high = roots[split.source][1] if split.source in roots else (0, 0)
            before, after = other.before - low, other.after + high
            self.tiles[split] = TileDemand(other, before, after, split.inner in self.paddings)
        for axis, (root, reach) in roots.items():
            if axis in self.paddings and (reach != (0, 0) or differ(axis, root)):
                self._check_tiled(axis, root)
        return self

    def _descend(
        self, pending: list[tuple[IterDomain, IterDomain]], relevant: set[IterDomain]
    ) -> dict[Split, Split]:
        """Step over the merges that only the consumer has. Returns the splits that correspond."""
        matches = {}
        while pending:
            axis, top = pending.pop()
            if axis.is_broadcast or axis in self.paddings:
                continue
            padding, step = NONE, self.theirs.definition(top)
            while isinstance(step, Merge) and not relevant.issuperset(step.inputs):
                kept = step.outer if step.outer in relevant else step.inner
                padding, step = padding.times(absorbed(step, kept)), self.theirs.definition(kept)
            self.paddings[axis] = padding, top
            own = self.ours.definition(axis)
            if isinstance(own, Merge) and any(a.is_reduction for a in own.inputs):
                # The consumer has no merge to match one with a trivial reduction.
                del self.paddings[axis]
                pending += ((a, top) for a in own.inputs if not a.is_reduction)
            elif own is not None and step is not None:
                pending += zip(own.inputs, step.inputs, strict=True)
                if isinstance(own, Split) and isinstance(step, Split):
                    matches[own] = step
        return matches

    def _check_tiled(self, axis: IterDomain, root: IterDomain) -> None:
        """An axis that is read at an offset can share its tiles, but not its elements."""
        split = self.ours.use(axis)
        tile = self.tiles.get(split) if split else None
        shares_tiles = isinstance(split, Split) and tile and tile.split.stride == split.stride
        if tile and shares_tiles and not tile.rigid and tile.split.source is root:
            return
        fusion = self.schedule.fusion
        p, c = fusion.names[self.producer], fusion.names[self.consumer]
        raise ScheduleError(
            f"{c} reads {p} at an offset along axis {self.ours.shown.index(axis)}, so the two "
            f"cannot run that axis in step. Split it and share only the outer loop, with {p} in "
            f"shared memory if threads run the inner one{or_recompute(fusion, self.producer)}."
        )
