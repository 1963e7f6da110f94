"""Transform DAGs, drawn by Graphviz. It lays out each alone, so that its axes keep their order."""

import re
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from html import escape
from itertools import count, cycle
from string import ascii_uppercase
from typing import Any

from fusersym.analysis import BestEffortReplay, IterDomainGraph, MappingMode
from fusersym.explain import phrases
from fusersym.explain.pictures.picture import DPI, PALETTE, Picture, extra, legible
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
_FONT = 'fontname="DejaVu Sans"'
_DEFAULTS = (
    f"graph [{_FONT}, fontsize=11, nodesep=0.2, ranksep=0.22, pad=0.1];",
    f'node [{_FONT}, fontsize=10, shape=box, style="filled,rounded", margin="0.09,0.04"];',
    'edge [color="#777777", arrowsize=0.55];',
)
_PAGE, _MARGIN, _TITLE = 960, 10, 18  # points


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


class Panel:
    """One framed graph. Nodes have numbers for names, so text goes only into escaped labels."""

    def __init__(self, title: str) -> None:
        self.title = title
        self._nodes: list[str] = []
        self._edges: list[str] = []
        self._names: dict[Hashable, str] = {}

    def node(self, node: Hashable, text: str, note: str = "", **style: object) -> None:
        self._nodes.append(
            f"{self._name(node)} [label={_label(text, note)}, {_attributes(style)}];"
        )

    def edge(self, source: Hashable, target: Hashable) -> None:
        self._edges.append(f"{self._name(source)} -> {self._name(target)};")

    def row(self, nodes: Sequence[Hashable]) -> None:
        """Keep nodes level, and in this order."""
        if len(nodes) > 1:
            chain = " -> ".join(map(self._name, nodes))
            self._edges.append(f"{{ rank=same; {chain} [style=invis]; }}")

    def laid_out(self) -> Any:
        graph = _graph(self._nodes + self._edges)
        graph.layout("dot")
        return graph

    def placed(self, graph: Any, prefix: str, x: float, y: float) -> Iterator[str]:
        """The panel's statements, with the positions of its layout moved by ``x`` and ``y``."""

        def moved(item: Any) -> str:
            def point(match: re.Match[str]) -> str:
                return f"{float(match[1]) + x:.1f},{float(match[2]) + y:.1f}"

            return re.sub(r"([-+e\d.]*\d),([-+e\d.]+)", point, item.attr["pos"])

        yield from (prefix + line for line in self._nodes)
        yield from (f'{prefix}{node} [pos="{moved(node)}"];' for node in graph.nodes())
        for edge in graph.edges():
            if edge.attr["style"] != "invis":
                yield f'{prefix}{edge[0]} -> {prefix}{edge[1]} [pos="{moved(edge)}"];'

    def _name(self, node: Hashable) -> str:
        return self._names.setdefault(node, f"n{len(self._names)}")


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


def page(panels: Sequence[Panel], caption: str, legend: str) -> Picture:
    """The panels from left to right, in as many rows as it takes."""
    lines = [f"graph [label={_label(caption, legend)}, labelloc=b];"]
    left = top = bottom = 0.0
    for number, panel in enumerate(panels):
        graph = panel.laid_out()
        *_, inner, height = map(float, graph.graph_attr["bb"].split(","))
        width = max(inner, 7 * len(legible(panel.title))) + 2 * _MARGIN
        height += 2 * _MARGIN + _TITLE
        if left and left + width > _PAGE:
            left, top = 0.0, bottom - _MARGIN
        frame = {"pos": f"{left + width / 2},{top - height / 2}", "width": width / 72}
        lines.append(
            f"frame{number} [label={_label(panel.title)}, labelloc=t, fontsize=11, style=rounded, "
            f'color="#bbbbbb", fixedsize=true, height={height / 72}, {_attributes(frame)}];'
        )
        corner = left + (width - inner) / 2, top - height + _MARGIN
        lines += panel.placed(graph, f"p{number}", *corner)
        left, bottom = left + width + _MARGIN, min(bottom, top - height)

    def render(kind: str) -> bytes:
        graph = _graph([*lines, f"dpi={0.8 * DPI};" * (kind == "png")])
        return graph.draw(format=kind, prog="nop2")  # keeps the given positions

    return Picture(caption, render)


def _graph(lines: Sequence[str]) -> Any:
    return extra("pygraphviz").AGraph(string="\n".join(["digraph {", *_DEFAULTS, *lines, "}"]))


def _attributes(attributes: Mapping[str, object]) -> str:
    return ", ".join(f'{name}="{value}"' for name, value in attributes.items())


def _label(text: str, note: str = "") -> str:
    """A line, and a smaller one below it. Graphviz expands backslashes even in such a label."""
    text, note = (escape(legible(line)).replace("\\", "\\\\") for line in (text, note))
    return f"<{text}" + (note and f'<br/><font point-size="8.5">{note}</font>') + ">"
