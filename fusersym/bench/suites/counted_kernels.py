"""Small kernels with different access patterns. As a program, this launches each one once."""

from collections.abc import Callable
from typing import Any

import numpy as np

import fusersym as fs
from fusersym import examples
from fusersym.examples.steps import bind, tile

SIZES = {"M": 96, "N": 200}


def kernels() -> dict[str, fs.Schedule]:
    return {
        "coalesced": _flat(lambda x: x + 1),
        "vectors of 4": _flat(lambda x: x + 1, lanes=4),
        "float16": _flat(lambda x: x + 1, np.float16),
        "every other column": _flat(lambda x: x[:, ::2] + 1),
        "offset by one": _flat(lambda x: x[:, 1:] + 1),
        "transpose, direct": _flat(lambda x: x.T + 1),
        "transpose, shared": _tiled(swizzled=False),
        "transpose, swizzled": _tiled(swizzled=True),
        "transpose, example": examples.transpose(),
    }


def launch_all(device: str) -> None:
    for schedule in kernels().values():
        [x] = schedule.fusion.input_tensors
        fs.lower(schedule)(np.ones(tuple(SIZES.values()), x.dtype), device=device)


def _schedule(function: Callable[[Any], Any], dtype: Any = np.float32) -> fs.Schedule:
    x = fs.tensor("x", fs.sizes("M N"), dtype)
    return fs.Schedule(fs.Fusion([x], [function(x).named("y")]))


def _flat(function: Callable[[Any], Any], dtype: Any = np.float32, lanes: int = 1) -> fs.Schedule:
    s = _schedule(function, dtype).merge("y", 0).split("y", 0, lanes).split("y", 0, 128)
    return bind(s, "y", 0, "BIDx", "TIDx", "Vectorize").propagate("y").inline()


def _tiled(swizzled: bool) -> fs.Schedule:
    s = _schedule(lambda x: x.T).cache_after("x", "tile").memory("tile", "shared")
    s = tile(s, "y", 32, 32).propagate("y", 2).reorder("tile", {3: 2})
    s = s.swizzle("tile", "xor", 2, 3) if swizzled else s
    return bind(bind(s, "tile", 2, "TIDy", "TIDx"), "y", 2, "TIDy", "TIDx").inline("tile", 2)


if __name__ == "__main__":
    launch_all("cuda")
