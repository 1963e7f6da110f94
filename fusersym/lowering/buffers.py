"""The memory that a kernel works on."""

from math import prod

from sympy import Add, Integer, S

from fusersym.indexing import Indexer
from fusersym.ir import Composite, MemoryType, Tensor, compute_type
from fusersym.lowering.program import Buffer
from fusersym.lowering.vectors import vector_accesses
from fusersym.symbolic import Max, Min


class Buffers:
    """A buffer for each input and output, and one on chip for each computed tensor that is read.

    An input or output is aligned for the widest access that a Vectorize loop can make to it.
    """

    def __init__(self, indexer: Indexer) -> None:
        self._names = dict(indexer.fusion.names)
        for operation in indexer.fusion.operations:
            self._names |= operation.names if isinstance(operation, Composite) else {}
        fusion, simplify = indexer.fusion, indexer.sizes.simplify
        widths = dict.fromkeys(fusion.input_tensors + fusion.outputs, 1)
        for site in indexer.sites.values():
            for access in vector_accesses(indexer, site):
                widths[access.tensor] = max(widths[access.tensor], access.proved_width())
        self.external = {t: _external(indexer, t, width) for t, width in widths.items()}
        self.on_chip = {
            tensor: self._buffer(tensor, "", storage.memory, simplify(storage.size))
            for tensor, storage in indexer.storage.items()
        }

    def of(self, tensor: Tensor) -> Buffer:
        """Where a tensor lives, as far as its users are concerned."""
        return self.external.get(tensor) or self.on_chip[tensor]

    def registers(self, tensor: Tensor, role: str, size: int) -> Buffer:
        """A fresh local buffer for a few elements of a tensor."""
        return self._buffer(tensor, role, MemoryType.Local, Integer(size))

    def _buffer(self, tensor: Tensor, suffix: str, memory: MemoryType, size: Integer) -> Buffer:
        dtype = compute_type(tensor.dtype)
        return Buffer(self._names[tensor] + suffix, dtype, memory, size, dtype.itemsize)


def _external(indexer: Indexer, tensor: Tensor, width: int) -> Buffer:
    fusion = indexer.fusion
    start, size = S.Zero, prod(tensor.extents, start=S.One)
    if fusion.is_input(tensor) and not all(tensor.domain.contiguity):
        axes = list(zip(tensor.extents, fusion.strides(tensor), strict=True))
        start = Add(*((extent - 1) * Min(stride, 0) for extent, stride in axes))
        size = Add(1, *((extent - 1) * Max(stride, -stride) for extent, stride in axes))
    alignment = width * tensor.dtype.itemsize
    return Buffer(fusion.names[tensor], tensor.dtype, MemoryType.Global, size, alignment, start)
