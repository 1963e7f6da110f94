"""The operations whose results, in NumPy, share the memory of their operand."""

from sympy import S

from fusersym.ir.operations import Broadcast, Expand, Rearrange, Unpack
from fusersym.ir.remap import Remap, coordinate
from fusersym.ir.tensor import Operation
from fusersym.symbolic import Expr

#: The remaps whose coordinates are linear. NumPy lets no one write through the last two.
_LINEAR = "slice", "flip", "strided", "item", "diagonal", "window"


def is_view(operation: Operation | None) -> bool:
    """Whether it gives the elements of one operand under other axes, with no arithmetic."""
    if isinstance(operation, Remap):
        return operation.function in _LINEAR and len(operation.operands) == 1
    return isinstance(operation, Broadcast | Expand | Rearrange | Unpack)


def viewed(operation: Operation) -> tuple[Expr, ...] | None:
    """The coordinates that a view reads, linear in its own. None for a reshape or another dtype."""
    if isinstance(operation, Remap):
        return operation.sources[0].coordinates
    if isinstance(operation, Unpack) or getattr(operation, "function", "") == "reshape":
        return None
    [source] = operation.producers
    places = zip(source.extents, operation.placement(source), strict=True)
    return tuple(S.Zero if k is None or size == 1 else coordinate(k) for size, k in places)
