"""Reading and writing at places that the values of other tensors choose."""

from dataclasses import dataclass, field

from sympy import Dummy, Symbol

from fusersym.ir.remap import Remap, Source
from fusersym.ir.tensor import Operation, Placement, Tensor
from fusersym.symbolic import Expr


def loaded(position: int) -> Symbol:
    """Stands, in coordinates, for the element of the index operand at this position."""
    return Dummy(f"v{position}", dummy_index=position, integer=True)


@dataclass(frozen=True)
class Index:
    """How an int64 operand indexes an ``axis``. If it ``wraps``, -1 is the last position.

    Unless it is known to be in range, ``error`` has the words for a value that is not, with gaps
    for that value and for the size.
    """

    axis: int
    wraps: bool = True
    error: str = field(default="", compare=False)


@dataclass(frozen=True, eq=False)
class Take(Remap):
    """Each element comes from the last operand. The first ones are its ``indices``.

    So ``table[ids]`` is ``table[v0, c1]``, where ``v0`` is ``ids[c0]``. A kernel clamps ``v0``, so
    formulas know it as a variable with the range of that axis.
    """

    indices: tuple[Index, ...] = ()

    @property
    def indexed(self) -> Tensor:
        source = self.operands[-1]
        assert isinstance(source, Tensor)
        return source


@dataclass(frozen=True, eq=False, kw_only=True)
class Put(Take):
    """Writes the elements of its output to the input ``target``, at the coordinates ``place``.

    The output has no memory of its own, and nothing reads it. Whatever reads the target gets its
    old elements. With a ufunc to ``combine`` them, or with "assign" where any one will do, several
    elements may go to one place. There may then be one more operand before the last, a mask.
    """

    target: Tensor
    place: tuple[Expr, ...]
    combine: str = ""

    @property
    def indexed(self) -> Tensor:
        return self.target


@dataclass(frozen=True)
class Patch:
    """The part of a tensor that is changed. It has the makings of a `Put` of this ``shape``."""

    shape: tuple[Expr, ...]
    sources: tuple[Source, ...]
    place: tuple[Expr, ...]
    indices: tuple[Index, ...] = ()
    combine: str = ""


@dataclass(frozen=True, eq=False)
class Assign(Remap):
    """The first operand in the ``patch``, and the second elsewhere. It may be done in place."""

    patch: Patch


@dataclass(frozen=True, eq=False)
class Scatter(Operation):
    """The last operand, after a `Put` of the others into it. No schedule can run it as it is."""

    patch: Patch

    @property
    def indices(self) -> tuple[Index, ...]:
        return self.patch.indices

    @property
    def indexed(self) -> Tensor:
        return self.outputs[0]

    def placement(self, producer: Tensor) -> Placement:
        return (None,) * producer.ndim
