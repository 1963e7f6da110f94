"""A training step of whole models, beside eager and Inductor: its time, and that of the first.

A step is a forward and a backward pass under bfloat16 autocast. Each contender has a process and
empty caches of its own. One compiles on each core, and they are then checked and timed in turn.
"""

import os
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from typing import Any

from fusersym.bench.architectures import Architecture
from fusersym.bench.contenders import DYNAMIC, EAGER, STATIC, has, installed, require_torch
from fusersym.bench.measuring import WrongResult
from fusersym.bench.processes import fresh_process
from fusersym.bench.results import (
    Cell,
    Grid,
    Options,
    Results,
    attempt,
    columns,
    duration,
    paragraphs,
    problems,
    progress,
    table,
)
from fusersym.errors import FusersymError

OURS_DYNAMIC, OURS_STATIC = "fusersym dynamic", "fusersym static"
TITLES = "The first step", "A step", "Its kernels"
#: The median of so many runs, of so many steps each.
RUNS, STEPS = 5, 4
#: The gradients may be so many times as far from float32's as eager's are under autocast.
ERROR_FACTOR = 3


def run(options: Options) -> Results:
    require_torch(options.device)
    if missing := {x.library for x in options.architectures if not has(x.library)}:
        raise FusersymError(f"This suite builds models: pip install {' '.join(sorted(missing))}")
    peers = [x for x in installed(options.peers) if x in (EAGER, STATIC, DYNAMIC)]
    contenders, models = [OURS_DYNAMIC, OURS_STATIC, *peers], options.architectures
    together = max((os.cpu_count() or 1) // len({*contenders} - {EAGER}), 1)
    grids: dict[str, dict[str, dict[str, Cell]]] = {title: {} for title in TITLES}
    for start in range(0, len(models), together):
        jobs = [(model, x) for model in models[start : start + together] for x in contenders]
        for (model, name), cells in zip(jobs, _measured(jobs, options.device), strict=True):
            progress(f"{model.name}, {name}: {', '.join(map(str, cells))}")
            for grid, cell in zip(grids.values(), cells, strict=True):
                grid.setdefault(model.name, {})[name] = cell
    steps = grids[TITLES[1]]
    shown = [x for x in grids.items() if options.device == "cuda" or x[0] != TITLES[2]]
    text = paragraphs(*(_table(*x) for x in shown), problems(steps))
    return Results(text, steps, {title: Results("", x).figures()["cells"] for title, x in shown})


def _table(title: str, grid: Grid) -> str:
    """The mean is over the models that every contender ran."""
    whole = [row for row in grid.values() if all(cell.seconds for cell in row.values())]
    means = (
        duration(statistics.geometric_mean(row[name].seconds or 0 for row in whole))
        for name in columns(grid)
    )
    return table(title, grid, [["**Geometric mean**", *means]] if whole else [])


def _measured(jobs: Sequence[tuple[Architecture, str]], device: str) -> Iterator[Sequence[Cell]]:
    """For each job, a cell of each table."""
    with ExitStack() as stack:
        folders = [stack.enter_context(tempfile.TemporaryDirectory()) for _ in jobs]
        pools = [stack.enter_context(fresh_process()) for _ in jobs]
        started = [
            pool.submit(attempt, _first_step, *job, device, folder)
            for pool, job, folder in zip(pools, jobs, folders, strict=True)
        ]
        for pool, first in zip(pools, [attempt(x.result) for x in started], strict=True):
            measure: Any = pool.submit(_later_steps).result if first.seconds else None
            later: Any = attempt(measure) if measure else first
            yield first, *((later, later) if isinstance(later, Cell) else later)


class Training:
    """A model and its inputs on a device. It is in the small size on a CPU."""

    def __init__(self, architecture: Architecture, device: str) -> None:
        self.architecture, self.device = architecture, device
        self.model = architecture.model(small=device == "cpu").to(device)
        sizes = (architecture.batch, architecture.length) if device == "cuda" else (2, 64)
        self.inputs = {k: x.to(device) for k, x in architecture.inputs(self.model, *sizes).items()}

    def step(self, model: Callable[..., Any], *, autocast: bool = True) -> None:
        import torch

        self.model.zero_grad()
        with torch.autocast(self.device, torch.bfloat16, enabled=autocast):
            loss = self.architecture.step(model, self.inputs)[0]
        loss.backward()

    def seconds(self, model: Callable[..., Any], steps: int) -> float:
        """For each step. The host may run ahead from one to the next, as in a training loop."""
        import torch

        synchronize = getattr(torch, self.device).synchronize
        synchronize()
        start = time.perf_counter()
        for _ in range(steps):
            self.step(model)
        synchronize()
        return (time.perf_counter() - start) / steps

    def kernel_seconds(self, model: Callable[..., Any]) -> float | None:
        """The GPU's own time in a step. For the rest, it waits for the host."""
        from torch.profiler import ProfilerActivity, profile

        if self.device != "cuda":
            return None
        with profile(activities=[ProfilerActivity.CUDA], acc_events=True) as recorded:
            self.seconds(model, 1)
        return sum(x.self_device_time_total for x in recorded.key_averages()) / 1e6

    def gradients(self, model: Callable[..., Any], **options: bool) -> Any:
        import torch

        self.step(model, **options)
        return torch.cat([x.grad.flatten() for x in self.model.parameters() if x.grad is not None])

    def release(self) -> None:
        """Leave the GPU's memory to the other processes."""
        import torch

        self.model.zero_grad()
        torch.cuda.empty_cache()


#: What this process has compiled.
_READY: list[tuple[Training, Callable[..., Any]]] = []


def compiled(model: Any, contender: str) -> Callable[..., Any]:
    import torch

    from fusersym.pytorch.backend import backend

    if contender == EAGER:
        return model
    chosen = backend if contender in (OURS_DYNAMIC, OURS_STATIC) else "inductor"
    return torch.compile(model, backend=chosen, dynamic=contender in (OURS_DYNAMIC, DYNAMIC))


def _first_step(architecture: Architecture, contender: str, device: str, folder: str) -> Cell:
    caches = "FUSERSYM_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR"
    os.environ.update(dict.fromkeys(caches, folder), OMP_NUM_THREADS="1")
    training = Training(architecture, device)
    _READY.append((training, model := compiled(training.model, contender)))
    seconds = training.seconds(model, 1)
    training.release()
    return Cell(seconds)


def _later_steps() -> tuple[Cell, Cell]:
    training, model = _READY.pop()
    try:
        exact = training.gradients(training.model, autocast=False)
        usual, own = ((training.gradients(x) - exact).norm() for x in (training.model, model))
        if not own <= ERROR_FACTOR * usual:
            raise WrongResult(f"The gradients are off by {own:.1e}, and eager's by {usual:.1e}.")
        training.seconds(model, STEPS)
        seconds = statistics.median(training.seconds(model, STEPS) for _ in range(RUNS))
        return Cell(seconds), Cell(training.kernel_seconds(model))
    finally:
        training.release()
