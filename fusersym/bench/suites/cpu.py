"""The workloads on the CPU, against NumPy: at an eighth of the size, in float32 for bfloat16."""

import functools
from contextlib import closing
from dataclasses import replace

import numpy as np

from fusersym.bench.contenders import OURS, build, has
from fusersym.bench.measuring import check_outputs, host_seconds
from fusersym.bench.peers.numexpr_formulas import EQUIVALENTS
from fusersym.bench.processes import Worker
from fusersym.bench.results import (
    Cell,
    Options,
    Results,
    duration,
    mean_row,
    paragraphs,
    problems,
    progress,
    table,
)
from fusersym.bench.workloads import BF16, F32, Workload

NUMEXPR = "numexpr"
RUNS = 9


def run(options: Options) -> Results:
    numexpr = NUMEXPR in options.peers and has(NUMEXPR)
    grid: dict[str, dict[str, Cell]] = {}
    with closing(Worker()) as worker:
        for workload in map(an_eighth, options.workloads):
            row = grid[workload.name] = {}
            for contender in (
                [OURS, NUMEXPR] if numexpr and workload.formula in EQUIVALENTS else [OURS]
            ):
                cell = row[contender] = worker.measure(measure, workload, contender)
                progress(f"{workload}, {contender}: {cell}")
    mean = mean_row("Geometric mean", grid, list(grid))
    speeds = table("Times NumPy's speed", grid, [mean])
    times = table("Time", grid, show=lambda cell: duration(cell.seconds) if cell.seconds else "-")
    return Results(paragraphs(speeds, times, problems(grid)), grid)


def an_eighth(workload: Workload) -> Workload:
    first, *rest = workload.sizes
    dtype = F32 if workload.dtype == BF16 else workload.dtype
    return replace(workload, dtype=dtype, sizes=(max(2, first // 8), *rest))


def measure(workload: Workload, contender: str) -> Cell:
    formula, inputs = workload.formula, workload.arrays()
    function = EQUIVALENTS[formula] if contender == NUMEXPR else build(contender, formula)
    call, numpy = (functools.partial(f, *inputs) for f in (function, formula))
    result = call()
    expected = formula(*(x.astype(np.float64) if x.dtype.kind == "f" else x for x in inputs))
    for candidate in (result, numpy()):
        check_outputs(candidate, expected, inputs[0])
    return Cell(host_seconds(call, RUNS), host_seconds(numpy, RUNS))
