"""What one consumer's loops ask of a producer that runs in step with them."""

from dataclasses import dataclass

from fusersym.analysis.best_effort import Forwarding
from fusersym.analysis.loops import LoopNest, or_recompute
from fusersym.analysis.promoted import Stretch
from fusersym.analysis.roots import differ
from fusersym.errors import ScheduleError
from fusersym.ir import IterDomain, Merge, Split, Tensor, TensorDomain, Transform
from fusersym.ir.offsets import Halo, OffsetSplit


@dataclass(frozen=True)
class TileDemand:
    """The consumer's split, and the halo that the producer's must have.

    If they share the inner loop too, the demand is ``rigid``: a wider halo will not do. To
    share only the tiles of a further split of it is not rigid, since those can take the halo.
    """

    split: OffsetSplit
    halo: Halo
    rigid: bool


class Demands:
    """Compares the histories of the loops that a producer and a consumer run in step.

    ``ours`` is the producer's DAG without broadcasts, and ``theirs`` the consumer's promoted one.

    Attributes:
        stretches: for an axis of the producer, how the consumer stretches it, and into what axis.
        tiles: for a split of the producer, what the consumer's matching split needs.
    """

    def __init__(
        self,
        nest: LoopNest,
        producer: Tensor,
        consumer: Tensor,
        ours: TensorDomain,
        theirs: TensorDomain,
    ) -> None:
        self.fusion, self.producer, self.consumer = nest.schedule.fusion, producer, consumer
        self.ours, self.theirs = ours, theirs
        self.stretches: dict[IterDomain, tuple[Stretch, IterDomain]] = {}
        self.tiles: dict[Transform, TileDemand] = {}
        if not (paired := nest.paired(producer, consumer)):
            return
        read = self.fusion.definition(consumer)
        placed = zip(ours.shown, read.placement(producer), read.reach(producer), strict=True)
        roots = {
            axis: (theirs.root[place], reach)
            for axis, place, reach in placed
            if place is not None and not (axis.is_broadcast or axis.is_reduction)
        }
        unpaired = set(theirs.root).difference(root for root, _ in roots.values())
        leaves = [(ours.leaves[k], theirs.leaves[m]) for k, m in paired]
        matches = self._compare(leaves, Forwarding(theirs, unpaired).absent)
        for split, other in matches.items():
            # To read at offsets -1 to 2 takes 1 more before a tile, and 2 more after it.
            low, high = roots[split.source][1] if split.source in roots else (0, 0)
            halo = Halo(other.halo.before - low, other.halo.after + high)
            self.tiles[split] = TileDemand(other, halo, self._is_rigid(split, matches))
        for axis, (root, reach) in roots.items():
            if axis in self.stretches and (reach != (0, 0) or differ(axis, root)):
                self._check_tiled(axis, root)

    def _compare(
        self, pending: list[tuple[IterDomain, IterDomain]], absent: set[IterDomain]
    ) -> dict[Split, OffsetSplit]:
        """Walk from pairs of leaves to the roots, and return the splits that correspond.

        The two histories are the same, but for the consumer's merges with axes that are ``absent``
        from the producer. Where one has ``N`` and the other ``merge(M, N)``, ``M`` is a stretch.
        """
        matches = {}
        while pending:
            axis, merged = pending.pop()
            if axis.is_broadcast or axis in self.stretches:
                continue
            stretch, step = Stretch(), self.theirs.definition(merged)
            while isinstance(step, Merge) and not absent.isdisjoint(step.inputs):
                kept = step.inner if step.outer in absent else step.outer
                stretch, step = stretch.through(step, kept), self.theirs.definition(kept)
            own = self.ours.definition(axis)
            if isinstance(own, Merge) and any(a.is_reduction for a in own.inputs):
                # The consumer has no merge to match one with a trivial reduction.
                pending += ((a, merged) for a in own.inputs if not a.is_reduction)
                continue
            self.stretches[axis] = stretch, merged
            if own is not None and step is not None:
                pending += zip(own.inputs, step.inputs, strict=True)
                if isinstance(own, Split) and isinstance(step, Split):
                    matches[own] = OffsetSplit.like(step)
        return matches

    def _is_rigid(self, split: Split, matches: dict[Split, OffsetSplit]) -> bool:
        if split.inner not in self.stretches:
            return False
        below = self.ours.use(split.inner)
        if not isinstance(below, Split) or below not in matches:
            return True
        is_direct = matches[below].source is matches[split].inner
        is_skewed = any(OffsetSplit.like(s).skew.most for s in (split, below))
        return not is_direct or is_skewed or self._is_rigid(below, matches)

    def _check_tiled(self, axis: IterDomain, root: IterDomain) -> None:
        """An axis that is read at an offset can share its tiles, but not its elements."""
        split = self.ours.use(axis)
        tile = self.tiles.get(split) if split else None
        shares_tiles = isinstance(split, Split) and tile and tile.split.stride == split.stride
        if tile and shares_tiles and not tile.rigid and tile.split.source is root:
            return
        p, c = self.fusion.names[self.producer], self.fusion.names[self.consumer]
        raise ScheduleError(
            f"{c} reads {p} at an offset along axis {self.ours.shown.index(axis)}, so the two "
            f"cannot run that axis in step. Split it and share only the outer loop, with {p} in "
            f"shared memory if threads run the inner one{or_recompute(self.fusion, self.producer)}."
        )
