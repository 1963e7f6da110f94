"""Arrays that have a layout but no memory. A function can be traced and scheduled for them."""

from dataclasses import dataclass
from typing import Any, NoReturn

from fusersym.errors import LaunchError
from fusersym.ir.layout import Layout
from fusersym.runtime.libraries.base import Library, Reading

#: So far apart are their addresses, so that none overlaps another.
_DISTANCE = 1 << 48


@dataclass(frozen=True, eq=False)
class Sketch:
    layout: Layout


class _Sketches(Library):
    def read(self, value: Sketch) -> tuple[Any, int, Reading]:
        x = value.layout
        return value, id(value) * _DISTANCE, (self, x.gpu, x.dtype, x.shape, x.strides, 0)

    def layout(self, device: Any, dtype: Any, shape: Any, strides: Any, offset: int) -> Layout:
        return Layout(dtype, shape, strides, gpu=device)

    def allocator(self, *_: Any, **options: Any) -> NoReturn:
        raise LaunchError("An array has no memory, so no kernel can run on it.")


SKETCHES = _Sketches()
