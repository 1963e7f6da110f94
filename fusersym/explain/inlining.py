"""Why each tensor is inlined no deeper."""

from fusersym.explain import phrases
from fusersym.explain.report import Report, Table
from fusersym.ir import TensorRef
from fusersym.schedule import Schedule
from fusersym.schedule.inlining import Inliner


def explain_inlining(schedule: Schedule, tensor: TensorRef | None = None) -> Report:
    """Why a tensor, or each that is read, shares no more loops with its consumers."""
    fusion, inliner, rows = schedule.fusion, Inliner(schedule), []
    for t in filter(fusion.consumers, fusion.computed) if tensor is None else [fusion[tensor]]:
        name, domain = schedule.fusion.names[t], schedule.domains[t]
        why = inliner.obstacle(t) or "nothing stops it: it was not asked to go deeper"
        rows.append((name, phrases.loops(domain), str(domain.position), why))
    table = Table(("tensor", "loops", "position", "why no deeper"), rows)
    return Report("Inlining", table if rows else "No computed tensor is read by another.")
