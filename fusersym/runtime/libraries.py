"""The array libraries: how to look at one's arrays, find its stream, and allocate in it.

``read``, and what ``allocator`` and ``current_stream`` return, run on every call, so they do as
little as they can. Checks belong in ``layout``, which runs once for each distinct ``Reading``.
"""

import contextlib
import functools
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from types import SimpleNamespace
from typing import Any

import numpy as np

from fusersym.errors import DefinitionError, LaunchError
from fusersym.ir import DType
from fusersym.ir.dtypes import bfloat16
from fusersym.ops.kinds import supported
from fusersym.runtime import gpu
from fusersym.runtime.layout import MAX_ALIGNMENT, Layout, dense_strides

#: The library; then, in its own terms, device, dtype, shape and strides; then the address
#: modulo the greatest alignment. Arrays with equal readings can run the same launches.
Reading = tuple["Library", Any, Any, Any, Any, int]

#: Given the stream that will write it, makes an array and gives its address too.
Allocator = Callable[[int], tuple[Any, int]]


class Library(ABC):
    @abstractmethod
    def read(self, value: Any) -> tuple[Any, int, Reading]:
        """The array that a kernel will see, its address, and its reading."""

    @abstractmethod
    def allocator(self, shape: tuple[int, ...], dtype: DType, device: int | None) -> Allocator:
        """Makes C-contiguous arrays, aligned for the widest access."""

    def stream(self, array: Any, device: int) -> int | None:
        """The stream whose work must come before any use of a GPU array, if there is one."""
        current = self.current_stream(device)
        return None if current is None else current()

    def current_stream(self, device: int) -> Callable[[], int] | None:
        """What gives the stream of all its arrays, unless each array names its own."""
        return None

    def lend(self, array: Any, stream: int, device: int) -> None:  # noqa: B027
        """Keep an array's memory from being reused until the work on another stream is done."""

    def working_on(self, stream: int, device: int) -> AbstractContextManager[Any]:
        """Makes ``stream`` current, so that a memory pool knows who uses what it hands out."""
        return contextlib.nullcontext()

    def layout(self, device: Any, dtype: Any, shape: Any, strides: Any, offset: int) -> Layout:
        """Decode a reading whose strides count bytes."""
        # The CUDA array interface has no name for bfloat16, which arrives as two untyped bytes.
        element = _supported(bfloat16 if device is not None and dtype == "V2" else dtype)
        width = element.itemsize
        strides = strides or [width * stride for stride in dense_strides(shape)]
        steps = [stride for size, stride in zip(shape, strides, strict=True) if size > 1]
        aligned = 0 in shape or not any(n % width for n in (offset, *steps))
        if not (aligned and dtype.isnative):
            raise LaunchError(
                f"The {element} elements of a GPU array must be aligned and in native byte order. "
                "Pass a copy of it."
            )
        in_elements = tuple(stride // width for stride in strides)
        return Layout(element, tuple(shape), in_elements, _alignment(offset), device)


class NumPy(Library):
    """NumPy's arrays, and whatever ``np.asarray`` makes one of."""

    def read(self, value: Any) -> tuple[Any, int, Reading]:
        array = value if type(value) is np.ndarray else _plain_array(value)
        if not (array.dtype.isnative and array.flags.aligned):
            array = array.astype(array.dtype.newbyteorder("="), order="C")
        address = array.ctypes.data
        reading = self, None, array.dtype, array.shape, array.strides, address % MAX_ALIGNMENT
        return array, address, reading

    def allocator(self, shape: tuple[int, ...], dtype: DType, device: int | None) -> Allocator:
        def allocate(stream: int) -> tuple[Any, int]:
            array = np.empty(shape, dtype)
            return array, array.ctypes.data

        return allocate


class Torch(Library):
    def __init__(self) -> None:
        self.torch = sys.modules["torch"]

    def read(self, value: Any) -> tuple[Any, int, Reading]:
        if value.requires_grad:
            raise LaunchError(
                "A tensor requires gradients, and a fused kernel records none. Pass .detach()."
            )
        if value.is_neg():
            value = value.resolve_neg()
        try:
            address, strides = value.data_ptr(), value.stride()
        except RuntimeError as error:
            raise LaunchError(f"Only dense, strided tensors are supported: {error}") from None
        reading = self, value.device, value.dtype, value.shape, strides, address % MAX_ALIGNMENT
        return value, address, reading

    def layout(self, device: Any, dtype: Any, shape: Any, strides: Any, offset: int) -> Layout:
        if device.type not in ("cpu", "cuda"):
            raise LaunchError(f"A tensor is on the device {device}. Move it to cpu or cuda.")
        name = str(dtype).removeprefix("torch.")
        element = _supported(bfloat16 if name == "bfloat16" else name)
        ordinal = device.index if device.type == "cuda" else None
        in_bytes = [stride * element.itemsize for stride in strides]
        return super().layout(ordinal, element, shape, in_bytes, offset)

    def allocator(self, shape: tuple[int, ...], dtype: DType, device: int | None) -> Allocator:
        # With the strides given, torch takes a microsecond less.
        empty, strides = self.torch.empty_strided, dense_strides(shape)
        element = getattr(self.torch, dtype.name)
        place = self.torch.device("cpu" if device is None else f"cuda:{device}")

        def allocate(stream: int) -> tuple[Any, int]:
            tensor = empty(shape, strides, dtype=element, device=place)
            return tensor, tensor.data_ptr()

        # What torch's own compiled code calls. It skips the dispatcher and the parsing of keywords.
        guards = getattr(getattr(self.torch._C, "_dynamo", None), "guards", None)
        if (direct := getattr(guards, f"_empty_strided_{place.type}", None)) is None:
            return allocate
        current_device = (lambda: None) if device is None else self.torch._C._cuda_getDevice

        def allocate_directly(stream: int) -> tuple[Any, int]:
            if current_device() != device:
                return allocate(stream)
            tensor = direct(shape, strides, element)
            return tensor, tensor.data_ptr()

        return allocate_directly

    def current_stream(self, device: int) -> Callable[[], int]:
        # What Triton calls. The public current_stream() builds an object, and takes microseconds.
        return functools.partial(self.torch._C._cuda_getCurrentRawStream, device)

    def lend(self, array: Any, stream: int, device: int) -> None:
        array.record_stream(self._wrapped(stream, device))

    def working_on(self, stream: int, device: int) -> AbstractContextManager[Any]:
        return self.torch.cuda.stream(self._wrapped(stream, device))

    def _wrapped(self, stream: int, device: int) -> Any:
        cuda = self.torch.cuda
        return cuda.ExternalStream(stream, device) if stream else cuda.default_stream(device)


class CuPy(Library):
    def __init__(self) -> None:
        self.cupy = sys.modules["cupy"]

    def read(self, value: Any) -> tuple[Any, int, Reading]:
        memory = value.data
        offset = memory.ptr % MAX_ALIGNMENT
        reading = self, memory.device_id, value.dtype, value.shape, value.strides, offset
        return value, memory.ptr, reading

    def allocator(self, shape: tuple[int, ...], dtype: DType, device: int | None) -> Allocator:
        def allocate(stream: int) -> tuple[Any, int]:
            with self.cupy.cuda.Device(device):
                array = self.cupy.empty(shape, dtype)
            return array, array.data.ptr

        return allocate

    def current_stream(self, device: int) -> Callable[[], int]:
        return lambda: self.cupy.cuda.get_current_stream(device).ptr

    @contextlib.contextmanager
    def working_on(self, stream: int, device: int) -> Iterator[None]:
        foreign = SimpleNamespace(__cuda_stream__=lambda: (0, stream))
        with self.cupy.cuda.Device(device), self.cupy.cuda.Stream.from_external(foreign):
            yield


class CudaInterface(Library):
    """Numba's arrays, and any other with ``__cuda_array_interface__``. Outputs are numba's."""

    def read(self, value: Any) -> tuple[Any, int, Reading]:
        interface = value.__cuda_array_interface__
        if interface.get("mask") is not None:
            raise LaunchError("Masked arrays are not supported. Pass the mask as an argument.")
        address, dtype = interface["data"][0] or 0, np.dtype(interface["typestr"])
        shape, strides = tuple(interface["shape"]), tuple(interface.get("strides") or ())
        return value, address, (
            self, gpu.owner(address), dtype, shape, strides, address % MAX_ALIGNMENT
        )  # fmt: skip

    def allocator(self, shape: tuple[int, ...], dtype: DType, device: int | None) -> Allocator:
        return functools.partial(gpu.allocate, shape, dtype, device or 0)

    def stream(self, array: Any, device: int) -> int | None:
        return array.__cuda_array_interface__.get("stream")


NUMPY, CUDA_INTERFACE = NumPy(), CudaInterface()
_torch, _cupy = functools.cache(Torch), functools.cache(CuPy)


def _library_of(kind: type) -> Library | None:
    """The library of arrays of this type. One that the user has not imported is not imported."""
    if "torch" in sys.modules and issubclass(kind, sys.modules["torch"].Tensor):
        return _torch()
    if "cupy" in sys.modules and issubclass(kind, sys.modules["cupy"].ndarray):
        return _cupy()
    if hasattr(kind, "__cuda_array_interface__"):
        return CUDA_INTERFACE
    return NUMPY if issubclass(kind, np.ndarray) else None


library_of: Callable[[type], Library | None] = functools.lru_cache(maxsize=256)(_library_of)


def layout_of(reading: Reading) -> Layout:
    library, *details = reading
    return library.layout(*details)


def _plain_array(value: Any) -> np.ndarray[Any, Any]:
    if isinstance(value, np.ma.MaskedArray):
        raise LaunchError("Masked arrays are not supported. Pass .filled(), or the mask as well.")
    usual = np.ndarray.__array_ufunc__
    if isinstance(value, np.matrix) or getattr(type(value), "__array_ufunc__", usual) is not usual:
        raise LaunchError(
            f"A {type(value).__name__} gives NumPy's operators a meaning of its own, which a "
            "kernel would ignore. Pass np.asarray of it."
        )
    try:
        return np.asarray(value)
    except (TypeError, ValueError) as error:
        raise LaunchError(f"Cannot make an array of an argument: {error}") from None


def _supported(dtype: Any) -> DType:
    try:
        return supported(dtype)
    except DefinitionError as error:
        raise LaunchError(f"Cannot run on this array. {error}") from None


def _alignment(offset: int) -> int:
    """The greatest power of two, up to the limit, that divides an address with this remainder."""
    return offset & -offset or MAX_ALIGNMENT
