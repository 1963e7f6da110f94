"""A reduction in two stages: first within each thread, then across the block."""

import numpy as np

import fusersym as fs
from fusersym.examples.steps import bind


def row_sum(threads: int = 256, lanes: int = 4) -> fs.Schedule:
    """``x.sum(axis=1)`` in float32, with a block for each row. ``lanes`` must divide its length."""
    x = fs.tensor("x", fs.sizes("M N"), np.float32)
    s = fs.Schedule(fs.Fusion([x], [x.sum(axis=1).named("y")]))
    s = s.split("y", 1, lanes).split("y", 1, threads)  # [M, steps, threads, lanes]

    # `partial` folds the steps and the lanes, and leaves `y` one value from each thread.
    s = s.rfactor("y", [1, 3], "partial")
    s = bind(s, "partial", 0, "BIDx", "Serial", "TIDx", "Vectorize")
    return bind(s, "y", 0, "BIDx", "TIDx").inline()
