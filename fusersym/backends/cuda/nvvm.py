"""The steps of ``cuda.compile``, which itself has no way to ask for unrolling or to forbid FMA.

This module loads numba.cuda, so it is imported only when a kernel is compiled for the GPU.
"""

from collections import Counter
from typing import Any

from numba.core import types
from numba.cuda import compiler, lowering, utils
from numba.cuda.core import ir
from numba.cuda.core.analysis import compute_use_defs, must_use_alloca
from numba.cuda.core.compiler_machinery import register_pass
from numba.cuda.cudadrv.nvvm import compile_ir, set_launch_bounds
from numba.cuda.descriptor import cuda_target

from fusersym.backends.cuda.toolchain import architecture
from fusersym.backends.language.context import compiling_for
from fusersym.backends.language.definition import Definition
from fusersym.backends.language.loops import request_unrolling
from fusersym.backends.pipeline import configured, shortened
from fusersym.target import Target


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


def build_ptx(definition: Definition, name: str, target: Target) -> bytes:
    """The PTX of one kernel called ``name``."""
    flags = configured(compiler.CUDAFlags())
    flags.compute_capability = target.capability
    with compiling_for(target, definition.index_bits), utils.numba_target_override():
        result = compiler.compile_extra(
            cuda_target.typing_context,
            cuda_target.target_context,
            definition.function,
            definition.parameter_types,
            types.none,
            flags,
            locals={},
            pipeline_class=_COMPILER,
            call_conv=compiler.CUDACallConv(cuda_target.target_context),
            abi_info={},
        )
    result.library.finalize()

    function = result.library.get_function(result.fndesc.llvm_func_name)
    function.name = name  # numba's own name spells out every type, and differs between runs
    del function.module.globals[result.fndesc.env_name]
    compiler.kernel_fixup(function, debug=False)
    set_launch_bounds(function, definition.max_threads)
    request_unrolling(function)
    for parameter in function.args:
        if parameter.type.is_pointer:
            # NVVM may then move loads above stores, and read inputs through the read-only cache.
            parameter.add_attribute("noalias")
    # The library's own get_asm_str would let NUMBA_FORCE_CUDA_CC choose the architecture.
    arch = f"compute_{architecture(target.capability)}"
    return compile_ir(result.library.llvm_strs, arch=arch, opt=3, fma=0).strip(b"\0").strip()
