"""NVVM, which makes PTX, and nvJitLink, which makes machine code of it. Neither needs a GPU."""

import os
import re
from functools import cache
from importlib import import_module
from importlib.metadata import version

from numba import config

from fusersym.backends.cache import cached
from fusersym.backends.cuda.driver import CUDA_12, CUDA_13, require_extra
from fusersym.errors import LaunchError
from fusersym.target import Capability

#: A major and a minor version of CUDA.
Release = tuple[int, int]

#: Kernels use the memory model that came with Volta.
_OLDEST = (7, 0)
_EMPTY_MODULE = b"""
target triple = "nvptx64-nvidia-cuda"
target datalayout = "e-i64:64-i128:128-v16:16-v32:32-n16:32:64"
!nvvmir.version = !{!0}
!0 = !{i32 2, i32 0}
"""


@cache
def identity() -> tuple[object, ...]:
    """What tells one set of CUDA compilers from another. It does not import numba.cuda."""
    require_extra()
    return version("numba-cuda"), _size_and_date("nvvm"), _size_and_date("nvJitLink")


def _size_and_date(library: str) -> tuple[int, int]:
    """Of a library's file, as NVVM reports the same version in every release."""
    finder = import_module("cuda.pathfinder")
    try:
        status = os.stat(finder.load_nvidia_dynamic_lib(library).abs_path)
    except finder.DynamicLibNotFoundError:
        raise LaunchError(f"CUDA's library {library} is missing: {CUDA_13}") from None
    return status.st_size, status.st_mtime_ns


def require_compilers(capability: Capability) -> Release:
    """The release of the compilers, once they have built an empty module for such a GPU."""
    if config.ENABLE_CUDASIM:
        raise LaunchError(
            "NUMBA_ENABLE_CUDASIM is set, and numba's simulator cannot compile kernels. Unset it. "
            "To try a kernel with no GPU, run it on the CPU with checked=True."
        )
    if capability < _OLDEST:
        raise LaunchError(
            f"The GPU has compute capability {dotted(capability)}, and kernels need "
            f'{dotted(_OLDEST)} or later. Use a newer GPU, or device="cpu".'
        )
    return _release(cached(("empty", capability, identity()), lambda: _rehearse(capability)))


def _rehearse(capability: Capability) -> bytes:
    try:
        ptx = _empty_ptx(f"-arch=compute_{architecture(capability)}")
    except import_module("cuda.bindings.nvvm").nvvmError:
        old, release = capability < (7, 5), _release(_empty_ptx())
        raise LaunchError(
            f"The GPU has compute capability {dotted(capability)}, which is too "
            f"{'old' if old else 'new'} for the compilers of CUDA {dotted(release)}. "
            + (f"In a new environment, {CUDA_12}" if old else "Upgrade cuda-toolkit.")
        ) from None
    try:
        link(ptx, capability)
    except Exception as error:  # cuda.core's own class, or that of the bindings
        found, needed = import_module("cuda.bindings.nvjitlink").version(), _release(ptx)
        if found >= needed:
            raise LaunchError(f"nvJitLink {dotted(found)} failed: {error}") from error
        package = "nvidia-nvjitlink-cu12" if needed[0] == 12 else "nvidia-nvjitlink"
        raise LaunchError(
            f"nvJitLink {dotted(found)} is older than NVVM {dotted(needed)}, and cannot read its "
            "PTX. Torch may have brought the older one. Make them agree: "
            f"pip install '{package}=={dotted(needed)}.*'"
        ) from None
    return ptx


def _empty_ptx(*options: str) -> bytes:
    nvvm = import_module("cuda.bindings.nvvm")
    program = nvvm.create_program()
    try:
        nvvm.add_module_to_program(program, _EMPTY_MODULE, len(_EMPTY_MODULE), "empty")
        nvvm.compile_program(program, len(options), list(options))
        ptx = bytearray(nvvm.get_compiled_result_size(program))
        nvvm.get_compiled_result(program, ptx)
    finally:
        nvvm.destroy_program(program)
    return bytes(ptx).rstrip(b"\0")


def _release(ptx: bytes) -> Release:
    [(major, minor)] = re.findall(rb"release (\d+)\.(\d+)", ptx)
    return int(major), int(minor)


def link(ptx: bytes, capability: Capability) -> bytes:
    """The cubin of some PTX."""
    core = import_module("cuda.core")
    options = core.LinkerOptions(arch=f"sm_{architecture(capability)}")
    return bytes(core.Linker(core.ObjectCode.from_ptx(ptx), options=options).link("cubin").code)


def architecture(capability: Capability) -> str:
    return "".join(map(str, capability))


def dotted(version: tuple[int, int]) -> str:
    return ".".join(map(str, version))
