"""Arrays that are known only by a protocol: the CUDA array interface, or DLPack.

Their outputs are NumPy's on the host, and numba's on a GPU.
"""

import functools
import math
import threading
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from fusersym.backends.cuda.driver import driver, numba_cuda, on_device
from fusersym.backends.out_of_memory import OutOfMemoryError, out_of_memory
from fusersym.errors import FusersymError, LaunchError
from fusersym.ir import DType
from fusersym.ir.dtypes import bfloat16
from fusersym.ir.layout import MAX_ALIGNMENT, dense_strides
from fusersym.ir.orders import Order
from fusersym.runtime import gpu, gpu_memory
from fusersym.runtime.libraries import dlpack
from fusersym.runtime.libraries.base import Allocator, Library, Reader, Reading
from fusersym.runtime.libraries.numpy_arrays import NUMPY

_NUMBA_LOCK = threading.Lock()  # numba lists its devices at first use, which threads must not share


class _Exported(NamedTuple):
    """A GPU array's interface, and what keeps its memory and its stream alive."""

    owner: Any
    interface: dict[str, Any]


class Numba(Library):
    def read(self, value: Any) -> tuple[Any, int, Reading]:
        owner, interface = value
        if interface.get("mask") is not None:
            raise LaunchError("Masked arrays are not supported. Pass the mask as an argument.")
        fields: Any = interface.get("descr") or ()
        dtype = np.dtype(fields if len(fields) > 1 else interface["typestr"])
        shape, strides = tuple(interface["shape"]), tuple(interface.get("strides") or ())
        if _is_numba(owner):  # whose interface calls a broadcast array contiguous, and has no descr
            dtype, strides = owner.dtype, owner.strides
        # Before version 2, an empty array could give any address.
        address = 0 if 0 in shape else interface["data"][0]
        device = gpu.current_device() if 0 in shape else gpu.owner(address)
        return value, address, (self, device, dtype, shape, strides, address % MAX_ALIGNMENT)

    def allocator(
        self, shape: tuple[int, ...], dtype: DType, device: int | None, order: Order | None = None
    ) -> Allocator:
        """Numba's arrays over memory of our own, as numba's frees would spoil a graph's capture."""
        cuda, bare = numba_cuda(), self.temporary(shape, dtype, device)
        strides = order and tuple(dtype.itemsize * n for n in dense_strides(shape, order))
        layout = {"shape": shape, "typestr": dtype, "strides": None if 0 in shape else strides}

        def allocate(stream: int) -> tuple[Any, int]:
            try:
                memory, address = bare(stream)
            except OutOfMemoryError as error:  # in the class that numba's users catch
                code = driver().CUresult.CUDA_ERROR_OUT_OF_MEMORY
                raise out_of_memory(cuda.cudadrv.driver.CudaAPIError(code, str(error))) from None
            interface = {**layout, "data": (address, False), "version": 3}
            with _NUMBA_LOCK, on_device(device or 0):
                array = cuda.from_cuda_array_interface(interface, owner=memory)
                array.stream = _numba_stream(stream)
            return array, address

        return allocate

    def why_not_writable(self, value: Any, array: Any) -> str:
        return "is read-only" if array.interface["data"][1] else ""

    def temporary(self, shape: tuple[int, ...], dtype: DType, device: int | None) -> Allocator:
        count = math.prod(shape) * dtype.itemsize
        return functools.partial(gpu_memory.allocate, count, device or 0)

    def stream(self, array: _Exported, device: int) -> int:
        # Numba names no stream for the default one, and nor does any interface before version 3.
        owner, interface = array
        keeper = owner.stream if _is_numba(owner) else owner
        return gpu.Stream(interface.get("stream") or 0, keeper)


class Borrowed(Numba):
    """Arrays in DLPack capsules, whose producers cannot be told to wait for a stream."""

    def owns(self, array: Any) -> bool:
        return True  # no memory can be reused too soon, as `release` waits for the kernels

    def record_stream(self, array: Any, stream: int, device: int) -> bool:
        return True

    def release(self, stream: int, device: int) -> None:
        gpu.synchronize(stream, device)


NUMBA, _BORROWED = Numba(), Borrowed()


class _Foreign(Reader):
    """Picks a protocol for each array, as one class may hold both host and GPU memory."""

    def read(self, value: Any) -> tuple[Any, int, Reading]:
        try:
            library, array = _opened(value)
        except FusersymError:
            raise
        except Exception as error:  # each producer refuses in its own way
            raise LaunchError(f"A {type(value).__name__} did not give its data: {error}") from error
        return library.read(array)


FOREIGN = _Foreign()


def may_be_on_a_gpu(value: Any) -> bool:
    """Whether a value or a class has either protocol."""
    return hasattr(value, "__cuda_array_interface__") or hasattr(value, "__dlpack__")


def _opened(value: Any) -> tuple[Library, Any]:
    interface = getattr(value, "__cuda_array_interface__", None)
    has_dlpack = hasattr(value, "__dlpack__")
    # An older interface, such as JAX's, does not say when the values will be ready. DLPack does.
    if interface is not None and (interface.get("version", 0) >= 3 or not has_dlpack):
        return NUMBA, _Exported(value, interface)
    if not has_dlpack:
        return NUMPY, value
    place, _ = value.__dlpack_device__()
    if place in dlpack.CUDA:
        return _BORROWED, _Exported(*dlpack.export(value, on_gpu=True))
    if place not in dlpack.HOST:
        raise LaunchError(f"An array is on DLPack's device {place!r}. Move it to the CPU or CUDA.")
    if hasattr(value, "__array__"):
        return NUMPY, value
    capsule, interface = dlpack.export(value, on_gpu=False)  # np.from_dlpack lacks bfloat16
    array = np.asarray(SimpleNamespace(__array_interface__=interface, capsule=capsule))
    return NUMPY, array.view(bfloat16) if array.dtype == "V2" else array


def _numba_stream(stream: int) -> Any:
    """An array must keep alive the stream that it names."""
    cuda, keeper = numba_cuda(), getattr(stream, "keeper", None)
    if not stream:
        return 0
    if isinstance(keeper, cuda.cudadrv.driver.Stream):
        return keeper
    external = cuda.external_stream(int(stream))
    external.keeper = keeper
    return external


def _is_numba(owner: Any) -> bool:
    return getattr(owner, "__cuda_ndarray__", False)
