"""Transform DAGs, drawn by Graphviz."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import count, cycle
from string import ascii_uppercase

from fusersym.analysis import BestEffortReplay, IterDomainGraph, MappingMode
from fusersym.explain import phrases
from fusersym.explain.pictures.dot import Panel, page
from fusersym.explain.pictures.picture import PALETTE, Picture
from fusersym.explain.report import plain
from fusersym.ir import IterDomain, Tensor, TensorDomain, TensorRef, Transform
from fusersym.schedule import Schedule
from fusersym.schedule.printing import known_sizes
from fusersym.symbolic import Code, Context, Level, Printer

#: A picture of a whole fusion has at most so many tensors.
MAX_TENSORS = 24
_VERDICTS = {"": "#f3f3f3", "forward": "#fff2cf", "no match": "#ffc9c9"}
_MATCH = "#dff3df"
_GREY, _RED = "#777777", "#c62828"


class _Brackets(Printer):
    def div(self, a: Code, b: Code) -> str:
        return f"\N{LEFT FLOOR}{self.enclose(a, Level.PRODUCT)}/{self.enclose(b)}\N{RIGHT FLOOR}"

    def ceildiv(self, a: Code, b: Code) -> str:
        ratio = f"{self.enclose(a, Level.PRODUCT)}/{self.enclose(b)}"
        return f"\N{LEFT CEILING}{ratio}\N{RIGHT CEILING}"


def draw_schedule(
    schedule: Schedule, tensor: TensorRef | None = None, mode: MappingMode | str = "exact"
) -> Picture:
    """The DAG of one tensor or of all, with one colour and number for each class of axes."""
    fusion, graph, mode = schedule.fusion, IterDomainGraph(schedule), MappingMode.of(mode)
    tensor = None if tensor is None else fusion[tensor]
    owners: dict[TensorDomain, list[Tensor]] = {}
    for t in fusion.tensors if tensor is None else (tensor,):
        owners.setdefault(schedule.domains[t], []).append(t)
    domains = list(owners)[-MAX_TENSORS:]

    classes: dict[IterDomain, int] = {}
    numbers = count(1)
    for axis in (axis for domain in domains for axis in domain.axes):
        if axis not in classes and len(members := graph[mode][axis]) > 1:
            classes |= dict.fromkeys(members, next(numbers))
    style = _Style(known_sizes(schedule), classes)
    panels = [style.panel(", ".join(fusion.names[t] for t in owners[d]), d) for d in domains]

    subject = "the fusion" if tensor is None else fusion.names[tensor]
    if len(domains) < len(owners):
        subject = f"the last {len(domains)} of {len(owners)} tensors"
    legend = f"Axes with one colour and number are in one {mode} class. Bold axes are loops."
    return page(panels, f"Transforms of {subject}", legend)


def draw_replay(replay: BestEffortReplay) -> Picture:
    """Both histories, with what became of each transform."""
    pairs = [*replay.roots.items(), *replay.map.items()]
    classes: dict[IterDomain, int] = {}
    numbers = count(1)
    for ours, theirs in pairs:
        classes[ours] = classes[theirs] = classes.get(theirs) or next(numbers)
    verdicts = {step: replay.verdict(step) for step in replay.target.history(replay.targets)}
    for letter, pair in zip(cycle(ascii_uppercase), replay.matches.items()):
        verdicts |= dict.fromkeys(pair, f"match {letter}")
    for step in replay.replay.transforms:
        if any(axis in replay.replay_forwarding.map for axis in step.inputs):
            verdicts.setdefault(step, "forward")
    agreed = replay.first_mismatch
    differing = [side[agreed] for side in (replay.targets, replay.replay.leaves) if side[agreed:]]

    style = _Style(Context({}), classes, verdicts, tuple(differing))
    panels = [style.panel("target", replay.target), style.panel("replay", replay.replay)]
    caption = f"BestEffortReplay: first mismatch at axis {agreed}"
    caption = caption if differing else "BestEffortReplay: all the loops agree"
    return page(panels, caption, "Axes with one colour and number are mapped. Bold axes are loops.")


@dataclass(frozen=True)
class _Style:
    """The number of each axis's class, the verdict on each transform, and the axes to flag."""

    sizes: Context
    classes: Mapping[IterDomain, int]
    verdicts: Mapping[Transform, str] = field(default_factory=dict)
    differing: tuple[IterDomain, ...] = ()

    def panel(self, title: str, domain: TensorDomain) -> Panel:
        panel = Panel(title)
        if not domain.axes:
            panel.node(domain, "no axes", fillcolor="white", color="white")
        for axis in domain.axes:
            self._axis(panel, domain, axis)
        for step in domain.transforms:
            verdict = self.verdicts.get(step, "")
            fill = _VERDICTS.get(verdict, _MATCH)
            text = plain(phrases.action(step))
            panel.node(step, text, verdict, style="filled", fillcolor=fill, color=fill, height=0.22)
        for source, result in domain.graph.edges:
            panel.edge(source, result)
        panel.row([axis for axis in domain.root if axis not in domain.leaves])
        panel.row(domain.leaves)
        return panel

    def _axis(self, panel: Panel, domain: TensorDomain, axis: IterDomain) -> None:
        extent = _Brackets().print(self.sizes.simplify(axis.size))
        number, is_leaf = self.classes.get(axis), axis in domain.leaves
        panel.node(
            axis,
            f"{axis.type.value}{{{extent}}}",
            ", ".join(self._notes(domain, axis)),
            height=0.3,
            width=0.5,
            fillcolor=PALETTE[(number - 1) % len(PALETTE)] if number else "white",
            color=_RED if axis in self.differing else "black" if is_leaf else _GREY,
            penwidth=1.8 if is_leaf else 0.6,
        )

    def _notes(self, domain: TensorDomain, axis: IterDomain) -> Iterator[str]:
        if axis in self.classes:
            yield f"#{self.classes[axis]}"
        if axis in domain.parallel:
            yield str(domain.parallel[axis])
        if axis in domain.leaves[: domain.position]:
            yield "inlined"
        if axis in self.differing:
            yield "first mismatch"
