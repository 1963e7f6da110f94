"""Torch's tensors, and its ways of recording a program, none of which can see a kernel."""

import functools
import os
import sys
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from typing import Any, NoReturn

from fusersym.errors import LaunchError
from fusersym.ir import DType
from fusersym.ir.dtypes import bfloat16
from fusersym.ir.layout import MAX_ALIGNMENT, Layout, dense_strides
from fusersym.ir.orders import Order
from fusersym.runtime.gpu import Stream
from fusersym.runtime.libraries.base import (
    Allocator,
    Checker,
    Library,
    Reader,
    Reading,
    element_type,
)

#: Torch's allocator, unless it is configured, never touches the stream that a block was made for.
_CONFIGURED = "PYTORCH_ALLOC_CONF", "PYTORCH_CUDA_ALLOC_CONF"
GRADIENTS = (
    "A tensor requires gradients, and a fused kernel records none. Pass .detach() to do without "
    "them, or call it in a torch.autograd.Function that has a backward of its own."
)


class Torch(Library):
    knows_graphs, waits_for_others = True, False

    def __init__(self) -> None:
        self.torch = sys.modules["torch"]
        self._known_to_allocator: dict[int, Any] = {}  # streams, which are never let go

    def read(self, value: Any) -> tuple[Any, int, Reading]:
        if value.requires_grad and self.torch.is_grad_enabled():
            raise LaunchError(GRADIENTS)
        try:
            address, strides = value.data_ptr(), value.stride()
        except RuntimeError as error:
            raise LaunchError(
                "Only dense, strided tensors are supported, outside torch's transforms such as "
                f"vmap and grad: {error}"
            ) from None
        # An ordinal or None is quicker to make and to hash than a device.
        place = value.get_device() if value.is_cuda else None if value.is_cpu else value.device
        reading = self, place, value.dtype, value.shape, strides, address % MAX_ALIGNMENT
        if value.is_neg():  # the other lazy flag, is_conj, is only for complex numbers
            self.checker({0: self.layout(*reading[1:])})([value], [address])
            return self.read(value.resolve_neg())
        return value, address, reading

    def checker(self, layouts: Mapping[int, Layout]) -> Checker:
        forward = self.torch.autograd.forward_ad
        dispatch_modes = self.torch._C._len_torch_dispatch_stack
        function_modes = self.torch._C._len_torch_function_stack
        # Under jit.trace, sizes are tensors, so only a reading with no sizes can come twice.
        sizeless = not any(layout.shape for layout in layouts.values())
        on_gpu = any(layout.gpu is not None for layout in layouts.values())
        spans = [(k, x.dtype.itemsize, x.span.stop) for k, x in layouts.items() if not x.empty]

        def check(tensors: list[Any], addresses: list[int]) -> bool:
            if sizeless or dispatch_modes() or function_modes():
                refuse_recording()
            # The level is what unpack_dual looks at first, without the cost of the call.
            if forward._current_level >= 0 and any(
                forward.unpack_dual(tensors[slot]).tangent is not None for slot in layouts
            ):
                raise LaunchError(GRADIENTS)
            owned = True
            for slot, width, reach in spans:
                tensor = tensors[slot]
                storage, start = tensor.untyped_storage(), tensor.storage_offset() * width
                if storage.nbytes() < start + reach or addresses[slot] == start:
                    raise LaunchError(
                        "A tensor has no data for its elements: its storage was freed or shrunk, "
                        "or it stands for another in one of torch's transforms. Pass a real tensor."
                    )
                if on_gpu and not storage.resizable():
                    owned = False
            return owned

        return check

    def layout(self, device: Any, dtype: Any, shape: Any, strides: Any, offset: int) -> Layout:
        if not isinstance(device, int | None):
            raise LaunchError(f"A tensor is on the device {device}. Move it to cpu or cuda.")
        refuse_recording()
        element = element_of(dtype)
        in_bytes = [stride * element.itemsize for stride in strides]
        return super().layout(device, element, shape, in_bytes, offset)

    def allocator(
        self, shape: tuple[int, ...], dtype: DType, device: int | None, order: Order | None = None
    ) -> Allocator:
        # With the strides given, torch takes a microsecond less.
        empty, strides = self.torch.empty_strided, dense_strides(shape, order)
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

    def why_not_writable(self, value: Any, array: Any) -> str:
        if value.is_inference() and not self.torch.is_inference_mode_enabled():
            return "was made in inference mode"
        return "" if value is array else "is a negated view"

    def note_write(self, value: Any, array: Any) -> None:
        """So that autograd notices if it had saved the old values."""
        self.torch.autograd.graph.increment_version(value)

    def ran_out(self, error: Exception) -> bool:
        # On the CPU, torch raises a plain RuntimeError.
        kinds = MemoryError, self.torch.cuda.OutOfMemoryError
        return isinstance(error, kinds) or "DefaultCPUAllocator" in str(error)

    def current_stream(self, device: int) -> Callable[[], int]:
        # What Triton calls. The public current_stream() builds an object, and takes microseconds.
        return functools.partial(self.torch._C._cuda_getCurrentRawStream, device)

    def owns(self, array: Any) -> bool:
        return array.untyped_storage().resizable()  # which memory from another library is not

    def record_stream(self, array: Any, stream: Stream, device: int) -> bool:
        """Torch will use the stream when the tensor is freed, so it must be one that lasts."""
        if lasting := self._lasts(stream):
            array.record_stream(self._wrapped(stream, device))
        return lasting

    def keeper(self, array: Any) -> Any:
        return array.untyped_storage()

    def working_on(self, stream: Stream, device: int) -> AbstractContextManager[Any]:
        if not self._lasts(stream) and any(map(os.environ.get, _CONFIGURED)):
            self._known_to_allocator[id(stream.keeper)] = stream.keeper
        return self.torch.cuda.stream(self._wrapped(stream, device))

    def _lasts(self, stream: Stream) -> bool:
        """Torch never destroys the streams of its pool. Only outside it is an id the handle."""
        given = stream.keeper
        return not stream or (isinstance(given, self.torch.Stream) and given.stream_id != stream)

    def _wrapped(self, stream: int, device: int) -> Any:
        cuda = self.torch.cuda
        return cuda.ExternalStream(stream, device) if stream else cuda.default_stream(device)


class _Refusal(Reader):
    def __init__(self, message: str) -> None:
        self._message = message

    def read(self, value: Any) -> NoReturn:
        raise LaunchError(self._message.format(type(value).__name__))


#: For masked, distributed, nested and fake tensors, and others whose memory is not their value.
_REDEFINED = _Refusal(
    "A {} gives torch's operators a meaning of its own, which a kernel would ignore. Pass a plain "
    "torch.Tensor of its values."
)
PROXIES = _Refusal(
    "torch.fx cannot record a kernel. Call the fused function from a function that torch.fx.wrap "
    "marks as a leaf."
)
torch_library = functools.cache(Torch)


def element_of(dtype: Any) -> DType:
    name = str(dtype).removeprefix("torch.")
    return element_type(bfloat16 if name == "bfloat16" else name)


def torch_reader(kind: type) -> Reader:
    """What reads this subclass of ``torch.Tensor``."""
    plain = sys.modules["torch"].nn.Parameter.__mro__
    own = {name for base in kind.__mro__ if base not in plain for name in vars(base)}
    return _REDEFINED if own & {"__torch_function__", "__torch_dispatch__"} else torch_library()


def refuse_recording() -> None:
    """A recording would keep the outputs of this one call, or their bare memory, for all inputs."""
    torch = sys.modules["torch"]
    if torch._C._is_tracing():
        raise LaunchError("torch.jit.trace cannot record a kernel. Trace the plain function.")
    modes = [
        *torch.utils._python_dispatch._get_current_dispatch_mode_stack(),
        *torch.overrides._get_current_function_mode_stack(),
    ]
    for kind in map(type, modes):
        if (kind.__module__, kind.__name__) != ("torch.utils._device", "DeviceContext"):
            raise LaunchError(
                f"Torch's operators are being intercepted by a {kind.__name__}, as under make_fx "
                "or torch.export, and it would miss a kernel. Call the fused function outside it, "
                "or wrap the call in torch.library.custom_op."
            )


def is_compiling() -> bool:
    """Whether ``torch.compile`` is reading this very code."""
    return "torch._dynamo" in sys.modules and sys.modules["torch"].compiler.is_dynamo_compiling()


def uncompiled(function: Callable[..., Any]) -> Callable[..., Any]:
    """The function as a break between two of ``torch.compile``'s graphs."""
    return sys.modules["torch"].compiler.disable(function)
