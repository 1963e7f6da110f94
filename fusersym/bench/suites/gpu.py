"""The workloads on the GPU, as a fraction of copy speed."""

from collections.abc import Callable, Sequence

from fusersym.bench.contenders import CLASSIC, EAGER, LIBRARY, NVFUSER, OURS, installed
from fusersym.bench.jobs import measure_all
from fusersym.bench.results import (
    Cell,
    Grid,
    Options,
    Results,
    mean_row,
    paragraphs,
    problems,
    table,
)
from fusersym.bench.workloads import INDEXED, Workload

BEST = "Over the best peer"


def run(options: Options) -> Results:
    """The default scheduler, the classic one where it applies, and the peers."""
    peers = installed(options.peers)
    grid = _grid(options, lambda w: [OURS, *[CLASSIC] * (w.kind in ("broadcast", "view")), *peers])
    means = [mean_row("Geometric mean", grid, list(grid))]
    broadcasts = [workload.name for workload in options.workloads if workload.kind == "broadcast"]
    if 1 < len(broadcasts) < len(grid):
        means.append(mean_row(f"The {len(broadcasts)} broadcasts", grid, broadcasts))
    return _results(table("Fraction of copy speed", grid, means), grid)


def real(options: Options, ours: Sequence[str] = (OURS,)) -> Results:
    """The same beside torch's own kernels, with a table apart for indexing, folds and scans."""
    peers = [LIBRARY if p == EAGER else p for p in installed(options.peers) if p != NVFUSER]
    grid = _grid(options, lambda _: [*ours, *peers])
    indexed = {workload.name for workload in INDEXED}
    tables = [
        beside_the_best(rows, peers)
        for apart in (False, True)
        if (rows := {name: row for name, row in grid.items() if (name in indexed) == apart})
    ]
    return _results(paragraphs(*tables), grid)


def beside_the_best(grid: Grid, peers: Sequence[str]) -> str:
    """Adds our speed over that of each row's best peer, and each column's mean and least."""
    rows = {name: dict(row) for name, row in grid.items()}
    for row in rows.values():
        if (ours := row[OURS].speed) and (theirs := [s for p in peers if (s := row[p].speed)]):
            row[BEST] = Cell(seconds=1 / ours, baseline=1 / max(theirs))
    footer = mean_row("Geometric mean", rows, list(rows)), mean_row("Lowest", rows, list(rows), min)
    return table("Fraction of copy speed", rows, footer)


def _grid(options: Options, contenders: Callable[[Workload], Sequence[str]]) -> Grid:
    jobs = [(workload, name) for workload in options.workloads for name in contenders(workload)]
    measured = measure_all(jobs, options.device)
    return {workload.name: measured[str(workload)] for workload in options.workloads}


def _results(speeds: str, grid: Grid) -> Results:
    memory = table("Peak MiB beyond the outputs", grid, show=_mebibytes)
    return Results(paragraphs(speeds, memory, problems(grid)), grid)


def _mebibytes(cell: Cell) -> str:
    if cell.extra_bytes is None:
        return "-"
    return f"{cell.extra_bytes / 2**20:.2f}" if cell.extra_bytes else "0"
