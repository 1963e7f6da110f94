"""Cutting a fusion into kernels, and scheduling each with the public primitives."""

from fusersym.autoschedule import cpu_pointwise, gpu_pointwise
from fusersym.autoschedule.classic import classic_schedule
from fusersym.autoschedule.classic_heuristic import ClassicParameters, classic_heuristic
from fusersym.autoschedule.problem import Problem, Scheduler
from fusersym.autoschedule.segments import segment
from fusersym.errors import ScheduleError

__all__ = ["ClassicParameters", "Problem", "classic_schedule", "scheduler", "segment"]


def scheduler(name: str, device: str) -> Scheduler:
    """The classic scheduler, which is the same on every device, or the device's tuned one."""
    if name == "classic":
        return Scheduler(classic_heuristic, classic_schedule)
    if name != "auto":
        raise ScheduleError(f'There is no scheduler {name!r}. Use "auto" or "classic".')
    tuned = gpu_pointwise if device == "cuda" else cpu_pointwise
    return Scheduler(tuned.parameters, tuned.schedule)
