"""What schedulers and launches need to know about a GPU."""

from dataclasses import dataclass
from functools import cache

from fusersym.backends.cuda.driver import call, cuda_available, device
from fusersym.backends.cuda.extra import driver
from fusersym.backends.language.target import Capability


@dataclass(frozen=True)
class GpuProperties:
    capability: Capability
    multiprocessors: int
    l2_bytes: int
    max_shared_bytes: int


H100 = GpuProperties((9, 0), multiprocessors=132, l2_bytes=50 << 20, max_shared_bytes=227 << 10)


@cache
def gpu_properties(ordinal: int = 0) -> GpuProperties:
    """Those of a device, or of an H100 where there is none."""
    if not cuda_available():
        return H100

    def attribute(name: str) -> int:
        key = getattr(driver().CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
        return call("cuDeviceGetAttribute", key, device(ordinal))

    return GpuProperties(
        (attribute("COMPUTE_CAPABILITY_MAJOR"), attribute("COMPUTE_CAPABILITY_MINOR")),
        attribute("MULTIPROCESSOR_COUNT"),
        attribute("L2_CACHE_SIZE"),
        attribute("MAX_SHARED_MEMORY_PER_BLOCK_OPTIN"),
    )
