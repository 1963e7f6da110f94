"""Hand-built programs, and a way to run them on NumPy arrays on either device."""

from contextlib import ExitStack

import numpy as np
import sympy

from fusersym.backends import load
from fusersym.backends.cuda.driver import call, on_device
from fusersym.ir import MemoryType, compute_type
from fusersym.ir.dtypes import bfloat16
from fusersym.kernel_ir import (
    Allocate,
    Apply,
    Buffer,
    For,
    If,
    Let,
    Literal,
    Load,
    Program,
    Store,
    UMod,
    VectorLoad,
    VectorStore,
)
from fusersym.symbolic import CeilDiv, less, symbol

bx, by, bz, tx, ty, tz = map(symbol, ["bx", "by", "bz", "tx", "ty", "tz"])
M, N, i, j, k = map(symbol, "MNijk")
f32 = np.dtype(np.float32)


def buffer(name, dtype, size, memory=MemoryType.Global, alignment=None):
    dtype = np.dtype(dtype)
    return Buffer(name, dtype, memory, sympy.sympify(size), alignment or dtype.itemsize)


def local(name, dtype, size=1):
    return buffer(name, dtype, size, MemoryType.Local)


def shared(name, dtype, size):
    return buffer(name, dtype, size, MemoryType.Shared)


def read(source, index=0):
    return Load(source, sympy.sympify(index), compute_type(source.dtype))


def write(target, index, value):
    return Store(target, sympy.sympify(index), value)


def apply(function, *operands):
    """A function whose result is like its first operand. Python numbers take that type too."""
    dtype = operands[0].dtype
    values = [Literal(dtype.type(x)) if isinstance(x, int | float) else x for x in operands]
    return Apply(function, tuple(values), dtype)


def loop(variable, extent, *body, unroll=False):
    return For(variable, sympy.sympify(extent), body, unroll)


def program(
    buffers, *body, grid=(), block=(), sizes=(), derived=(), arguments=(), bits=32, workspaces=()
):
    grid, block = (tuple(map(sympy.sympify, (*dims, 1, 1, 1)[:3])) for dims in (grid, block))
    parameters = tuple(buffers), tuple(arguments), tuple(sizes), tuple(derived)
    return Program(*parameters, grid, block, body, bits, workspaces=tuple(workspaces))


def for_each(buffers, *body, **options):
    """Runs ``body`` for each ``i < N``, a thread apiece."""
    guarded = Let(i, 64 * bx + tx), If(less(i, N), body)
    options = {"sizes": [N], **options}
    return program(buffers, *guarded, grid=[CeilDiv(N, 64)], block=[64], **options)


def relu(x):
    return apply("maximum", x, 0)


def gelu(x):
    cubic = apply("add", x, apply("multiply", apply("power", x, 3), 0.044715))
    gate = apply("add", apply("tanh", apply("multiply", cubic, 0.7978845608)), 1)
    return apply("multiply", apply("multiply", x, 0.5), gate)


def bias_activation(activation, threads=128, vectors=2):
    """``activation(x + b)`` on bfloat16, in 16-byte vectors. ``N`` is a multiple of 8."""
    x, y = (buffer(name, bfloat16, M * N, alignment=16) for name in "xy")
    b = buffer("b", bfloat16, N, alignment=16)
    xs, bs, ys = (local(f"{name}_lanes", f32, 8) for name in "xby")
    total, sum_ = symbol("total"), local("sum", f32)
    lane = (
        Allocate(sum_),
        write(sum_, 0, apply("add", read(xs, k), read(bs, k))),
        write(ys, k, activation(read(sum_))),
    )
    vector = (
        *map(Allocate, (xs, bs, ys)),
        VectorLoad(xs, x, i),
        VectorLoad(bs, b, UMod(i, N)),
        loop(k, 8, *lane, unroll=True),
        VectorStore(y, i, ys),
    )
    start = Let(i, 8 * (threads * (vectors * bx + j) + tx))
    whole = less(start.value.subs(j, vectors - 1), total)
    fast = loop(j, vectors, start, *vector, unroll=True)
    guarded = loop(j, vectors, start, If(less(i, total), vector))
    return program(
        [x, b, y],
        If(whole, (fast,), (guarded,) if vectors > 1 else ()),
        grid=[CeilDiv(M * N, 8 * threads * vectors)],
        block=[threads],
        sizes=[M, N],
        derived=[Let(total, M * N)],
    )


def run(kernel, mode, arrays, sizes=None, arguments=()):
    """Runs on contiguous arrays, in place. ``mode`` is "cpu", "checked" or "cuda"."""
    device = "cuda" if mode == "cuda" else "cpu"
    launch = load(kernel, device, checked=mode == "checked").bind(sizes or {})
    if device == "cpu":
        launch([array.ctypes.data for array in arrays], arguments)
        return
    with on_device(0), ExitStack() as cleanup:

        def allocate(length):
            address = int(call("cuMemAlloc", length + 16))
            cleanup.callback(call, "cuMemFree", address)
            return address

        # Each copy is exactly as well aligned as its original.
        copies = [allocate(array.nbytes) + array.ctypes.data % 16 for array in arrays]
        for array, copy in zip(arrays, copies, strict=True):
            call("cuMemcpyHtoD", copy, array.ctypes.data, array.nbytes)
        scratch = allocate(launch.scratch_bytes)
        call("cuMemsetD8", scratch, 0xFF, launch.scratch_bytes + 1)
        launch(copies, arguments, scratch=scratch)
        for array, copy in zip(arrays, copies, strict=True):
            call("cuMemcpyDtoH", array.ctypes.data, copy, array.nbytes)
