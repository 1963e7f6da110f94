"""Whether kernels can run on a GPU, and what schedulers and launches need to know about it."""

import os
from dataclasses import dataclass
from functools import cache

from numba.core import config

from fusersym.backends.cuda.driver import call, device
from fusersym.backends.cuda.extra import CUDA_12, driver
from fusersym.backends.cuda.toolchain import require_compilers
from fusersym.backends.language.target import Capability
from fusersym.errors import LaunchError


@dataclass(frozen=True)
class GpuProperties:
    capability: Capability
    multiprocessors: int
    l2_bytes: int
    max_shared_bytes: int


H100 = GpuProperties((9, 0), multiprocessors=132, l2_bytes=50 << 20, max_shared_bytes=227 << 10)


def cuda_available() -> bool:
    """Whether kernels can run on GPU 0. If not, a call with ``device="cuda"`` says why."""
    try:
        require_gpu(0)
    except LaunchError:
        return False
    return True


@cache
def gpu_properties(ordinal: int = 0) -> GpuProperties:
    """Those of a GPU, or of an H100 if kernels cannot run on it."""
    try:
        return require_gpu(ordinal)
    except LaunchError:
        return H100


@cache
def require_gpu(ordinal: int) -> GpuProperties:
    """The properties of a GPU that kernels can run on. For any other, the error has the fix."""
    if config.DISABLE_CUDA:
        raise LaunchError('NUMBA_DISABLE_CUDA is set. Unset it, or run with device="cpu".')
    properties = _properties(ordinal)
    # Machine code, like the bindings, runs on any driver of its own major version or a later one.
    needed = max(require_compilers(properties.capability)[0], driver().CUDA_VERSION // 1000)
    major, rest = divmod(call("cuDriverGetVersion"), 1000)
    if major < needed:
        raise LaunchError(
            f"The NVIDIA driver is for CUDA {major}.{rest // 10}, but CUDA {needed} is installed. "
            "Update the driver"
            + (f", or use the cuda12 extra in a new environment: {CUDA_12}" if major == 12 else ".")
        )
    return properties


if hasattr(os, "register_at_fork"):  # a child cannot use what its parent started
    os.register_at_fork(after_in_child=device.cache_clear)
    os.register_at_fork(after_in_child=require_gpu.cache_clear)


def _properties(ordinal: int) -> GpuProperties:
    def attribute(name: str) -> int:
        key = getattr(driver().CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
        return call("cuDeviceGetAttribute", key, device(ordinal))

    return GpuProperties(
        (attribute("COMPUTE_CAPABILITY_MAJOR"), attribute("COMPUTE_CAPABILITY_MINOR")),
        attribute("MULTIPROCESSOR_COUNT"),
        attribute("L2_CACHE_SIZE"),
        attribute("MAX_SHARED_MEMORY_PER_BLOCK_OPTIN"),
    )
