"""The workloads on the GPU, as a fraction of copy speed."""

import os
import time
from collections.abc import Sequence
from concurrent.futures import as_completed
from contextlib import closing
from pathlib import Path

from fusersym.bench.contenders import (
    CLASSIC,
    DYNAMIC,
    OURS,
    STATIC,
    build,
    installed,
    require_torch,
)
from fusersym.bench.processes import Worker, fresh_processes
from fusersym.bench.results import (
    Cell,
    Grid,
    Options,
    Results,
    mean_row,
    paragraphs,
    problems,
    progress,
    table,
)
from fusersym.bench.workloads import Workload

#: Each process that compiles holds a CUDA context and one workload's tensors.
MAX_PROCESSES = 14
_CACHING = (STATIC, DYNAMIC, OURS, CLASSIC)


def run(options: Options, second: str = CLASSIC) -> Results:
    """The default scheduler, a second one of ours where it applies, and the peers."""
    peers = installed(options.peers)
    jobs = [
        (workload, contender)
        for workload in options.workloads
        for contender in (OURS, second, *peers)
        if contender != CLASSIC or workload.kind in ("broadcast", "view")
    ]
    measured = measure_all(jobs, options.device)
    grid = {workload.name: measured[str(workload)] for workload in options.workloads}

    means = [mean_row("Geometric mean", grid, list(grid))]
    broadcasts = [workload.name for workload in options.workloads if workload.kind == "broadcast"]
    if 1 < len(broadcasts) < len(grid):
        means.append(mean_row(f"The {len(broadcasts)} broadcasts", grid, broadcasts))
    speed = table("Fraction of copy speed", grid, means)
    memory = table("Peak MiB beyond the outputs", grid, show=_mebibytes)
    return Results(paragraphs(speed, memory, problems(grid)), grid)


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


def warm(jobs: Sequence[tuple[Workload, str]], device: str) -> None:
    """Fills the compilers' disk caches from many processes, so that measuring need not wait.

    A job that fails here is only slower later, where its failure is reported.
    """
    jobs = sorted(jobs, key=lambda job: job[1] not in (STATIC, DYNAMIC))  # the slowest first
    jobs = [(workload, peer) for workload, peer in jobs if peer in _CACHING]
    count = min(len(jobs), os.cpu_count() or 1, MAX_PROCESSES)
    if count < 2:
        return
    # Otherwise every process would start a pool of compilers of its own.
    os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", "1")
    progress(f"Compiling {len(jobs)} functions in {count} processes")
    start = time.time()
    with fresh_processes(count) as pool:
        futures = [pool.submit(_compile, *job, device) for job in jobs]
        for done, _ in enumerate(as_completed(futures), 1):
            progress(f"[{done}/{len(jobs)}] compiled")
    caches = {future.result() for future in futures if future.exception() is None}
    # Those processes tuned their kernels on a shared GPU. The peer deserves to tune on a quiet one.
    for cache in caches:
        for choice in cache.rglob("*.best_config"):
            if choice.stat().st_mtime >= start:
                choice.unlink()
    progress(f"Compiled in {time.time() - start:.0f} s")


def _compile(workload: Workload, peer: str, device: str) -> Path:
    """Gives the folder of torch.compile's cache."""
    from torch._inductor.runtime.runtime_utils import cache_dir

    from fusersym.bench.copy_speed import tensors

    build(peer, workload.formula)(*tensors(workload, device))
    return Path(cache_dir())
