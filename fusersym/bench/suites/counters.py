"""The traffic that we compute from formulas, beside what Nsight Compute counts on a GPU."""

import csv
import os
import shutil
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

import fusersym
from fusersym.bench.results import Cell, Options, Results, markdown, paragraphs
from fusersym.bench.suites import counted_kernels
from fusersym.errors import FusersymError
from fusersym.explain.traffic import Traffic
from fusersym.kernel import lower

METRICS = {
    "Load requests": "l1tex__t_requests_pipe_lsu_mem_global_op_ld.sum",
    "Load sectors": "l1tex__t_sectors_pipe_lsu_mem_global_op_ld.sum",
    "Store requests": "l1tex__t_requests_pipe_lsu_mem_global_op_st.sum",
    "Store sectors": "l1tex__t_sectors_pipe_lsu_mem_global_op_st.sum",
    "Shared load wavefronts": "l1tex__data_pipe_lsu_wavefronts_mem_shared_op_ld.sum",
    "Shared store wavefronts": "l1tex__data_pipe_lsu_wavefronts_mem_shared_op_st.sum",
}
#: A computed count is wrong if it is further than this fraction from the counted one.
TOLERANCE = 0.05
TIMEOUT_SECONDS = 180


def run(options: Options) -> Results:
    computed = {
        name: _figures(lower(schedule).traffic(**counted_kernels.SIZES))
        for name, schedule in counted_kernels.kernels().items()
    }
    output = _profile()
    try:
        counted = dict(zip(computed, read_counts(output), strict=True))
    except (KeyError, ValueError):
        with tempfile.NamedTemporaryFile("w", prefix="ncu-", suffix=".txt", delete=False) as file:
            file.write(output)
        raise FusersymError(
            f"ncu did not report {len(METRICS)} counters for each of {len(computed)} kernels. Its "
            f"output is in {file.name}, and ends:\n{output[-3000:]}"
        ) from None
    pairs = {name: list(zip(computed[name], counted[name], strict=True)) for name in computed}
    rows = [[name, *(f"{a} / {b}" for a, b in row)] for name, row in pairs.items()]
    compared = [a == b for row in pairs.values() for a, b in row if a or b]
    sizes = ", ".join(f"{name} = {value}" for name, value in counted_kernels.SIZES.items())
    text = paragraphs(
        f"Computed / counted, with {sizes}.",
        markdown(["Kernel", *METRICS], rows),
        f"{sum(compared)} of {len(compared)} nonzero counts are equal.",
    )
    grid = {
        name: {metric: _verdict(*pair) for metric, pair in zip(METRICS, row, strict=True)}
        for name, row in pairs.items()
    }
    return Results(text, grid, {"computed": computed, "counted": counted, "ncu_output": output})


def read_counts(output: str) -> list[list[int]]:
    """The metrics of each launch. ncu prints a CSV row for each, among lines of its own."""
    lines = [line for line in output.splitlines() if line.startswith('"')]
    launches: dict[str, dict[str, str]] = defaultdict(dict)
    for row in csv.DictReader(lines, restval=""):
        launches[row["ID"]][row["Metric Name"]] = row["Metric Value"].replace(",", "")
    return [[round(float(found[m])) for m in METRICS.values()] for found in launches.values()]


def _figures(traffic: Traffic) -> list[int]:
    """In the order of the metrics."""
    reads, writes = traffic.reads, traffic.writes
    moved = [reads.requests, reads.sectors, writes.requests, writes.sectors]
    return [*moved, reads.wavefronts, writes.wavefronts]


def _verdict(computed: int, counted: int) -> Cell:
    close = abs(computed - counted) <= TOLERANCE * counted
    return Cell(status="ok" if close else "wrong", detail=f"{computed} / {counted}")


def _profile() -> str:
    """What ncu prints for one process that launches all the kernels."""
    if (ncu := shutil.which("ncu")) is None:
        raise FusersymError("This suite needs Nsight Compute. Put its ncu on the PATH.")
    command = [ncu, "--csv", "--print-units", "base", "--clock-control", "none"]
    command += ["--metrics", ",".join(METRICS.values())]
    command += [sys.executable, "-m", counted_kernels.__name__]
    paths = str(Path(fusersym.__file__).parent.parent), os.environ.get("PYTHONPATH")
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, paths))}
    environment["LC_ALL"] = "C.UTF-8"  # Some locales would write 1,024 as 1.024.
    try:
        done = subprocess.run(
            command, capture_output=True, text=True, env=environment, timeout=TIMEOUT_SECONDS
        )
    except subprocess.TimeoutExpired:
        raise FusersymError(f"ncu did not finish in {TIMEOUT_SECONDS} s.") from None
    return f"{done.stdout}\n{done.stderr}"
