"""Lower some schedules, time them, and put them side by side."""

import math
import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from fusersym.errors import ScheduleError
from fusersym.explain import Report
from fusersym.explain.summary import Summary, side_by_side
from fusersym.kernel import Kernel, lower
from fusersym.runtime import gpu
from fusersym.runtime.binding import read_inputs
from fusersym.runtime.libraries import layout_of
from fusersym.runtime.placement import place
from fusersym.schedule import Schedule

#: Each sample queues calls for about so many seconds before it waits, so that a GPU is not idle.
BATCH, SAMPLES = 0.003, 7


def compare(
    *schedules: Schedule | Kernel,
    names: Sequence[str] | None = None,
    arrays: Sequence[Any] | None = None,
    sizes: Mapping[Any, int] | None = None,
    device: str | None = None,
) -> Report:
    """The loops, formulas, index costs, guards and allocations of schedules or kernels.

    With ``arrays``, each is also called on them, with ``sizes`` and ``device``, and timed.
    """
    names = [f"schedule {n}" for n, _ in enumerate(schedules, 1)] if names is None else names
    if len(schedules) < 2 or not len(schedules) == len(names) == len(set(names)):
        raise ScheduleError("Compare two or more schedules, and give each a name of its own.")
    kernels = {
        name: s if isinstance(s, Kernel) else lower(s)
        for name, s in zip(names, schedules, strict=True)
    }
    times = {}
    if arrays is not None:
        for name, kernel in kernels.items():
            readings = read_inputs(kernel.schedule.fusion, arrays).readings
            ordinal = place([layout_of(reading) for reading in readings], device).gpu
            times[name] = seconds(partial(kernel, *arrays, sizes=sizes, device=device), ordinal)
    return side_by_side({name: Summary(kernel._lowered) for name, kernel in kernels.items()}, times)


def seconds(call: Callable[[], object], ordinal: int | None) -> float:
    """The median time of a call by the host's clock, after one that compiles."""

    def sample(count: int) -> float:
        start = time.perf_counter()
        for _ in range(count):
            call()
        if ordinal is not None:
            gpu.finish(ordinal)
        return (time.perf_counter() - start) / count

    sample(1)
    count = math.ceil(BATCH / sample(1))
    return statistics.median(sample(count) for _ in range(SAMPLES))
