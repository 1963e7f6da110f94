"""Cutting a fusion into kernels, and scheduling each with the public primitives."""

from fusersym.autoschedule.classic.heuristic import ClassicParameters, classic_heuristic
from fusersym.autoschedule.classic.reference import by_reference
from fusersym.autoschedule.classic.schedule import classic_schedule
from fusersym.autoschedule.cutting.fan_out import limit_recomputation
from fusersym.autoschedule.problem import Problem, Scheduler
from fusersym.autoschedule.tuned import ON_CPU, ON_GPU
from fusersym.errors import ScheduleError
from fusersym.ir import Fusion
from fusersym.target import H100, Target


class _Classic:
    parameters = staticmethod(classic_heuristic)
    schedule = staticmethod(classic_schedule)

    def segments(self, fusion: Fusion, problem: Problem) -> tuple[Fusion, ...]:
        return tuple(x for part in limit_recomputation(fusion) for x in by_reference(part))


def scheduler(name: str, target: Target = H100) -> Scheduler:
    """The classic scheduler, which is the same on every device, or the device's tuned one."""
    if name not in ("auto", "classic"):
        raise ScheduleError(f'There is no scheduler {name!r}. Use "auto" or "classic".')
    return _Classic() if name == "classic" else ON_GPU if target.is_gpu else ON_CPU
