"""The default schedulers: for each device, one with reductions and one without, and scans."""

from collections.abc import Hashable
from dataclasses import dataclass
from types import ModuleType

from fusersym.autoschedule import scans
from fusersym.autoschedule.cpu import pointwise as cpu_pointwise
from fusersym.autoschedule.cpu import reduction as cpu_reduction
from fusersym.autoschedule.cutting.fan_out import limit_recomputation
from fusersym.autoschedule.cutting.one_pass import in_one_pass
from fusersym.autoschedule.cutting.positions import with_keys
from fusersym.autoschedule.cutting.rows import rows_of
from fusersym.autoschedule.cutting.segments import has_reductions, segments
from fusersym.autoschedule.cutting.two_pass import without_welford
from fusersym.autoschedule.gpu import pointwise as gpu_pointwise
from fusersym.autoschedule.gpu import reduction as gpu_reduction
from fusersym.autoschedule.problem import Problem
from fusersym.autoschedule.widths import AccessNeeds, VectorFacts, access_needs
from fusersym.caches import cached_on_argument
from fusersym.ir import Fusion
from fusersym.schedule import Schedule


@dataclass(frozen=True)
class Tuned:
    """Each module has ``parameters(fusion, problem)`` and ``loops(fusion, parameters)``."""

    pointwise: ModuleType
    reduction: ModuleType

    def segments(self, fusion: Fusion, problem: Problem) -> tuple[Fusion, ...]:
        fusion = fusion if problem.target.is_gpu else with_keys(fusion, problem)
        return tuple(x for part in limit_recomputation(fusion) for x in self._cut(part, problem))

    def _cut(self, fusion: Fusion, problem: Problem) -> tuple[Fusion, ...]:
        """The fewest kernels, unless one of them could then use only part of the device."""
        if any(self.reduction.reloads(x, problem) for x in filter(_rereads_rows, segments(fusion))):
            fusion = in_one_pass(fusion)
        parts = segments(fusion)
        if any(self.reduction.has_few_rows(x, problem) for x in filter(_rereads_rows, parts)):
            return segments(without_welford(fusion), single_pass=True)
        return tuple(without_welford(part) if _rereads_rows(part) else part for part in parts)

    def parameters(self, fusion: Fusion, problem: Problem) -> tuple[Hashable, VectorFacts]:
        chosen = self._kind(fusion).parameters(fusion, problem)
        return chosen, VectorFacts.of(_loops(fusion, self._kind(fusion), chosen)[1], problem)

    def schedule(self, fusion: Fusion, parameters: tuple[Hashable, VectorFacts]) -> Schedule:
        chosen, facts = parameters
        return facts.assumed_in(_loops(fusion, self._kind(fusion), chosen)[0])

    def _kind(self, fusion: Fusion) -> ModuleType:
        if scans.scan_of(fusion):
            return scans
        return self.reduction if has_reductions(fusion) else self.pointwise


ON_GPU, ON_CPU = Tuned(gpu_pointwise, gpu_reduction), Tuned(cpu_pointwise, cpu_reduction)


def _rereads_rows(fusion: Fusion) -> bool:
    return has_reductions(fusion) and not rows_of(fusion).is_single_pass


@cached_on_argument
def _loops(
    fusion: Fusion, kind: ModuleType, chosen: Hashable
) -> tuple[Schedule, list[AccessNeeds]]:
    """The loops, and the facts that would widen their accesses."""
    schedule = kind.loops(fusion, chosen)
    return schedule, access_needs(schedule)
