"""How far two existing transform histories agree."""

from collections.abc import Iterable
from functools import cached_property
from typing import Self

from fusersym.analysis.partition import Partition
from fusersym.analysis.roots import AxisMap, Scheduled, inverse, root_map
from fusersym.errors import ScheduleError
from fusersym.ir import Axes, IterDomain, Merge, TensorDomain, TensorRef, Transform


class Forwarding:
    """The merges that only one side of a comparison can have.

    ``absent`` holds the given axes, which the other side lacks, and every axis made solely from
    them. A merge of an absent axis, the *complement*, with another forwards that other axis to
    the merge's output: ``[i] -> [i/4, 4]`` then matches ``[i, b] -> [i*b] -> [i*b/4, 4]``.
    A swizzle forwards both its inputs, unless it is to be matched.
    """

    def __init__(
        self, domain: TensorDomain, absent: Iterable[IterDomain] = (), *, skip_swizzles: bool = True
    ) -> None:
        self.absent = set(absent)
        self.map: AxisMap = {}
        self.complement: AxisMap = {}
        for swizzle in domain.swizzles if skip_swizzles else ():
            self.map.update(zip(swizzle.inputs, swizzle.outputs, strict=True))
        for step in domain.transforms if self.absent else ():
            if self.absent.issuperset(step.inputs):
                self.absent.update(step.outputs)
            elif isinstance(step, Merge):
                for kept, other in (step.inputs, step.inputs[::-1]):
                    if other in self.absent:
                        self.map[kept], self.complement[kept] = step.fused, other

    def chain(self, axis: IterDomain) -> list[IterDomain]:
        """The axis, and each that it is forwarded to in turn."""
        chain = [axis]
        while chain[-1] in self.map:
            chain.append(self.map[chain[-1]])
        return chain


class BestEffortReplay:
    """Matches the history of ``targets`` against that of ``replay``, and creates nothing.

    A target transform *matches* when the images of its inputs are, in order, the inputs of one
    replay transform of the same kind and parameters. Their outputs then map pairwise. If
    ``strict``, it is an error for a frozen transform of ``replay`` not to match.

    Attributes:
        map: from target axes to replay axes.
        matches: each matched target transform, with the replay transform that it matches.
        mismatches: the target transforms that have no match and are not forwarded over.
        leaves: the replay axes where agreement ends, leftovers of complements included.
    """

    def __init__(
        self,
        target: TensorDomain,
        replay: TensorDomain,
        mapping: AxisMap,
        targets: Iterable[IterDomain] | None = None,
        *,
        target_forwarding: Forwarding | None = None,
        replay_forwarding: Forwarding | None = None,
        skip_swizzles: bool = True,
        strict: bool = True,
    ) -> None:
        self.target, self.replay, self.roots = target, replay, mapping
        self.targets = target.leaves if targets is None else tuple(targets)
        self.target_forwarding = target_forwarding or Forwarding(
            target, skip_swizzles=skip_swizzles
        )
        self.replay_forwarding = replay_forwarding or Forwarding(
            replay, skip_swizzles=skip_swizzles
        )
        self._strict = strict
        self.matches: dict[Transform, Transform] = {}
        self.mismatches: list[Transform] = []
        self._complements: list[IterDomain] = []

        self.map, steps = dict(mapping), target.transforms
        if targets is not None:
            needed = target.upstream(self.targets)
            self.map = {axis: image for axis, image in mapping.items() if axis in needed}
            steps = tuple(step for step in steps if step in needed)
        self._leaves = dict.fromkeys(self.map.values())
        for step in steps:
            self._visit(step)

    @classmethod
    def producer_as_consumer(
        cls,
        schedule: Scheduled,
        producer: TensorRef,
        consumer: TensorRef,
        position: int | None = None,
    ) -> Self:
        """Target the consumer's first ``position`` leaves, or all of them."""
        mapping = inverse(root_map(schedule, producer, consumer))
        return cls._across(schedule, consumer, producer, mapping, position)

    @classmethod
    def consumer_as_producer(
        cls,
        schedule: Scheduled,
        consumer: TensorRef,
        producer: TensorRef,
        position: int | None = None,
        *,
        strict: bool = True,
    ) -> Self:
        """Target the producer's first ``position`` leaves, or all of them, less its reductions."""
        mapping = root_map(schedule, producer, consumer)
        return cls._across(schedule, producer, consumer, mapping, position, strict)

    @classmethod
    def _across(
        cls,
        schedule: Scheduled,
        target: TensorRef,
        replay: TensorRef,
        mapping: AxisMap,
        position: int | None,
        strict: bool = True,
    ) -> Self:
        fusion = schedule.fusion
        target, replay = fusion[target], fusion[replay]
        ours, theirs = schedule.domains[target], schedule.domains[replay]
        upwards = fusion.graph.has_edge(replay, target)
        producer, consumer = (theirs, ours) if upwards else (ours, theirs)
        paired = {*mapping, *mapping.values()}
        # A consumer may run over axes that its producer lacks. A producer loses only trivial ones.
        dropped = (axis for axis in producer.logical if axis.is_trivial and axis not in paired)
        sides = Forwarding(consumer, set(consumer.root) - paired), Forwarding(producer, dropped)
        targets = (leaf for leaf in ours.leaves[:position] if upwards or not leaf.is_reduction)
        return cls(
            ours,
            theirs,
            mapping,
            None if position is None and upwards else targets,
            strict=strict,
            target_forwarding=sides[not upwards],
            replay_forwarding=sides[upwards],
        )

    @property
    def leaves(self) -> Axes:
        used = self.replay.history(self._complements)
        consumed = {axis for step in used for axis in step.inputs}.union(self._complements)
        leftovers = (axis for step in used for axis in step.outputs if axis not in consumed)
        return (*self._leaves, *leftovers)

    @cached_property
    def disjoint_sets(self) -> Partition:
        """The classes that the map and both forwardings generate."""
        maps = (self.map, self.target_forwarding.map, self.replay_forwarding.map)
        return Partition(pair for mapping in maps for pair in mapping.items())

    def leaf_image(self, target: IterDomain) -> IterDomain | None:
        """The replay leaf that runs the same loop as a target, if there is one."""
        if target not in self.map:
            return None
        image = self.replay_forwarding.chain(self.map[target])[-1]
        return image if image in self.replay.leaves else None

    @cached_property
    def first_mismatch(self) -> int:
        """The first position whose leaves do not correspond, or else the shorter rank."""
        pairs = list(zip(self.targets, self.replay.leaves, strict=False))
        differ = (
            k for k, (ours, theirs) in enumerate(pairs) if self.leaf_image(ours) is not theirs
        )
        return next(differ, len(pairs))

    def verdict(self, step: Transform) -> str:
        """What became of a target transform: ``match``, ``no match`` or ``forward``."""
        if step in self.matches:
            return "match"
        return "no match" if step in self.mismatches else "forward"

    def _visit(self, step: Transform) -> None:
        if forwarded := [axis for axis in step.inputs if axis in self.target_forwarding.map]:
            for axis in filter(self.map.__contains__, forwarded):
                self.map[self.target_forwarding.map[axis]] = self.map.pop(axis)
            return
        chains = [
            self.replay_forwarding.chain(self.map[axis]) for axis in step.inputs if axis in self.map
        ]
        images = tuple(chain[-1] for chain in chains)
        other = self.replay.use(images[0]) if images else None
        if other is None or other.inputs != images or other.signature != step.signature:
            self.mismatches.append(step)
            self._check_not_frozen(step, images)
            return
        self.matches[step] = other
        for chain in chains:
            del self._leaves[chain[0]]
            self._complements += filter(
                None, map(self.replay_forwarding.complement.get, chain[:-1])
            )
        self.map.update(zip(step.outputs, other.outputs, strict=True))
        self._leaves.update(dict.fromkeys(other.outputs))

    def _check_not_frozen(self, step: Transform, images: Axes) -> None:
        """A reshape or an rfactor cannot be redone, so a mismatch with one is an error.

        A merge with a broadcast that the other side lacks could never match, and is let pass.
        """
        frozen = [use for image in images if (use := self.replay.use(image)) in self.replay.frozen]
        excused = len(images) < len(step.inputs) and any(axis.is_broadcast for axis in step.inputs)
        if self._strict and frozen and not excused:
            raise ScheduleError(
                f"Cannot replay '{step}': that axis goes into '{frozen[0]}', which is part of the "
                "tensor's definition. Schedule the axes that come out of it, and propagate back."
            )

    def __repr__(self) -> str:
        lines = [f"target {self.target}", f"replay {self.replay}"]
        for step in self.target.history(self.targets):
            other = f"  ==  {self.matches[step]}" if step in self.matches else ""
            lines.append(f"{self.verdict(step):<9} {step}{other}")
        lines.append(f"the first {self.first_mismatch} loops agree")
        return "\n  ".join(["BestEffortReplay", *lines])
