"""Many measurements on one GPU: processes compile side by side, and then measure in turn."""

import os
import time
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

from fusersym.bench.contenders import CLASSIC, DYNAMIC, OURS, STATIC, require_torch
from fusersym.bench.processes import Worker
from fusersym.bench.results import Cell, Grid, progress
from fusersym.bench.workloads import Workload

#: A workload and a contender.
Job = tuple[Workload, str]

#: Each process that compiles holds a CUDA context and one workload's tensors.
MAX_PROCESSES = 14
#: Those that are worth compiling ahead, the slowest first.
COMPILED = (DYNAMIC, STATIC, OURS, CLASSIC)


def measure_all(jobs: Sequence[Job], device: str) -> Grid:
    """A cell for each job, in rows named by workload and sizes.

    Our kernels are measured by the process that compiled them, which has them at hand. One more
    process measures all else, and finds the kernels of torch.compile on disk.
    """
    require_torch(device)
    from fusersym.bench.copy_speed import measure_workload, release

    cells: dict[int, Cell] = {}
    count = min(sum(name in COMPILED for _, name in jobs), os.cpu_count() or 1, MAX_PROCESSES)
    with _workers(count + 1) as (*compilers, last):
        shares = _compile(jobs, device, compilers) if count > 1 else {}
        shares[last] = sorted(set(range(len(jobs))).difference(*shares.values()))
        for worker, share in shares.items():
            for number in share:
                workload, contender = jobs[number]
                cell = cells[number] = worker.measure(measure_workload, workload, contender, device)
                progress(f"[{len(cells)}/{len(jobs)}] {workload}, {contender}: {cell}")
            if share:
                worker.measure(release)
    grid: dict[str, dict[str, Cell]] = {}
    for number, (workload, contender) in enumerate(jobs):
        grid.setdefault(str(workload), {})[contender] = cells[number]
    return grid


@contextmanager
def _workers(count: int) -> Iterator[list[Worker]]:
    """Each starts when it is first used. They end together, since each takes seconds to."""
    workers = [Worker() for _ in range(count)]
    try:
        yield workers
    finally:
        with ThreadPoolExecutor(count) as threads:
            list(threads.map(Worker.close, workers))


def _compile(
    jobs: Sequence[Job], device: str, workers: Sequence[Worker]
) -> dict[Worker, list[int]]:
    """Gives the numbers of the jobs whose kernels, of ours, each worker holds.

    A job that fails here is only slower later, where its failure is reported.
    """
    from fusersym.bench.copy_speed import rehearse

    waiting = deque(i for name in COMPILED for i, job in enumerate(jobs) if job[1] == name)
    shares: dict[Worker, list[int]] = {worker: [] for worker in workers}

    def work(worker: Worker) -> None:
        with suppress(IndexError):
            while True:
                workload, contender = jobs[number := waiting.popleft()]
                worker.measure(rehearse, workload, contender, device)
                progress(f"Compiled {workload}, {contender}")
                if contender in (OURS, CLASSIC):
                    shares[worker].append(number)

    # Otherwise every process would start a pool of compilers of its own.
    os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", "1")
    progress(f"Compiling {len(waiting)} functions in {len(workers)} processes")
    start = time.time()
    with ThreadPoolExecutor(len(workers)) as threads:
        try:
            working = threads.map(work, workers)
            cache = (
                _inductor_cache() if any(name in (STATIC, DYNAMIC) for _, name in jobs) else None
            )
            list(working)
        finally:
            waiting.clear()
    # Those processes tuned their kernels on a shared GPU. The peer deserves to tune on a quiet one.
    for choice in cache.rglob("*.best_config") if cache else ():
        if choice.stat().st_mtime >= start:
            choice.unlink()
    progress(f"Compiled in {time.time() - start:.0f} s")
    return shares


def _inductor_cache() -> Path:
    from torch._inductor.runtime.runtime_utils import cache_dir

    return Path(cache_dir())
