"""The steps of ``cuda.compile``, which itself has no way to ask for unrolling or to forbid FMA.

This module loads numba.cuda, so it is imported only when a kernel is compiled for the GPU.
"""

from collections import Counter
from typing import Any

from numba.cuda import compiler, lowering, utils
from numba.cuda.core import ir
from numba.cuda.core.analysis import compute_use_defs, must_use_alloca
from numba.cuda.core.compiler_machinery import register_pass
from numba.cuda.cudadrv.nvvm import compile_ir, set_launch_bounds
from numba.cuda.descriptor import cuda_target

from fusersym.backends.numba_internals.compiling import bare_function, shortened
from fusersym.target import Capability


class _Lower(lowering.CUDALower):
    def _find_singly_assigned_variable(self) -> None:
        """Finds what numba-cuda's own search does, which is quadratic in a block's length."""
        blocks = self.func_ir.blocks
        assignments = Counter(
            statement.target.name
            for block in blocks.values()
            for statement in block.find_insts(ir.assign_types)
        )
        in_memory = must_use_alloca(blocks).union(*compute_use_defs(blocks).usemap.values())
        self._singly_assigned_vars = {name for name, n in assignments.items() if n == 1} - in_memory
        self._blk_local_varmap: dict[str, Any] = {}


@register_pass(mutates_CFG=True, analysis_only=False)
class _Lowering(compiler.CUDANativeLowering):
    _name = "fusersym_lowering"
    lowering_class = _Lower


_COMPILER = shortened(compiler.CUDACompiler, {compiler.CUDANativeLowering: _Lowering})


def llvm_kernel(
    function: Any, parameters: Any, name: str, capability: Capability, max_threads: int | None
) -> tuple[Any, Any]:
    """Numba's code library for a kernel called ``name``, and the kernel's LLVM function in it."""
    flags = compiler.CUDAFlags()
    flags.compute_capability = capability
    arguments = compiler.compile_extra, cuda_target, flags, function, parameters
    with utils.numba_target_override():
        calls = compiler.CUDACallConv(cuda_target.target_context)
        result = bare_function(*arguments, pipeline_class=_COMPILER, call_conv=calls, abi_info={})
    kernel = result.library.get_function(result.fndesc.llvm_func_name)
    kernel.name = name  # numba's own name spells out every type, and differs between runs
    del kernel.module.globals[result.fndesc.env_name]
    compiler.kernel_fixup(kernel, debug=False)
    set_launch_bounds(kernel, max_threads)
    return result.library, kernel


def ptx_of(library: Any, arch: str) -> bytes:
    """The library's own ``get_asm_str`` would let NUMBA_FORCE_CUDA_CC choose the architecture."""
    return compile_ir(library.llvm_strs, arch=arch, opt=3, fma=0).strip(b"\0").strip()
