"""From source to machine code for this CPU."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from numba.core import compiler, types
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target

from fusersym.backends.language.definition import read
from fusersym.backends.language.target import Target, compiling_for
from fusersym.backends.pipeline import configured, shortened

_COMPILER = shortened(compiler.Compiler)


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
    flags = configured(compiler.Flags())
    flags.noalias = True
    flags.dbg_optnone = not optimize
    contexts = cpu_target.typing_context, cpu_target.target_context
    with compiling_for(Target(definition.index_bits)):
        result = compiler.compile_extra(
            *contexts,
            definition.function,
            definition.parameter_types,
            types.none,
            flags,
            locals={},
            pipeline_class=_COMPILER,
        )
    result.library.finalize()
    address = result.library.get_pointer_to_function(result.fndesc.llvm_func_name)
    return Compiled(result.library, address)
