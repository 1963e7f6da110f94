"""The questions that a kernel answers with a report or a picture."""

from collections.abc import Mapping, Sequence

from sympy import Symbol

from fusersym.autoschedule.problem import Decision
from fusersym.backends.limits import check_threads
from fusersym.explain.banks import bank_grids
from fusersym.explain.indices import explain_index
from fusersym.explain.inlining import explain_inlining
from fusersym.explain.picture import Picture
from fusersym.explain.predicates import explain_predicate
from fusersym.explain.report import Listing, Report, Table, joined
from fusersym.explain.summary import Summary
from fusersym.explain.threads import thread_grids
from fusersym.explain.widths import explain_vector_width
from fusersym.ir import TensorRef
from fusersym.lowering import Lowered
from fusersym.symbolic import evaluate


class Explained(Lowered):
    """Each reason is given by the code that made the decision.

    Attributes:
        _decisions: what an automatic scheduler chose for the call that gave this kernel, and why.
    """

    _decisions: Sequence[Decision] = ()

    def explain(self, tensor: TensorRef | None = None) -> Report:
        """The loops, formulas and reasons of the kernel, or every answer about one tensor."""
        fusion = self.schedule.fusion
        if tensor is None:
            inlining = (
                [self.explain_inlining()] if any(map(fusion.consumers, fusion.computed)) else []
            )
            parameters = [self.explain_parameters()] if self._decisions else []
            loops = Listing(repr(self.schedule))
            return Report("Kernel", loops, *self._summary().parts(), *parameters, *inlining)
        question = self._question(tensor, None)
        return Report(
            f"Tensor {fusion.name(tensor)}",
            *explain_index(question),
            *explain_predicate(question, self._program),
            self.explain_vector_width(tensor),
            *([] if fusion.is_input(question.tensor) else [self.explain_inlining(tensor)]),
        )

    def explain_index(self, tensor: TensorRef, at: TensorRef | None = None) -> Report:
        """From the loop variables to ``index(tensor, at)``, by transforms and then by rules."""
        first, *others = explain_index(self._question(tensor, at))
        title = f"Indices of {self.schedule.fusion.name(tensor)}"
        return Report(title, first, *others) if others else first

    def explain_predicate(self, tensor: TensorRef, at: TensorRef | None = None) -> Report:
        """What each test in ``predicate(tensor, at)`` is for, and what removed the others."""
        first, *others = explain_predicate(self._question(tensor, at), self._program)
        return Report(first.title, *first.parts, *others)

    def explain_vector_width(self, tensor: TensorRef) -> Report:
        """What limits ``vector_width(tensor)``, and what would widen it."""
        width = self.vector_width(tensor)
        return explain_vector_width(self._indexer, self.schedule.fusion[tensor], width)

    def explain_inlining(self, tensor: TensorRef | None = None) -> Report:
        """Why a tensor, or each that is read, shares no more loops with its consumers."""
        return explain_inlining(self.schedule, tensor)

    def explain_parameters(self) -> Report:
        """What the automatic scheduler chose, and why."""
        rows = [(name, joined(values) or "none", why) for name, values, why in self._decisions]
        table = Table(("parameter", "value", "why"), rows)
        return Report("Scheduler's choices", table if rows else "This schedule was made by hand.")

    def draw_threads(
        self, tensor: TensorRef, at: TensorRef | None = None, /, **sizes: int
    ) -> Picture:
        """Which block, thread, step and lane writes each element, or reads it for ``at``."""
        return thread_grids(self._question(tensor, at), self._named(sizes)).picture()

    def draw_banks(self, tensor: TensorRef, /, **sizes: int) -> Picture:
        """The bank of each element of a shared tensor, before and after its swizzles."""
        return bank_grids(self._indexer, self.schedule.fusion[tensor], self._named(sizes)).picture()

    def _repr_html_(self) -> str:
        return Report("Kernel", *self._summary().parts()).html()

    def _summary(self) -> Summary:
        return Summary(self, self._indexer, self._buffers)

    def _bound(self, sizes: Mapping[str, int], *, partial: bool = False) -> dict[Symbol, int]:
        """No report or picture is of a block that a GPU cannot run."""
        bound = super()._bound(sizes, partial=partial)
        self._check_threads(bound)
        return bound

    def _check_threads(self, sizes: Mapping[Symbol, int]) -> None:
        """An extent that the sizes leave open is at least 1."""
        named, block = {size.name: value for size, value in sizes.items()}, self._program.block
        known = (evaluate(n, **named) if n.free_symbols <= sizes.keys() else 1 for n in block)
        check_threads(tuple(map(int, known)))

    def _named(self, sizes: dict[str, int]) -> dict[str, int]:
        """A picture needs only the sizes that its formulas name."""
        return {size.name: value for size, value in self._bound(sizes, partial=True).items()}
