"""Exchanges, tickets, clusters, asynchronous copies and tensor cores, as the kernel IR has them."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import lower_builtin

from fusersym.backends.language.arithmetic import ufunc
from fusersym.backends.language.builtin import always, builtin, function, literal
from fusersym.backends.language.context import target
from fusersym.backends.language.conversion import ptx_name
from fusersym.backends.language.memory import (
    GLOBAL_SPACE,
    SHARED_SPACE,
    address,
    address_in,
    load,
    pairs,
    statement,
    store,
)
from fusersym.backends.language.number import Number, effect, instruction, iterate, llvm_type
from fusersym.backends.language.types import (
    BYTES,
    INT32,
    Pointer,
    PointerType,
    index_dtype,
    index_type,
)
from fusersym.backends.numba_internals.extending import raw_memcpy
from fusersym.errors import LaunchError
from fusersym.target import VECTOR_BYTES

_BYTE, _ADDRESS = np.dtype(np.uint8), np.dtype(np.uint64)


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
        old = builder.atomic_rmw("add", address(counters, i), INT32(1), "acq_rel")
        return zero.like(old).cast(index_dtype())
    [mailbox] = shared
    with _for_the_block(builder):
        counter = address_in(GLOBAL_SPACE, counters, i)
        [old] = effect(
            builder, "atom.acq_rel.gpu.global.add.u32 $0, [$1], 1;", [counter], [np.int32]
        )
        store(mailbox, zero, old)
    return load(mailbox, zero).cast(index_dtype())


@statement
def wait_for_blocks(counters: Pointer, i: Number, count: Number) -> None:
    """Adds one to a counter for the whole block, and waits until so many blocks have."""
    with _for_the_block(i.builder):
        counter = address_in(GLOBAL_SPACE, counters, i)
        effect(i.builder, "red.release.gpu.global.add.u32 [$0], 1;", [counter])

        def look(_: Number) -> tuple[Number, ...]:
            text = "ld.acquire.gpu.global.u32 $0, [$1];"
            return tuple(effect(i.builder, text, [counter], [np.int32]))

        iterate(look, i.constant(0, np.int32), until=lambda seen: seen == count.cast(np.int32))


@contextmanager
def _for_the_block(builder: Any) -> Iterator[None]:
    """What the first thread does, between two barriers."""
    x, y, z = (effect(builder, f"mov.u32 $0, %tid.{axis};", [], [np.uint32])[0] for axis in "xyz")
    effect(builder, "bar.sync 0;")
    with builder.if_then(((x | y | z) == 0).value):
        yield
    effect(builder, "bar.sync 0;")


def _define_instruction(name: str, text: str) -> None:
    """One that takes nothing, and that neither the CPU nor a GPU before sm_80 has need of."""

    @lower_builtin(builtin(name, always(types.none)))
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        if target().is_ampere_or_later:
            effect(builder, text)
        return context.get_dummy_value()


_define_instruction("wait_for_copies", "cp.async.wait_all;")
_define_instruction("wait_for_cluster", "barrier.cluster.arrive; barrier.cluster.wait;")
_define_instruction("announce_start", "barrier.cluster.arrive.relaxed;")
_define_instruction("wait_for_start", "barrier.cluster.wait;")


@function(lambda buffer, rank: buffer)
def in_block(buffer: Pointer, rank: Number) -> Pointer:
    """A shared buffer as another block of the cluster has it."""
    own = rank.like(rank.builder.ptrtoint(buffer.value, llvm_type(_ADDRESS)), _ADDRESS)
    theirs = instruction("mapa.u64", _ADDRESS, own, rank.cast(np.uint32))
    return Pointer(rank.builder.inttoptr(theirs.value, BYTES), buffer.dtype, buffer.alignment)


def _require_ampere(what: str) -> None:
    if target().is_gpu and not target().is_ampere_or_later:
        major, minor = target().capability
        raise LaunchError(
            f"{what} needs a GPU of compute capability 8.0 or more, but this one has "
            f"{major}.{minor}. Schedule the fusion without it, or run on the CPU."
        )


@statement
def copy_async(tile: Pointer, i: Number, source: Pointer, j: Number, count: Number) -> None:
    """Starts ``tile[i : i + count] = source[j : j + count]``. Before sm_80, it ends at once."""
    length = literal(count) * tile.dtype.itemsize
    if not target().is_gpu:
        raw_memcpy(
            i.builder, address(tile, i), address(source, j), count.value, tile.dtype.itemsize
        )
        return
    if not target().is_ampere_or_later:
        words = ir.VectorType(INT32, length // 4)
        vector = i.builder.load(address(source, j, words), align=length)
        i.builder.store(vector, address(tile, i, words), align=length)
        return
    caches = "cg" if length == VECTOR_BYTES else "ca"  # only the widest copy can bypass L1
    places = [address_in(SHARED_SPACE, tile, i), address_in(GLOBAL_SPACE, source, j)]
    effect(i.builder, f"cp.async.{caches}.shared.global [$0], [$1], {length};", places)


def _registers(first: int, count: int) -> str:
    return "{" + ", ".join(f"${first + n}" for n in range(count)) + "}"


def _load_matrices(option: str, fragment: Pointer, tile: Pointer, i: Number, count: Number) -> None:
    n = literal(count)
    text = f"ldmatrix.sync.aligned.m8n8.x{n}{option}.shared.b16 {_registers(0, n)}, [${n}];"
    words = effect(i.builder, text, [address_in(SHARED_SPACE, tile, i)], [np.uint32] * n)
    for m, word in enumerate(words):
        store(pairs(fragment), i.constant(m), word)


@statement
def load_matrices(fragment: Pointer, tile: Pointer, i: Number, count: Number) -> None:
    _load_matrices("", fragment, tile, i, count)


@statement
def load_transposed_matrices(fragment: Pointer, tile: Pointer, i: Number, count: Number) -> None:
    _load_matrices(".trans", fragment, tile, i, count)


@statement
def multiply_matrices(accumulator: Pointer, i: Number, a: Pointer, b: Pointer) -> None:
    _require_ampere("A matrix product on tensor cores")
    operands = [
        load(pairs(x), i.constant(n)) for x, count in ((a, 4), (b, 2)) for n in range(count)
    ]
    operands += [load(accumulator, i + n) for n in range(4)]
    kind = ptx_name(a.dtype)
    text = (
        f"mma.sync.aligned.m16n8k16.row.col.f32.{kind}.{kind}.f32 "
        f"{_registers(0, 4)}, {_registers(4, 4)}, {_registers(8, 2)}, {_registers(10, 4)};"
    )
    for n, total in enumerate(effect(i.builder, text, operands, [np.float32] * 4, memory=False)):
        store(accumulator, i + n, total)
