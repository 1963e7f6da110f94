"""A short way through numba's compiler, which takes most of the time of a new fusion.

A kernel has no closures, exceptions, arrays or reference counts, and each of its variables has one
type. So it needs only to be read, typed and lowered.
"""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib import import_module
from typing import Any

import numpy as np
from numba import types
from numba.core import compiler, config
from numba.core.compiler_lock import global_compiler_lock
from numba.core.errors import TypingError
from numba.core.registry import cpu_target
from numba.core.types.functions import BaseFunction

#: A reentrant lock and a decorator. ``is_locked()`` says whether the calling thread holds it.
compiler_lock = global_compiler_lock

#: Numba's settings of threads and caches, and of the parts of numba.cuda that kernels do not use.
_NOT_CODE = re.compile("THREAD|CACHE|CUDA")
_PLAIN = types.Number, types.Boolean, types.Omitted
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


def shortened(pipeline: Any, replacements: Mapping[Any, Any] = {}) -> Any:
    """One of numba's compiler classes, with only the needed passes, some of them replaced."""

    class Shortened(pipeline):
        def define_pipelines(self) -> list[Any]:
            [manager] = super().define_pipelines()
            manager.passes = [
                (replacements.get(step, step), purpose)
                for step, purpose in manager.passes
                if step.name() in _NEEDED
            ]
            return [manager]

    return Shortened


_SIGNATURES: dict[tuple[Any, ...], Any] = {}


@contextmanager
def _remembering_operators() -> Iterator[None]:
    """Numba searches all of an operator's overloads at each use, which is half of its time.

    Here each answer for numbers is kept. No other thread compiles meanwhile, as it needs the lock.
    """
    owner: Any = BaseFunction
    search = owner.get_call_type

    def remembered(function: Any, context: Any, args: Any, keywords: Any) -> Any:
        is_operator = getattr(function.typing_key, "__module__", "") in ("_operator", "builtins")
        if keywords or not (is_operator and all(isinstance(x, _PLAIN) for x in args)):
            return search(function, context, args, keywords)
        if (key := (function, context, *args)) not in _SIGNATURES:
            try:
                _SIGNATURES[key] = search(function, context, args, keywords)
            except TypingError:
                _SIGNATURES[key] = None
        if (signature := _SIGNATURES[key]) is None:
            raise TypingError(f"{function.typing_key} does not take {args}.")
        return signature

    owner.get_call_type = remembered
    try:
        yield
    finally:
        owner.get_call_type = search


def bare_function(
    compile_extra: Any, device: Any, flags: Any, function: Any, parameters: Any, **options: Any
) -> Any:
    """Compiles a function with no wrapper for Python, in which no arithmetic raises."""
    flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
    flags.error_model = "numpy"
    contexts = device.typing_context, device.target_context
    with _remembering_operators():
        result = compile_extra(*contexts, function, parameters, types.none, flags, {}, **options)
    result.library.finalize()
    return result


_CPU_COMPILER = shortened(compiler.Compiler)


def cpu_library(
    function: Callable[..., None], parameters: Sequence[Any], optimize: bool
) -> tuple[Any, str]:
    """Numba's code library for a kernel, and the kernel's name in it."""
    flags = compiler.Flags()
    flags.noalias, flags.dbg_optnone = True, not optimize
    arguments = compiler.compile_extra, cpu_target, flags, function, parameters
    result = bare_function(*arguments, pipeline_class=_CPU_COMPILER)
    return result.library, result.fndesc.llvm_func_name


def object_file(library: Any) -> bytes:
    return library._get_compiled_object()


def processor() -> tuple[str, ...]:
    """The triple, the name and the features of the CPU that numba compiles for."""
    return cpu_target.target_context.codegen().magic_tuple()


def settings() -> list[tuple[str, Any]]:
    """All of numba's settings that could change code. It reads them anew whenever it compiles."""
    config.reload_config()
    named = vars(config).copy().items()
    return sorted((name, x) for name, x in named if name.isupper() and not _NOT_CODE.search(name))


def import_cuda() -> Any:
    # numba-cuda 0.30 mentions np.row_stack as it is imported, and NumPy 2.5 no longer has it.
    lent = {"row_stack": lambda arrays: np.vstack(arrays)} if not hasattr(np, "row_stack") else {}
    vars(np).update(lent)
    try:
        import_module("numba.cuda.np.arrayobj")
    finally:
        for name in lent:
            delattr(np, name)
    return import_module("numba.cuda")
