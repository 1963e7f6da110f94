"""Cutting a fusion into kernels, and scheduling each with the public primitives."""

from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple

from fusersym.autoschedule.classic.heuristic import ClassicParameters, classic_heuristic
from fusersym.autoschedule.classic.reference import by_reference
from fusersym.autoschedule.classic.schedule import classic_schedule
from fusersym.autoschedule.custom import ByFunction, Function, Preferences, Preferring
from fusersym.autoschedule.cutting.fan_out import limit_recomputation
from fusersym.autoschedule.problem import Problem, Scheduler, check_changes, with_settings
from fusersym.autoschedule.tuned import ON_CPU, ON_GPU
from fusersym.errors import ScheduleError
from fusersym.ir import Fusion
from fusersym.schedule import Schedule
from fusersym.target import H100, Target


class _Classic:
    parameters = staticmethod(classic_heuristic)
    schedule = staticmethod(classic_schedule)

    def segments(self, fusion: Fusion, problem: Problem) -> tuple[Fusion, ...]:
        return tuple(x for part in limit_recomputation(fusion) for x in by_reference(part))

    def changed(
        self, fusion: Fusion, problem: Problem, old: Any, changes: Mapping[str, Any]
    ) -> Hashable:
        return with_settings(old, changes)


#: What a user may give as a scheduler.
Request = str | Function | Preferences


def scheduler(request: Request, target: Target = H100) -> Scheduler:
    """The classic scheduler is the same on every device. The others build on the device's own."""
    default = ON_GPU if target.is_gpu else ON_CPU
    if isinstance(request, Preferences):
        return Preferring(**vars(default), preferences=request)
    if callable(request):
        return ByFunction(request, default)
    if not (isinstance(request, str) and request in ("auto", "classic")):
        raise ScheduleError(
            f'There is no scheduler {request!r}. Use "auto", "classic", or a function from a '
            "fusion to its schedule."
        )
    return _Classic() if request == "classic" else default


class Choice(NamedTuple):
    """The parameters that a scheduler chose for the fusion of one kernel."""

    request: Request
    fusion: Fusion
    problem: Problem
    parameters: Any

    def changed(self, changes: Mapping[str, Any]) -> "Choice":
        check_changes(self.parameters, changes)
        chooser = scheduler(self.request, self.problem.target)
        new = chooser.changed(self.fusion, self.problem, self.parameters, changes)
        return self._replace(parameters=new)

    def schedule(self) -> Schedule:
        return scheduler(self.request, self.problem.target).schedule(self.fusion, self.parameters)
