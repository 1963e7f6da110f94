"""The loops that a tensor really runs, once it is inlined under a broadcast.

If ``[i, b]`` is merged and inlined into ``[i, j]``, its loop runs ``I*J`` times, and loop index
``t`` means ``i = t // J``. Promotion makes that explicit, so that indexing need not know of it:

1. Drop a tensor's broadcast axes from its DAG. The rest is its *skeleton*.
2. Where a shared loop merges one of its axes with axes that it lacks, *pad* that axis: merge it
   with a virtual axis of their extent on either side.
3. A tensor pads its producers. If two consumers ask for different paddings, the wider one wins
   and spreads sideways, to the other consumer.

Only extents matter, never which axis is which, so ``x + x.T`` needs no care.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

from sympy import S

from fusersym.analysis.loops import Loop, LoopNest
from fusersym.analysis.roots import AxisMap, Scheduled, root_map
from fusersym.errors import ScheduleError
from fusersym.ir import Axes, IterDomain, Merge, Tensor, TensorDomain, Transform
from fusersym.symbolic import Expr

#: Each round carries a padding across one more fork of the fusion. A cycle would never settle.
MAX_ROUNDS = 16


class Padding(NamedTuple):
    """The extents of the virtual axes outside and inside an axis."""

    outer: Expr = S.One
    inner: Expr = S.One

    def times(self, other: "Padding") -> "Padding":
        return Padding(self.outer * other.outer, self.inner * other.inner)

    def over(self, other: "Padding") -> "Padding":
        return Padding(self.outer / other.outer, self.inner / other.inner)

    def covers(self, other: "Padding") -> bool:
        return self == other or all(x.as_numer_denom()[1] == 1 for x in self.over(other))


NONE = Padding()


def absorbed(merge: Merge, kept: IterDomain) -> Padding:
    """The padding that a merge puts around one of its inputs."""
    return Padding(inner=merge.inner.extent) if kept is merge.outer else Padding(merge.outer.extent)


@dataclass(frozen=True)
class Promoted:
    """A tensor's real DAG: no broadcasts, and ``virtual`` roots that its values ignore.

    ``domain.leaves`` keeps one entry for each loop. Where the tensor has only a broadcast, that
    entry is the broadcast itself, which no transform touches.
    """

    domain: TensorDomain
    virtual: Axes
    #: From each axis, as its next transform or loop sees it, to the skeleton's.
    origin: AxisMap
    #: How many of the roots are the tensor's own. They come first.
    rank: int


def skeleton(domain: TensorDomain) -> TensorDomain:
    """The DAG without its broadcast axes. A merge with one leaves the other input as it is."""
    if not any(axis.is_broadcast for axis in domain.root):
        return domain
    image = {axis: axis for axis in domain.root if not axis.is_broadcast}
    steps = []
    for step in domain.transforms:
        inputs = tuple(image[axis] for axis in step.inputs if axis in image)
        if len(inputs) == len(step.inputs):
            steps.append(step if inputs == step.inputs else step.replay(*inputs))
            image.update(zip(step.outputs, steps[-1].outputs, strict=True))
        elif inputs:
            image[step.outputs[0]] = inputs[0]
    leaves = tuple(image.get(leaf, leaf) for leaf in domain.leaves)
    root = tuple(dict.fromkeys([*domain.root, *(x for x in leaves if x.is_broadcast)]))
    return replace(domain, root=root, leaves=leaves, transforms=tuple(steps))


def pad(bare: TensorDomain, rank: int, paddings: Mapping[IterDomain, Padding]) -> Promoted:
    """Merge virtual axes around those of a skeleton, and rebuild what follows from them."""
    if not paddings:
        return Promoted(bare, (), {axis: axis for axis in bare.axes}, rank)
    steps: list[Transform] = []
    virtual: list[IterDomain] = []

    def padded(axis: IterDomain, padding: Padding) -> IterDomain:
        for extent, outside in ((padding.inner, False), (padding.outer, True)):
            if extent != 1:
                virtual.append(extra := IterDomain(extent))
                steps.append(Merge.of(extra, axis) if outside else Merge.of(axis, extra))
                axis = steps[-1].outputs[0]
        return axis

    image = {axis: padded(axis, paddings.get(axis, NONE)) for axis in bare.root}
    for step in bare.transforms:
        inputs = tuple(image[axis] for axis in step.inputs)
        steps.append(rebuilt := step if inputs == step.inputs else step.replay(*inputs))
        for axis, output in zip(step.outputs, rebuilt.outputs, strict=True):
            image[axis] = padded(output, paddings.get(axis, NONE))
    leaves = tuple(image[leaf] for leaf in bare.leaves)
    domain = replace(bare, root=(*bare.root, *virtual), leaves=leaves, transforms=tuple(steps))
    return Promoted(domain, tuple(virtual), {new: old for old, new in image.items()}, rank)


class Promotion:
    """Promotes every computed tensor, to a fixed point, or refuses the inlining."""

    def __init__(self, schedule: Scheduled, nest: LoopNest) -> None:
        self._schedule, self._fusion, self._nest = schedule, schedule.fusion, nest
        computed = self._fusion.computed
        self._skeletons = {tensor: skeleton(schedule.domains[tensor]) for tensor in computed}
        self._paddings: dict[Tensor, dict[IterDomain, Padding]] = {}
        self._sideways: dict[Tensor, dict[IterDomain, Padding]] = {t: {} for t in computed}
        self.promoted: dict[Tensor, Promoted] = {}
        for _ in range(MAX_ROUNDS):
            forks = [tensor for tensor in reversed(computed) if not self._gather(tensor)]
            if not forks:
                break
            if not sum(map(self._spread, computed)):
                break
        if forks:
            raise self._conflict(forks[0])
        self.extents: dict[Loop, Expr] = {loop: self._extent(loop) for loop in nest}

    def _gather(self, tensor: Tensor) -> bool:
        """Take the widest padding that is asked for, and say whether all consumers ask for it."""
        paddings = dict(self._sideways[tensor])
        demands = [d for c in self._fusion.consumers(tensor) for d in self._demands(tensor, c)]
        for axis, demand, _ in demands:
            if axis not in paddings or demand.covers(paddings[axis]):
                paddings[axis] = demand
        self._set(tensor, {axis: padding for axis, padding in paddings.items() if padding != NONE})
        return all(paddings[axis] == demand for axis, demand, _ in demands)

    def _spread(self, tensor: Tensor) -> int:
        """Widen each consumer that asks for less than this tensor has, and count them."""
        changes = 0
        for consumer in self._fusion.consumers(tensor):
            widened = {}
            for axis, demand, top in self._demands(tensor, consumer):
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

    def _set(self, tensor: Tensor, paddings: dict[IterDomain, Padding]) -> None:
        bare = self._skeletons[tensor]
        if any(bare.use(axis) in bare.frozen for axis in paddings):
            raise self._conflict(tensor)
        self._paddings[tensor] = paddings
        self.promoted[tensor] = pad(bare, len(self._schedule.domains[tensor].root), paddings)

    def _demands(
        self, producer: Tensor, consumer: Tensor
    ) -> Iterator[tuple[IterDomain, Padding, IterDomain]]:
        """Descend both DAGs from the shared loops, stepping over what only the consumer has.

        Yields an axis of the producer's skeleton, the padding that it needs, and the consumer's
        axis that it then equals.
        """
        if not (paired := self._nest.paired(producer, consumer)):
            return
        ours, theirs = self._skeletons[producer], self.promoted[consumer].domain
        roots = root_map(self._schedule, producer, consumer)
        relevant = theirs.downstream(roots[axis] for axis in roots if not axis.is_broadcast)
        pending = [(ours.leaves[k], theirs.leaves[m]) for k, m in paired]
        seen = set()
        while pending:
            axis, top = pending.pop()
            if axis.is_broadcast or axis in seen:
                continue
            seen.add(axis)
            padding, step = NONE, theirs.definition(top)
            while isinstance(step, Merge) and not relevant.issuperset(step.inputs):
                kept = step.outer if step.outer in relevant else step.inner
                padding, step = padding.times(absorbed(step, kept)), theirs.definition(kept)
            yield axis, padding, top
            own = ours.definition(axis)
            if own is not None and step is not None:
                pending += zip(own.inputs, step.inputs, strict=True)

    def _extent(self, loop: Loop) -> Expr:
        """The extent on which the members with a real axis agree; 1 if there are none."""
        leaves = {t: self.promoted[t].domain.leaves[loop.depth] for t in loop.members}
        extents = {leaf.extent for leaf in leaves.values() if not leaf.is_broadcast}
        if len(extents) > 1:
            forks = (t for t in loop.members if len(self._fusion.consumers(t)) > 1)
            raise self._conflict(next(forks, loop.members[0]))
        return extents.pop() if extents else S.One

    def _conflict(self, tensor: Tensor) -> ScheduleError:
        name, loops = self._fusion.names[tensor], self._schedule.domains[tensor]
        return ScheduleError(
            f"No one loop nest covers the consumers of {name}: they share its loops {loops}, but "
            "stretch them over different axes. Inline it less deeply, as in "
            f"inline({name!r}, 0), and leave its other axes serial, or use recompute({name!r})."
        )
