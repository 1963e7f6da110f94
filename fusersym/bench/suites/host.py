"""All that the host pays. Its two halves are suites too, as only ``calls`` gains from a GPU."""

import functools
import os
import statistics
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from typing import Any

import numpy as np

from fusersym.backends import cuda_available
from fusersym.bench import formulas
from fusersym.bench.contenders import OURS, build, has, installed, require_torch
from fusersym.bench.measuring import check, host_seconds
from fusersym.bench.processes import Worker
from fusersym.bench.results import (
    Cell,
    Options,
    Results,
    attempt,
    paragraphs,
    problems,
    progress,
    table,
)
from fusersym.bench.workloads import WORKLOADS, Workload
from fusersym.fused import fuse

#: Few enough calls that the GPU's queue of launches never fills and makes the host wait.
BATCH, BATCHES = 200, 25
CHAINS, SHAPES = (100, 1000), 50


def _warm_up(x: Any) -> Any:
    return np.tanh(x)


BIAS_RELU = WORKLOADS[0]
#: Compiled first, to make a process warm. It shares its kernel with no workload.
WARM_UP = Workload("warm_up", "broadcast", _warm_up, "float32", "MN", (64, 64))


def calls(options: Options) -> Results:
    """A warm call, a new fusion, and a cached one in a new process."""
    device = options.device if cuda_available() else "cpu"
    if device == "cuda":
        require_torch(device)
    grid: dict[str, dict[str, Cell]] = {}

    def record(row: str, cell: Cell, column: str = OURS) -> Cell:
        grid.setdefault(row, {})[column] = cell
        progress(f"{row}, {column}: {cell}")
        return cell

    # Two workloads of one formula would count a cached kernel as a new one.
    distinct = list({w.formula: w for w in reversed(options.workloads)}.values())[::-1]
    if device == "cpu":
        distinct = [workload.miniature() for workload in distinct]
    with empty_cache():
        with closing(Worker()) as worker:
            worker.measure(first_call, WARM_UP, device)
            firsts = [
                record(f"New: {w.name}", worker.measure(first_call, w, device)) for w in distinct
            ]
            record("**A new fusion in a warm process**, median", _median(firsts))
            for contender in (OURS, *installed(options.peers)):
                record("**A warm call**", worker.measure(warm_call, contender, device), contender)
        with closing(Worker()) as worker:
            cell = worker.measure(first_call, distinct[0], device)
            record(f"**A cached fusion in a new process**: {distinct[0].name}", cell)

    arrays = "torch tensors" if has("torch") else "NumPy arrays"
    note = f"The calls were made with {arrays} on {device}."
    text = paragraphs(table("Host time", grid), note, problems(grid))
    return Results(text, grid, {"device": device})


def first_call(workload: Workload, device: str) -> Cell:
    """From the trace to the launch. The inputs exist, so the device is already set up."""
    inputs, expected = _data(workload, device)
    start = time.perf_counter()
    result = fuse(workload.formula)(*inputs)
    seconds = time.perf_counter() - start
    check(result, expected, inputs[0].dtype)
    return Cell(seconds)


def warm_call(contender: str, device: str) -> Cell:
    inputs, expected = _data(BIAS_RELU.resized(32, 64), device)
    call = functools.partial(build(contender, BIAS_RELU.formula), *inputs)
    check(call(), expected, inputs[0].dtype)
    batches = []
    for _ in range(BATCHES):
        batches.append(host_seconds(call, BATCH))
        float(call()[0, 0])  # reading a value waits for the queue to empty
    return Cell(statistics.median(batches))


def _data(workload: Workload, device: str) -> tuple[list[Any], Any]:
    """Inputs, in torch if it is installed, and the float64 result."""
    if not has("torch"):
        arrays = workload.arrays()
        return arrays, workload.formula(*(x.astype(np.float64) for x in arrays))
    from fusersym.bench.copy_speed import reference, tensors

    inputs = tensors(workload, device)
    return inputs, reference(workload, inputs)


def _median(cells: Sequence[Cell]) -> Cell:
    times = [cell.seconds for cell in cells if cell.seconds is not None]
    return Cell(statistics.median(times)) if times else cells[0]


@contextmanager
def empty_cache() -> Iterator[None]:
    """Gives this process, and those that it starts, a disk cache with nothing in it."""
    name = "FUSERSYM_CACHE_DIR"
    before = os.environ.get(name)
    with tempfile.TemporaryDirectory() as folder:
        os.environ[name] = folder
        try:
            yield
        finally:
            del os.environ[name]
            if before is not None:
                os.environ[name] = before


def scheduling(options: Options, chains: tuple[int, int] = CHAINS, shapes: int = SHAPES) -> Results:
    """How scheduling scales with a fusion's length, and how few GPU kernels many shapes need."""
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
    return Results(text, grid, {"compilations": count})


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


def run(options: Options, chains: tuple[int, int] = CHAINS, shapes: int = SHAPES) -> Results:
    first, second = calls(options), scheduling(options, chains, shapes)
    grid, other = {**first.grid, **second.grid}, {**first.other, **second.other}
    return Results(paragraphs(first.text, second.text), grid, other)
