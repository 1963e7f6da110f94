"""Softmax in one kernel, which reads each row once and keeps it in registers."""

from typing import Any

import numpy as np
from ml_dtypes import bfloat16

import fusersym as fs
from fusersym.examples.steps import bind


def softmax(
    dtype: Any = bfloat16, longest: int = 4096, threads: int = 128, lanes: int = 8
) -> fs.Schedule:
    """Softmax along rows of at most ``longest`` elements, a multiple of ``lanes``.

    A block takes a row. ``row`` and ``e`` are needed again after a reduction of them, so they
    cannot be inlined into it: they persist. The limit makes their size a constant.
    """
    x = fs.tensor("x", fs.sizes("M N"), dtype)
    peak = x.max(axis=1).named("peak")
    e = np.exp(x - peak[:, None]).named("e")
    total = e.sum(axis=1).named("total")
    s = fs.Schedule(fs.Fusion([x], [(e * (1 / total)[:, None]).named("y")])).cache_after(x, "row")
    s = s.assume(f"N <= {longest} and N % {lanes} == 0")

    vectors = -(-longest // (threads * lanes))
    s = s.split("y", 1, lanes).split("y", 1, threads).split("y", 1, vectors)
    s = s.reorder("y", {3: 1})  # [M, threads, 1, vectors, lanes]
    s = bind(s, "y", 0, "BIDx", "TIDx", "Serial", "Unroll", "Vectorize").propagate("y")

    # Each thread folds its own elements first, so that only one value of each is exchanged.
    return s.rfactor(peak, [2, 3, 4], "own_peak").rfactor(total, [2, 3, 4], "own_total").inline()
