"""The example schedules on the GPU: each beside a copy, and the matrix product beside cuBLAS."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial

from fusersym import examples
from fusersym.bench import formulas as f
from fusersym.bench.contenders import OURS, require_torch
from fusersym.bench.measuring import gpu_seconds, host_seconds
from fusersym.bench.results import (
    Cell,
    Options,
    Results,
    attempt,
    duration,
    markdown,
    paragraphs,
    problems,
    progress,
)
from fusersym.bench.workloads import BF16, F32, Workload
from fusersym.kernel import lower
from fusersym.schedule import Schedule

#: What makes each schedule, and the same computation as a formula.
Examples = Mapping[Callable[[], Schedule], Workload]

EXAMPLES: Examples = {
    examples.transpose: Workload("transpose", "view", f.transpose, F32, "MN", (8192, 8192)),
    examples.stencil: Workload("stencil", "view", f.stencil5, F32, "MN", (8192, 8192)),
    examples.row_sum: Workload("row_sum", "reduction", f.row_sum, F32, "MN", (16384, 4096)),
    examples.softmax: Workload("softmax", "reduction", f.softmax, BF16, "MN", (16384, 4096)),
    examples.matmul: Workload("matmul", "reduction", f.matmul, BF16, "MK KN", (4096,) * 3),
}


def run(options: Options, chosen: Examples = EXAMPLES) -> Results:
    require_torch(options.device)
    grid, rows = {}, []
    for schedule, workload in chosen.items():
        cell = attempt(measure_example, schedule, workload, options.device)
        progress(f"{workload}: {cell}")
        grid[workload.name] = {OURS: cell}
        time = "-" if cell.seconds is None else duration(cell.seconds)
        baseline = "cuBLAS" if workload.formula is f.matmul else "a copy"
        rows.append([str(workload), workload.dtype, time, str(cell), baseline])
    header = ["Example", "Type", "Time", "Speed", "Relative to"]
    return Results(paragraphs(markdown(header, rows), problems(grid)), grid)


def measure_example(schedule: Callable[[], Schedule], workload: Workload, device: str) -> Cell:
    from fusersym.bench.copy_speed import measure, reference, tensors

    inputs = tensors(workload, device)
    cell = measure(lower(schedule()), inputs, reference(workload, inputs))
    if workload.formula is not f.matmul:
        return cell
    seconds = gpu_seconds if device == "cuda" else host_seconds
    return replace(cell, baseline=seconds(partial(f.matmul, *inputs)))
