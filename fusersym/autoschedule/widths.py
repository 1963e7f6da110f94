"""The facts about one call's layout that widen a schedule's accesses.

Lowering knows which divisibilities each access would profit from. A scheduler assumes just
those that hold, so a kernel is specialised to nothing else.
"""

from dataclasses import dataclass

from fusersym.autoschedule.problem import VECTOR_BYTES, Problem
from fusersym.autoschedule.reference import real_rank
from fusersym.indexing import Indexer
from fusersym.indexing.lanes import Pattern
from fusersym.ir import Tensor
from fusersym.lowering.vectors import vector_accesses
from fusersym.schedule import Schedule
from fusersym.symbolic import Condition


@dataclass(frozen=True)
class Layouts:
    """Divisibility facts, and the alignment in bytes of each input that is not fully aligned."""

    facts: tuple[Condition, ...]
    alignments: tuple[tuple[Tensor, int], ...]

    def assumed_in(self, schedule: Schedule) -> Schedule:
        for fact in self.facts:
            schedule = schedule.assume(fact)
        for tensor, size in self.alignments:
            schedule = schedule.assume_alignment(tensor, size)
        return schedule


class Wishes:
    """For each access in a Vectorize loop, the facts that each width needs, widest first.

    A tensor with fewer than ``rank`` real axes stays in the cache, so a kernel for each of its
    narrower widths would not pay.
    """

    def __init__(self, schedule: Schedule, rank: int) -> None:
        indexer = Indexer(schedule)
        self._options: dict[tuple[tuple[Condition, ...], ...], None] = {}
        self._narrowest: dict[Tensor, int] = {}
        for site in indexer.recipes:
            for access in filter(lambda x: x.is_global, vector_accesses(indexer, site)):
                tensor, widest = access.tensor, access.widest
                halvings = widest.bit_length() - 1 if real_rank(tensor) >= rank else widest > 1
                found = {w: access.analyse(w) for w in (widest >> k for k in range(halvings))}
                useful = {
                    width: needs
                    for width, (pattern, needs) in found.items()
                    if pattern is Pattern.CONSECUTIVE
                    or (pattern is Pattern.UNIFORM and width == widest)
                }
                self._options[tuple(useful.values())] = None
                if any(pattern is Pattern.CONSECUTIVE for pattern, _ in found.values()):
                    self._narrowest[tensor] = min(useful) * tensor.dtype.itemsize

    def granted(self, problem: Problem) -> Layouts:
        facts: dict[Condition, None] = {}
        for options in self._options:
            holding = (needs for needs in options if all(map(problem.value, needs)))
            facts.update(dict.fromkeys(next(holding, ())))
        alignments = tuple(
            (tensor, size if size >= narrowest else 1)
            for tensor, narrowest in self._narrowest.items()
            if (size := problem.alignment(tensor)) < VECTOR_BYTES
        )
        return Layouts(tuple(facts), alignments)
