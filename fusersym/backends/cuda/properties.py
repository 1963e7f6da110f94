"""Whether kernels can run on a GPU, and what schedulers and launches need to know about it."""

import os
from functools import cache

from numba import config

from fusersym.backends.cuda.driver import CUDA_12, call, device, driver
from fusersym.backends.cuda.toolchain import require_compilers
from fusersym.errors import LaunchError
from fusersym.target import H100, Target


def cuda_available() -> bool:
    """Whether kernels can run on GPU 0. If not, a call with ``device="cuda"`` says why."""
    try:
        require_gpu(0)
    except LaunchError:
        return False
    return True


@cache
def gpu_target(ordinal: int = 0) -> Target:
    """A GPU, or an H100 if kernels cannot run on it."""
    try:
        return require_gpu(ordinal)
    except LaunchError:
        return H100


@cache
def require_gpu(ordinal: int) -> Target:
    """A GPU that kernels can run on. For any other, the error has the fix."""
    if config.DISABLE_CUDA:
        raise LaunchError('NUMBA_DISABLE_CUDA is set. Unset it, or run with device="cpu".')
    target = _described(ordinal)
    # Machine code, like the bindings, runs on any driver of its own major version or a later one.
    needed = max(require_compilers(target.capability)[0], driver().CUDA_VERSION // 1000)
    major, rest = divmod(call("cuDriverGetVersion"), 1000)
    if major < needed:
        raise LaunchError(
            f"The NVIDIA driver is for CUDA {major}.{rest // 10}, but CUDA {needed} is installed. "
            "Update the driver"
            + (f", or use the cuda12 extra in a new environment: {CUDA_12}" if major == 12 else ".")
        )
    return target


if hasattr(os, "register_at_fork"):  # a child cannot use what its parent started
    os.register_at_fork(after_in_child=device.cache_clear)
    os.register_at_fork(after_in_child=require_gpu.cache_clear)


def _described(ordinal: int) -> Target:
    def attribute(name: str) -> int:
        key = getattr(driver().CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
        return call("cuDeviceGetAttribute", key, device(ordinal))

    return Target(
        (attribute("COMPUTE_CAPABILITY_MAJOR"), attribute("COMPUTE_CAPABILITY_MINOR")),
        attribute("MULTIPROCESSOR_COUNT"),
        attribute("L2_CACHE_SIZE"),
        attribute("MAX_SHARED_MEMORY_PER_BLOCK_OPTIN"),
    )
