"""Kernel IR to numba source for the GPU or the CPU; compiling and launching."""

from fusersym.backends.api import load, ptx, source
from fusersym.backends.cache import cache_directory
from fusersym.backends.cpu.checked import CheckError
from fusersym.backends.cuda.properties import cuda_available, gpu_target, require_gpu
from fusersym.backends.executable import Executable, Launch

__all__ = [
    "CheckError",
    "Executable",
    "Launch",
    "cache_directory",
    "cuda_available",
    "gpu_target",
    "load",
    "ptx",
    "require_gpu",
    "source",
]
