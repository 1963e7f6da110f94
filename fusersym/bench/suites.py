"""The suites by name. To add one, list a function from ``Options`` to ``Report`` here."""

from collections.abc import Callable

from fusersym.bench import (
    calls,
    counters,
    cpu,
    gpu,
    hand_schedules,
    host,
    scheduling,
    simplifier,
    sweep,
)
from fusersym.bench.results import Options, Report

SUITES: dict[str, Callable[[Options], Report]] = {
    "gpu": gpu.run,
    "examples": hand_schedules.run,
    "counters": counters.run,
    "sweep": sweep.run,
    "host": host.run,
    "calls": calls.run,
    "scheduling": scheduling.run,
    "cpu": cpu.run,
    "simplifier": lambda _: Report(simplifier.report()),
}
