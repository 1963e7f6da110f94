"""What can share a kernel with a reduction.

The axes that a reduction keeps are its *rows*. A block that has reduced some rows can go on with
any tensor that needs, in each of its own rows, only the results of that row. So
``x / x.sum(1, keepdims=True)`` is one kernel, but ``x.sum(1).max()`` is two.
"""

from collections.abc import Collection
from dataclasses import dataclass, field
from functools import cached_property

from fusersym.autoschedule.anchors import loop_shape
from fusersym.caches import cached_on_argument
from fusersym.ir import Fusion, Operation, Put, Reduction, Scan, Tensor
from fusersym.schedule.grouping import outline
from fusersym.symbolic import Expr

Places = tuple[int, ...]


@dataclass
class Rows:
    """Takes the first reduction of a fusion, and all that can follow it in one kernel.

    With ``single_pass`` it takes only what the last block of a reduction across blocks could do.

    Attributes:
        places: for each tensor that depends on a reduction taken, its loop axis for each row axis.
        groups: for each of those, the groups of reductions that it needs. Reductions can run
            together if they have like axes, and equally many others must finish before them.
        refused: for each tensor that must wait for a later kernel, why.
    """

    fusion: Fusion
    single_pass: bool = False
    places: dict[Tensor, Places] = field(default_factory=dict)
    groups: dict[Tensor, frozenset[tuple[int, object]]] = field(default_factory=dict)
    refused: dict[Tensor, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        reductions = (op for op in self.fusion.operations if isinstance(op, Reduction))
        self.first = next(reductions).outputs[0]
        roots = self.first.domain.root
        self.shape = tuple(axis.extent for axis in roots)
        self.folded = tuple(k for k, a in enumerate(roots) if a.is_reduction and a.extent != 1)
        self.kept = tuple(k for k, a in enumerate(roots) if not a.is_reduction and a.extent != 1)
        for operation in self.fusion.operations:
            if reason := self._take(operation):
                self.refused |= dict.fromkeys(operation.outputs, reason)

    @cached_property
    def reductions(self) -> list[Tensor]:
        """The first output of each reduction taken."""
        found = (op.outputs[0] for op in self.fusion.operations if isinstance(op, Reduction))
        return [tensor for tensor in found if tensor in self.places]

    @cached_property
    def per_row(self) -> Collection[Tensor]:
        """The tensors taken that have one element for each row."""
        return dict.fromkeys(t for t in self.places if self._folds(t) or not self.columns(t))

    @cached_property
    def is_single_pass(self) -> bool:
        """Whether nothing after the reductions has columns, or needs two groups of them."""
        needed = [t for t in (*self.reductions, *self.fusion.outputs) if t in self.places]
        after = [t for t in self.fusion.outputs if t in self.places and not self._folds(t)]
        return all(len(self.groups[t]) == 1 for t in needed) and not any(map(self.columns, after))

    def loop_shape(self, tensor: Tensor) -> tuple[Expr, ...]:
        return loop_shape(self.fusion.definition(tensor), tensor)

    def rows(self, tensor: Tensor) -> Places:
        """A tensor that needs no reduction is taken only if it has the shape of their loops."""
        return self.places.get(tensor, self.kept)

    def columns(self, tensor: Tensor) -> Places:
        shape, rows = self.loop_shape(tensor), self.rows(tensor)
        return tuple(k for k, size in enumerate(shape) if size != 1 and k not in rows)

    def takes(self, output: Tensor) -> bool:
        return output in self.places or (
            output not in self.refused and output.extents == self.shape
        )

    def _folds(self, tensor: Tensor) -> bool:
        return isinstance(self.fusion.definition(tensor), Reduction)

    @cached_property
    def _lies_across(self) -> bool:
        """Whether adjacent elements of the input are in different rows, whatever was transposed."""
        fusion, tensor, axes = self.fusion, self.first, self.kept + self.folded
        while not fusion.is_input(tensor):
            operation = fusion.definition(tensor)
            ways = (
                (p, tuple(map(operation.placement(p).index, axes)))
                for p in operation.producers
                if {*axes} <= {*operation.placement(p)}
                and sum(n != 1 for n in p.extents) == len(axes)
            )
            if tensor.domain.frozen or (way := next(ways, None)) is None:
                break
            tensor, axes = way
        return max(axes) in axes[: len(self.kept)]

    def _take(self, operation: Operation) -> str | None:
        """Note where an operation's outputs have the rows, or else say why they must wait."""
        tensor, names = operation.outputs[0], self.fusion.names
        if waiting := [p for p in operation.producers if p in self.refused]:
            return self.refused[waiting[0]]
        if isinstance(operation, Put):
            return f"{names[operation.target]} is written in place, once all of it has been read"
        if isinstance(operation, Scan):
            return f"{names[tensor]} is a scan"
        sources = [p for p in operation.producers if p in self.places]
        found = {self._moved(operation, p) for p in sources}
        groups = frozenset().union(*(self.groups[p] for p in sources))
        if isinstance(operation, Reduction):
            roots = enumerate(tensor.domain.root)
            kept = tuple(k for k, a in roots if not a.is_reduction and a.extent != 1)
            if (self.loop_shape(tensor), kept) != (self.shape, self.kept):
                return f"{names[tensor]} and {names[self.first]} reduce different axes"
            found.add(kept)
            groups |= {(1 + max((depth for depth, _ in groups), default=0), outline(tensor.domain))}
        if not found:
            return None
        if len(found) > 1 or (places := found.pop()) is None:
            return f"{names[tensor]} needs {names[self.first]} from rows other than its own"
        columns = sum(size != 1 for size in tensor.extents) > len(places)
        is_stored = self.fusion.is_output(tensor) and not self._folds(tensor)
        if (
            columns
            and self.folded
            and is_stored
            and _ends_in(tensor.extents, places) != self._lies_across
        ):
            return f"{names[tensor]} has the rows of {names[self.first]} across memory"
        if self.single_pass and (len(groups) > 1 or columns):
            return f"{names[self.first]} has too few rows to fill the device, so blocks share them"
        self.places |= dict.fromkeys(operation.outputs, places)
        self.groups |= dict.fromkeys(operation.outputs, groups)
        return None

    def _moved(self, operation: Operation, producer: Tensor) -> Places | None:
        """Where the producer's rows are in the loops of its consumer, if they stay as they are."""
        places = self.places[producer]
        if self._folds(producer):
            places = tuple(producer.domain.shown.index(producer.domain.root[k]) for k in places)
        return moved(operation, producer, places)


def moved(operation: Operation, producer: Tensor, axes: Places) -> Places | None:
    """The loop axes of a consumer that are some axes of its producer, if it has them all."""
    domain, found = operation.outputs[0].domain, []
    placement, reach = operation.placement(producer), operation.reach(producer)
    for k in axes:
        root = None if (place := placement[k]) is None else domain.root[place]
        if root not in domain.logical or any(reach[k]) or root.size != producer.extents[k]:
            return None
        found.append(domain.logical.index(root))
    return tuple(found)


@cached_on_argument
def rows_of(fusion: Fusion) -> Rows:
    return Rows(fusion)


def _ends_in(shape: tuple[Expr, ...], rows: Places) -> bool:
    return max(k for k, size in enumerate(shape) if size != 1) in rows
