"""From source to machine code for this CPU."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from numba.core import compiler, types
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target

from fusersym.backends.language.definition import read
from fusersym.backends.language.target import Target, compiling_for


@dataclass(frozen=True)
class Compiled:
    """The function at ``address`` takes places for a result and an exception, then parameters."""

    library: Any
    address: int


@global_compiler_lock
@lru_cache(maxsize=512)
def compile_for_cpu(source: str, optimize: bool) -> Compiled:
    """Compiles the bare function, with no wrapper for Python to call."""
    definition = read(source)
    flags = compiler.Flags()
    flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
    flags.error_model = "numpy"
    flags.noalias = True
    flags.dbg_optnone = not optimize
    # Each variable has one type and there are no arrays, so these passes would only cost time.
    flags.enable_ssa, flags.no_rewrites = False, True
    contexts = cpu_target.typing_context, cpu_target.target_context
    with compiling_for(Target(definition.index_bits)):
        result = compiler.compile_extra(
            *contexts, definition.function, definition.parameter_types, types.none, flags, {}
        )
    result.library.finalize()
    address = result.library.get_pointer_to_function(result.fndesc.llvm_func_name)
    return Compiled(result.library, address)
