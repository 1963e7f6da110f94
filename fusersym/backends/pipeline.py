"""A short way through numba's compiler, which takes most of the time of a new fusion.

A kernel has no closures, exceptions, arrays or reference counts, and each of its variables has one
type. So it needs only to be read, typed and lowered.
"""

from collections.abc import Mapping
from typing import Any

_NEEDED = {
    "translate_bytecode",
    "cuda_translate_bytecode",
    "fixup_args",
    "ir_processing",
    "nopython_type_inference",
    "create_library",
    "native_lowering",
    "cuda_native_lowering",
    "nopython_backend",
    "cuda_backend",
}


def shortened(compiler: Any, replacements: Mapping[Any, Any] = {}) -> Any:
    """One of numba's compiler classes, with only the needed passes, some of them replaced."""

    class Shortened(compiler):
        def define_pipelines(self) -> list[Any]:
            [manager] = super().define_pipelines()
            manager.passes = [
                (replacements.get(step, step), purpose)
                for step, purpose in manager.passes
                if step.name() in _NEEDED
            ]
            return [manager]

    return Shortened


def configured(flags: Any) -> Any:
    """Sets numba's flags for a bare function, in which no arithmetic raises an exception."""
    flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
    flags.error_model = "numpy"
    return flags
