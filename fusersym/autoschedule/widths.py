"""The facts about one call's layout that widen a schedule's accesses.

Lowering knows which divisibilities each access would profit from. A scheduler assumes just
those that hold, so a kernel is specialised to nothing else.
"""

from dataclasses import dataclass, field

from fusersym.autoschedule.problem import Problem, Reasons
from fusersym.indexing import Indexer
from fusersym.indexing.lanes import Pattern
from fusersym.ir import Tensor
from fusersym.lowering.memory.vectors import VectorAccess, vector_accesses
from fusersym.schedule import Schedule
from fusersym.schedule.printing import known_sizes
from fusersym.symbolic import Condition
from fusersym.target import VECTOR_BYTES

Needs = tuple[Condition, ...]


@dataclass(frozen=True)
class Layouts:
    """Divisibility facts, and the alignment in bytes of each input that is not fully aligned."""

    facts: Needs
    alignments: tuple[tuple[Tensor, int], ...]
    reasons: Reasons = field(default_factory=dict, compare=False)

    def assumed_in(self, schedule: Schedule) -> Schedule:
        for fact in self.facts:
            # A join wishes for a fact for each operand. Most follow, and each would slow proofs.
            if not known_sizes(schedule).proves(fact):
                schedule = schedule.assume(fact)
        for tensor, size in self.alignments:
            schedule = schedule.assume_alignment(tensor, size)
        return schedule


@dataclass(frozen=True)
class Wish:
    """What one access needs for each width, widest first.

    If it can never be a vector, ``helpful`` has the facts that spare its lanes some arithmetic.
    """

    tensor: Tensor
    widths: tuple[Needs, ...]
    helpful: Needs

    @classmethod
    def of(cls, access: VectorAccess) -> "Wish":
        found = [access.analyse(access.widest >> k) for k in range(access.widest.bit_length() - 1)]
        widths = tuple(needs for pattern, needs in found if pattern is Pattern.CONSECUTIVE)
        return cls(access.tensor, widths, () if widths or not found else found[0][1])


class Wishes:
    """The wishes of all the accesses to global memory in a schedule's vector loops."""

    def __init__(self, schedule: Schedule) -> None:
        self._wishes: list[Wish] = []
        if any(kind.is_vector for d in schedule.domains.values() for kind in d.parallel.values()):
            indexer = Indexer(schedule)
            accesses = (x for site in indexer.recipes for x in vector_accesses(indexer, site))
            self._wishes = [Wish.of(access) for access in accesses if access.is_global]

    def granted(self, problem: Problem) -> Layouts:
        facts: dict[Condition, None] = {}
        alignments: dict[Tensor, int] = {}
        largest = max((problem.elements(wish.tensor) for wish in self._wishes), default=0)
        for wish in self._wishes:
            # A small tensor stays in the cache, so a kernel for each narrower width would not pay.
            is_large = 2 * problem.elements(wish.tensor) > largest
            options = wish.widths if is_large else wish.widths[:1]
            holding = (needs for needs in options if all(map(problem.value, needs)))
            facts |= dict.fromkeys((*next(holding, ()), *filter(problem.value, wish.helpful)))
            if (size := problem.alignment(wish.tensor)) < VECTOR_BYTES:
                alignments[wish.tensor] = size if is_large else 1
        reasons = {"facts": "each holds in this call, and widens an access or spares it arithmetic"}
        reasons = reasons if facts else {}
        if alignments:
            reasons["alignments"] = f"these arrays are aligned to fewer than {VECTOR_BYTES} bytes"
        return Layouts(tuple(facts), tuple(alignments.items()), reasons)
