"""Several small graphs on one page. Graphviz lays out each alone, so that it keeps its order."""

import re
from collections.abc import Hashable, Iterator, Mapping, Sequence
from html import escape
from typing import Any

from fusersym.explain.pictures.picture import DPI, Picture, extra, legible

_FONT = 'fontname="DejaVu Sans"'
_DEFAULTS = (
    f"graph [{_FONT}, fontsize=11, nodesep=0.2, ranksep=0.22, pad=0.1];",
    f'node [{_FONT}, fontsize=10, shape=box, style="filled,rounded", margin="0.09,0.04"];',
    'edge [color="#777777", arrowsize=0.55];',
)
_PAGE, _MARGIN, _TITLE = 960, 10, 18  # points


class Panel:
    """One framed graph. Nodes have numbers for names, so text goes only into escaped labels."""

    def __init__(self, title: str) -> None:
        self.title = title
        self._nodes: list[str] = []
        self._edges: list[str] = []
        self._names: dict[Hashable, str] = {}

    def node(self, node: Hashable, text: str, note: str = "", **style: object) -> None:
        self._nodes.append(f"{self._name(node)} [label={_label(text, note)}, {_style(style)}];")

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
            f'color="#bbbbbb", fixedsize=true, height={height / 72}, {_style(frame)}];'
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


def _style(attributes: Mapping[str, object]) -> str:
    return ", ".join(f'{name}="{value}"' for name, value in attributes.items())


def _label(text: str, note: str = "") -> str:
    """A line, and a smaller one below it. Graphviz expands backslashes even in such a label."""
    text, note = (escape(legible(line)).replace("\\", "\\\\") for line in (text, note))
    return f"<{text}" + (note and f'<br/><font point-size="8.5">{note}</font>') + ">"
