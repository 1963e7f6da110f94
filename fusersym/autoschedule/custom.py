"""Schedulers that depart from the default one: a user's function, and tuned parameters."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from fusersym.autoschedule.problem import Problem, settings
from fusersym.autoschedule.tuned import Parameters, Tuned
from fusersym.autoschedule.widths import VectorFacts, access_needs
from fusersym.caches import cached_on_argument
from fusersym.errors import ScheduleError
from fusersym.ir import Fusion
from fusersym.schedule import Schedule

Function = Callable[[Fusion], Schedule | None]


@dataclass(frozen=True)
class ByFunction:
    """The function is offered the whole fusion, and then its parts under each default cut.

    A part for which it gives None is left to the default scheduler.
    """

    function: Function
    default: Tuned

    def segments(self, fusion: Fusion, problem: Problem) -> tuple[Fusion, ...]:
        if offered(fusion, self.function) is not None:
            return (fusion,)
        cuts = self.default.cuts(fusion, problem)
        taken = (cut for cut in cuts if any(offered(x, self.function) is not None for x in cut))
        return next(taken, None) or self.default.segments(fusion, problem)

    def parameters(self, fusion: Fusion, problem: Problem) -> Parameters:
        if offered(fusion, self.function) is None:
            return self.default.parameters(fusion, problem)
        aligned = VectorFacts.of(_needs(fusion, self.function), problem)
        return None, replace(aligned, facts=(), reasons={})

    def changed(
        self, fusion: Fusion, problem: Problem, old: Parameters, changes: Mapping[str, Any]
    ) -> Parameters:
        return self.default.changed(fusion, problem, old, changes)

    def schedule(self, fusion: Fusion, parameters: Parameters) -> Schedule:
        if (own := offered(fusion, self.function)) is None:
            return self.default.schedule(fusion, parameters)
        return parameters[1].assumed_in(own)


@cached_on_argument
def offered(fusion: Fusion, function: Function) -> Schedule | None:
    """What a user's function makes of a fusion."""
    result = function(fusion)
    if result is None or (isinstance(result, Schedule) and result._first_fusion is fusion):
        return result
    raise ScheduleError(
        "A scheduler must give a schedule that began as fs.Schedule(fusion), of the fusion that it "
        f"was given, or else None. This one gave a {type(result).__name__} that is neither."
    )


@cached_on_argument
def _needs(fusion: Fusion, function: Function) -> Any:
    schedule = offered(fusion, function)
    return [] if schedule is None else access_needs(schedule)


#: A kernel, by the outline of its fusion, its device and its default settings.
Situation = tuple[str, bool, Hashable]


def situation(fusion: Fusion, problem: Problem, defaults: Parameters) -> Situation:
    return fusion.outline, problem.target.is_gpu, tuple(settings(defaults).items())


@dataclass(frozen=True)
class Preferences:
    """Changes to the default settings, each for the situation in which it was found to pay."""

    changes: tuple[tuple[Situation, tuple[tuple[str, Any], ...]], ...]


@dataclass(frozen=True)
class Preferring(Tuned):
    """The default scheduler, with preferences."""

    preferences: Preferences

    def parameters(self, fusion: Fusion, problem: Problem) -> Parameters:
        defaults = super().parameters(fusion, problem)
        changes = dict(self.preferences.changes).get(situation(fusion, problem, defaults))
        return self.changed(fusion, problem, defaults, dict(changes)) if changes else defaults
