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
    has random int64 positions along that. At other shapes, no extent is below ``least``, and those
    in ``limits`` are no more than it says. With ``channels_last``, the first input is stored so.
    """

    name: str
    kind: Literal["broadcast", "view", "reduction", "indexing"]
    formula: Callable[..., Any]
    dtype: str
    inputs: str
    sizes: tuple[int, ...]
    multiples: Mapping[str, int] = field(default_factory=dict)
    indexes: str = ""
    limits: Mapping[str, int] = field(default_factory=dict)
    least: int = 2
    channels_last: bool = False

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
        """The size of the largest input or, if all are vectors, of their outer product."""
        shapes = self.shapes if max(map(len, self.shapes)) > 1 else [self.sizes]
        return max(map(math.prod, shapes)) * np.dtype(self.dtype).itemsize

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
        if self.channels_last:
            arrays[0] = arrays[0].transpose(0, 2, 3, 1).copy().transpose(0, 3, 1, 2)
        return arrays

    @property
    def positions(self) -> int:
        return self.sizes[self.axes.index(self.indexes)]

    def __str__(self) -> str:
        return f"{self.name} {self.sizes}"


BF16, F32, F64 = "bfloat16", "float32", "float64"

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

#: Formulas at the shapes that models and simulations have.
APPLIED = (
    Workload("softmax_131072", "reduction", f.softmax, BF16, "MN", (512, 131072)),
    Workload("log_softmax_50257", "reduction", f.log_softmax, BF16, "MN", (2048, 50257)),
    Workload("softmax_10", "reduction", f.softmax, F32, "MN", (4000000, 10), limits={"N": 32}),
    Workload("softmax_49", "reduction", f.softmax, BF16, "MN", (1200000, 49), limits={"N": 256}),
    Workload("softmax_columns", "reduction", f.softmax_columns, BF16, "MN", (1024, 65536)),
    Workload(
        "layernorm_backward", "reduction", f.layernorm_backward, BF16, "MN MN N", (16384, 4096)
    ),
    Workload("batchnorm_nchw", "reduction", f.batchnorm, BF16, "NCHW", (128, 256, 56, 56)),
    Workload(
        "groupnorm_silu",
        "reduction",
        f.groupnorm_silu,
        BF16,
        "NCHW C",
        (16, 320, 128, 128),
        {"C": 32},
    ),
    Workload("block_scale", "reduction", f.block_scale, BF16, "MN", (8192, 7168), {"N": 128}),
    Workload(
        "best_plane",
        "reduction",
        f.best_plane,
        F32,
        "MK PK",
        (8000000, 4, 6),
        limits={"K": 8, "P": 16},
    ),
    Workload(
        "max_pool", "reduction", f.max_pool, BF16, "NCHW", (128, 64, 112, 112), {"H": 2, "W": 2}
    ),
    Workload("to_nhwc", "view", f.to_nhwc, BF16, "NCHW", (64, 160, 75, 75)),
    Workload(
        "join_odd", "view", f.join, BF16, "MA MB", (60000, 301, 723), limits={"A": 2048, "B": 2048}
    ),
    Workload("rope", "view", f.rope, BF16, "BHTD TD TD", (8, 32, 2048, 128), {"D": 2}),
    Workload("heat3d", "view", f.heat3d, F64, "XYZ", (322, 322, 322), least=3),
    Workload("blur5", "view", f.blur5, F32, "MN", (6000, 8000), least=5),
    Workload(
        "channels_last",
        "broadcast",
        f.scale_channels,
        BF16,
        "NCHW C",
        (128, 256, 56, 56),
        channels_last=True,
    ),
)

#: Indexing, folds and scans.
INDEXED = (
    Workload("cross_entropy", "reduction", f.cross_entropy, BF16, "MN M", (2048, 128256), {}, "N"),
    Workload("embedding", "indexing", f.embedding, BF16, "MN M", (65536, 1024), {}, "M"),
    Workload("argmax", "reduction", f.argmax, F32, "MN", (1024, 65536)),
    Workload("cumsum", "reduction", f.cumsum, F32, "MN", (4096, 16384)),
)

REAL = APPLIED + INDEXED
