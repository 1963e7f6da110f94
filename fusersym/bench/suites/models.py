"""A training step of whole models, beside eager and Inductor: its time, and that of the first.

A step is a forward and a backward pass under bfloat16 autocast. Each contender has a process and
empty caches of its own. One compiles on each core, and they are then checked and timed in turn.
"""

import itertools
import os
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Executor
from contextlib import ExitStack
from pathlib import Path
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
RUNS, STEPS = 7, 4
#: The gradients may be so many times as far from float32's as eager's are under autocast.
ERROR_FACTOR = 3
#: What a process takes of the GPU's memory, on average, while it compiles a backward pass.
PROCESS_BYTES = 5 << 30

#: For each contender, a cell of each table.
Row = dict[str, tuple[Cell, Cell, Cell]]


def run(options: Options) -> Results:
    require_torch(options.device)
    if missing := {x.library for x in options.architectures if not has(x.library)}:
        raise FusersymError(f"This suite builds models: pip install {' '.join(sorted(missing))}")
    peers = [x for x in installed(options.peers) if x in (STATIC, DYNAMIC)]
    contenders, models = [OURS_DYNAMIC, OURS_STATIC, EAGER, *peers], options.architectures
    together = _together(len(contenders), options.device)
    grids: dict[str, dict[str, dict[str, Cell]]] = {title: {} for title in TITLES}
    for batch in (models[k : k + together] for k in range(0, len(models), together)):
        for model, row in zip(batch, _measured(batch, contenders, options.device), strict=True):
            for name, cells in row.items():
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


def _together(contenders: int, device: str) -> int:
    """How many models can compile at once, if each contender but eager has a core."""
    import torch

    count = (os.cpu_count() or 1) // (contenders - 1)
    if device == "cuda":
        memory = torch.cuda.get_device_properties(0).total_memory
        count = min(count, memory // (contenders * PROCESS_BYTES))
    return max(count, 1)


def _measured(models: Sequence[Architecture], names: list[str], device: str) -> Iterator[Row]:
    """Eager's process is done first, and finds the true gradients while the others compile."""
    with ExitStack() as stack:
        started, references = [], []
        for model in models:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            pools = {name: stack.enter_context(fresh_process()) for name in names}
            jobs = {
                x: pools[x].submit(attempt, _first_step, model, x, device, folder) for x in names
            }
            references.append(pools[EAGER].submit(attempt, _save_reference, folder))
            started.append((folder, pools, jobs))
        firsts = [{x: attempt(job.result) for x, job in jobs.items()} for _, _, jobs in started]
        saved = [attempt(job.result) for job in references]
        for (folder, pools, _), first, reference in zip(started, firsts, saved, strict=True):
            unchecked = {name: (cell, reference, reference) for name, cell in first.items()}
            yield _in_turn(pools, first, folder) if reference.status == "ok" else unchecked


def _in_turn(pools: Mapping[str, Executor], first: Mapping[str, Cell], folder: Path) -> Row:
    """Each run of one contender is followed by one of the next, as a host's speed may drift."""
    runs = {x: [_asked(pools[x], _check, folder) if y.seconds else y] for x, y in first.items()}
    for _, name in itertools.product(range(RUNS), pools):
        if runs[name][-1].status == "ok":
            runs[name].append(_asked(pools[name], _run))
    row: Row = {}
    for name, (*_, last) in runs.items():
        row[name] = first[name], last, last
        if last.status == "ok":
            step = Cell(statistics.median(x.seconds or 0 for x in runs[name][1:]))
            row[name] = first[name], step, _asked(pools[name], _kernels)
        _asked(pools[name], _release)
    return row


def _asked(pool: Executor, measure: Callable[..., Cell], *arguments: Any) -> Cell:
    return attempt(lambda: pool.submit(attempt, measure, *arguments).result())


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


#: What this process has compiled.
_READY: list[tuple[Training, Callable[..., Any]]] = []


def compiled(model: Any, contender: str) -> Callable[..., Any]:
    import torch

    from fusersym.pytorch.backend import backend

    if contender == EAGER:
        return model
    chosen = backend if contender in (OURS_DYNAMIC, OURS_STATIC) else "inductor"
    return torch.compile(model, backend=chosen, dynamic=contender in (OURS_DYNAMIC, DYNAMIC))


def _first_step(architecture: Architecture, contender: str, device: str, folder: Path) -> Cell:
    caches = "FUSERSYM_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR"
    own = str(folder / contender.replace(" ", "_"))
    os.environ.update(dict.fromkeys(caches, own), OMP_NUM_THREADS="1")
    training = Training(architecture, device)
    _READY.append((training, model := compiled(training.model, contender)))
    seconds = training.seconds(model, 1)
    _release()
    return Cell(seconds)


def _save_reference(folder: Path) -> Cell:
    """The gradients in float32, and how far eager's are from those under autocast."""
    import torch

    [(training, model)] = _READY
    exact = training.gradients(model, autocast=False)
    torch.save((exact, (training.gradients(model) - exact).norm()), folder / "reference")
    del exact
    return _release()


def _check(folder: Path) -> Cell:
    import torch

    [(training, model)] = _READY
    exact, usual = torch.load(folder / "reference", mmap=True)
    if not (own := (training.gradients(model) - exact).norm()) <= ERROR_FACTOR * usual:
        raise WrongResult(f"The gradients are off by {own:.1e}, and eager's by {usual:.1e}.")
    del exact
    return _release()


def _run() -> Cell:
    [(training, model)] = _READY
    training.seconds(model, 1)
    return Cell(training.seconds(model, STEPS))


def _kernels() -> Cell:
    [(training, model)] = _READY
    return Cell(training.kernel_seconds(model))


def _release() -> Cell:
    """Leaves the GPU's memory to the other processes."""
    import torch

    for training, _ in _READY:
        training.model.zero_grad()
    torch.cuda.empty_cache()
    return Cell()
