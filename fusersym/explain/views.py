"""What a fusion, a schedule, a derivation and each analysis look like in a notebook."""

from collections import Counter
from collections.abc import Iterable
from functools import singledispatch

from fusersym.analysis import (
    BestEffortReplay,
    ComputeAtMap,
    ContigIDs,
    IterDomainGraph,
    MappingMode,
    ReplayTransformations,
)
from fusersym.attaching import attach
from fusersym.explain import phrases
from fusersym.explain.pictures.graphs import draw_replay, draw_schedule
from fusersym.explain.report import CodeBlock, Line, Part, Report, Table, is_short, joined
from fusersym.ir import Fusion, TensorRef
from fusersym.schedule import Schedule
from fusersym.schedule.inlining import Inliner
from fusersym.symbolic import Derivation
from fusersym.symbolic.derivation import MissingFact


@singledispatch
def view(value: object) -> Report:
    """The report that stands for a value."""
    raise NotImplementedError


@view.register
def _fusion(fusion: Fusion) -> Report:
    roles = dict.fromkeys(fusion.input_tensors, "input") | dict.fromkeys(fusion.outputs, "output")
    rows = [
        (fusion.names[t], roles.get(t, ""), str(t.dtype), ("(", joined(t.extents), ")"))
        for t in fusion.tensors
    ]
    return Report("Fusion", CodeBlock(repr(fusion)), Table(("tensor", "", "type", "shape"), rows))


@view.register
def _schedule(s: Schedule) -> Report:
    rows = [
        (s.fusion.names[t], s.memory_type(t).value, phrases.loops(s.domains[t]))
        for t in s.fusion.computed
    ]
    return Report("Schedule", CodeBlock(repr(s)), Table(("tensor", "memory", "loops"), rows))


def explain_inlining(schedule: Schedule, tensor: TensorRef | None = None) -> Report:
    """Why a tensor, or each that is read, shares no more loops with its consumers."""
    fusion, inliner, rows = schedule.fusion, Inliner(schedule), []
    for t in filter(fusion.consumers, fusion.computed) if tensor is None else [fusion[tensor]]:
        name, domain = schedule.fusion.names[t], schedule.domains[t]
        why = inliner.obstacle(t) or "nothing stops it: it was not asked to go deeper"
        rows.append((name, phrases.loops(domain), str(domain.position), why))
    table = Table(("tensor", "loops", "position", "why no deeper"), rows)
    return Report("Inlining", table if rows else "No computed tensor is read by another.")


@view.register
def _derivation(derivation: Derivation) -> Report:
    parts = *simplification(derivation), *improvements(derivation.missing)
    return Report("Derivation", derivation.formula, *parts)


def simplification(derivation: Derivation) -> list[Part]:
    """The rules that fired, and the result. Steps to formulas too long to read share a row."""
    rows: list[tuple[Line, Line, Line]] = []
    pending: Counter[str] = Counter()
    for step in derivation.steps:
        pending[step.rule] += 1
        if is_short(step.after) or step is derivation.steps[-1]:
            rules = ", ".join(
                f"{rule} ({n} times)" if n > 1 else rule for rule, n in pending.items()
            )
            rows.append((rules, joined(step.facts, " and ") * (pending.total() == 1), step.after))
            pending.clear()
    return [
        Table(("rule", "since", "gives"), rows) if rows else "No rule makes it cheaper.",
        ("Result: ", derivation.result),
    ]


def improvements(missing: Iterable[MissingFact]) -> list[Part]:
    return [("With ", x.fact, " it would be ", x.result) for x in missing]


@view.register
def _best_effort(replay: BestEffortReplay) -> Report:
    rows: list[tuple[Line, Line, Line]] = []
    for step in replay.target.history(replay.targets):
        other = phrases.transform(replay.matches[step]) if step in replay.matches else ""
        rows.append((phrases.transform(step), replay.verdict(step), other))
    rows.append((phrases.loops(replay.target), "loops", phrases.loops(replay.replay)))
    agreed = f"The first {replay.first_mismatch} loops agree."
    return Report("BestEffortReplay", Table(("target", "", "replay"), rows), agreed)


@view.register
def _replay(replay: ReplayTransformations) -> Report:
    table = Table(("new transform",), [(phrases.transform(step),) for step in replay.transforms])
    return Report("ReplayTransformations", table, ("Leaves: ", phrases.axes(replay.leaves)))


@view.register
def _graph(graph: IterDomainGraph) -> Report:
    rows = [
        (str(mode), joined((f"{graph.labels[a]} ", phrases.axis(a)) for a in members))
        for mode in MappingMode
        for members in graph[mode]
        if len(members) > 1
    ]
    table = Table(("mode", "class"), rows)
    return Report("IterDomainGraph", table if rows else "No two axes are mapped.")


@view.register
def _compute_at(loops: ComputeAtMap) -> Report:
    rows, labels = [], loops.graph.labels
    for loop in loops.nest:
        leaves = [loops.schedule.domains[t].leaves[loop.depth] for t in loop.members]
        span = (
            "\N{EM SPACE}" * loop.depth,
            loops.variables[loop],
            " < ",
            phrases.extent(loops.extents[loop]),
        )
        concrete = labels[loops.concrete(leaves[0], MappingMode.LOOP)]
        members = joined((f"{labels[a]} ", phrases.axis(a)) for a in leaves)
        rows.append((span, str(loop.parallel), concrete, members))
    return Report("ComputeAtMap", Table(("loop", "type", "concrete", "members"), rows))


@view.register
def _contiguity(found: ContigIDs) -> Report:
    rows = [(phrases.axis(merged), phrases.axes(run)) for merged, run in found.runs.items()]
    table = Table(("contiguous merge", "subsumes"), rows)
    return Report("ContigIDs", table if rows else "No merge is contiguous.")


@attach(*(kind for kind in view.registry if kind is not object))
class _Displayed:
    def _repr_html_(self) -> str:
        return view(self).html()


@attach(Schedule)
class _ExplainedSchedule:
    draw, explain_inlining = draw_schedule, explain_inlining


@attach(BestEffortReplay)
class _DrawnReplay:
    draw = draw_replay
