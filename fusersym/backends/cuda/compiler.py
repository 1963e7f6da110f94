"""From source to PTX and to a cubin. Neither needs a GPU."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from numba.core import types
from numba.core.compiler_lock import global_compiler_lock

from fusersym.backends.cuda.extra import numba_cuda
from fusersym.backends.language.definition import read
from fusersym.backends.language.loops import request_unrolling
from fusersym.backends.language.target import Capability, Target, compiling_for

KERNEL_NAME = "fused"


@dataclass(frozen=True, eq=False)
class Compiled:
    library: Any
    capability: Capability

    @global_compiler_lock
    def ptx(self) -> str:
        return self.library.get_asm_str(cc=self.capability)

    @global_compiler_lock
    def cubin(self) -> bytes:
        """Machine code, which a driver can load even if it is too old to read this PTX."""
        return bytes(self.library.get_cubin(cc=self.capability).code)


@global_compiler_lock
@lru_cache(maxsize=512)
def compile_for_gpu(source: str, capability: Capability) -> Compiled:
    """The steps of ``cuda.compile``, which has no way to ask for unrolling or to forbid FMA."""
    numba_cuda()
    from numba.cuda import compiler, utils
    from numba.cuda.cudadrv import nvvm
    from numba.cuda.descriptor import cuda_target

    definition = read(source)
    flags = compiler.CUDAFlags()
    flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
    flags.error_model = "numpy"
    flags.compute_capability = capability
    flags.nvvm_options = {"opt": 3, "fma": 0}
    # Each variable has one type and there are no arrays, so these passes would only cost time.
    flags.enable_ssa, flags.no_rewrites = False, True
    with compiling_for(Target(definition.index_bits, capability)), utils.numba_target_override():
        result = compiler.compile_extra(
            cuda_target.typing_context,
            cuda_target.target_context,
            definition.function,
            definition.parameter_types,
            types.none,
            flags,
            locals={},
            call_conv=compiler.CUDACallConv(cuda_target.target_context),
            abi_info={},
        )
    result.library.finalize()

    function = result.library.get_function(result.fndesc.llvm_func_name)
    function.name = KERNEL_NAME  # numba's own name spells out every type, and differs between runs
    del function.module.globals[result.fndesc.env_name]
    compiler.kernel_fixup(function, debug=False)
    nvvm.set_launch_bounds(function, definition.max_threads)
    request_unrolling(function)
    for parameter in function.args:
        if parameter.type.is_pointer:
            # NVVM may then move loads above stores, and read inputs through the read-only cache.
            parameter.add_attribute("noalias")
    return Compiled(result.library, capability)
