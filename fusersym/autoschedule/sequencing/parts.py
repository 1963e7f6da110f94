"""One step as a fusion of its own, which all the steps that are like it share.

Its inputs are views and numbers, so it knows neither offsets nor values. In a loop it knows no
extents either, unless a formula of its own has them. So ``a[i, :i] -= b[:i]`` is one kernel for
all i.
"""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import fields, replace
from itertools import count
from typing import Any, NamedTuple

import numpy as np
from sympy import Symbol

from fusersym.autoschedule.sequencing.stored import is_a_loop
from fusersym.autoschedule.sequencing.views import View
from fusersym.caches import Bounded, cached_on_argument
from fusersym.frontend.literals import special_exponent
from fusersym.ir import (
    Fusion,
    IterDomain,
    Operation,
    Put,
    Rearrange,
    Remap,
    Scalar,
    Tensor,
    TensorDomain,
    Unpack,
)
from fusersym.ir.operations import define
from fusersym.ir.sizes import Sizes, size_value
from fusersym.ir.substitution import substitute
from fusersym.symbolic import Expr, symbol
from fusersym.symbolic.names import unused_names


class Step(NamedTuple):
    """A fusion, with a view for each input tensor and new output, and the value of each scalar.

    With no fusion, it is the matrix product of the first two views, into the third.
    """

    fusion: Fusion | None
    views: Sequence[View]
    sizes: Sizes
    scalars: Sequence[Scalar] = ()
    reason: str = ""


class Part:
    """The operations that lead to some results, from the nearest tensors that are in memory.

    Attributes:
        operations: those, in order.
        leaves: the view of each tensor that they read.
    """

    def __init__(
        self,
        last: Sequence[Operation],
        view: Callable[[Tensor], View | None],
        definition: Callable[[Tensor], Operation],
    ) -> None:
        self.leaves: dict[Tensor, View] = {}
        done: dict[Operation, None] = {}
        pending, made = list(reversed(last)), {y: x for x in last for y in x.outputs}
        while pending:
            missing = []
            for tensor in pending[-1].producers:
                if tensor not in made and (found := view(tensor)):
                    self.leaves[tensor] = found
                elif (operation := made.get(tensor) or definition(tensor)) not in done:
                    missing.append(operation)
            pending += reversed(missing)
            if not missing:
                done[pending.pop()] = None
        self.operations = list(done)

    def followed_by(self, other: "Part") -> "Part":
        both = copy(self)
        both.operations = [*dict.fromkeys(self.operations + other.operations)]
        both.leaves = self.leaves | other.leaves
        return both

    def step(self, whole: Fusion, sizes: Sizes, results: Mapping[Tensor, View], why: str) -> Step:
        """`results` has where each output goes. For a `Put`, that is the view of its target."""
        general = is_a_loop(whole) and all(map(_has_no_formulas, self.operations))
        builder = _Builder(whole, sizes, general)
        puts = {x.outputs[0]: x.target for x in self.operations if isinstance(x, Put)}
        leaves = self.leaves | {target: results[y] for y, target in puts.items()}
        key = builder.key(leaves, self.operations, list(results))
        known = _known(whole)
        fusion = known.get(key) or known.add(key, builder.fusion(self.operations, list(results)))
        views = [view for _, view in builder.inputs]
        own = {name: size for size, name in builder.extents.items()} if general else dict(sizes)
        for tensor, view in zip(fusion.input_tensors, views, strict=True):
            strides = zip(
                fusion.strides(tensor), tensor.domain.contiguity, view.strides, strict=True
            )
            own |= {name: stride for name, is_dense, stride in strides if not is_dense}
        views += (view for y, view in results.items() if y not in puts)
        return Step(fusion, views, own, builder.scalars, why)


@cached_on_argument
def _known(whole: Fusion) -> Bounded[Hashable, Fusion]:
    return Bounded()


def _has_no_formulas(operation: Operation) -> bool:
    """Whether all that it knows of sizes is which of its axes are equal."""
    if isinstance(operation, Remap):
        place = operation.place if isinstance(operation, Put) else ()
        formulas = [f for x in operation.sources for f in (*x.coordinates, x.condition)]
        return all(f.is_Dummy or f in (0, True) for f in (*formulas, *place))
    is_reshape = isinstance(operation, Rearrange) and operation.function == "reshape"
    return not (is_reshape or isinstance(operation, Unpack))


class _Builder:
    """Numbers the inputs of a part while it makes the part's key. It then builds the fusion."""

    def __init__(self, whole: Fusion, sizes: Sizes, general: bool) -> None:
        self._whole, self._sizes, self._general = whole, sizes, general
        self._is_loop, self._slots = is_a_loop(whole), dict[int, int]()
        self._numbers: dict[Tensor, int] = {}
        self._constants: dict[tuple[Operation, int], Scalar] = {}
        self._symbols = (symbol(f"N{n}") for n in count())
        self.inputs: list[tuple[Tensor, View]] = []
        self.scalars: list[Scalar] = []
        self.extents: dict[int, Symbol] = {}

    def key(
        self, leaves: Mapping[Tensor, View], operations: list[Operation], results: list[Tensor]
    ) -> Hashable:
        """Equal for parts that would make the same fusion, but for its names."""
        found: dict[Hashable, int] = {}
        key: list[Hashable] = []
        for tensor, view in leaves.items():
            axes = tuple(map(self._axis, _stored_axes(tensor)))
            self._numbers[tensor] = found.setdefault((view.key, axes), len(found))
            if len(found) > len(self.inputs):
                self.inputs.append((tensor, view))
                key.append((tensor.dtype, axes, view.layout.contiguity))
        for operation in operations:
            own = (
                x.name for x in fields(operation) if x.name not in ("outputs", "operands", "facts")
            )
            details = (getattr(operation, name) for name in own)
            domain = operation.outputs[0].domain
            described: tuple[Any, ...] = (
                type(operation),
                tuple(self._numbers[x] if isinstance(x, Tensor) else x for x in details),
                tuple(map(self._operand, self._operands(operation))),
                (domain.keepdims, *map(self._axis, dict.fromkeys(domain.root + domain.logical))),
                tuple(y.dtype for y in operation.outputs),
            )
            key += described
            self._numbers |= zip(operation.outputs, count(len(self._numbers)), strict=False)
        return *key, tuple(self._numbers[y] for y in results)

    def _operands(self, operation: Operation) -> Iterator[Any]:
        """In a loop, a float literal becomes a scalar, as it may well differ from step to step."""
        for k, x in enumerate(operation.operands):
            if self._is_loop and isinstance(x, np.floating) and k != special_exponent(operation):
                x = self._constants.setdefault((operation, k), Scalar("c", x.dtype, type(x), (x,)))
            yield x

    def _operand(self, operand: Any) -> Hashable:
        if isinstance(operand, Tensor):
            return self._numbers[operand]
        if not isinstance(operand, Scalar):
            return operand.dtype, operand.tobytes()
        if id(operand) not in self._slots:
            self._slots[id(operand)] = len(self.scalars)
            self.scalars.append(operand)
        return self._slots[id(operand)], repr(operand.kind)

    def _axis(self, axis: IterDomain) -> Hashable:
        return self._extent(axis.extent), axis.type, self._extent(axis.size), axis.start, axis.stop

    def _extent(self, extent: Expr) -> Expr:
        if not self._general or extent == 1:
            return extent
        if (size := int(size_value(extent, self._sizes))) not in self.extents:
            self.extents[size] = next(self._symbols)
        return self.extents[size]

    def fusion(self, operations: list[Operation], results: list[Tensor]) -> Fusion:
        taken: set[str] = set()

        def name(hint: str) -> str:
            taken.add(found := next(unused_names(hint, taken)))
            return found

        def renewed(axis: IterDomain) -> IterDomain:
            expanded = axis.expanded and self._extent(axis.expanded)
            return replace(axis, extent=self._extent(axis.extent), expanded=expanded)

        names, tensors = self._whole.names, dict[int, Tensor]()
        for old, view in self.inputs:
            domain = TensorDomain.of(map(renewed, _stored_axes(old)), view.layout.contiguity)
            hint = names.get(view.buffer) or names.get(old) or "stored"
            tensors[self._numbers[old]] = Tensor(domain, old.dtype, name(hint))
        inputs: list[Any] = list(tensors.values())
        scalars = [
            Scalar(name(x.name if x.name.isidentifier() else "c"), x.kind) for x in self.scalars
        ]

        def new(x: Any) -> Any:
            if isinstance(x, Scalar):
                return scalars[self._slots[id(x)]]
            return tensors[self._numbers[x]] if isinstance(x, Tensor) else x

        for operation in operations:
            domain = operation.outputs[0].domain
            domain = substitute(domain, {axis: renewed(axis) for axis in domain.axes})
            for y in operation.outputs:
                tensors[self._numbers[y]] = Tensor(
                    domain, y.dtype, name(names.get(y) or y.name or "copy")
                )
            outputs, operands = map(new, operation.outputs), map(new, self._operands(operation))
            made = replace(operation, outputs=tuple(outputs), operands=tuple(operands), facts=())
            define(replace(made, target=new(made.target)) if isinstance(made, Put) else made)
        facts = () if self._general else self._whole.facts
        fusion = Fusion([*inputs, *scalars], list(map(new, results)), facts=facts)
        fusion.is_part = True
        return fusion


def _stored_axes(tensor: Tensor) -> Iterator[IterDomain]:
    """The axes that a tensor has in memory."""
    for axis, size in zip(tensor.domain.shown, tensor.extents, strict=True):
        yield (
            IterDomain.of_size(size)
            if size == 1
            else IterDomain(size, start=axis.start, stop=axis.stop)
        )
