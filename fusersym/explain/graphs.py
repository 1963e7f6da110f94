"""Transform DAGs, drawn by Graphviz."""

from collections.abc import Hashable, Iterator, Mapping
from html import escape
from itertools import count, cycle
from string import ascii_uppercase

from fusersym.analysis import BestEffortReplay, IterDomainGraph, MappingMode
from fusersym.explain import phrases
from fusersym.explain.picture import DPI, PALETTE, Picture, extra
from fusersym.explain.report import plain
from fusersym.ir import IterDomain, Tensor, TensorDomain, Transform
from fusersym.schedule import Schedule
from fusersym.schedule.printing import known_sizes
from fusersym.symbolic import Code, Context, Level, Printer

#: A picture of a whole fusion has at most so many tensors.
MAX_TENSORS = 24
_ROW = 4
_VERDICTS = {None: "#f3f3f3", "forward": "#fff2cf", "no match": "#ffc9c9"}
_MATCH = "#dff3df"
_GREY, _RED = "#777777", "#c62828"


class _Brackets(Printer):
    def div(self, a: Code, b: Code) -> str:
        return f"\N{LEFT FLOOR}{self.enclose(a, Level.PRODUCT)}/{self.enclose(b)}\N{RIGHT FLOOR}"

    def ceildiv(self, a: Code, b: Code) -> str:
        ratio = f"{self.enclose(a, Level.PRODUCT)}/{self.enclose(b)}"
        return f"\N{LEFT CEILING}{ratio}\N{RIGHT CEILING}"


def draw_schedule(schedule: Schedule, tensor: Tensor | None, mode: MappingMode) -> Picture:
    """The DAG of one tensor or of all, with one colour and number for each class of axes."""
    fusion, graph = schedule.fusion, IterDomainGraph(schedule)
    owners: dict[TensorDomain, list[Tensor]] = {}
    for t in fusion.tensors if tensor is None else (tensor,):
        owners.setdefault(schedule.domains[t], []).append(t)
    domains = list(owners)[-MAX_TENSORS:]

    classes: dict[IterDomain, int] = {}
    numbers = count(1)
    for axis in (axis for domain in domains for axis in domain.axes):
        if axis not in classes and len(members := graph[mode][axis]) > 1:
            classes |= dict.fromkeys(members, next(numbers))
    dot = _Dot(known_sizes(schedule), classes)
    for domain in domains:
        dot.cluster(", ".join(fusion.names[t] for t in owners[domain]), domain)
    for upper, lower in zip(domains, domains[_ROW:], strict=False):
        if upper.leaves and lower.root:
            dot.edge(upper.leaves[0], lower.root[0], style="invis", minlen=2)

    subject = "the fusion" if tensor is None else fusion.names[tensor]
    if len(domains) < len(owners):
        subject = f"the last {len(domains)} of {len(owners)} tensors"
    legend = f"Axes with one colour and number are in one {mode} class. Bold axes are loops."
    return dot.picture(f"Transforms of {subject}", legend)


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

    dot = _Dot(Context({}), classes, verdicts, tuple(differing))
    dot.cluster("target", replay.target)
    dot.cluster("replay", replay.replay)
    caption = f"BestEffortReplay: the first {agreed} loops agree"
    return dot.picture(caption, "Axes with one colour and number are mapped. Bold axes are loops.")


class _Dot:
    """Writes DOT. Nodes have numbers for names, and text goes only into escaped labels."""

    def __init__(
        self,
        sizes: Context,
        classes: Mapping[IterDomain, int],
        verdicts: Mapping[Transform, str] = {},
        differing: tuple[IterDomain, ...] = (),
    ) -> None:
        self._sizes, self._classes = sizes, classes
        self._verdicts, self._differing = verdicts, differing
        self._lines: list[str] = []
        self._names: dict[Hashable, str] = {}

    def cluster(self, title: str, domain: TensorDomain) -> None:
        self._lines.append(f"subgraph cluster{len(self._lines)} {{")
        self._lines.append(f'label={_label(title)}; labelloc=t; style=rounded; color="#bbbbbb";')
        if not domain.axes:
            self._node(domain, _label("no axes"), shape="plain")
        for axis in domain.axes:
            self._axis(domain, axis)
        for step in domain.transforms:
            verdict = self._verdicts.get(step)
            label = _label(plain(phrases.action(step)), *filter(None, [verdict]))
            fill = _VERDICTS.get(verdict, _MATCH)
            self._node(
                step, label, shape="box", fillcolor=fill, color=fill, height=0.22, style="filled"
            )
        for source, result in domain.graph.edges:
            self.edge(source, result)
        for row in (domain.root, domain.leaves) if domain.transforms else (domain.leaves,):
            self._in_a_row([a for a in row if row is domain.leaves or a not in domain.leaves])
        self._lines.append("}")

    def edge(self, source: Hashable, target: Hashable, **style: object) -> None:
        self._lines.append(f"{self._name(source)} -> {self._name(target)} [{_style(style)}];")

    def picture(self, caption: str, legend: str) -> Picture:
        graphviz, font = extra("pygraphviz"), 'fontname="DejaVu Sans"'
        source = "\n".join(
            [
                "digraph {",
                f"graph [{font}, fontsize=11, label={_label(caption, legend)}, labelloc=b,",
                "  newrank=true, nodesep=0.2, ranksep=0.22, pad=0.1];",
                f'node [{font}, fontsize=10, style="filled,rounded", margin="0.09,0.04"];',
                f'edge [color="{_GREY}", arrowsize=0.55];',
                *self._lines,
                "}",
            ]
        )

        def render(kind: str) -> bytes:
            graph = graphviz.AGraph(string=source)
            graph.graph_attr.update({"dpi": 0.8 * DPI} if kind == "png" else {})
            return graph.draw(format=kind, prog="dot")

        return Picture(caption, render)

    def _axis(self, domain: TensorDomain, axis: IterDomain) -> None:
        extent = _Brackets().print(self._sizes.simplify(axis.size))
        number, is_leaf = self._classes.get(axis), axis in domain.leaves
        notes = ", ".join(self._notes(domain, axis))
        self._node(
            axis,
            _label(f"{axis.type.value}{{{extent}}}", *filter(None, [notes])),
            shape="box",
            height=0.3,
            fillcolor=PALETTE[(number - 1) % len(PALETTE)] if number else "white",
            color=_RED if axis in self._differing else "black" if is_leaf else _GREY,
            penwidth=1.8 if is_leaf else 0.6,
        )

    def _notes(self, domain: TensorDomain, axis: IterDomain) -> Iterator[str]:
        if axis in self._classes:
            yield f"#{self._classes[axis]}"
        if axis in domain.parallel:
            yield str(domain.parallel[axis])
        if axis in domain.leaves[: domain.position]:
            yield "inlined"
        if axis in self._differing:
            yield "first mismatch"

    def _in_a_row(self, axes: list[IterDomain]) -> None:
        """Keep axes level, and in their order."""
        if len(axes) > 1:
            chain = " -> ".join(map(self._name, axes))
            self._lines.append(f"{{ rank=same; {chain} [style=invis]; }}")

    def _node(self, node: Hashable, label: str, **style: object) -> None:
        self._lines.append(f"{self._name(node)} [label={label}, {_style(style)}];")

    def _name(self, node: Hashable) -> str:
        return self._names.setdefault(node, f"n{len(self._names)}")


def _style(attributes: Mapping[str, object]) -> str:
    return ", ".join(f'{name}="{value}"' for name, value in attributes.items())


def _label(first: str, *notes: str) -> str:
    """A line, and smaller ones below it. Graphviz expands backslashes even in such a label."""
    head, *rest = (
        escape("".join(c if c.isprintable() else " " for c in line)).replace("\\", "\\\\")
        for line in (first, *notes)
    )
    return f"<{head}" + "".join(f'<br/><font point-size="8.5">{x}</font>' for x in rest) + ">"
