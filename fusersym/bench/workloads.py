"""The workloads: a formula, with the type and shapes of its inputs."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

from fusersym.bench import formulas as f


@dataclass(frozen=True)
class Workload:
    """Each letter of ``inputs`` is an axis: ``"MN N"`` is a matrix and a row.

    ``sizes`` has one extent for each letter, in order of first appearance. ``multiples`` holds
    what the formula needs an extent to be a multiple of. If the last input ``indexes`` an axis, it
    has
    random int64 positions along that.
    """

    name: str
    kind: Literal["broadcast", "view", "reduction", "indexing"]
    formula: Callable[..., Any]
    dtype: str
    inputs: str
    sizes: tuple[int, ...]
    multiples: Mapping[str, int] = field(default_factory=dict)
    indexes: str = ""

    @property
    def axes(self) -> list[str]:
        return list(dict.fromkeys(self.inputs.replace(" ", "")))

    @property
    def units(self) -> list[int]:
        """The least extent of each axis that the formula can take."""
        return [self.multiples.get(axis, 1) for axis in self.axes]

    @property
    def shapes(self) -> list[tuple[int, ...]]:
        extent = dict(zip(self.axes, self.sizes, strict=True))
        return [tuple(extent[axis] for axis in word) for word in self.inputs.split()]

    @property
    def largest_bytes(self) -> int:
        """The size of the largest input or output."""
        return math.prod(self.sizes) * np.dtype(self.dtype).itemsize

    def resized(self, *sizes: int) -> Self:
        return replace(self, sizes=sizes)

    def miniature(self) -> Self:
        """The same formula on arrays so small that a call is all overhead."""
        return self.resized(*(unit * (5 + i) for i, unit in enumerate(self.units)))

    def arrays(self) -> list[NDArray[Any]]:
        """Seeded random inputs, in host memory."""
        random = np.random.default_rng(0)
        drawn = (random.standard_normal(shape, np.float32) for shape in self.shapes)
        arrays = [x.astype(self.dtype, copy=False) for x in drawn]
        if self.indexes:
            arrays[-1] = random.integers(self.positions, size=self.shapes[-1])
        return arrays

    @property
    def positions(self) -> int:
        return self.sizes[self.axes.index(self.indexes)]

    def __str__(self) -> str:
        return f"{self.name} {self.sizes}"


BF16, F32 = "bfloat16", "float32"

WORKLOADS = (
    Workload("bias_relu", "broadcast", f.bias_relu, BF16, "MN N", (16384, 4096)),
    Workload("bias_gelu", "broadcast", f.bias_gelu, BF16, "MN N", (16384, 4096)),
    Workload("odd_row", "broadcast", f.bias_relu, BF16, "MN N", (1024, 50257)),
    Workload("nchw_7x7", "broadcast", f.scale_channels, BF16, "NCHW C", (512, 2048, 7, 7)),
    Workload("nhwc_3", "broadcast", f.standardize, BF16, "NHWC C C", (256, 224, 224, 3)),
    Workload("outer", "broadcast", f.outer, F32, "M N", (8191, 8191)),
    Workload("heads", "view", f.heads, BF16, "BTC C", (32, 2048, 1024), {"C": 64}),
    Workload("transpose_add", "view", f.transpose_add, F32, "MN NM", (8192, 4096)),
    Workload("pixel_shuffle", "view", f.pixel_shuffle, BF16, "NCHW", (32, 64, 180, 180), {"C": 4}),
    Workload("stencil5", "view", f.stencil5, F32, "MN", (8192, 8192)),
    Workload("column_sum", "reduction", f.column_sum, F32, "MN", (16384, 4096)),
    Workload("row_sum", "reduction", f.row_sum, F32, "MN", (16384, 4096)),
    Workload("softmax", "reduction", f.softmax, BF16, "MN", (16384, 4096)),
    Workload("layernorm", "reduction", f.layernorm, BF16, "MN N N", (16384, 4096)),
)

REAL = (
    Workload("cross_entropy", "reduction", f.cross_entropy, BF16, "MN M", (2048, 128256), {}, "N"),
    Workload("embedding", "indexing", f.embedding, BF16, "MN M", (65536, 1024), {}, "M"),
    Workload("argmax", "reduction", f.argmax, F32, "MN", (1024, 65536)),
    Workload("cumsum", "reduction", f.cumsum, F32, "MN", (4096, 16384)),
)
