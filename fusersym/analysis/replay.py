"""Repeat the history of some axes on others."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import replace

from fusersym.analysis.roots import AxisMap
from fusersym.errors import ScheduleError
from fusersym.ir import Axes, IterDomain, Merge, Split, Swizzle, TensorDomain, Transform


class ReplayTransformations:
    """Repeats, on their images, the transforms that lead from mapped axes to ``targets``.

    A merge with an unmapped broadcast, or with an axis in ``absent``, creates nothing: its
    output takes the other input's image. Any other missing input skips the transform, or is an
    error if ``strict``. Unless swizzles are copied, their outputs take their inputs' images.

    Attributes:
        map: the given map, extended to every axis that the replay reached.
        leaves: the images that nothing consumed, in order of creation.
        transforms: the new transforms, in topological order.
    """

    def __init__(
        self,
        domain: TensorDomain,
        targets: Iterable[IterDomain],
        mapping: AxisMap,
        *,
        strict: bool = False,
        absent: Collection[IterDomain] = (),
        copy_swizzles: bool = False,
    ) -> None:
        targets = tuple(targets)
        self.map: AxisMap = {}
        self.transforms: list[Transform] = []
        self._leaves: dict[IterDomain, None] = {}
        for axis, image in mapping.items():
            self._place(axis, image)
        if strict:
            needed = domain.upstream(targets)
            self._require(root for root in domain.root if root in needed)
        for step in domain.history(targets):
            missing = [axis for axis in step.inputs if axis not in self.map]
            if isinstance(step, Swizzle) and not copy_swizzles:
                pairs = zip(step.inputs, step.outputs, strict=True)
                self.map.update((new, self.map[old]) for old, new in pairs if old in self.map)
            elif not missing:
                if not isinstance(step, Merge) or Merge.allows(*(self.map[a] for a in step.inputs)):
                    self._repeat(step)
            elif isinstance(step, Merge) and len(missing) == 1:
                kept = step.inner if missing[0] is step.outer else step.outer
                if missing[0].is_broadcast or missing[0] in absent:
                    self.map[step.fused] = self.map[kept]
        if strict:
            self._require(targets)

    @property
    def leaves(self) -> Axes:
        return tuple(self._leaves)

    def _repeat(self, step: Transform) -> None:
        images = tuple(self.map[axis] for axis in step.inputs)
        for image in images:
            if image not in self._leaves:
                raise ScheduleError(
                    f"Cannot replay '{step}': {image} has been transformed already. "
                    "Map each axis to a different one."
                )
            del self._leaves[image]
        self.transforms.append(repeated := self._copy(step, images))
        for axis, image in zip(step.outputs, repeated.outputs, strict=True):
            self._place(axis, image)

    def _copy(self, step: Transform, images: Axes) -> Transform:
        return step.replay(*images)

    def _place(self, axis: IterDomain, image: IterDomain) -> None:
        self.map[axis], self._leaves[image] = image, None

    def _require(self, axes: Iterable[IterDomain]) -> None:
        if missing := [axis for axis in axes if axis not in self.map]:
            raise ScheduleError(
                f"Cannot replay strictly: {missing[0]} has no image. Map it, or pass strict=False."
            )

    def __repr__(self) -> str:
        lines = [f"  {step}" for step in self.transforms]
        return "\n".join(["ReplayTransformations", *lines, f"  leaves: {list(self.leaves)}"])


class Rebuild(ReplayTransformations):
    """Replays a whole DAG on its own ``roots``, to change a part of it and all that follows.

    ``edit(old, new)`` gives the split to use in place of the replayed one. ``extend(old, new)``
    gives transforms to apply to a replayed axis, and the last one's output goes on in its place.
    Whatever does not change is reused.
    """

    def __init__(
        self,
        domain: TensorDomain,
        roots: AxisMap,
        edit: Callable[[Split, Split], Split],
        extend: Callable[[IterDomain, IterDomain], list[Transform]] = lambda old, new: [],
        *,
        copy_swizzles: bool = True,
    ) -> None:
        self._edit, self._extend = edit, extend
        super().__init__(domain, domain.leaves, roots, copy_swizzles=copy_swizzles)
        if not all(leaf in self.map or leaf.is_broadcast for leaf in domain.leaves):
            raise ScheduleError(
                f"Cannot run the loops {domain}: a reduction of one step is merged with another "
                "axis, but misaligned vectors or inlining give it more steps. Leave it unmerged."
            )
        self.domain = replace(
            domain,
            logical=tuple(self.map.get(axis, axis) for axis in domain.logical),
            leaves=tuple(self.map.get(axis, axis) for axis in domain.leaves),
            transforms=tuple(self.transforms),
            parallel={self.map.get(axis, axis): kind for axis, kind in domain.parallel.items()},
        )

    def _copy(self, step: Transform, images: Axes) -> Transform:
        new = step if images == step.inputs else step.replay(*images)
        return self._edit(step, new) if isinstance(step, Split) and isinstance(new, Split) else new

    def _place(self, axis: IterDomain, image: IterDomain) -> None:
        self.transforms += (more := self._extend(axis, image))
        super()._place(axis, more[-1].outputs[0] if more else image)
