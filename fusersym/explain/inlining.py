"""Why each tensor is inlined no deeper."""

from fusersym.explain import phrases
from fusersym.explain.report import Report, Table
from fusersym.ir import TensorRef
from fusersym.schedule import Schedule
from fusersym.schedule.inlining import Inliner


def explain_inlining(schedule: Schedule, chosen: TensorRef | None) -> Report:
    fusion, inliner, rows = schedule.fusion, Inliner(schedule), []
    for tensor in filter(fusion.consumers, fusion.computed) if chosen is None else [fusion[chosen]]:
        name, domain = schedule.fusion.names[tensor], schedule.domains[tensor]
        why = inliner.obstacle(tensor) or "nothing stops it: it was not asked to go deeper"
        rows.append((name, phrases.loops(domain), str(domain.position), why))
    table = Table(("tensor", "loops", "position", "why no deeper"), rows)
    return Report("Inlining", table if rows else "No computed tensor is read by another.")
