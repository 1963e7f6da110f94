"""The loops that a tensor really runs, once it is inlined.

If ``[i, b]`` is merged and inlined into ``[i, j]``, its loop runs ``I*J`` times, and loop index
``t`` means ``i = t // J``. Promotion makes that explicit, so that indexing need not know of it:

1. Drop a tensor's broadcast axes from its DAG. The rest is its *skeleton*.
2. Where a shared loop merges one of its axes with axes that it lacks, *pad* that axis: merge it
   with a virtual axis of their extent on either side.
3. A tensor pads its producers. If two consumers ask for different paddings, the wider one wins
   and spreads sideways, to the other consumer.
4. Where a consumer shares a tile's loop and reads at an offset, give the tile a *halo*. Halos
   add up towards the inputs.

Only extents matter, never which axis is which, so ``x + x.T`` needs no care.
"""

from sympy import S

from fusersym.analysis.advice import or_recompute
from fusersym.analysis.demands import Demands
from fusersym.analysis.loops import Loop, LoopNest
from fusersym.analysis.roots import Scheduled
from fusersym.analysis.skeleton import skeleton
from fusersym.analysis.widening import NONE, Padding, Promoted, Tiling, widen
from fusersym.errors import ScheduleError
from fusersym.ir import IterDomain, Split, Tensor, Transform
from fusersym.symbolic import Context, Expr, equal

#: Each round carries a padding across one more fork of the fusion. A cycle would never settle.
MAX_ROUNDS = 16


class Promotion:
    """Promotes every computed tensor, to a fixed point, or refuses the inlining.

    Siblings are promoted as one, under the first of them.
    """

    def __init__(self, schedule: Scheduled, nest: LoopNest) -> None:
        self._schedule, self._fusion, self._nest = schedule, schedule.fusion, nest
        leaders = [operation.outputs[0] for operation in self._fusion.operations]
        self._skeletons = {tensor: skeleton(schedule.domains[tensor]) for tensor in leaders}
        self._paddings: dict[Tensor, dict[IterDomain, Padding]] = {}
        self._sideways: dict[Tensor, dict[IterDomain, Padding]] = {t: {} for t in leaders}
        self._tilings: dict[Tensor, dict[Transform, Tiling]] = {}
        self.promoted: dict[Tensor, Promoted] = {}
        for _ in range(MAX_ROUNDS):
            forks = [tensor for tensor in reversed(leaders) if not self._gather(tensor)]
            if not forks or not sum(map(self._spread, leaders)):
                break
        if forks:
            raise self._conflict(forks[0])
        self.extents: dict[Loop, Expr] = {loop: self._extent(loop) for loop in nest}

    def _demands(self, tensor: Tensor) -> list[Demands]:
        fusion, ours = self._fusion, self._skeletons[tensor].domain
        return [
            Demands(self._schedule, producer, consumer, ours, self.promoted[consumer].domain).find(
                self._nest
            )
            for producer in fusion.definition(tensor).outputs
            for consumer in fusion.consumers(producer)
        ]

    def _gather(self, tensor: Tensor) -> bool:
        """Take the widest padding that is asked for, and say whether all consumers ask for it."""
        paddings, demands = dict(self._sideways[tensor]), self._demands(tensor)
        asked = [(axis, padding) for d in demands for axis, (padding, _) in d.paddings.items()]
        for axis, padding in asked:
            if axis not in paddings or padding.covers(paddings[axis]):
                paddings[axis] = padding
        settled = all(paddings[axis] == padding for axis, padding in asked)
        self._tilings[tensor] = {}
        self._set(tensor, {axis: padding for axis, padding in paddings.items() if padding != NONE})
        if settled and (tilings := self._tile(tensor, demands)):
            self._tilings[tensor] = tilings
            self._set(tensor, self._paddings[tensor])
        return settled

    def _spread(self, tensor: Tensor) -> int:
        """Widen each consumer that asks for less than this tensor has, and count them."""
        changes = 0
        for demands in self._demands(tensor):
            consumer, widened = self._fusion.definition(demands.consumer).outputs[0], {}
            if self.promoted[consumer].domain is not demands.theirs:
                continue  # It has just been widened, through a sibling.
            for axis, (demand, top) in demands.paddings.items():
                padding = self._paddings[tensor].get(axis, NONE)
                if padding != demand and padding.covers(demand):
                    theirs = self.promoted[consumer].origin[top]
                    before = self._paddings[consumer].get(theirs, NONE)
                    widened[theirs] = before.times(padding.over(demand))
            if widened:
                self._sideways[consumer].update(widened)
                self._set(consumer, self._paddings[consumer] | widened)
                changes += 1
        return changes

    def _tile(self, tensor: Tensor, demands: list[Demands]) -> dict[Transform, Tiling]:
        steps = self._skeletons[tensor].domain.transforms
        found = ((s, self._tiling(tensor, s, demands)) for s in steps if isinstance(s, Split))
        return {split: tiling for split, tiling in found if tiling}

    def _tiling(self, tensor: Tensor, split: Split, demands: list[Demands]) -> Tiling | None:
        """The consumers' tiles, with the widest halo that is asked for. None if it has them."""
        asked = {d.consumer: d.tiles[split] for d in demands if split in d.tiles}
        source = split.source
        if not asked:
            # A partial split that was replayed here must not leave out valid positions.
            own = min(split.start, source.start), min(split.stop, source.stop)
            return None if own == (split.start, split.stop) else Tiling(*own)
        before = max([0, *(tile.before for tile in asked.values())])
        after = max([0, *(tile.after for tile in asked.values())])
        readers = {consumer: tile.split for consumer, tile in asked.items()}
        (start, stop, count), *others = (
            (s.start, s.stop, s.outer.extent) for s in readers.values()
        )

        # A padded split is rebuilt with its consumers' extents in any case.
        upstream = self._skeletons[tensor].domain.upstream([source])
        padded = not self._paddings[tensor].keys().isdisjoint(upstream)
        enough = padded or self._equal(count, split.trimmed(start, stop).outer.extent)
        complete = enough and start <= source.start and stop <= source.stop
        outputs = self._fusion.definition(tensor).outputs
        needed_whole = any(map(self._fusion.is_output, outputs)) or any(
            split not in d.tiles for d in demands
        )
        if (
            (needed_whole and not complete)
            or any(x[:2] != (start, stop) or not self._equal(x[2], count) for x in others)
            or any(t.rigid and (t.before, t.after) != (before, after) for t in asked.values())
        ):
            raise self._ragged(tensor, split)
        if complete and (start, stop, before, after) == (split.start, split.stop, 0, 0):
            return None
        return Tiling(start, stop, S(before), S(after), count, readers)

    def _set(self, tensor: Tensor, paddings: dict[IterDomain, Padding]) -> None:
        bare = self._skeletons[tensor]
        if any(bare.domain.use(axis) in bare.domain.frozen for axis in paddings):
            raise self._conflict(tensor)
        self._paddings[tensor] = paddings
        rank = len(self._schedule.domains[tensor].root)
        promoted = widen(bare, rank, paddings, self._tilings[tensor])
        self.promoted.update(dict.fromkeys(self._fusion.definition(tensor).outputs, promoted))

    def _extent(self, loop: Loop) -> Expr:
        """The extent on which the members with a real axis agree; 1 if there are none."""
        leaves = (self.promoted[t].domain.leaves[loop.depth] for t in reversed(loop.members))
        first, *others = [*dict.fromkeys(x.extent for x in leaves if not x.is_broadcast)] or [S.One]
        if not all(self._equal(first, other) for other in others):
            forks = (t for t in loop.members if len(self._fusion.consumers(t)) > 1)
            raise self._conflict(next(forks, loop.members[0]))
        return first

    def _equal(self, first: Expr, second: Expr) -> bool:
        return first == second or Context({}, self._fusion.facts).proves(equal(first, second))

    def _conflict(self, tensor: Tensor) -> ScheduleError:
        name, loops = self._fusion.names[tensor], self._schedule.domains[tensor]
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
