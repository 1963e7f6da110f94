"""The default schedulers: for each device, one with reductions and one without."""

from collections.abc import Hashable
from dataclasses import dataclass
from types import ModuleType

from fusersym.autoschedule.cpu import pointwise as cpu_pointwise
from fusersym.autoschedule.cpu import reduction as cpu_reduction
from fusersym.autoschedule.fan_out import stages
from fusersym.autoschedule.gpu import pointwise as gpu_pointwise
from fusersym.autoschedule.gpu import reduction as gpu_reduction
from fusersym.autoschedule.problem import Problem
from fusersym.autoschedule.row_loops import rows_of
from fusersym.autoschedule.segments import has_reductions, segments
from fusersym.autoschedule.two_pass import without_welford
from fusersym.autoschedule.widths import Layouts, Wishes
from fusersym.caches import cached_on_argument
from fusersym.ir import Fusion
from fusersym.schedule import Schedule


@dataclass(frozen=True)
class Tuned:
    """Each module has ``parameters(fusion, problem)`` and ``loops(fusion, parameters)``."""

    pointwise: ModuleType
    reduction: ModuleType

    def segments(self, fusion: Fusion, problem: Problem) -> tuple[Fusion, ...]:
        return tuple(part for stage in stages(fusion) for part in self._cut(stage, problem))

    def _cut(self, fusion: Fusion, problem: Problem) -> tuple[Fusion, ...]:
        """The fewest kernels, unless one of them could then use only part of the device."""
        parts = segments(fusion)
        if any(self._passes(part) and self.reduction.is_starved(part, problem) for part in parts):
            return segments(without_welford(fusion), single_pass=True)
        return tuple(without_welford(part) if self._passes(part) else part for part in parts)

    def parameters(self, fusion: Fusion, problem: Problem) -> tuple[Hashable, Layouts]:
        chosen = self._kind(fusion).parameters(fusion, problem)
        return chosen, _plan(fusion, self._kind(fusion), chosen)[1].granted(problem)

    def schedule(self, fusion: Fusion, parameters: tuple[Hashable, Layouts]) -> Schedule:
        chosen, layouts = parameters
        return layouts.assumed_in(_plan(fusion, self._kind(fusion), chosen)[0])

    def _kind(self, fusion: Fusion) -> ModuleType:
        return self.reduction if has_reductions(fusion) else self.pointwise

    def _passes(self, fusion: Fusion) -> bool:
        """Whether a kernel goes over its rows more than once."""
        return has_reductions(fusion) and not rows_of(fusion).is_single_pass


ON_GPU, ON_CPU = Tuned(gpu_pointwise, gpu_reduction), Tuned(cpu_pointwise, cpu_reduction)


@cached_on_argument
def _plan(fusion: Fusion, kind: ModuleType, chosen: Hashable) -> tuple[Schedule, Wishes]:
    """The loops, and the facts that would widen their accesses."""
    schedule = kind.loops(fusion, chosen)
    return schedule, Wishes(schedule)
