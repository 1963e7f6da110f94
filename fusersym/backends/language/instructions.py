"""Asynchronous copies and tensor cores. `fusersym.kernel_ir.nodes` says what each means."""

from typing import Any

import numpy as np
from numba.core import cgutils, types
from numba.core.imputils import lower_builtin

from fusersym.backends.language.builtin import always, builtin, literal
from fusersym.backends.language.context import target
from fusersym.backends.language.conversion import ptx_name
from fusersym.backends.language.memory import (
    GLOBAL_SPACE,
    SHARED_SPACE,
    address,
    address_in,
    load,
    statement,
    store,
)
from fusersym.backends.language.number import Number, effect
from fusersym.backends.language.types import Pointer
from fusersym.errors import LaunchError
from fusersym.target import VECTOR_BYTES


def _require_ampere(what: str) -> None:
    if target().is_gpu and not target().is_ampere_or_later:
        major, minor = target().capability
        raise LaunchError(
            f"{what} needs a GPU of compute capability 8.0 or more, but this one has "
            f"{major}.{minor}. Schedule the fusion without it, or run on the CPU."
        )


@statement
def copy_async(tile: Pointer, i: Number, source: Pointer, j: Number, count: Number) -> None:
    """Starts ``tile[i : i + count] = source[j : j + count]``. The CPU finishes it at once."""
    _require_ampere("An asynchronous copy")
    length = literal(count) * tile.dtype.itemsize
    if not target().is_gpu:
        cgutils.raw_memcpy(
            i.builder, address(tile, i), address(source, j), count.value, tile.dtype.itemsize
        )
        return
    caches = "cg" if length == VECTOR_BYTES else "ca"  # only the widest copy can bypass L1
    places = [address_in(SHARED_SPACE, tile, i), address_in(GLOBAL_SPACE, source, j)]
    effect(i.builder, f"cp.async.{caches}.shared.global [$0], [$1], {length};", places)


@lower_builtin(builtin("wait_for_copies", always(types.none)))
def _wait_for_copies(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    if target().is_gpu:
        effect(builder, "cp.async.wait_all;")
    return context.get_dummy_value()


def _pairs(fragment: Pointer) -> Pointer:
    """A fragment as the instructions take it, with two elements in each register."""
    return Pointer(fragment.value, np.dtype(np.uint32), 4)


def _registers(first: int, count: int) -> str:
    return "{" + ", ".join(f"${first + n}" for n in range(count)) + "}"


def _load_matrices(option: str, fragment: Pointer, tile: Pointer, i: Number, count: Number) -> None:
    n = literal(count)
    text = f"ldmatrix.sync.aligned.m8n8.x{n}{option}.shared.b16 {_registers(0, n)}, [${n}];"
    words = effect(i.builder, text, [address_in(SHARED_SPACE, tile, i)], [np.uint32] * n)
    for m, word in enumerate(words):
        store(_pairs(fragment), i.constant(m), word)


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
        load(_pairs(x), i.constant(n)) for x, count in ((a, 4), (b, 2)) for n in range(count)
    ]
    operands += [load(accumulator, i + n) for n in range(4)]
    kind = ptx_name(a.dtype)
    text = (
        f"mma.sync.aligned.m16n8k16.row.col.f32.{kind}.{kind}.f32 "
        f"{_registers(0, 4)}, {_registers(4, 4)}, {_registers(8, 2)}, {_registers(10, 4)};"
    )
    for n, total in enumerate(effect(i.builder, text, operands, [np.float32] * 4, memory=False)):
        store(accumulator, i + n, total)
