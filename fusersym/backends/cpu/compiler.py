"""From source to machine code for this CPU."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from llvmlite import binding as llvm

from fusersym.backends.cache import cached
from fusersym.backends.exclusion import compiler_task
from fusersym.backends.language.context import compiling_for
from fusersym.backends.language.definition import read
from fusersym.backends.numba_internals.compiling import cpu_library, object_file, processor
from fusersym.target import CPU


@dataclass(frozen=True)
class Compiled:
    """The function at ``address`` takes places for a result and an exception, then parameters.

    It stays there for as long as ``engine`` lives.
    """

    engine: llvm.ExecutionEngine
    address: int


@compiler_task
@lru_cache(maxsize=512)
def compile_for_cpu(source: str, optimize: bool) -> Compiled:
    """The bare function, with no wrapper for Python to call."""
    entry = cached((source, optimize, processor()), lambda: _object(source, optimize))
    name, code = entry.split(b"\0", 1)

    # An engine apiece, since kernels from different processes may have the same name.
    machine = llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(jit=True)
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine)
    engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    return Compiled(engine, engine.get_function_address(name.decode()))


def _object(source: str, optimize: bool) -> bytes:
    """The function's name, a zero byte, and an object file."""
    library, name = build_library(source, optimize)
    return name.encode() + b"\0" + object_file(library)


@compiler_task
def build_library(source: str, optimize: bool) -> tuple[Any, str]:
    """Numba's code library for a kernel, and the kernel's name in it."""
    definition = read(source)
    with compiling_for(CPU, definition.index_bits):
        return cpu_library(definition.function, definition.parameter_types, optimize)
