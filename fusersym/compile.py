"""The driver: from a fusion, and the sizes of a call, to the kernels that run.

    Fusion -sequence-> steps -cut-> segments
           -choose-> parameters -schedule-> Schedule -lower-> Stage

Only the first three see the sizes, and equal parameters share the rest. Most fusions are one step.
"""

import hashlib
import pickle
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from fusersym.autoschedule import Choice, Problem, Request, scheduler
from fusersym.autoschedule.custom import offered
from fusersym.autoschedule.cutting.allocations import in_memory_order
from fusersym.autoschedule.cutting.checks import with_checks
from fusersym.autoschedule.cutting.empties import check_operations, empty_extents, without_empties
from fusersym.autoschedule.cutting.segments import cut_reason, memories
from fusersym.autoschedule.problem import settings
from fusersym.autoschedule.sequencing import Step, needs_steps, new_buffer, steps
from fusersym.caches import Bounded
from fusersym.frontend.literals import without_literals
from fusersym.ir import Fusion, Put, Scalar, Scan, Tensor
from fusersym.ir.layout import Layout
from fusersym.ir.sizes import Sizes, shape_of, size_value
from fusersym.lowering import Lowered, lower
from fusersym.target import Target


class Stage(NamedTuple):
    """One kernel of a call. ``tensors`` stand for its buffers, which start at ``offsets`` in bytes.

    ``reason`` says why it is a kernel of its own, and ``choice`` why it has these loops. If it
    does not take the fusion's own scalars, ``scalars`` has the value of each that it does.
    """

    lowered: Lowered
    tensors: Sequence[Tensor]
    sizes: Sizes
    reason: str = ""
    choice: Choice | None = None
    offsets: Sequence[int] = ()
    scalars: Sequence[Scalar] | None = None


class Multiply(NamedTuple):
    """A call of BLAS: the third of the ``tensors`` gets the product of the first two."""

    tensors: Sequence[Tensor]
    offsets: Sequence[int]
    layouts: Sequence[Layout]


class Checks(NamedTuple):
    """By now each of the ``tensors`` has an index that is out of range, or else 0."""

    tensors: Sequence[Tensor]
    sizes: Sequence[int]
    errors: Sequence[str]


Action = Stage | Multiply | Checks


class Compiler:
    """The kernels that a scheduler has made of one fusion, for all the sizes seen so far."""

    def __init__(self, fusion: Fusion, request: Request) -> None:
        self.fusion, self._scheduler = fusion, request
        self._kernels: Bounded[Hashable, Lowered] = Bounded()

    def stages(
        self,
        sizes: Sizes,
        alignments: Mapping[Tensor, int],
        target: Target,
        *,
        only_checks: bool = False,
    ) -> list[Action]:
        """What to run, in order."""
        fusion, originals = self._nonempty(sizes)
        if fusion is None:
            return []
        if only_checks or not self._is_taken_whole(fusion):
            fusion, others = in_memory_order(fusion, sizes)
            originals = originals | {x: originals.get(old, old) for x, old in others.items()}
        # A user's scheduler gets the fusion that they wrote, so its checks are apart.
        plain, is_own = fusion, callable(self._scheduler) and not needs_steps(fusion)
        fusion, checks = with_checks(fusion, alone=only_checks or is_own)
        results = tuple(check.result for check in checks)
        if only_checks and not checks:
            return []
        aligned = {x: alignments[originals.get(x, x)] for x in fusion.input_tensors}
        problem = Problem(sizes, aligned, target)
        if needs_steps(fusion):
            found: list[Action]
            found = [x for step in steps(fusion, sizes, results) for x in self._step(step, problem)]
        elif checks and (is_own or only_checks):
            found = list(self._segments(fusion, problem, "auto"))
            found += self._segments(plain, problem) if is_own else ()
        else:
            found = list(self._segments(fusion, problem))
        found = [x._replace(tensors=[originals.get(t, t) for t in x.tensors]) for x in found]
        if checks:
            last = max(n for n, x in enumerate(found) if not {*results}.isdisjoint(x.tensors))
            lengths = [size_value(check.size, sizes) for check in checks]
            found.insert(last + 1, Checks(results, lengths, [check.error for check in checks]))
        return found

    def _is_taken_whole(self, fusion: Fusion) -> bool:
        """Whether a user's scheduler has one kernel for it, as it was written."""
        request = self._scheduler
        return (
            callable(request) and not needs_steps(fusion) and offered(fusion, request) is not None
        )

    def _segments(self, fusion: Fusion, problem: Problem, request: Request = "") -> Iterator[Stage]:
        request = request or self._scheduler
        if request == "classic" and any(isinstance(x, Put | Scan) for x in fusion.operations):
            request = "auto"
        chooser = scheduler(request, problem.target)
        for segment in chooser.segments(fusion, problem):
            parameters = chooser.parameters(segment, problem)
            key = segment, problem.target.is_gpu, parameters
            if (lowered := self._kernels.get(key)) is None:
                lowered = self._kernels.add(key, lower(chooser.schedule(segment, parameters)))
            choice = Choice("auto" if callable(request) else request, segment, problem, parameters)
            why = cut_reason(segment), choice if settings(parameters) else None
            yield Stage(lowered, memories(segment), lowered.checked(dict(problem.sizes)), *why)

    def _step(self, step: Step, whole: Problem) -> Iterator[Action]:
        """The kernels of a step, on the buffers behind its views."""
        buffers, offsets = [x.buffer for x in step.views], [x.start for x in step.views]
        if (fusion := step.fusion) is None:
            yield Multiply(buffers, offsets, [view.layout for view in step.views])
            return
        tensors = *fusion.input_tensors, *fusion.new_outputs
        views = dict(zip(fusion.input_tensors, step.views, strict=False))
        aligned = {x: view.alignment(whole.alignment(view.buffer)) for x, view in views.items()}
        places = dict(zip(tensors, zip(buffers, offsets, strict=True), strict=True))
        for stage in self._segments(fusion, Problem(step.sizes, aligned, whole.target)):
            for x in (x for x in stage.tensors if x not in places):
                places[x] = new_buffer(shape_of(x, step.sizes), x.dtype), 0
            own, starts = zip(*map(places.__getitem__, stage.tensors), strict=True)
            reason = stage.reason or step.reason
            yield stage._replace(tensors=own, offsets=starts, scalars=step.scalars, reason=reason)

    def _nonempty(self, sizes: Sizes) -> tuple[Fusion | None, dict[Tensor, Tensor]]:
        """The fusion less its empty tensors, and the tensors that its own stand for, if others."""
        if not (empty := empty_extents(self.fusion, sizes)):
            return self.fusion, {}
        check_operations(self.fusion, sizes)
        return without_empties(self.fusion, empty)


class Compilers(Bounded[Hashable, Compiler]):
    """Lets a fusion take over the kernels of an earlier one that is the same."""

    def of(self, fusion: Fusion, request: Request, *, varies: bool) -> tuple[Compiler, list[Any]]:
        """Its compiler, and the numbers that the kernels take after the fusion's own.

        Numbers are compiled in, unless it is likely that the next fusion ``varies`` in them.
        """
        key, literals = (_digest(fusion), request), list[Any]()
        if key not in self and (varies or self):
            general, numbers = without_literals(fusion)
            if (other := (_digest(general), request)) in self or varies:
                key, fusion, literals = other, general, numbers
        return self.get(key) or self.add(key, Compiler(fusion, request)), literals


def _digest(fusion: Fusion) -> Hashable:
    """Equal only for fusions that are the same in all but the identity of their objects."""
    try:
        return hashlib.sha256(pickle.dumps(fusion)).digest()
    except pickle.PicklingError:  # a scalar goes through a ufunc that has no name to go by
        return object()
