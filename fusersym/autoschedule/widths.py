"""The facts about one call's layout that widen a schedule's accesses.

In ``x + b``, a vector of 4 elements of ``b`` needs ``N % 4 == 0``, and one of 2 needs
``N % 2 == 0``. A call with ``N = 6`` assumes the second, and its kernel is specialised to no more.
"""

from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

from sympy import Mul, Symbol, factor_terms

from fusersym.autoschedule.problem import Problem, Reasons
from fusersym.indexing import Indexer
from fusersym.indexing.lanes import Pattern
from fusersym.ir import Tensor
from fusersym.lowering.memory.vectors import VectorAccess, vector_accesses
from fusersym.schedule import Schedule
from fusersym.schedule.printing import known_sizes
from fusersym.symbolic import Condition, Mod, equal
from fusersym.target import VECTOR_BYTES

Needs = tuple[Condition, ...]


class AccessNeeds(NamedTuple):
    """What one access needs for each width, widest first.

    If it can never be a vector, ``helpful`` has the facts that spare its lanes some arithmetic.
    """

    tensor: Tensor
    widths: tuple[Needs, ...]
    helpful: Needs


def access_needs(schedule: Schedule) -> list[AccessNeeds]:
    """Those of each access to global memory in a schedule's vector loops."""
    if not any(kind.is_vector for d in schedule.domains.values() for kind in d.parallel.values()):
        return []
    indexer = Indexer(schedule)
    accesses = (x for site in indexer.recipes for x in vector_accesses(indexer, site))
    return [_needs(access) for access in accesses if access.is_global]


def _needs(access: VectorAccess) -> AccessNeeds:
    found = [access.analyse(access.widest >> k) for k in range(access.widest.bit_length() - 1)]
    widths = tuple(needs for pattern, needs in found if pattern is Pattern.CONSECUTIVE)
    return AccessNeeds(access.memory, widths, () if widths or not found else found[0][1])


@dataclass(frozen=True)
class VectorFacts:
    """Divisibility facts, and the alignment in bytes of each input that is not fully aligned."""

    facts: Needs
    alignments: tuple[tuple[Tensor, int], ...]
    reasons: Reasons = field(default_factory=dict, compare=False)

    @classmethod
    def of(cls, accesses: list[AccessNeeds], problem: Problem) -> "VectorFacts":
        """What each access needs for the widest vector that this call allows it."""
        facts: dict[Condition, None] = {}
        alignments: dict[Tensor, int] = {}
        largest = max((problem.elements(access.tensor) for access in accesses), default=0)
        for tensor, widths, helpful in accesses:
            # A small tensor stays in the cache, so a kernel for each narrower width would not pay.
            is_large = 2 * problem.elements(tensor) > largest
            options = widths if is_large else widths[:1]
            holding = (needs for needs in options if all(map(problem.value, needs)))
            facts |= dict.fromkeys((*next(holding, ()), *filter(problem.value, helpful)))
            if (size := problem.alignment(tensor)) < VECTOR_BYTES:
                alignments[tensor] = size if is_large else 1
        reasons = {"facts": "each holds in this call, and widens an access or spares it arithmetic"}
        reasons = reasons if facts else {}
        if alignments:
            reasons["alignments"] = f"these arrays are aligned to fewer than {VECTOR_BYTES} bytes"
        return cls(_fewer(tuple(facts), problem), tuple(alignments.items()), reasons)

    def assumed_in(self, schedule: Schedule) -> Schedule:
        for fact in self.facts:
            # A concatenation has a fact for each operand. Most follow, and each would slow proofs.
            if not known_sizes(schedule).proves(fact):
                schedule = schedule.assume(fact)
        for tensor, size in self.alignments:
            schedule = schedule.assume_alignment(tensor, size)
        return schedule


def _fewer(facts: Needs, problem: Problem) -> Needs:
    """``N % 4 == 0`` in the place of that for both ``K*N`` and ``N*(K + 3)``, where it holds.

    Such facts imply much together that is slow to prove from them.
    """
    for size in dict.fromkeys(x for fact in facts for x in _factors(fact)):
        own = (x for x in facts if size in _factors(x))
        implied = {x: int(x.lhs.args[1]) for x in own if problem.value(size) % x.lhs.args[1] == 0}
        if len(implied) > 1:
            simple = equal(Mod(size, max(implied.values())), 0)
            facts = (simple, *(x for x in facts if x not in implied))
    return facts


@lru_cache(maxsize=1024)
def _factors(fact: Condition) -> tuple[Symbol, ...]:
    """The sizes that divide a formula which a fact says is a multiple of a width."""
    if not (fact.is_Equality and isinstance(fact.lhs, Mod) and fact.rhs == 0):
        return ()
    return tuple(x for x in Mul.make_args(factor_terms(fact.lhs.args[0])) if x.is_Symbol)
