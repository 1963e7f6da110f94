"""What the generated code looks like. None of this needs a GPU."""

import re
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from fusersym.backends import ptx, source
from fusersym.backends.cpu.compiler import build_library
from fusersym.backends.cuda.compiler import cubin
from fusersym.ir.dtypes import bfloat16
from fusersym.kernel_ir import Allocate, If, UDiv, UMod
from fusersym.symbolic import less
from fusersym.target import H100
from tests.backends.programs import (
    M,
    N,
    apply,
    bias_activation,
    buffer,
    bx,
    f32,
    for_each,
    gelu,
    i,
    j,
    k,
    local,
    loop,
    program,
    read,
    relu,
    write,
)

x, y = buffer("x", f32, N), buffer("y", f32, N)


def test_source_reads_as_the_formulas_do():
    b = buffer("β", f32, M)
    value = relu(apply("add", read(x, i), read(b, UMod(i, M))))
    text = source(for_each([x, b, y], write(y, i, value), sizes=[M, N]), "cuda")
    assert text[text.index("# grid") :] == (
        "# grid  = (ceildiv(N, 64), 1, 1)\n"
        "# block = (64, 1, 1)\n"
        "@kernel(index_bits=32, max_threads=64)\n"
        "def fused(\n"
        "    x: Array[float32],\n"
        "    beta: Array[float32],\n"
        "    y: Array[float32],\n"
        "    N: Index,\n"
        "    M: Divisor,\n"
        "):\n"
        "    bx = index(cuda.blockIdx.x)\n"
        "    tx = index(cuda.threadIdx.x)\n"
        "    i = 64*bx + tx\n"
        "    if i < N:\n"
        "        y[i] = maximum(x[i] + beta[i % M], float32(0.0))\n"
    )


def test_a_bfloat16_gelu_is_lean():
    code = ptx(bias_activation(gelu))
    assert "ld.global.nc.v4" in code
    assert "st.global.v4" in code
    assert "cvt.rn.bf16x2.f32" in code
    assert not re.findall(
        r"\.local|\.f64|\b(?:div|rem|call)\b|tanh\.approx|(?:mul|mad)\.lo\.[su]64", code
    )


def test_a_multiplication_is_not_fused_with_an_addition():
    a = read(x, i)
    code = ptx(for_each([x, y], write(y, i, apply("add", apply("multiply", a, a), a))))
    # Without .rn, the assembler would be free to fuse them.
    assert re.findall(r"(?:mul|add|fma)\S*f32", code) == ["mul.rn.f32", "add.rn.f32"]


@pytest.mark.parametrize("bits", [32, 64])
def test_a_quotient_and_its_remainder_share_one_multiplication(bits):
    copy = write(y, UDiv(i, M), read(x, UMod(i, M)))
    code = ptx(for_each([x, y], copy, sizes=[M, N], bits=bits))
    assert re.findall(r"\b(?:mul\.hi|mad\.hi|div|rem)\S*", code) == [f"mul.hi.u{bits}"]


def test_small_powers_are_multiplications_and_roots():
    powers = [
        write(y, i + n, apply("power", read(x, i), e)) for n, e in enumerate((2, 3, 0.5, -1, -2))
    ]
    assert not re.findall(r"lg2|ex2|fma", ptx(for_each([x, y], *powers)))


def test_unrolled_loops_keep_arrays_in_registers_however_long_their_bodies():
    t, value = local("t", f32, 64), read(x, i + 8 * j + k)
    for _ in range(4):
        value = gelu(value)
    guarded = If(less(i + 8 * j + k, N), (write(t, 8 * j + k, value),))
    fill = loop(j, 8, loop(k, 8, guarded, unroll=True), unroll=True)
    drain = loop(k, 64, write(y, i + k, read(t, 63 - k)), unroll=True)
    assert ".local" not in ptx(for_each([x, y], Allocate(t), fill, drain))


@pytest.mark.parametrize("capability", [(7, 5), (9, 0)])
def test_kernels_link_to_machine_code(capability):
    code = cubin(source(bias_activation(relu), "cuda"), replace(H100, capability=capability))
    assert code.startswith(b"\x7fELF")


@pytest.mark.parametrize("dtype", [np.float32, np.float16, bfloat16])
def test_the_cpu_vectorises_a_contiguous_inner_loop(dtype):
    x, y = buffer("x", dtype, M * N), buffer("y", dtype, M * N)
    value = relu(gelu(read(x, bx * N + i)))
    for function in ("exp", "log", "sin", "cos"):
        value = apply(function, value)
    kernel = program([x, y], loop(i, N, write(y, bx * N + i, value)), grid=[M], sizes=[M, N])
    code = build_library(source(kernel, "cpu"), True)[0].get_llvm_str()
    assert re.search(r"fdiv <\d+ x float>", code)
    assert not re.findall(r"@(?:exp|log|sin|cos)f", code)


def python(script):
    return subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    ).stdout


def test_importing_loads_nothing_optional():
    loaded = python("import sys, fusersym.backends; print(*sys.modules)").split()
    assert not {"numba.cuda", "numba_cuda", "cuda.bindings", "torch", "z3"} & set(loaded)


def test_without_the_cuda_extra_the_error_has_the_install_command():
    script = """
import sys
sys.modules["numba_cuda"] = None
from fusersym import backends, errors
from tests.backends.programs import program
print(backends.cuda_available(), backends.gpu_target().multiprocessors)
for attempt in (backends.ptx, lambda kernel: backends.load(kernel, "cuda")):
    try:
        attempt(program([]))
    except errors.FusersymError as error:
        print(error)
"""
    first, *messages = python(script).splitlines()
    assert first == "False 132"
    assert ["pip install 'numba-cuda" in message for message in messages] == [True, True]


def test_ptx_needs_no_row_stack_and_leaves_none():
    script = """
import numpy as np
vars(np).pop("row_stack", None)
from fusersym import backends
from tests.backends.programs import program
print(".entry fused" in backends.ptx(program([])), hasattr(np, "row_stack"))
"""
    assert python(script).split() == ["True", "False"]
