"""All the axes of one tensor, from those that face its producers to its loops."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice
from typing import Any, Self

import networkx as nx
from sympy import S

from fusersym.ir import limits
from fusersym.ir.axis import IterDomain, ParallelType
from fusersym.ir.orders import Order
from fusersym.ir.swizzle import Swizzle
from fusersym.ir.transforms import Axes, Transform
from fusersym.symbolic import Expr


@dataclass(frozen=True, eq=False, repr=False)
class TensorDomain:
    """Three lists of axes, joined by transforms that use each axis at most once.

    ``root`` faces the producers, ``logical`` faces the consumers and memory, and ``leaves`` is
    the loop nest, outermost first. ``contiguity`` has one flag for each logical axis: its stride
    is stride times extent of the next stored axis, or 1 for the last. The first ``position``
    loops are also the consumers' loops. Siblings, the outputs of one operation, share one domain.

    ``allocation`` lists the places of the ``shown`` axes as they lie in global memory, from the
    slowest to the fastest. Without one, they are in C's order.
    """

    root: Axes
    logical: Axes
    leaves: Axes
    contiguity: tuple[bool, ...]
    transforms: tuple[Transform, ...] = ()
    parallel: Mapping[IterDomain, ParallelType] = field(default_factory=dict)
    position: int = 0
    keepdims: bool = False
    allocation: Order | None = None

    def __post_init__(self) -> None:
        limits.LOOPS.check(len(self.leaves))
        limits.TRANSFORMS.check(len(self.transforms))

    @classmethod
    def of(cls, axes: Iterable[IterDomain], contiguity: Iterable[bool] | None = None) -> Self:
        """The unscheduled domain: one serial loop for each axis."""
        root = tuple(islice(axes, limits.RANK.most + 1))
        limits.RANK.check(len(root))
        flags = (True,) * len(root) if contiguity is None else tuple(contiguity)
        return cls(root, root, root, flags)

    @cached_property
    def shown(self) -> Axes:
        """The logical axes that consumers see. With ``keepdims`` a reduction shows, as size 1."""
        return tuple(axis for axis in self.logical if self.keepdims or not axis.is_reduction)

    @cached_property
    def shape(self) -> tuple[Expr, ...]:
        return tuple(S.One if axis.is_reduction else axis.size for axis in self.shown)

    @cached_property
    def graph(self) -> "nx.DiGraph[Any]":
        """The transform DAG. Edges run from an axis to its use, and from there to the outputs."""
        graph: nx.DiGraph[Any] = nx.DiGraph()
        graph.add_nodes_from(self.root)
        for step in self.transforms:
            graph.add_edges_from((axis, step) for axis in step.inputs)
            graph.add_edges_from((step, axis) for axis in step.outputs)
        return nx.freeze(graph)

    @cached_property
    def axes(self) -> Axes:
        """Every axis, each after those that it is made from."""
        return (*self.root, *(axis for step in self.transforms for axis in step.outputs))

    def definition(self, axis: IterDomain) -> Transform | None:
        """The transform that makes ``axis``; None for a root."""
        return next(self.graph.predecessors(axis), None)

    def use(self, axis: IterDomain) -> Transform | None:
        """The transform that consumes ``axis``; None for a leaf."""
        return next(self.graph.successors(axis), None)

    def upstream(self, axes: Iterable[IterDomain]) -> set[Any]:
        """The axes, and every axis and transform that they are made from."""
        return _reached(self.graph.reverse(copy=False), axes)

    def downstream(self, axes: Iterable[IterDomain]) -> set[Any]:
        """The axes, and every axis and transform that is made from one of them."""
        return _reached(self.graph, axes)

    def history(self, axes: Iterable[IterDomain]) -> tuple[Transform, ...]:
        """The transforms that lead to ``axes``, in topological order."""
        needed = self.upstream(axes)
        return tuple(step for step in self.transforms if step in needed)

    @cached_property
    def frozen(self) -> tuple[Transform, ...]:
        """The transforms from root to logical, which belong to the tensor's definition."""
        return () if self.logical == self.root else self.history(self.logical)

    @cached_property
    def swizzles(self) -> tuple[Swizzle, ...]:
        return tuple(step for step in self.transforms if isinstance(step, Swizzle))

    def parallel_type(self, leaf: IterDomain) -> ParallelType:
        return self.parallel.get(leaf, ParallelType.Serial)

    def transformed(self, step: Transform) -> Self:
        """Apply ``step`` to leaves. Its outputs take the places of its inputs, or of the first."""
        leaves: list[IterDomain] = []
        for leaf in self.leaves:
            if leaf in step.inputs and len(step.inputs) == len(step.outputs):
                leaves.append(step.outputs[step.inputs.index(leaf)])
            elif leaf is step.inputs[0]:
                leaves += step.outputs
            elif leaf not in step.inputs:
                leaves.append(leaf)
        return replace(self, leaves=tuple(leaves), transforms=(*self.transforms, step))

    def __repr__(self) -> str:
        loops = [
            f"{self.parallel[leaf]} {leaf}" if leaf in self.parallel else str(leaf)
            for leaf in self.leaves
        ]
        text = ", ".join(loops[: self.position])
        if self.position:
            text += " |" + " " * (self.position < len(loops))
        return f"[{text}{', '.join(loops[self.position :])}]"


def _reached(graph: "nx.DiGraph[Any]", sources: Iterable[IterDomain]) -> set[Any]:
    return {node for layer in nx.bfs_layers(graph, list(sources)) for node in layer}
