"""NumPy's arrays, and whatever ``np.asarray`` makes one of."""

import ctypes
from array import array as PythonArray
from dataclasses import replace
from typing import Any

import numpy as np

from fusersym.errors import DefinitionError, LaunchError
from fusersym.frontend.ops.arrays import plain_array
from fusersym.ir import DType
from fusersym.ir.layout import MAX_ALIGNMENT, Layout, dense_strides
from fusersym.ir.orders import Order
from fusersym.runtime.libraries.base import Allocator, Library, Reading, element_type

_BUFFERS = PythonArray, bytearray, memoryview, ctypes.Array


class NumPy(Library):
    def read(self, value: Any) -> tuple[Any, int, Reading]:
        try:
            array = value if type(value) is np.ndarray else plain_array(value)
        except DefinitionError as error:
            raise LaunchError(*error.args) from None
        dtype = array.dtype
        if not (dtype.isnative and array.flags.aligned):
            array = array.astype(dtype.newbyteorder("="), order="C")
        address = array.ctypes.data
        reading = self, None, dtype, array.shape, array.strides, address % MAX_ALIGNMENT
        return array, address, reading

    def layout(self, device: Any, dtype: Any, shape: Any, strides: Any, offset: int) -> Layout:
        layout = super().layout(device, element_type(dtype), shape, strides, offset)
        return replace(layout, swapped=not dtype.isnative)

    def why_not_writable(self, value: Any, array: Any) -> str:
        if not isinstance(value, np.ndarray):
            return f"is a {type(value).__name__}"
        return "" if value.flags.writeable else "is read-only"

    def note_write(self, value: Any, array: Any) -> None:
        if not np.may_share_memory(value, array):
            value[...] = array

    def allocator(
        self, shape: tuple[int, ...], dtype: DType, device: int | None, order: Order | None = None
    ) -> Allocator:
        def allocate(stream: int) -> tuple[Any, int]:
            array = np.empty(shape, dtype)
            return array, array.ctypes.data

        if order is None or 0 in shape:
            return allocate
        strides = tuple(dtype.itemsize * stride for stride in dense_strides(shape, order))

        def allocate_in_order(stream: int) -> tuple[Any, int]:
            array = np.ndarray(shape, dtype, None, 0, strides)
            return array, array.ctypes.data

        return allocate_in_order


NUMPY = NumPy()


def is_array_like(value: Any) -> bool:
    protocol = hasattr(value, "__array__") or hasattr(value, "__array_interface__")
    return protocol or isinstance(value, _BUFFERS)
