"""Copies from an input to shared memory that pass through no register."""

from collections.abc import Sequence

from fusersym.errors import ScheduleError
from fusersym.ir import LoadStore, MemoryType
from fusersym.kernel_ir import AsyncCopy, Block, guarded
from fusersym.lowering.elements.operands import Operands
from fusersym.lowering.elements.statements import Computation
from fusersym.lowering.memory.vectors import VectorAccess, only_moves

LEAST_COPY_BYTES = 4


def is_async(computation: Computation) -> bool:
    """Whether a site is an asynchronous copy. An instruction that cannot run here is refused."""
    fusion, tensor = computation.indexer.fusion, computation.site.tensor
    operation, name = fusion.definition(tensor), fusion.names[tensor]
    if not isinstance(operation.core, LoadStore):
        return False
    if operation.core.instruction != "async":
        raise ScheduleError(
            f"{name} is a matrix load, which has no loops of its own. Fold it into the product "
            f"that reads it with recompute({name!r})."
        )
    direct = only_moves(operation) and fusion.is_input(operation.producers[0])
    if not (direct and computation.on_chip(tensor, MemoryType.Shared)):
        raise ScheduleError(
            f"{name} is an asynchronous copy, which goes from an input to shared memory. "
            f"Cache an input or a recomputed view of one, and use memory({name!r}, 'shared')."
        )
    return True


def scalar_async(computation: Computation) -> Block:
    """The guarded copy of one element."""
    site = computation.site
    _check_width(computation, 1)
    [element] = computation.indexer.recipes[site].loads
    source = Operands(computation.indexer, computation.buffers, site).place(element)
    target = computation.on_chip(site.tensor, MemoryType.Shared)
    assert target is not None
    tests = computation.in_range + computation.once(site.tensor)
    return guarded(tests, (AsyncCopy(*target, *source, 1),))


def is_too_narrow(accesses: Sequence[VectorAccess]) -> bool:
    """Whether vectors were asked for only where legal, and come out as too few bytes."""
    size = min(x.proved_width() for x in accesses) * accesses[0].tensor.dtype.itemsize
    return size < LEAST_COPY_BYTES and not accesses[0].is_demanded


def vector_async(computation: Computation, accesses: Sequence[VectorAccess]) -> Block:
    """The widest copies that together move all the lanes, unguarded."""
    read, write = accesses
    width = min(read.proved_width(), write.proved_width())
    _check_width(computation, width)
    source, target = (computation.buffers.of(access.tensor) for access in accesses)
    return tuple(
        AsyncCopy(target, write.at_lane(lane), source, read.at_lane(lane), width)
        for lane in range(0, read.lanes, width)
    )


def _check_width(computation: Computation, width: int) -> None:
    tensor = computation.site.tensor
    if (size := width * tensor.dtype.itemsize) < LEAST_COPY_BYTES:
        raise ScheduleError(
            f"{computation.buffers.names[tensor]} is an asynchronous copy, which moves at least "
            f"{LEAST_COPY_BYTES} aligned bytes, but its innermost axis gives {size}. "
            "Vectorize an axis that is contiguous in both memories."
        )
