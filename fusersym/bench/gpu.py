"""The workloads on the GPU, as a fraction of copy speed."""

from collections.abc import Sequence
from contextlib import closing

from fusersym.bench.contenders import CLASSIC, OURS, installed, require_torch
from fusersym.bench.processes import Worker
from fusersym.bench.results import Cell, Grid, Options, Report, progress
from fusersym.bench.tables import mean_row, paragraphs, problems, table
from fusersym.bench.warming import warm
from fusersym.bench.workloads import Workload


def run(options: Options) -> Report:
    peers = installed(options.peers)
    jobs = [
        (workload, contender)
        for workload in options.workloads
        for contender in (OURS, CLASSIC, *peers)
        if contender != CLASSIC or workload.kind != "reduction"
    ]
    measured = measure_all(jobs, options.device)
    grid = {workload.name: measured[str(workload)] for workload in options.workloads}

    means = [mean_row("Geometric mean", grid, list(grid))]
    broadcasts = [workload.name for workload in options.workloads if workload.kind == "broadcast"]
    if 1 < len(broadcasts) < len(grid):
        means.append(mean_row(f"The {len(broadcasts)} broadcasts", grid, broadcasts))
    speed = table("Fraction of copy speed", grid, means)
    memory = table("Peak MiB beyond the outputs", grid, show=_mebibytes)
    return Report(paragraphs(speed, memory, problems(grid)), grid)


def measure_all(jobs: Sequence[tuple[Workload, str]], device: str) -> Grid:
    """A cell for each workload and contender, in rows named by workload and sizes."""
    require_torch(device)
    from fusersym.bench.copy_speed import measure_workload

    warm(jobs, device)
    grid: dict[str, dict[str, Cell]] = {}
    with closing(Worker()) as worker:
        for done, (workload, contender) in enumerate(jobs, 1):
            cell = worker.measure(measure_workload, workload, contender, device)
            grid.setdefault(str(workload), {})[contender] = cell
            progress(f"[{done}/{len(jobs)}] {workload}, {contender}: {cell}")
    return grid


def _mebibytes(cell: Cell) -> str:
    if cell.extra_bytes is None:
        return "-"
    return f"{cell.extra_bytes / 2**20:.2f}" if cell.extra_bytes else "0"
