"""Buffers: making them, and reading and writing elements and vectors."""

import operator
from dataclasses import replace
from itertools import pairwise, product
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import lower_builtin

from fusersym.backends.language.builtin import (
    always,
    builtin,
    function,
    implement,
    literal,
)
from fusersym.backends.language.context import target
from fusersym.backends.language.conversion import convert, narrow, narrow_pair, widen
from fusersym.backends.language.number import BOOL, Number, instruction, llvm_type, select
from fusersym.backends.language.types import (
    BYTES,
    INT32,
    Pointer,
    PointerType,
    named_dtype,
    number_type,
)
from fusersym.backends.numba_internals.extending import declare, memset
from fusersym.ir.dtypes import HALVES, DType, compute_type
from fusersym.target import VECTOR_BYTES

GLOBAL_SPACE, SHARED_SPACE = 1, 3  # NVVM's address spaces

statement = function(always(types.none))


def _stored_as(dtype: DType) -> DType:
    return np.dtype(f"uint{8 * dtype.itemsize}") if dtype in (BOOL, *HALVES) else dtype


def _decode(dtype: DType, stored: Number) -> Number:
    return widen(dtype, stored) if dtype in HALVES else stored.cast(dtype)


def _encode(dtype: DType, x: Number) -> Number:
    return narrow(dtype, x) if dtype in HALVES else convert(dtype, x).cast(_stored_as(dtype))


def address(buffer: Pointer, i: Number, of: ir.Type | None = None) -> ir.Value:
    """The address of element ``i``, as a pointer to an element or to an ``of``."""
    builder, element = i.builder, llvm_type(_stored_as(buffer.dtype))
    start = builder.bitcast(buffer.value, element.as_pointer())
    pointer = builder.gep(start, [i.cast(np.int64).value], inbounds=True)
    return builder.bitcast(pointer, (of or element).as_pointer())


def address_in(space: int, buffer: Pointer, i: Number) -> Number:
    """The address of element ``i``, as the number that a PTX instruction on that space takes."""
    dtype = np.dtype(np.uint32 if space == SHARED_SPACE else np.uint64)
    byte = BYTES.pointee
    pointer = i.builder.addrspacecast(address(buffer, i, byte), byte.as_pointer(space))
    return i.like(i.builder.ptrtoint(pointer, llvm_type(dtype)), dtype)


def _is_packed(buffer: Pointer) -> bool:
    """Whether 16-bit elements are reached through their words, so that two share a register."""
    return buffer.alignment > buffer.dtype.itemsize


def load(buffer: Pointer, i: Number) -> Number:
    if _is_packed(buffer):
        word = load(pairs(buffer), i >> 1)
        return _decode(buffer.dtype, (word >> _shift(i)).cast(np.uint16))
    stored = i.builder.load(address(buffer, i), align=buffer.alignment)
    return _decode(buffer.dtype, i.like(stored, _stored_as(buffer.dtype)))


def pairs(buffer: Pointer) -> Pointer:
    """A buffer of 16-bit elements, two to a word."""
    return Pointer(buffer.value, np.dtype(np.uint32), 4)


def _shift(i: Number) -> Number:
    """Where element ``i`` starts in its word."""
    return (i.cast(np.uint32) & 1) << 4


def store(buffer: Pointer, i: Number, x: Number) -> None:
    if _is_packed(buffer):
        old, new = load(pairs(buffer), i >> 1), _encode(buffer.dtype, x).cast(np.uint32)
        store(pairs(buffer), i >> 1, old & old.constant(0xFFFF0000) >> _shift(i) | new << _shift(i))
        return
    i.builder.store(_encode(buffer.dtype, x).value, address(buffer, i), align=buffer.alignment)


def _element_type(buffer: types.Type, i: types.Type) -> Any:
    return number_type(compute_type(buffer.dtype)) if isinstance(buffer, PointerType) else None


declare(operator.getitem, _element_type)
declare(
    operator.setitem, lambda buffer, i, x: types.none if isinstance(buffer, PointerType) else None
)
implement(operator.getitem, load, PointerType, types.Any)
implement(operator.setitem, store, PointerType, types.Any, types.Any)


@function(lambda x, source, target: number_type(compute_type(named_dtype(target))))
def reinterpret(x: Number, source: DType, target: DType) -> Number:
    """``x.astype(source).view(target)``."""
    return _decode(target, _encode(source, x).view(_stored_as(target)))


@function(lambda buffer: PointerType(_stored_as(buffer.dtype), buffer.alignment))
def raw(buffer: Pointer) -> Pointer:
    """A buffer of 16-bit floats as their bits, which can be copied with no conversion."""
    return Pointer(buffer.value, _stored_as(buffer.dtype), buffer.alignment)


def _raw_if_alike(one: Pointer, other: Pointer) -> tuple[Pointer, Pointer]:
    return (raw(one), raw(other)) if one.dtype == other.dtype in HALVES else (one, other)


class _Words:
    """A vector as the GPU moves it: in words of 32 bits, each of which may hold several lanes."""

    def __init__(self, dtype: DType, lanes: int) -> None:
        self.bytes = lanes * dtype.itemsize
        word_bytes = max(dtype.itemsize, min(self.bytes, 4))
        self.dtype = dtype if dtype.itemsize >= 4 else np.dtype(f"uint{8 * word_bytes}")
        self.lanes_per_word = word_bytes // dtype.itemsize
        self.type = ir.VectorType(llvm_type(self.dtype), self.bytes // word_bytes)
        self._element = dtype

    def load(self, buffer: Pointer, i: Number) -> list[Number]:
        vector = i.builder.load(address(buffer, i, self.type), align=self.bytes)
        words = (i.builder.extract_element(vector, INT32(n)) for n in range(self.type.count))
        return [i.like(word, self.dtype) for word in words]

    def unpack(self, lanes: Pointer, words: list[Number]) -> None:
        stored = _stored_as(self._element)
        for lane, (word, place) in enumerate(product(words, range(self.lanes_per_word))):
            part = word >> (8 * stored.itemsize * place) if place else word
            store(lanes, word.constant(lane, np.int32), _decode(self._element, part.cast(stored)))


def _one_by_one(lanes: Pointer, buffer: Pointer, i: Number, count: Number) -> None:
    for lane in range(literal(count)):
        store(lanes, i.constant(lane), load(buffer, i + lane))


@statement
def load_vector(lanes: Pointer, buffer: Pointer, i: Number, count: Number) -> None:
    """``lanes[:count] = buffer[i : i + count]``, in one access on the GPU."""
    lanes, buffer = _raw_if_alike(lanes, buffer)
    if not target().is_gpu:
        _one_by_one(lanes, buffer, i, count)
        return
    words = _Words(buffer.dtype, literal(count))
    words.unpack(lanes, words.load(buffer, i))


@statement
def load_shifted(lanes: Pointer, buffer: Pointer, i: Number, count: Number) -> None:
    """The same from any address. The GPU loads the aligned vectors with the first and last lanes.

    Each of those has a byte of the array, so it lies in memory that can be read.
    """
    lanes, buffer = _raw_if_alike(lanes, buffer)
    if not target().is_gpu:
        _one_by_one(lanes, buffer, i, count)
        return
    words, start = _Words(buffer.dtype, literal(count)), address(buffer, i, BYTES.pointee)
    past = i.like(i.builder.ptrtoint(start, INT32), np.uint32) & (VECTOR_BYTES - 1)
    memory, first = Pointer(start, np.dtype(np.uint8), 1), -past.view(np.int32)
    found = words.load(memory, first) + words.load(memory, (past + 15 & 16).view(np.int32) + first)
    for step in (2, 1):
        moves = (past & 4 * step) != 0
        found = [select(moves, b, a) for a, b in zip(found, found[step:], strict=False)]
    shifted = (instruction("shf.r.wrap.b32", np.uint32, *x, past << 3) for x in pairwise(found))
    words.unpack(lanes, list(shifted))


@statement
def store_vector(buffer: Pointer, i: Number, lanes: Pointer, count: Number) -> None:
    """``buffer[i : i + count] = lanes[:count]``, in one access on the GPU."""
    lanes, buffer = _raw_if_alike(lanes, buffer)
    values = [load(lanes, i.constant(lane)) for lane in range(literal(count))]
    if not target().is_gpu:
        for lane, x in enumerate(values):
            store(buffer, i + lane, x)
        return
    words = _Words(buffer.dtype, literal(count))
    vector = words.type(ir.Undefined)
    for n in range(words.type.count):
        parts = values[n * words.lanes_per_word : (n + 1) * words.lanes_per_word]
        word = _pack(buffer.dtype, parts, words.dtype)
        vector = i.builder.insert_element(vector, word.value, INT32(n))
    i.builder.store(vector, address(buffer, i, words.type), align=words.bytes)


def _pack(dtype: DType, parts: list[Number], word_dtype: DType) -> Number:
    if dtype in HALVES and parts[0].dtype == np.float32:
        return narrow_pair(dtype, *parts)
    word = _encode(dtype, parts[0])
    for place, x in enumerate(parts[1:], 1):
        word = word.bits.cast(word_dtype) | (
            _encode(dtype, x).bits.cast(word_dtype) << x.width * place
        )
    return word


def _pointer_to(element: types.Function, *rest: types.Type) -> PointerType:
    return PointerType(named_dtype(element))


@function(_pointer_to)
def local_array(dtype: DType, size: Number) -> Pointer:
    """An array of literal size on the stack, or in registers if every index becomes constant."""
    return _on_stack(dtype, size)


@function(lambda element, size: PointerType(named_dtype(element), 4))
def packed_array(dtype: DType, size: Number) -> Pointer:
    """The same for an even number of 16-bit floats, of which a GPU keeps two in each register."""
    return replace(_on_stack(dtype, size), alignment=4)


def _on_stack(dtype: DType, size: Number) -> Pointer:
    array = ir.ArrayType(llvm_type(_stored_as(dtype)), literal(size))
    with size.builder.goto_entry_block():
        slot = size.builder.alloca(array)
    slot.align = VECTOR_BYTES
    start = size.builder.bitcast(slot, BYTES)
    # A kernel may compute on elements that a guard left unloaded, and discard the results. LLVM
    # would be free to assume that this never happens, and so that the guard always holds.
    memset(size.builder, start, INT32(literal(size) * dtype.itemsize), 0)
    return Pointer(start, dtype, dtype.itemsize)


@function(_pointer_to)
def array_in(dtype: DType, arena: Pointer, offset: Number, *copy: Number) -> Pointer:
    """The array ``offset`` bytes into an arena, and then ``stride*thread`` more if those follow."""
    if copy:
        stride, thread = copy
        offset = offset.cast(np.int64) + stride.cast(np.int64) * thread.cast(np.int64)
    return Pointer(address(arena, offset), dtype, dtype.itemsize)


@lower_builtin(builtin("shared_memory", always(PointerType(np.dtype(np.uint8)))))
def _shared_memory(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """The block's shared memory on the GPU, whose size is set by the launch."""
    arena = ir.GlobalVariable(
        builder.module, ir.ArrayType(BYTES.pointee, 0), "shared", SHARED_SPACE
    )
    arena.linkage, arena.align = "external", VECTOR_BYTES
    return builder.addrspacecast(arena, BYTES)
