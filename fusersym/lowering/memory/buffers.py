"""The memory that a kernel works on."""

from math import prod

from sympy import Add, S

from fusersym.indexing import Indexer
from fusersym.indexing.sites import Site
from fusersym.indexing.storage import Storage
from fusersym.ir import Composite, DType, MemoryType, Reduction, Tensor, compute_type
from fusersym.kernel_ir import Buffer, Load
from fusersym.lowering.memory.precision import accumulator_type
from fusersym.lowering.memory.vectors import stored_type, vector_accesses
from fusersym.symbolic import Expr, Max, Min
from fusersym.target import VECTOR_BYTES

#: An element in memory.
Place = tuple[Buffer, Expr]


def load(buffer: Buffer, index: Expr = S.Zero) -> Load:
    return Load(buffer, index, compute_type(buffer.dtype))


def local(name: str, dtype: DType, size: Expr | int = 1) -> Buffer:
    return Buffer(name, dtype, MemoryType.Local, S(size), dtype.itemsize)


class Buffers:
    """Every buffer, by the tensor that it holds.

    Attributes:
        external: the inputs and outputs, each aligned for the widest access that is made to it.
        on_chip: the computed tensors that are read.
        accumulators: where each reduction builds its result, in its own buffer if that is local.
        scans: those of each scan's state, and of its first pass if it has two.
        exchanged: the shared buffers through which threads pass values, and which need barriers.
        slots: those of them that hold the partial results of reductions and scans.
        workspaces: the global memory of reductions across blocks.
    """

    def __init__(self, indexer: Indexer) -> None:
        fusion, simplify = indexer.fusion, indexer.size
        self.names = dict(fusion.names)
        for operation in fusion.operations:
            self.names |= operation.names if isinstance(operation, Composite) else {}
        widths = dict.fromkeys(fusion.input_tensors + fusion.new_outputs, 1)
        for site in indexer.recipes:
            for access in vector_accesses(indexer, site):
                if access.is_global:
                    widths[access.memory] = max(widths[access.memory], access.proved_width())
        self.external = {t: _external(indexer, t, width) for t, width in widths.items()}
        self.external |= {y: self.external[fusion.memory_of(y)] for y in fusion.outputs}

        self.on_chip: dict[Tensor, Buffer] = {}
        for tensor, storage in indexer.storage.items():
            size, name, dtype = (
                simplify(storage.size),
                self.names[tensor],
                stored_type(fusion, tensor),
            )
            if storage.memory is MemoryType.Shared:
                self.on_chip[tensor] = Buffer(name, dtype, storage.memory, size, VECTOR_BYTES)
            else:  # What waits for several readers stays packed.
                waits = size != 1 and len(fusion.consumers(tensor)) > 1
                self.on_chip[tensor] = local(name, dtype if waits else compute_type(dtype), size)
        self.exchanged = {self.on_chip[t] for t in filter(indexer.is_exchanged, self.on_chip)}
        self.scans: dict[Site, tuple[list[Buffer], list[Buffer]]] = {}
        self.slots: list[Buffer] = []
        self.workspaces: list[Buffer] = []

        self.accumulators: dict[Tensor, tuple[Buffer, Storage]] = {}
        for tensor, site in indexer.sites.items():
            if not isinstance(fusion.definition(tensor).core, Reduction):
                continue
            # Accumulators are reset without a guard, and a swizzle permutes only what is in range.
            own, dtype = indexer.storage.get(tensor), accumulator_type(fusion, tensor)
            is_plain = own and own.memory is MemoryType.Local and not (own.swizzles or own.padding)
            if own and is_plain and dtype == self.on_chip[tensor].dtype:
                self.accumulators[tensor] = self.on_chip[tensor], own
            else:
                storage = Storage(site, MemoryType.Local, site.fold_depth)
                registers = local(f"{self.names[tensor]}_acc", dtype, simplify(storage.size))
                self.accumulators[tensor] = registers, storage

    def of(self, tensor: Tensor) -> Buffer:
        """Where a tensor lives, as far as its users are concerned."""
        found = self.external.get(tensor) or self.on_chip.get(tensor)
        return found or self.accumulators[tensor][0]

    def read_from(self, tensor: Tensor) -> Buffer:
        return self.on_chip.get(tensor) or self.external[tensor]

    def registers(self, tensor: Tensor, role: str, size: Expr | int = 1) -> Buffer:
        """A fresh local buffer for some elements of a tensor."""
        return local(self.names[tensor] + role, compute_type(tensor.dtype), size)


def _external(indexer: Indexer, tensor: Tensor, width: int) -> Buffer:
    fusion = indexer.fusion
    start, size = S.Zero, prod(tensor.extents, start=S.One)
    if fusion.is_input(tensor) and not all(tensor.domain.contiguity):
        axes = list(zip(tensor.extents, fusion.strides(tensor), strict=True))
        start = Add(*((extent - 1) * Min(stride, 0) for extent, stride in axes))
        size = Add(1, *((extent - 1) * Max(stride, -stride) for extent, stride in axes))
    alignment = width * tensor.dtype.itemsize
    return Buffer(fusion.names[tensor], tensor.dtype, MemoryType.Global, size, alignment, start)
