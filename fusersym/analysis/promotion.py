"""The loops that a tensor really runs, once it is inlined.

If ``[i, b]`` is merged and inlined into ``[i, j]``, its loop runs ``I*J`` times, and loop index
``t`` means ``i = t // J``. Promotion writes that into the tensor's own DAG, so that indexing need
not know of inlining:

1. Drop the broadcast axes. That leaves ``[i]``.
2. Where a shared loop merges one of the tensor's axes with axes that it lacks, *stretch* that
   axis: merge it with virtual axes of their extents. That gives ``[i*J]``.
3. A tensor stretches its producers. If two consumers ask for different stretches, the wider one
   wins, and the other consumer is stretched to match.
4. Where a consumer shares a tile's loop and reads at an offset, give the tile a *halo*. Halos
   add up towards the inputs. If it shares the tiles of a split of that tile, they get it too.

Axes are paired across one operation at a time, and never through their classes. The two axes of
``x + x.T`` are in one class, but must not have one index.
"""

from fusersym.analysis.demands import Demands
from fusersym.analysis.loops import LoopNest, or_recompute
from fusersym.analysis.promoted import Promoted, Stretch, Tiling, widened, without_broadcasts
from fusersym.errors import ScheduleError
from fusersym.ir import IterDomain, Split, Tensor
from fusersym.ir.offsets import Halo, OffsetSplit, Trim
from fusersym.symbolic import Context, Expr, equal

#: Each round carries a stretch across one more fork of the fusion. A cycle would never settle.
MAX_ROUNDS = 16


class Promotion:
    """Promotes every computed tensor, to a fixed point, or refuses the inlining.

    Siblings are promoted as one, under the first of them.
    """

    def __init__(self, nest: LoopNest) -> None:
        self._nest, self._fusion, self._domains = nest, nest.schedule.fusion, nest.schedule.domains
        tensors = [operation.outputs[0] for operation in self._fusion.operations]
        self._bare = {tensor: without_broadcasts(self._domains[tensor]) for tensor in tensors}
        self._stretches: dict[Tensor, dict[IterDomain, Stretch]] = {}
        self._from_producers: dict[Tensor, dict[IterDomain, Stretch]] = {t: {} for t in tensors}
        self._tilings: dict[Tensor, dict[Split, Tiling]] = {}
        self.promoted: dict[Tensor, Promoted] = {}
        for _ in range(MAX_ROUNDS):
            forks = [tensor for tensor in reversed(tensors) if not self._follow_consumers(tensor)]
            if not forks or not sum(map(self._stretch_consumers, tensors)):
                break
        if forks:
            raise self.conflict(forks[0])

    def _demands(self, tensor: Tensor) -> list[Demands]:
        fusion, ours = self._fusion, self._bare[tensor].domain
        return [
            Demands(self._nest, producer, consumer, ours, self.promoted[consumer].domain)
            for producer in fusion.definition(tensor).outputs
            for consumer in fusion.consumers(producer)
        ]

    def _follow_consumers(self, tensor: Tensor) -> bool:
        """Take the widest stretch that is asked for, and say whether all consumers ask for it."""
        stretches, demands = dict(self._from_producers[tensor]), self._demands(tensor)
        asked = [(axis, stretch) for d in demands for axis, (stretch, _) in d.stretches.items()]
        for axis, stretch in asked:
            if axis not in stretches or stretch.covers(stretches[axis]):
                stretches[axis] = stretch
        settled = all(stretches[axis] == stretch for axis, stretch in asked)
        self._tilings[tensor] = {}
        self._set(tensor, {axis: x for axis, x in stretches.items() if x != Stretch()})
        splits = (s for s in self._bare[tensor].domain.transforms if isinstance(s, Split))
        for split in splits if settled else ():
            if tiling := self._subtile(tensor, split, demands) or self._tile(
                tensor, split, demands
            ):
                self._tilings[tensor][split] = tiling
        if self._tilings[tensor]:
            self._set(tensor, self._stretches[tensor])
        return settled

    def _stretch_consumers(self, tensor: Tensor) -> int:
        """Stretch each consumer that asks for less than this tensor has, and count them."""
        changes = 0
        for demands in self._demands(tensor):
            consumer, wider = self._fusion.definition(demands.consumer).outputs[0], {}
            if self.promoted[consumer].domain is not demands.theirs:
                continue  # It has just been stretched, through a sibling.
            for axis, (asked, merged) in demands.stretches.items():
                stretch = self._stretches[tensor].get(axis, Stretch())
                if stretch != asked and stretch.covers(asked):
                    theirs = self.promoted[consumer].origin.get(merged, merged)
                    before = self._stretches[consumer].get(theirs, Stretch())
                    wider[theirs] = before.times(stretch.over(asked))
            if wider:
                self._from_producers[consumer].update(wider)
                self._set(consumer, self._stretches[consumer] | wider)
                changes += 1
        return changes

    def _tile(self, tensor: Tensor, split: Split, demands: list[Demands]) -> Tiling | None:
        """The consumers' tiles, with the widest halo that is asked for. None if it has them."""
        asked = {d.consumer: d.tiles[split] for d in demands if split in d.tiles}
        own, source = OffsetSplit.like(split), split.source
        if not asked:
            # A partial split that was replayed here must not leave out valid positions.
            trim = Trim(min(own.trim.start, source.start), min(own.trim.stop, source.stop))
            return None if trim == own.trim else Tiling(trim)
        halos = [Halo(), *(tile.halo for tile in asked.values())]
        halo = Halo(max(x.before for x in halos), max(x.after for x in halos))
        (trim, count), *others = ((x.split.trim, x.split.outer.extent) for x in asked.values())

        # The consumers' tiles may miss some elements, which is fine if nothing else needs those.
        # A stretched split is rebuilt with its consumers' extents in any case.
        upstream = self._bare[tensor].domain.upstream([source])
        stretched = not self._stretches[tensor].keys().isdisjoint(upstream)
        enough = stretched or self.equal(count, own.trimmed(trim).outer.extent)
        complete = enough and trim.start <= source.start and trim.stop <= source.stop
        outputs = self._fusion.definition(tensor).outputs
        needed_whole = any(map(self._fusion.is_output, outputs)) or any(
            split not in d.tiles for d in demands
        )
        if (
            (needed_whole and not complete)
            or any(other != trim or not self.equal(n, count) for other, n in others)
            or any(tile.rigid and tile.halo != halo for tile in asked.values())
        ):
            raise self._ragged(tensor, split)
        if complete and (trim, halo) == (own.trim, Halo()):
            return None
        return Tiling(trim, halo, count, {reader: tile.split for reader, tile in asked.items()})

    def _subtile(self, tensor: Tensor, split: Split, demands: list[Demands]) -> Tiling | None:
        """Where a shared split divides a tile with a halo, the tiling that passes that halo on.

        A tile of 8 with a halo of 1, split by 3, has 3 tiles of 3 + 1. They start where the
        consumer's do, so the split leaves out as much as its halo then covers.
        """
        above = self._bare[tensor].domain.definition(split.source)
        if not isinstance(above, Split) or above.inner is not split.source:
            return None
        ours = self._tilings[tensor].get(above, Tiling(Trim())).halo
        asking = [d for d in demands if split in d.tiles and above in d.tiles]
        readers = {d.consumer: d.tiles[split].split for d in asking}
        halos = []
        for demand in asking:
            outer, inner = (demand.tiles[step].split.halo for step in (above, split))
            before = inner.before + ours.before - outer.before
            halos.append(Halo(before, inner.after + ours.after - outer.after))
        if all(
            x == Halo() == d.tiles[split].split.halo for x, d in zip(halos, asking, strict=True)
        ):
            return None
        halo, (count, *counts) = halos[0], [other.outer.extent for other in readers.values()]
        if (
            len(asking) < len(demands)
            or any(other != halo for other in halos)
            or min(halo.before, halo.after) < 0
            or not all(self.equal(n, count) for n in counts)
        ):
            raise self._ragged(tensor, split)
        return Tiling(Trim(int(halo.before), int(halo.after)), halo, count, readers)

    def _set(self, tensor: Tensor, stretches: dict[IterDomain, Stretch]) -> None:
        bare = self._bare[tensor]
        if any(bare.domain.use(axis) in bare.domain.frozen for axis in stretches):
            raise self.conflict(tensor)
        self._stretches[tensor] = stretches
        promoted = widened(bare, stretches, self._tilings[tensor])
        self.promoted.update(dict.fromkeys(self._fusion.definition(tensor).outputs, promoted))

    def equal(self, first: Expr, second: Expr) -> bool:
        return first == second or Context({}, self._fusion.facts).proves(equal(first, second))

    def conflict(self, tensor: Tensor) -> ScheduleError:
        name, loops = self._fusion.names[tensor], self._domains[tensor]
        return ScheduleError(
            f"No one loop nest covers the consumers of {name}: they share its loops {loops}, but "
            "stretch them over different axes. Inline it less deeply, as in "
            f"inline({name!r}, 0), and leave its other axes serial"
            f"{or_recompute(self._fusion, tensor)}."
        )

    def _ragged(self, tensor: Tensor, split: Split) -> ScheduleError:
        name = self._fusion.names[tensor]
        return ScheduleError(
            f"The users of {name} need different parts of its axis {split.source}, so one "
            f"'{split}' cannot serve them all. Give them the same split with propagate(), or "
            f"inline {name} outside that loop{or_recompute(self._fusion, tensor)}."
        )
