"""Operations that only move elements: one class, and a coordinate formula for each."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from sympy import Dummy, S, Symbol, true

from fusersym.ir.tensor import Operation, Placement, Reach, Tensor
from fusersym.symbolic import Condition, Expr


def coordinate(axis: int) -> Symbol:
    """Stands, in a `Source`, for the index along one axis of the output."""
    return Dummy(f"c{axis}", dummy_index=axis, integer=True)


def coordinates(shape: Sequence[Expr]) -> list[Expr]:
    """The index of an element of an output of this shape."""
    return [S.Zero if size == 1 else coordinate(k) for k, size in enumerate(shape)]


@dataclass(frozen=True)
class Source:
    """Where an operand is read, and when. Where it is chosen, the read must be in bounds."""

    coordinates: tuple[Expr, ...] = ()
    condition: Condition = true


@dataclass(frozen=True, eq=False)
class Remap(Operation):
    """Each element comes from the first operand whose source's condition holds.

    The last condition is true, and an operand that is a number has no coordinates. So
    ``pad(x, 1)`` is ``x[c0 - 1]`` where ``1 <= c0 < N + 1``, and else 0. ``function`` says what the
    user called: a slice, flip, pad, concatenate, roll, shift, gather or eye.
    """

    function: str
    sources: tuple[Source, ...]

    def rivals(self, position: int) -> slice:
        """The earlier sources that must not apply. In a join, the one before covers the rest."""
        joined = self.function in ("concatenate", "stack")
        return slice(max(position - 1, 0) if joined else 0, position)

    def placement(self, producer: Tensor) -> Placement:
        return tuple(near and near[0] for near in self._neighbourhoods[producer])

    def reach(self, producer: Tensor) -> Reach:
        return tuple(near[1:] if near else (0, 0) for near in self._neighbourhoods[producer])

    @cached_property
    def _neighbourhoods(self) -> dict[Tensor, list["Near"]]:
        found: dict[Tensor, list[Near]] = {}
        for operand, source in zip(self.operands, self.sources, strict=True):
            if isinstance(operand, Tensor):
                pairs = zip(source.coordinates, operand.extents, strict=True)
                near = [self._near(index, size) for index, size in pairs]
                places = [x and x[0] for x in near]
                near = [x if x and places.count(x[0]) == 1 else None for x in near]
                found[operand] = list(map(hull, near, found.get(operand, near)))
        return found

    def _near(self, index: Expr, size: Expr) -> "Near":
        """An axis is placed if it is read at an output axis, give or take a constant.

        The two must be about as long. Axes of constant extent, such as a window, may add to it.
        """
        shape = self.outputs[0].extents
        offset, rest = index.as_coeff_Add()
        axes = [k for k in range(len(shape)) if coordinate(k) in rest.free_symbols]
        if size == 1 or not axes or rest != sum(map(coordinate, axes)):
            return None
        main, *windows = axes
        if shape[main] == 1 or not all(
            n.is_Integer for n in (size - shape[main], *(shape[k] for k in windows))
        ):
            return None
        return main, int(offset), int(offset + sum(shape[k] - 1 for k in windows))


#: An axis of the output, and the least and greatest offsets from its index; or no such axis.
Near = tuple[int, int, int] | None


def hull(first: Near, second: Near) -> Near:
    """What covers two ways of reading one axis."""
    if first is None or second is None or first[0] != second[0]:
        return None
    return first[0], min(first[1], second[1]), max(first[2], second[2])
