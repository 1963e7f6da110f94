"""The inputs that a kernel with reductions goes over row by row, and so may keep on chip."""

from collections.abc import Mapping

from fusersym.autoschedule.cutting.rows import Places, Rows, moved, rows_of
from fusersym.caches import cached_on_argument
from fusersym.ir import Broadcast, Fusion, Reduction, Tensor
from fusersym.lowering.memory.vectors import only_moves

#: For each reduction or output that reads a tensor, its loop axis for each axis of that.
Readers = Mapping[Tensor, Places]


@cached_on_argument
def row_operands(fusion: Fusion) -> dict[Tensor, Readers]:
    """The inputs, or views of them, of which each iteration reads just its own element."""
    rows, found = rows_of(fusion), dict[Tensor, Readers]()
    for tensor in fusion.tensors:
        if tensor.extents != rows.shape or fusion.is_output(tensor):
            continue
        chain = _back_to_an_input(fusion, tensor)
        if chain and found.keys().isdisjoint(chain) and (readers := _readers(rows, tensor)):
            found[tensor] = readers
    return found


def reread(fusion: Fusion) -> list[Tensor]:
    """Those that several passes read."""
    return [x for x, readers in row_operands(fusion).items() if len(readers) > 1]


def _back_to_an_input(fusion: Fusion, tensor: Tensor) -> list[Tensor]:
    """A view, and all that it is a view of. Anything else has none."""
    chain = [tensor]
    while not fusion.is_input(chain[-1]):
        operation = fusion.definition(chain[-1])
        if isinstance(operation, Broadcast) or not only_moves(operation):
            return []
        chain.append(operation.producers[0])
    return [] if any(map(fusion.is_output, chain)) else chain


def _readers(rows: Rows, tensor: Tensor) -> Readers | None:
    """None if one of them reads it other than with its axes, perhaps in another order."""
    fusion, real = rows.fusion, rows.kept + rows.folded
    places, readers = {tensor: real}, {}
    for operation in fusion.operations:
        ways = {moved(operation, p, places[p]) for p in operation.producers if p in places}
        if not ways:
            continue
        first = operation.outputs[0]
        if len(ways) > 1 or (way := ways.pop()) is None:
            return None
        count = len(rows.kept)
        if way[:count] != rows.rows(first) and (first in rows.places or fusion.is_output(first)):
            return None
        if isinstance(operation, Reduction) or fusion.is_output(first):
            if way[count:] != rows.columns(first):
                return None
            readers[first] = way
        if not isinstance(operation, Reduction):
            places[first] = way
    return readers
