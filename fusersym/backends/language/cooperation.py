"""What threads and blocks do together: exchanges in a warp, and tickets in a grid."""

import numpy as np
from numba.core import cgutils

from fusersym.backends.language.arithmetic import ufunc
from fusersym.backends.language.builtin import always, function
from fusersym.backends.language.context import target
from fusersym.backends.language.memory import GLOBAL_SPACE, address, address_in, load, store
from fusersym.backends.language.number import Number, effect
from fusersym.backends.language.types import BYTES, Pointer, PointerType, index_dtype, index_type

_BYTE = np.dtype(np.uint8)


@ufunc
def exchange(x: Number, mask: Number) -> Number:
    """The ``x`` of the lane whose number differs by ``xor mask``. Only the GPU has it."""

    def shuffled(word: Number) -> Number:
        text = "shfl.sync.bfly.b32 $0, $1, $2, 31, 0xffffffff;"
        return effect(x.builder, text, [word, mask], [np.uint32], memory=False)[0]

    if x.width == 64:
        low, high = (shuffled(half).cast(np.uint64) for half in x.halves)
        return (low | (high << 32)).view(x.dtype)
    if x.width == 32:
        return shuffled(x.bits).view(x.dtype)
    return shuffled(x.cast(np.uint32)).cast(x.dtype)


@function(always(PointerType(_BYTE)))
def coherent(start: Number) -> Pointer:
    """The memory at an address, which other blocks write too.

    An ``Array`` parameter would promise that they do not, and its loads could then be moved above
    a ticket, or be served by the GPU's read-only cache.
    """
    builder = start.builder
    if not target().is_gpu:
        return Pointer(builder.inttoptr(start.value, BYTES), _BYTE, 1)
    pointer = builder.inttoptr(start.value, BYTES.pointee.as_pointer(GLOBAL_SPACE))
    return Pointer(builder.addrspacecast(pointer, BYTES), _BYTE, 1)


@function(lambda *operands: index_type())
def take_ticket(counters: Pointer, i: Number, *shared: Pointer) -> Number:
    """Adds one to a counter for the whole block, and gives its old value.

    The addition releases what the block has written, and acquires what earlier blocks released.
    On the GPU one thread makes it, between two barriers, and tells the rest through ``shared``.
    """
    builder, zero = i.builder, i.constant(0, np.int32)
    if not target().is_gpu:
        old = builder.atomic_rmw("add", address(counters, i), cgutils.int32_t(1), "acq_rel")
        return zero.like(old).cast(index_dtype())
    [mailbox] = shared
    x, y, z = (effect(builder, f"mov.u32 $0, %tid.{axis};", [], [np.uint32])[0] for axis in "xyz")
    effect(builder, "bar.sync 0;")
    with builder.if_then(((x | y | z) == 0).value):
        counter = address_in(GLOBAL_SPACE, counters, i)
        [old] = effect(
            builder, "atom.acq_rel.gpu.global.add.u32 $0, [$1], 1;", [counter], [np.int32]
        )
        store(mailbox, zero, old)
    effect(builder, "bar.sync 0;")
    return load(mailbox, zero).cast(index_dtype())
