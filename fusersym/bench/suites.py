"""The suites by name. To add one, list a function from ``Options`` to ``Report`` here."""

from collections.abc import Callable

from fusersym.bench import cpu, gpu, host, simplifier, sweep
from fusersym.bench.results import Options, Report

SUITES: dict[str, Callable[[Options], Report]] = {
    "gpu": gpu.run,
    "sweep": sweep.run,
    "host": host.run,
    "cpu": cpu.run,
    "simplifier": lambda _: Report(simplifier.report()),
}
