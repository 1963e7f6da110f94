"""JAX's arrays, on the CPU or a GPU."""

import contextlib
import math
import sys
from typing import Any

import numpy as np

from fusersym.errors import LaunchError
from fusersym.ir import DType
from fusersym.ir.orders import Order, inverse, permuted
from fusersym.runtime.libraries.base import Allocator, Reading
from fusersym.runtime.libraries.foreign import FOREIGN, NUMBA, Borrowed
from fusersym.runtime.libraries.numpy_arrays import NUMPY

_ALIGNMENT = 64  # of a host array that JAX takes over with no copy


class Jax(Borrowed):
    """JAX allocates the outputs, and a call has filled them by the time that it returns."""

    checks_results = True

    def __init__(self) -> None:
        self.jax = sys.modules["jax"]

    def read(self, value: Any) -> tuple[Any, int, Reading]:
        if isinstance(value, self.jax.core.Tracer):
            raise LaunchError(
                "jax.jit, jax.vmap, jax.grad and JAX's other transforms cannot record a kernel. "
                "Call the fused function outside them, or through jax.pure_callback."
            )
        if value.is_deleted():
            raise LaunchError("A JAX array was deleted, or donated to a call. Pass a live one.")
        array, address, (_, *details) = FOREIGN.read(value)
        return array, address, (self, *details)  # type: ignore[return-value]

    def allocator(
        self, shape: tuple[int, ...], dtype: DType, device: int | None, order: Order | None = None
    ) -> Allocator:
        """Its arrays have no strides, so kernels fill the transpose that has the same bytes."""
        jax, shape = self.jax, permuted(shape, order) if order else shape
        places = jax.local_devices(backend="cpu" if device is None else "cuda")
        place = next(p for p in places if device in (None, p.local_hardware_id))
        # An array that is committed to a device cannot meet one that is on another.
        committed = None if place == jax.local_devices()[0] else place

        def allocate(stream: int) -> tuple[Any, int]:
            with self._eagerly(dtype), jax.default_device(place):
                if device is None or not shape:  # JAX could share a constant with no axes
                    array = jax.device_put(_aligned(shape, dtype), committed)
                else:
                    array = jax.numpy.zeros(shape, dtype, device=committed)
            return array, array.block_until_ready().unsafe_buffer_pointer()

        return allocate

    def in_shape(self, result: Any, order: Order) -> Any:
        with self._eagerly(result.dtype):
            return result.transpose(inverse(order)).block_until_ready()

    def temporary(self, shape: tuple[int, ...], dtype: DType, device: int | None) -> Allocator:
        """JAX would hand its memory out again while our kernels are still queued."""
        return (NUMPY if device is None else NUMBA).temporary(shape, dtype, device)

    def why_not_writable(self, value: Any, array: Any) -> str:
        return "is a JAX array, which never changes"

    def ran_out(self, error: Exception) -> bool:
        return super().ran_out(error) or "RESOURCE_EXHAUSTED" in str(error)

    def check_results(self, results: list[Any]) -> None:
        """Unless 64 bits are enabled, JAX's next operation keeps only the low 32 of an integer."""
        for y in results if not self.jax.config.jax_enable_x64 else ():
            if y.dtype.kind in "iu" and y.dtype.itemsize == 8 and y.size:
                narrow = np.iinfo(f"{y.dtype.kind}4")
                with self._eagerly(y.dtype):
                    values = np.asarray(y) if y.device.platform == "cpu" else y
                    fits = narrow.min <= int(values.min()) and int(values.max()) <= narrow.max
                if not fits:
                    raise LaunchError(
                        f"A result has {y.dtype} values that JAX would wrap to {narrow.dtype}. "
                        'Call jax.config.update("jax_enable_x64", True), or convert the result '
                        "with astype."
                    )

    def _eagerly(self, dtype: DType) -> contextlib.ExitStack:
        """Makes JAX compute at once, even while it traces, and keep the width of ``dtype``."""
        stack = contextlib.ExitStack()
        stack.enter_context(self.jax.ensure_compile_time_eval())
        stack.enter_context(self.jax.transfer_guard("allow"))
        if dtype.itemsize == 8:
            stack.enter_context(self.jax.enable_x64(True))
        return stack


def _aligned(shape: tuple[int, ...], dtype: DType) -> np.ndarray[Any, Any]:
    memory = np.empty(math.prod(shape) * dtype.itemsize + _ALIGNMENT, np.uint8)
    return np.ndarray(shape, dtype, memory, offset=-memory.ctypes.data % _ALIGNMENT)
