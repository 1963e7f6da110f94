"""The default schedulers: for each device, one with reductions and one without, and scans."""

from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import dataclass
from itertools import product
from types import ModuleType
from typing import Any

from fusersym.autoschedule import scans
from fusersym.autoschedule.cpu import pointwise as cpu_pointwise
from fusersym.autoschedule.cpu import reduction as cpu_reduction
from fusersym.autoschedule.cutting.fan_out import limit_recomputation
from fusersym.autoschedule.cutting.one_pass import in_one_pass
from fusersym.autoschedule.cutting.positions import with_keys
from fusersym.autoschedule.cutting.repeats import without_repeated_views
from fusersym.autoschedule.cutting.rows import rows_of
from fusersym.autoschedule.cutting.segments import has_reductions, segments
from fusersym.autoschedule.cutting.two_pass import without_welford
from fusersym.autoschedule.gpu import columns as gpu_columns
from fusersym.autoschedule.gpu import nested as gpu_nested
from fusersym.autoschedule.gpu import pointwise as gpu_pointwise
from fusersym.autoschedule.gpu import reduction as gpu_reduction
from fusersym.autoschedule.problem import Problem, with_settings
from fusersym.autoschedule.widths import AccessNeeds, VectorFacts, access_needs
from fusersym.caches import cached_on_argument
from fusersym.ir import Fusion
from fusersym.schedule import Schedule

Parameters = tuple[Hashable, VectorFacts]


@dataclass(frozen=True)
class Tuned:
    """Each module has ``parameters(fusion, problem)`` and ``loops(fusion, parameters)``.

    One whose ``unroll`` must follow its other parameters has ``covering(fusion, problem, p)`` too.
    """

    pointwise: ModuleType
    reduction: ModuleType
    columns: ModuleType | None
    nested: ModuleType | None

    def segments(self, fusion: Fusion, problem: Problem) -> tuple[Fusion, ...]:
        fusion = fusion if problem.target.is_gpu else with_keys(fusion, problem)
        return tuple(x for part in _parts(fusion) for x in self._cut(part, problem))

    def cuts(self, fusion: Fusion, problem: Problem) -> Iterator[tuple[Fusion, ...]]:
        """Its own cut, and then those that it would make at other sizes."""
        yield self.segments(fusion, problem)
        parts = _parts(fusion)
        for cut, rescale in product((_fewest_kernels, _single_passes), (False, True)):
            yield tuple(x for part in parts for x in cut(_rescaled(part) if rescale else part))

    def _cut(self, fusion: Fusion, problem: Problem) -> tuple[Fusion, ...]:
        """The fewest kernels, unless one of them could then use only part of the device."""

        if self.columns and (stages := self.columns.cut(fusion, problem)):
            return stages[0], *self._cut(stages[1], problem)

        def some_kernel(test: Callable[[Fusion, Problem], bool]) -> bool:
            return any(test(x, problem) for x in segments(fusion) if _rereads_rows(x))

        if self.nested and self.nested.pays(fusion, problem):
            return (fusion,)
        if some_kernel(self.reduction.reloads):
            fusion = _rescaled(fusion)
        is_idle = some_kernel(self.reduction.has_few_rows)
        return _single_passes(fusion) if is_idle else _fewest_kernels(fusion)

    def parameters(self, fusion: Fusion, problem: Problem) -> Parameters:
        return self._with_facts(fusion, problem, self._kind(fusion).parameters(fusion, problem))

    def changed(
        self, fusion: Fusion, problem: Problem, old: Parameters, changes: Mapping[str, Any]
    ) -> Parameters:
        chosen = with_settings(old[0], changes)
        if "unroll" not in changes and (covering := getattr(self._kind(fusion), "covering", None)):
            chosen = covering(fusion, problem, chosen)
        return self._with_facts(fusion, problem, chosen)

    def _with_facts(self, fusion: Fusion, problem: Problem, chosen: Hashable) -> Parameters:
        return chosen, VectorFacts.of(_loops(fusion, self._kind(fusion), chosen)[1], problem)

    def schedule(self, fusion: Fusion, parameters: Parameters) -> Schedule:
        chosen, facts = parameters
        return facts.assumed_in(_loops(fusion, self._kind(fusion), chosen)[0])

    def _kind(self, fusion: Fusion) -> ModuleType:
        if scans.scan_of(fusion):
            return scans
        if self.columns and self.columns.first_stage(fusion) is not None:
            return self.columns
        if self.nested and self.nested.is_nested(fusion):
            return self.nested
        return self.reduction if has_reductions(fusion) else self.pointwise


ON_GPU = Tuned(gpu_pointwise, gpu_reduction, gpu_columns, gpu_nested)
ON_CPU = Tuned(cpu_pointwise, cpu_reduction, None, None)


def _parts(fusion: Fusion) -> list[Fusion]:
    parts = limit_recomputation(fusion)
    return [without_repeated_views(x) if has_reductions(x) else x for x in parts]


def _rescaled(fusion: Fusion) -> Fusion:
    """A variance too is then summed about a pivot, which needs no division."""
    return in_one_pass(without_welford(fusion))


def _fewest_kernels(fusion: Fusion) -> tuple[Fusion, ...]:
    return tuple(without_welford(x) if _rereads_rows(x) else x for x in segments(fusion))


def _single_passes(fusion: Fusion) -> tuple[Fusion, ...]:
    return segments(without_welford(fusion), single_pass=True)


def _rereads_rows(fusion: Fusion) -> bool:
    return has_reductions(fusion) and not rows_of(fusion).is_single_pass


@cached_on_argument
def _loops(
    fusion: Fusion, kind: ModuleType, chosen: Hashable
) -> tuple[Schedule, list[AccessNeeds]]:
    """The loops, and the facts that would widen their accesses."""
    schedule = kind.loops(fusion, chosen)
    return schedule, access_needs(schedule)
