"""The driver: from a fusion, and the sizes of a call, to the kernels that run.

    Fusion -cut-> segments -choose-> parameters -schedule-> Schedule -lower-> Lowered -check-> Stage

Only the first two steps see the sizes, and equal parameters share the rest.
"""

import hashlib
import pickle
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from fusersym.autoschedule import Problem, scheduler
from fusersym.autoschedule.cutting.empties import check_operations, empty_extents, without_empties
from fusersym.autoschedule.cutting.segments import cut_reason
from fusersym.autoschedule.problem import Decision, decisions
from fusersym.caches import Bounded
from fusersym.frontend.literals import without_literals
from fusersym.ir import Fusion, Tensor
from fusersym.ir.sizes import Sizes
from fusersym.lowering import Lowered, lower
from fusersym.target import Target


class Stage(NamedTuple):
    """One kernel of a call. ``tensors`` stand for its buffers.

    ``reason`` says why it is a kernel of its own, and ``decisions`` why it has these loops.
    """

    lowered: Lowered
    tensors: Sequence[Tensor]
    sizes: Sizes
    reason: str = ""
    decisions: tuple[Decision, ...] = ()


class Compiler:
    """The kernels that a scheduler has made of one fusion, for all the sizes seen so far."""

    def __init__(self, fusion: Fusion, scheduler_name: str) -> None:
        self.fusion, self._scheduler = fusion, scheduler_name
        self._kernels: Bounded[Hashable, Lowered] = Bounded()

    def stages(
        self, sizes: Sizes, alignments: Mapping[Tensor, int], target: Target
    ) -> Iterator[Stage]:
        """The kernels to run, in order."""
        fusion, originals = self._nonempty(sizes)
        if fusion is None:
            return
        chooser = scheduler(self._scheduler, target)
        aligned = {x: alignments[originals.get(x, x)] for x in fusion.input_tensors}
        problem = Problem(sizes, aligned, target)
        for segment in chooser.segments(fusion, problem):
            parameters = chooser.parameters(segment, problem)
            if (lowered := self._kernels.get(key := (segment, target.is_gpu, parameters))) is None:
                lowered = self._kernels.add(key, lower(chooser.schedule(segment, parameters)))
            tensors = [originals.get(x, x) for x in (*segment.input_tensors, *segment.outputs)]
            why = cut_reason(segment), tuple(decisions(parameters))
            yield Stage(lowered, tensors, lowered.checked(sizes), *why)

    def _nonempty(self, sizes: Sizes) -> tuple[Fusion | None, dict[Tensor, Tensor]]:
        """The fusion less its empty tensors, and the tensors that its own stand for, if others."""
        if not (empty := empty_extents(self.fusion, sizes)):
            return self.fusion, {}
        check_operations(self.fusion, sizes)
        return without_empties(self.fusion, empty)


class Compilers(Bounded[Hashable, Compiler]):
    """Lets a fusion take over the kernels of an earlier one that is the same."""

    def of(
        self, fusion: Fusion, scheduler_name: str, *, varies: bool
    ) -> tuple[Compiler, list[Any]]:
        """Its compiler, and the numbers that the kernels take after the fusion's own.

        Numbers are compiled in, unless it is likely that the next fusion ``varies`` in them.
        """
        key, literals = (_digest(fusion), scheduler_name), list[Any]()
        if key not in self and (varies or self):
            general, numbers = without_literals(fusion)
            if (other := (_digest(general), scheduler_name)) in self or varies:
                key, fusion, literals = other, general, numbers
        return self.get(key) or self.add(key, Compiler(fusion, scheduler_name)), literals


def _digest(fusion: Fusion) -> Hashable:
    """Equal only for fusions that are the same in all but the identity of their objects."""
    try:
        return hashlib.sha256(pickle.dumps(fusion)).digest()
    except pickle.PicklingError:  # a scalar goes through a ufunc that has no name to go by
        return object()
