"""Several operations folded into one."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

from fusersym.ir.operations import Rearrange
from fusersym.ir.remap import Near, hull
from fusersym.ir.tensor import Operation, Placement, Reach, Tensor


@dataclass(frozen=True, eq=False)
class Composite(Operation):
    """The last of ``body``, with the others evaluated wherever it needs their elements.

    The tensors in between, which ``names`` labels, have neither loops nor storage.
    """

    body: tuple[Operation, ...]
    names: Mapping[Tensor, str]

    @property
    def core(self) -> Operation:
        return self.body[-1]

    def reading(self, old: Tensor, new: Tensor) -> Self:
        body = tuple(operation.reading(old, new) for operation in self.body)
        return replace(super().reading(old, new), body=body)

    def placement(self, producer: Tensor) -> Placement:
        return tuple(near and near[0] for near in self._neighbourhoods[producer])

    def reach(self, producer: Tensor) -> Reach:
        return tuple(near[1:] if near else (0, 0) for near in self._neighbourhoods[producer])

    @cached_property
    def _neighbourhoods(self) -> dict[Tensor, list[Near]]:
        """Compose the placements along each path, and keep those on which all paths agree."""
        found: dict[Tensor, list[Near]] = {}
        for operation in reversed(self.body):
            outer = None if operation is self.core else _at_roots(operation, found)
            for producer in operation.producers:
                steps = zip(operation.placement(producer), operation.reach(producer), strict=True)
                new: list[Near] = []
                for k, (low, high) in steps:
                    near = None if k is None else (k, 0, 0) if outer is None else outer[k]
                    new.append(near and (near[0], near[1] + low, near[2] + high))
                found[producer] = list(map(hull, new, found.get(producer, new)))
        return found


def _at_roots(operation: Operation, found: Mapping[Tensor, list[Near]]) -> list[Near]:
    output = operation.outputs[0]
    if not isinstance(operation, Rearrange):
        return found[output]
    logical = dict(zip(output.domain.logical, found[output], strict=True))
    return [logical.get(axis) for axis in output.domain.root]
