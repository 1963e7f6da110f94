"""A fusion whose outputs have an order, as one in which everything is in C's order.

An array whose axes lie in another order has the bytes of its transpose in C's. Transposes commute
with nearly all work, so those of the outputs move back until they meet those of the inputs, and
cancel. A batch norm with channels last so becomes that of a contiguous ``[N, H, W, C]``, and no
scheduler needs to know of orders.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any

from sympy import S

from fusersym.autoschedule.cutting.reshapes import is_reshape
from fusersym.autoschedule.cutting.segments import Segment, order_of, transpose
from fusersym.autoschedule.memory_order import Run, walks
from fusersym.autoschedule.problem import Problem
from fusersym.caches import cached_on_argument
from fusersym.ir import (
    Broadcast,
    Elementwise,
    Expand,
    Full,
    Fusion,
    IterDomain,
    Operation,
    Put,
    Rearrange,
    Reduction,
    Remap,
    Scan,
    Source,
    Tensor,
    TensorDomain,
)
from fusersym.ir.fusion import like
from fusersym.ir.layout import dense_strides
from fusersym.ir.operations import copy_into, define
from fusersym.ir.orders import Order, by_strides, c_order, completed, of_real_axes, permuted
from fusersym.ir.remap import coordinate
from fusersym.ir.sizes import Sizes
from fusersym.ir.substitution import substitute

#: The order of some inputs' memory, and that of the loops of some reductions and scans.
Given = tuple[tuple[Tensor | Operation, Order], ...]


def in_memory_order(fusion: Fusion, sizes: Sizes) -> tuple[Fusion, dict[Tensor, Tensor]]:
    """The fusion with no orders, and the inputs and outputs whose memory its own have."""
    if not _has_orders(fusion):
        return fusion, {}
    problem = Problem(sizes, {})
    return _rewritten(fusion, (*_inputs(fusion, problem), *_folds(fusion, problem)))


@cached_on_argument
def _has_orders(fusion: Fusion) -> bool:
    return any(x.domain.allocation is not None for x in fusion.tensors)


def _inputs(fusion: Fusion, problem: Problem) -> Iterator[tuple[Tensor, Order]]:
    """Those that have no gaps, but are not known to be contiguous. None is written."""
    written = set(map(fusion.memory_of, fusion.outputs))
    for x in (x for x in fusion.input_tensors if x not in written and fusion.consumers(x)):
        if x.domain.allocation is not None and all(x.domain.contiguity):
            yield x, order_of(x)
        elif not all(x.domain.contiguity):
            shape, strides = (tuple(map(problem.value, n)) for n in (x.extents, fusion.strides(x)))
            dense = dense_strides(shape, order := by_strides(shape, strides))
            if all(n == 1 or a == b for n, a, b in zip(shape, strides, dense, strict=True)):
                yield x, order


def _folds(fusion: Fusion, problem: Problem) -> Iterator[tuple[Operation, Order]]:
    """Loops follow the memory that they read. Reductions of one shape agree, to share a kernel."""
    found, known = walks(fusion, problem), dict[Any, Order]()
    for operation in (x for x in fusion.operations if type(x) in (Reduction, Scan)):
        domain = operation.outputs[0].domain
        shape = tuple(axis.extent for axis in domain.root)
        runs = [x for x in found.get(operation.outputs[0], ()) if isinstance(x, Run)]
        if not domain.transforms and len(runs) == len(shape):
            order = by_strides([*map(problem.value, shape)], [run.stride for run in runs])
            yield operation, known.setdefault(shape, order)


@cached_on_argument
def _rewritten(fusion: Fusion, given: Given) -> tuple[Fusion, dict[Tensor, Tensor]]:
    twins = _Twins(fusion, dict(given))
    inputs = [twins.made[x, twins.own(x)] if isinstance(x, Tensor) else x for x in fusion.inputs]
    new = Fusion(inputs, twins.outputs, facts=fusion.facts)
    outputs = dict(zip(new.outputs, fusion.outputs, strict=True))
    originals = dict(zip(new.input_tensors, fusion.input_tensors, strict=True))
    passed = {x: _dense(old, twins.own(old)) for x, old in originals.items() if x is not old}
    whole = Segment(new, new.operations, new.outputs, new.names, fills=outputs | passed)
    whole.follows_memory = True
    return whole, originals | outputs | {x: originals[new] for new, x in passed.items()}


def _dense(x: Tensor, order: Order) -> Tensor:
    """The input as a kernel's caller has it."""
    domain = replace(x.domain, contiguity=(True,) * x.ndim, allocation=order)
    return Tensor(domain, x.dtype, x.name)


class _Twins:
    """The *twin* of a tensor in some order is its transpose that has the axes in that order."""

    def __init__(self, fusion: Fusion, given: Mapping[Tensor | Operation, Order]) -> None:
        self.fusion, self.given = fusion, given
        self.made: dict[tuple[Tensor, Order], Tensor] = {}
        results = [(y, order_of(y)) for y in fusion.outputs]
        for x in fusion.input_tensors:
            domain = _permuted(x.domain, self.own(x), self.own(x))
            self.made[x, self.own(x)] = Tensor(domain, x.dtype, x.name) if x in given else x
        wanted = self._wanted(results)
        for operation in fusion.operations:
            for order in wanted[operation]:
                self._repeat(operation, order)
        self.outputs = [self._twin(*result) for result in results]
        self._name()

    def own(self, tensor: Tensor) -> Order:
        """The order in which a tensor is made if it cannot be made in another."""
        if self.fusion.is_input(tensor):
            return self.given.get(tensor, c_order(tensor.ndim))
        domain = tensor.domain
        if (loops := self.given.get(self.fusion.definition(tensor))) is None:
            return c_order(tensor.ndim)
        return tuple(
            domain.shown.index(x) for x in permuted(domain.root, loops) if x in domain.shown
        )

    def _wanted(self, results: list[tuple[Tensor, Order]]) -> dict[Operation, dict[Order, None]]:
        """The orders in which each operation is done. None is repeated to move axes of size 1."""
        wanted, orders = defaultdict[Operation, dict[Order, None]](dict), defaultdict(list)
        for y, order in results:
            orders[y].append(order)
        for operation in reversed(self.fusion.operations):
            first = operation.outputs[0]
            for order in (order for y in operation.outputs for order in orders[y]):
                wanted[operation][order if _commutes(operation, order) else self.own(first)] = None
            if type(operation) in (Elementwise, Broadcast):
                distinct = {of_real_axes(x, first.extents): x for x in wanted[operation]}
                wanted[operation] = dict.fromkeys(distinct.values())
            for order in wanted[operation]:
                for x, theirs in zip(
                    operation.operands, self._reads(operation, order), strict=True
                ):
                    if isinstance(x, Tensor):
                        orders[x].append(theirs)
        return wanted

    def _reads(self, operation: Operation, order: Order) -> Iterator[Order]:
        """The order of each operand, for a result in this one."""
        for k, x in enumerate(operation.operands):
            if not isinstance(x, Tensor):
                yield ()
            elif type(operation) is Remap:
                yield _read_by(operation.sources[k], operation.outputs[0], order)
            elif operation in self.given or _commutes(operation, order):
                roots, places = self._roots(operation, order), operation.placement(x)
                yield completed([places.index(k) for k in roots if k in places], x.ndim)
            else:
                yield c_order(x.ndim)

    def _roots(self, operation: Operation, order: Order) -> Order:
        """The order of the axes that face the operands."""
        if is_reshape(operation):
            return _before_reshape(operation.outputs[0].domain, order) or ()
        return self.given.get(operation, order)

    def _repeat(self, operation: Operation, order: Order) -> None:
        """Make the twins of its outputs."""
        reads, first = list(self._reads(operation, order)), operation.outputs[0]
        operands = [
            self._twin(x, theirs) if isinstance(x, Tensor) else x
            for x, theirs in zip(operation.operands, reads, strict=True)
        ]
        if self._is_no_work(operation) and isinstance(source := operands[0], Tensor):
            self.made[first, order] = source
            return
        if isinstance(operation, Put) and isinstance(x := operands[0], Tensor) and not x._origin:
            operands[0] = define(copy_into(like(x), x)).outputs[0]  # What is written is computed.
        roots, domain = None, replace(first.domain, allocation=None)
        if operation in self.given or _commutes(operation, order):
            roots = self._roots(operation, order)
            domain = _permuted(domain, self.given.get(operation, order), roots)
        outputs = {y: Tensor(domain, y.dtype) for y in operation.outputs}
        self.made |= {(y, order): twin for y, twin in outputs.items()}
        if roots is None:
            pairs = zip(operation.operands, operands, strict=True)
            define(
                substitute(operation, {x: y for x, y in pairs if isinstance(x, Tensor)} | outputs)
            )
            return
        if isinstance(operation, Elementwise | Expand | Scan):
            operands = [_lined_up(x, roots) if isinstance(x, Tensor) else x for x in operands]
        changes = _attributes(operation, roots, reads)
        define(replace(operation, outputs=(*outputs.values(),), operands=(*operands,), **changes))

    def _is_no_work(self, operation: Operation) -> bool:
        """A transpose, or the copy that only carries an order.

        That of a reduction stays, since a scheduler may replace only what is no output.
        """
        y, function = operation.outputs[0], getattr(operation, "function", "")
        if type(operation) is Rearrange and function == "transpose":
            return not any(x.start or x.stop for x in operation.producers[0].domain.shown)
        return (
            function == "copy"
            and y.domain.allocation is not None
            and [x.dtype for x in operation.producers] == [y.dtype]
            and not any(axis.is_reduction for axis in operation.producers[0].domain.root)
        )

    def _twin(self, tensor: Tensor, order: Order) -> Tensor:
        if (tensor, order) not in self.made:
            real = of_real_axes(order, tensor.extents)
            alike = (k for x, k in self.made if x is tensor and of_real_axes(k, x.extents) == real)
            own = next(alike, self.own(tensor))
            view = transpose(self.made[tensor, own], tuple(map(own.index, order)))
            self.made[tensor, order] = define(view).outputs[0]
        return self.made[tensor, order]

    def _name(self) -> None:
        """Each name goes to one twin. Those that a user chose come first, and then the outputs'."""
        fusion = self.fusion
        pairs = [*zip(fusion.outputs, self.outputs, strict=True)]
        pairs += ((old, twin) for (old, _), twin in self.made.items())
        taken = set(fusion.input_tensors)
        for old, twin in sorted(
            pairs, key=lambda x: bool(re.fullmatch(r"t\d+", fusion.names[x[0]]))
        ):
            if old not in taken and twin.name is None:
                twin.named(fusion.names[old])
                taken.add(old)


def _commutes(operation: Operation, order: Order) -> bool:
    """Whether it can give its result in this order, from operands in others."""
    if is_reshape(operation):
        return _before_reshape(operation.outputs[0].domain, order) is not None
    return type(operation) in (Elementwise, Broadcast, Expand, Rearrange, Remap, Full)


def _before_reshape(domain: TensorDomain, order: Order) -> Order | None:
    """The order of a reshape's roots, if the axes that it splits or merges stay side by side."""
    real = [k for k, axis in enumerate(domain.logical) if not axis.is_broadcast]
    sources = {k: domain.upstream([domain.logical[k]]).intersection(domain.root) for k in real}
    groups: dict[int, int] = {}
    for before, k in zip([None, *real], real, strict=False):
        groups[k] = groups[before] if before is not None and sources[before] & sources[k] else k
    runs = [list(run) for _, run in groupby((k for k in order if k in groups), groups.__getitem__)]
    if len(runs) > len({*groups.values()}) or any(run != sorted(run) for run in runs):
        return None
    places = (sorted({domain.root.index(x) for k in run for x in sources[k]}) for run in runs)
    return completed([k for group in places for k in group], len(domain.root))


def _read_by(source: Source, output: Tensor, order: Order) -> Order:
    """Each axis of an operand goes by the first of the output's coordinates that it is read at.

    Those of size 1 go by the axes that are left, so that the parts of a join stay lined up.
    """
    axes, followed = range(output.ndim), dict[int, int]()
    for axis, index in enumerate(source.coordinates):
        if found := [k for k in axes if index.has(coordinate(k))]:
            followed[axis] = found[0]
    fixed = [axis for axis in range(len(source.coordinates)) if axis not in followed]
    left = [k for k in axes if k not in followed.values()]
    left = left if len(left) == len(fixed) else [k for k in left if output.extents[k] == 1]
    followed |= zip(fixed, left, strict=False)
    ranked = sorted(followed, key=lambda axis: order.index(followed[axis]))
    return completed(ranked, len(source.coordinates))


def _permuted(domain: TensorDomain, order: Order, roots: Order) -> TensorDomain:
    """Fresh axes, in C's order in memory."""
    domain = substitute(domain, {axis: replace(axis) for axis in domain.axes})
    logical, root = permuted(domain.logical, order), permuted(domain.root, roots)
    flags = (True,) * len(logical)
    return replace(
        domain, root=root, logical=logical, leaves=logical, contiguity=flags, allocation=None
    )


def _lined_up(x: Tensor, order: Order) -> Tensor:
    """An operand lacks the first axes of a result. If those have moved, it gets them, of size 1."""
    new = [k < len(order) - x.ndim for k in order]
    if new == sorted(new, reverse=True):
        return x
    axes = iter(like(x).domain.root)
    domain = TensorDomain.of(IterDomain.of_size(S.One) if flag else next(axes) for flag in new)
    return define(Broadcast((Tensor(domain, x.dtype),), (x,), tuple(new))).outputs[0]


def _attributes(operation: Operation, roots: Order, reads: Sequence[Order]) -> dict[str, Any]:
    """Those that name axes, for roots and operands in these orders."""
    match operation:
        case Broadcast(new=new):
            return {"new": permuted(new, roots)}
        case Rearrange(places=places):
            moved = (k if k is None else roots.index(k) for k in permuted(places, reads[0]))
            return {"places": tuple(moved)}
        case Scan(axis=axis):
            return {"axis": roots.index(axis)}
        case Remap(sources=sources):
            names = {coordinate(old): coordinate(k) for k, old in enumerate(roots)}
            pairs = zip(substitute(sources, names), reads, strict=True)
            return {
                "sources": tuple(
                    replace(x, coordinates=permuted(x.coordinates, k)) for x, k in pairs
                )
            }
    return {}
