"""Reductions down the columns, in the kernel that has the rows at hand.

A block that walks every G-th row can fold those rows into registers, whatever else it does with
them. That first stage of a column's reduction is an output of the kernel, with one row for each
block, and a small second kernel merges it. So the input is read once.
"""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from fusersym.autoschedule.anchors import loop_shape
from fusersym.autoschedule.cutting.reshapes import Shape, is_reshape, reshape
from fusersym.autoschedule.cutting.rewriting import (
    Folding,
    Replacement,
    computing,
    is_whole,
    rewritten,
)
from fusersym.autoschedule.cutting.rows import Places, Rows
from fusersym.autoschedule.cutting.segments import (
    Segment,
    cut,
    cut_reason,
    reading,
    reshaping_last,
    unrounded,
)
from fusersym.autoschedule.steps import merge_from_right
from fusersym.caches import cached_on_argument
from fusersym.frontend.ops.reductions import fold
from fusersym.ir import Fusion, Operation, Reduction, Split, Tensor, compute_type
from fusersym.ir.fusion import like
from fusersym.ir.substitution import substitute
from fusersym.schedule import Schedule
from fusersym.symbolic import Context
from fusersym.symbolic.names import unused_names


@dataclass(frozen=True)
class Table:
    """A shape, whose leading axes count the rows and whose others the columns. None has size 1."""

    shape: Shape
    rows: Places
    columns: Places

    @staticmethod
    def of(reduction: Operation) -> "Table":
        """The one whose columns a reduction keeps."""
        shape, folded = Folding.of(reduction.outputs[0])
        real = [k for k, size in enumerate(shape) if size != 1]
        rows = tuple(k for k in real if k in folded)
        return Table(shape, rows, tuple(k for k in real if k not in rows))

    @property
    def is_in_order(self) -> bool:
        return bool(self.rows and self.columns) and max(self.rows) < min(self.columns)

    @property
    def transposed(self) -> "Table":
        return Table(self.shape, self.columns, self.rows)


class Turns(NamedTuple):
    """So many blocks take so many adjacent rows each, in turn."""

    blocks: int
    rows: int = 1

    @staticmethod
    def of(part: Tensor) -> "Turns":
        """Those that a first stage was made for."""
        splits = [int(x.inner.extent) for x in part.domain.frozen if isinstance(x, Split)]
        return Turns(*reversed(splits))

    def taken(self, s: Schedule, tensor: Tensor, axes: int) -> Schedule:
        """The first axes become ``[turn, block]``, and ``[row]`` if a turn has several."""
        s = merge_from_right(s, tensor, range(axes))
        return (s.split(tensor, 0, self.rows) if self.rows > 1 else s).split(tensor, 0, self.blocks)


@dataclass(frozen=True, eq=False)
class RowWalk:
    """What one walk over the rows of a table can compute.

    Attributes:
        down: the reductions down its columns.
        outputs: the outputs that need only their own row.
        per_row: the tensors that have one element for each row, if rows are reduced too.
    """

    fusion: Fusion
    table: Table
    down: Sequence[Reduction]
    outputs: Sequence[Tensor]
    per_row: Collection[Tensor]


@cached_on_argument
def walk_of(fusion: Fusion) -> RowWalk | None:
    """There is none unless it does more than reduce columns, or if a second walk needs those."""
    if not any(Table.of(x).is_in_order for x in _reductions(fusion)):
        return None
    unflattened = rewritten(fusion, _over_leading_axes, outputs_too=True)
    for version in dict.fromkeys([unflattened, fusion]):
        for table in dict.fromkeys(map(Table.of, _reductions(version))):
            if table.is_in_order and (walk := _walk(version, table)):
                return walk
    return None


def first_stage(fusion: Fusion) -> Tensor | None:
    """In the kernel of a walk, the first of the tensors that have a part for each block."""
    found = (x.outputs[0] for x in _reductions(fusion) if x.outputs[0].domain.frozen)
    return next(
        (y for y in found if fusion.is_part and all(map(fusion.is_output, fusion.consumers(y)))),
        None,
    )


def _reductions(fusion: Fusion) -> list[Reduction]:
    return [x for x in fusion.operations if isinstance(x, Reduction)]


def _after(fusion: Fusion, operations: Iterable[Operation]) -> set[Tensor]:
    """Their outputs, and all that is computed from those."""
    return set(fusion.downstream(*(y for x in operations for y in x.outputs)))


def _walk(fusion: Fusion, table: Table) -> RowWalk | None:
    late = _after(fusion, (x for x in _reductions(fusion) if Table.of(x) != table.transposed))
    operations = sorted(fusion.operations, key=lambda x: x.outputs[0] in late)
    rows_first = Segment(fusion, operations, fusion.outputs, fusion.names, cut_reason(fusion))
    fusion, rows = reshaping_last(rows_first)
    # Parts pass between kernels in the type that they are computed in, so none may be kept wider.
    down = [x for x in _reductions(fusion) if Table.of(x) == table and is_whole(x)]
    down = [x for x in down if not any(f.precision for f in x.folds)]
    after = _after(fusion, down)
    later = (x for x in fusion.operations if not after.isdisjoint(x.producers))
    if any(loop_shape(x, x.outputs[0]) == table.shape for x in later):
        return None
    if rows.first not in late:
        down = [x for x in down if all(_is_at_hand(rows, p) for p in x.producers)]
        outputs = list(filter(rows.takes, fusion.outputs))
        return RowWalk(fusion, table, down, outputs, rows.per_row) if down else None
    waiting = {*rows.places, *rows.refused}
    down = [x for x in down if waiting.isdisjoint(x.producers)]
    outputs = [y for y in fusion.outputs if y not in waiting and y.extents == table.shape]
    return RowWalk(fusion, table, down, outputs, ()) if down and outputs else None


def _is_at_hand(rows: Rows, tensor: Tensor) -> bool:
    """Whether each of its rows needs only the results of that row."""
    return tensor not in rows.refused and rows.rows(tensor) == rows.kept


def _over_leading_axes(total: Operation, earlier: list[Operation]) -> Replacement | None:
    """``x.reshape(-1, n).sum(0)`` as a sum over all but the last axis of ``x``."""
    if not (isinstance(total, Reduction) and len(total.operands) == 1 and is_whole(total)):
        return None
    table, [flat] = Table.of(total), total.producers
    origin = next((x for x in earlier if x.outputs[0] is flat and is_reshape(x)), None)
    if origin is None or (flat.ndim, table.rows, table.columns) != (2, (0,), (1,)):
        return None
    [source] = origin.producers
    if source.ndim < 3 or source.extents[-1] != flat.extents[-1]:
        return None
    x, types = like(source), [y.dtype for y in total.outputs]
    results: Sequence[Any] = fold([x], total.folds, types, range(x.ndim - 1), False)
    keepdims = total.outputs[0].domain.keepdims
    return computing([y[None] if keepdims else y for y in results], {x: source})


@cached_on_argument
def in_two_stages(walk: RowWalk, turns: Turns) -> tuple[Fusion, Fusion]:
    """The kernel in which blocks walk the rows, and all that is left for later."""
    fusion, names = walk.fusion, dict(walk.fusion.names)
    first = _first_stage(walk, turns)
    models = [(x.outputs[k], end) for x in walk.down for k, end in x.partials()]
    for partial, (y, end) in zip(first.outputs, models, strict=True):
        names[partial] = next(unused_names(f"{names[y]}_part{end}", names.values()))
    # A reduction stores its results one at a time, and a copy stores them in vectors.
    copies = [unrounded(partial, names) for partial in first.outputs]
    parts = [copy.outputs[0] for copy in copies]
    merges, results = _second_stage(walk, parts, turns.blocks)

    rest = [x for x in fusion.operations if x not in walk.down]
    for old, new in results.items():
        rest, names[new] = reading(rest, old, new), names[old]
    fresh = unused_names("merged", set(names.values()))
    names |= {y: next(fresh) for x in merges for y in x.outputs if y not in names}
    after = _after(fusion, walk.down)
    operations = [*(x for x in rest if x.outputs[0] not in after), first, *copies, *merges]
    operations += (x for x in rest if x.outputs[0] in after)
    outputs = [results.get(y, y) for y in fusion.outputs]
    fills = {new: old for old, new in results.items()}
    whole = Segment(fusion, operations, outputs, names, cut_reason(fusion), fills)
    why = f"each block reduces the rows that it walks, and {names[models[0][0]]} merges their parts"
    return cut(whole, walk.outputs, walk.per_row, why, parts)


def _first_stage(walk: RowWalk, turns: Turns) -> Reduction:
    """All the reductions as one, with a part for each block."""
    rows, folds = walk.table.rows, [f for x in walk.down for f in x.folds]
    operands = [p for x in walk.down for p in x.operands if isinstance(p, Tensor)]
    stand_ins = {p: like(p) for p in operands}
    types = [y.dtype for x in walk.down for y in x.outputs]
    y, *_ = totals = fold([stand_ins[p] for p in operands], folds, types, rows, False)
    s = Schedule(Fusion(list(stand_ins.values()), totals))
    s = s.reorder(y, {axis: k for k, axis in enumerate(rows)})
    s = turns.taken(s, y, len(rows)).rfactor(y, [0, 2] if turns.rows > 1 else 0, "parts")
    stage = substitute(s.fusion.definition("parts"), {x: p for p, x in stand_ins.items()})
    assert isinstance(stage, Reduction)
    return stage


def _second_stage(
    walk: RowWalk, parts: list[Tensor], blocks: int
) -> tuple[list[Operation], dict[Tensor, Tensor]]:
    """Operations that merge the parts, and the tensor of theirs for each old result."""
    olds = [y for x in walk.down for y in x.outputs]
    stand_ins = {like(x): x for x in parts}
    folds = [f.merging for x in walk.down for f in x.folds]
    folds = [replace(f, operands=tuple(map(compute_type, f.operands))) for f in folds]
    axis = parts[0].extents.index(blocks)
    totals = fold(list(stand_ins), folds, [y.dtype for y in olds], [axis], False)
    operations, _ = computing(totals, stand_ins)
    results = dict(zip(olds, totals, strict=True))
    for old, total in zip(olds, totals, strict=True):
        if total.extents != old.extents:
            operations.append(reshape(total, old.extents, Context({}, walk.fusion.facts)))
            [results[old]] = operations[-1].outputs
    return operations, results
