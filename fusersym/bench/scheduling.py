"""How scheduling scales with a fusion's length, and how few kernels many shapes need.

Both are about GPU kernels, but neither needs a GPU.
"""

import time
from typing import Any

import numpy as np

from fusersym.bench import formulas
from fusersym.bench.calls import BIAS_RELU, empty_cache
from fusersym.bench.contenders import OURS
from fusersym.bench.results import Cell, Options, Report, attempt, progress
from fusersym.bench.tables import paragraphs, problems, table
from fusersym.fused import fuse

CHAINS = (100, 1000)
SHAPES = 50


def run(options: Options, chains: tuple[int, int] = CHAINS, shapes: int = SHAPES) -> Report:
    grid = {}
    with empty_cache():
        attempt(chain, 3)  # loads what the first schedule of a process needs
        for length in chains:
            cell = attempt(chain, length)
            grid[f"A chain of {length} operations"] = {OURS: cell}
            progress(f"A chain of {length} operations: {cell}")
        try:
            count: int | str = compilations(shapes)
        except Exception as error:
            count = f"failed with {error!r}"

    notes = [f"- GPU kernels needed for {shapes} shapes of bias_relu: {count}."]
    short, long = (row[OURS].seconds for row in grid.values())
    if short and long:
        growth = f"{long / short:.1f} times as long as {chains[0]}"
        notes.insert(0, f"- {chains[1]} operations take {growth}.")
    text = paragraphs(table("Scheduling and lowering", grid), "\n".join(notes), problems(grid))
    return Report(text, grid, {"compilations": count})


def chain(length: int) -> Cell:
    """The time to trace, schedule and lower this many operations for the GPU."""

    def operations(x: Any, b: Any) -> Any:
        for step in range(length):
            x = x * b if step % 2 else x + b
        return x

    inputs = BIAS_RELU.resized(512, 1024).arrays()
    start = time.perf_counter()
    fuse(operations).kernels(*inputs, device="cuda")
    return Cell(time.perf_counter() - start)


def compilations(shapes: int) -> int:
    """How many GPU kernels ``bias_relu`` needs for seeded shapes of 2 to 16,384 along each axis."""
    fused, random = fuse(formulas.bias_relu), np.random.default_rng(0)
    seen: set[tuple[int, int]] = set()
    while len(seen) < shapes:
        rows, columns = (round(2**power) for power in random.uniform(1, 14, 2))
        seen.add((rows, columns))
        x = np.empty((rows, columns), BIAS_RELU.dtype)  # never touched, so it takes no memory
        fused.kernels(x, np.empty(columns, x.dtype), device="cuda")
    return fused.compilations
