"""Check and time fusersym beside the peers that are installed."""

import argparse
import json
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

from fusersym.backends import cuda_available
from fusersym.bench import machine
from fusersym.bench.architectures import ARCHITECTURES
from fusersym.bench.contenders import OURS, PEERS, TUNED
from fusersym.bench.plot import plot, require_matplotlib
from fusersym.bench.results import Options, Results, progress
from fusersym.bench.suites import (
    counters,
    cpu,
    gpu,
    hand_schedules,
    host,
    models,
    simplifier,
    sweep,
)
from fusersym.bench.workloads import APPLIED, REAL, WORKLOADS
from fusersym.errors import FusersymError

SUITES: dict[str, Callable[[Options], Results]] = {
    "gpu": gpu.run,
    "real": gpu.real,
    "real-tuned": lambda options: gpu.real(options, (OURS, TUNED)),
    "real-cpu": cpu.run,
    "models": models.run,
    "examples": hand_schedules.run,
    "counters": counters.run,
    "sweep": sweep.run,
    "host": host.run,
    "calls": host.calls,
    "scheduling": host.scheduling,
    "cpu": cpu.run,
    "simplifier": lambda _: Results(simplifier.report()),
}
#: The workloads of the suites that do not take the usual ones.
CHOICES = {"real": REAL, "real-tuned": REAL, "real-cpu": REAL, "sweep": WORKLOADS + APPLIED}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    names, peers = [x.name for x in WORKLOADS + REAL], [*PEERS, cpu.NUMEXPR]
    names += (x.name for x in ARCHITECTURES)
    parser.add_argument(
        "suites",
        nargs="*",
        metavar="SUITE",
        help=f"any of {', '.join(SUITES)}; by default gpu (or cpu, with no GPU) and simplifier",
    )
    parser.add_argument(
        "--only",
        nargs="+",
        choices=names,
        default=names,
        metavar="WORKLOAD",
        help=f"any of {', '.join(names)}",
    )
    parser.add_argument(
        "--peers",
        nargs="*",
        choices=peers,
        default=peers,
        metavar="PEER",
        help=f"any of {', '.join(peers)}; with no name, none; by default all that are installed",
    )
    parser.add_argument("--json", type=Path, metavar="FILE", help="save every figure here")
    parser.add_argument("--plot", type=Path, metavar="FILE", help="draw the gpu suite's table here")


def run(args: argparse.Namespace) -> int:
    """The status is 1 if a suite could not run, or if any result was wrong or failed."""
    names = args.suites or ["gpu" if cuda_available() else "cpu", "simplifier"]
    if unknown := [name for name in names if name not in SUITES]:
        raise FusersymError(f"There is no suite {unknown[0]!r}. Use {', '.join(SUITES)}.")
    if args.plot:
        require_matplotlib()
        if "gpu" not in names:
            raise FusersymError("--plot draws the gpu suite. Add that suite, or leave out --plot.")
    figures: dict[str, Any] = machine.describe() | {"suites": {}}
    _save(figures, args.json)  # now, so that a bad path is found before the long part
    print(machine.sentence(figures), flush=True)

    status = 0
    for name in names:
        progress(f"Running the {name} suite")
        workloads = CHOICES.get(name, WORKLOADS)
        chosen = [x for x in workloads if x.name in args.only]
        architectures = [x for x in ARCHITECTURES if x.name in args.only]
        options = Options(chosen, args.peers, architectures=architectures)
        try:
            report = SUITES[name](options)
        except Exception as error:
            reason = error if isinstance(error, FusersymError) else traceback.format_exc()
            progress(f"fusersym bench {name}: {reason}")
            status = 1
            continue
        print(f"\n## {name}\n\n{report.text}", flush=True)
        figures["suites"][name] = report.figures()
        _save(figures, args.json)
        cells = (cell for row in report.grid.values() for cell in row.values())
        status |= any(cell.status in ("wrong", "failed") for cell in cells)
    if args.plot and "gpu" in figures["suites"]:
        plot(figures, args.plot)
    return status


def _save(figures: dict[str, Any], path: Path | None) -> None:
    try:
        if path:
            path.write_text(json.dumps(figures, indent=1) + "\n")
    except OSError as error:
        raise FusersymError(f"Cannot write {path}: {error.strerror}.") from None
