"""Work that follows a reshape, done in the shape that the reduction before it had.

``normalised.reshape(x.shape) * w`` hides which row each element is from. But a reshape commutes
with elementwise work, so that is ``(normalised * v).reshape(x.shape)``, where ``v`` is ``w``
broadcast and reshaped the other way, which is only index arithmetic. The last reshape is no work,
as a kernel writes the same bytes under either shape.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import groupby, islice
from typing import NamedTuple

from sympy import Mul, S

from fusersym.autoschedule.cutting.rows import Rows
from fusersym.ir import (
    Broadcast,
    Elementwise,
    Expand,
    Fusion,
    IterDomain,
    IterType,
    Operation,
    Rearrange,
    Tensor,
    TensorDomain,
)
from fusersym.ir.operations import copy_into
from fusersym.ir.reshape import reshaped
from fusersym.ir.substitution import substitute
from fusersym.symbolic import Context, Expr
from fusersym.symbolic.names import unused_names

Shape = tuple[Expr, ...]


class Reshaped(NamedTuple):
    """A fusion, and for each of its new outputs the old one whose memory it fills."""

    fusion: Fusion
    fills: Mapping[Tensor, Tensor]


def reshapes_last(rows: Rows) -> Reshaped | None:
    """The fusion of some rows with reshapes put off to the end, where their kernel gains by it."""
    fusion = rows.fusion
    if not any(map(is_reshape, fusion.operations)) or _has_invalid_positions(fusion):
        return None
    shapes, before = _earlier_shapes(rows), set(filter(rows.takes, fusion.outputs))
    while shapes or rows.refused:
        result = _Twins(fusion, rows.shape).moved(shapes)
        after = Rows(result.fusion, rows.single_pass)
        pairs = zip(fusion.outputs, result.fusion.outputs, strict=True)
        taken = {old for old, new in pairs if after.takes(new)}
        if taken.issuperset(shapes):
            return result if taken > before or (shapes and taken == before) else None
        shapes = {y: shape for y, shape in shapes.items() if y in taken}
    return None


def _earlier_shapes(rows: Rows) -> dict[Tensor, Shape]:
    """The outputs that the kernel would sooner compute in another shape, and that shape."""
    found, entering = dict[Tensor, Shape](), set[Shape]()
    for operation in filter(_commutes, rows.fusion.operations):
        [y], sources = operation.outputs, _whole_operands(operation)
        if earlier := [found[x] for x in sources if x in found]:
            found[y] = earlier[0]
        elif is_reshape(operation):
            [x] = sources
            if x in rows.places and (y in rows.refused or x.extents == rows.shape):
                found[y] = x.extents
            if y.extents == rows.shape:
                entering.add(x.extents)
    # An output that needs no reduction may have the shape in which the reduction's input came.
    for y in rows.fusion.new_outputs:
        if y.extents in entering and y not in rows.places and y not in rows.refused:
            found[y] = rows.shape
    return {y: found[y] for y in rows.fusion.new_outputs if found.get(y, y.extents) != y.extents}


class _Twins:
    """A *twin* has the elements of another tensor, in the same order, under another shape.

    Each tensor has one twin for each shape, so what reads it there is seen to read the same.
    """

    def __init__(self, fusion: Fusion, shape: Shape) -> None:
        self.fusion, self.shape, self.context = fusion, shape, Context({}, fusion.facts)
        self.operations: list[Operation] = []
        #: By the tensor, the shape that it is broadcast to, and the shape of the twin.
        self.twins: dict[tuple[Tensor, Shape, Shape], Tensor] = {}
        self.originals: dict[Tensor, Tensor] = {}

    def moved(self, shapes: Mapping[Tensor, Shape]) -> Reshaped:
        """Compute some outputs in these shapes, and in the reduction's all that goes into it."""
        wanted = self._wanted(shapes)
        for operation in self.fusion.operations:
            y = operation.outputs[0]
            for x in operation.producers:
                operation = operation.reading(x, self._twin(x, x.extents, x.extents))
            if not self._enters(operation):
                self.operations.append(operation)
            for shape in wanted.get(y, ()) if _commutes(operation) else ():
                self.twins[y, y.extents, shape] = self._repeated(operation, shape)
        gone = (y for y in self.fusion.outputs if self._enters(self.fusion.definition(y)))
        shapes = {**dict.fromkeys(gone, self.shape), **shapes}
        outputs = {y: self._output(y, shape) for y, shape in shapes.items()}
        fusion = self._fusion([outputs.get(y, y) for y in self.fusion.outputs])
        return Reshaped(fusion, dict(zip(fusion.new_outputs, self.fusion.new_outputs, strict=True)))

    def _enters(self, operation: Operation) -> bool:
        return is_reshape(operation) and operation.outputs[0].extents == self.shape

    def _wanted(self, shapes: Mapping[Tensor, Shape]) -> dict[Tensor, dict[Shape, None]]:
        """The shapes in which each tensor needs a twin."""
        wanted = defaultdict(dict, {y: {shape: None} for y, shape in shapes.items()})
        for operation in filter(_commutes, reversed(self.fusion.operations)):
            own = wanted[operation.outputs[0]]
            own |= {self.shape: None} if self._enters(operation) else {}
            for x in _whole_operands(operation):
                wanted[x] |= {shape: None for shape in own if shape != x.extents}
        return wanted

    def _repeated(self, operation: Operation, shape: Shape) -> Tensor:
        """The twin of an operation's output, from those of its operands."""
        [y] = operation.outputs
        if isinstance(operation, Elementwise):
            twins = {x: self._twin(x, y.extents, shape) for x in operation.producers}
            return self._made(substitute(operation, {**twins, y: self._new(y, shape)}))
        [x] = operation.producers
        key = x, x.extents, shape
        if y.extents == shape and key not in self.twins:
            self.twins[key] = self._made(operation)
        elif y.name:  # A copy keeps its name, and is what later operations read.
            self.twins[key] = self._made(copy_into(self._new(y, shape), self._twin(*key)))
        return self._twin(*key)

    def _twin(self, x: Tensor, whole: Shape, shape: Shape) -> Tensor:
        """The tensor, broadcast to ``whole`` and then reshaped."""
        if (key := (x, whole, shape)) not in self.twins:
            if x.extents == whole == shape or (whole and not x.ndim):
                return x
            x = x if x.extents == whole else self._made(_expand(x, whole))
            self.twins[key] = self._made(reshape(x, shape, self.context))
        return self.twins[key]

    def _output(self, y: Tensor, shape: Shape) -> Tensor:
        """Each output needs memory of its own."""
        twin = self._twin(y, y.extents, shape)
        if self.originals.get(twin) is y:
            return twin
        return self._made(copy_into(self._new(y, shape), twin))

    def _new(self, original: Tensor, shape: Shape) -> Tensor:
        new = Tensor(TensorDomain.of(map(IterDomain.of_size, shape)), original.dtype, original.name)
        self.originals[new] = original
        return new

    def _made(self, operation: Operation) -> Tensor:
        self.operations.append(operation)
        return operation.outputs[0]

    def _fusion(self, outputs: list[Tensor]) -> Fusion:
        """A twin takes the name of its original, unless that is still needed too."""
        old, made = self.fusion.names, (y for x in self.operations for y in x.outputs)
        everything = self.fusion._rewired(
            self.operations, outputs, {**dict.fromkeys(made, ""), **old}
        )
        needed = dict.fromkeys(
            (*outputs, *everything.upstream(*outputs), *everything.input_tensors)
        )
        operations = [x for x in self.operations if not needed.keys().isdisjoint(x.outputs)]
        needed |= dict.fromkeys(y for x in operations for y in x.outputs)
        free = {x: name for x, name in old.items() if x not in needed}
        fresh = unused_names("r", set(old.values()), bare=False)
        names = {
            x: old.get(x) or free.pop(self.originals.get(x, x), "") or next(fresh) for x in needed
        }
        return self.fusion._rewired(operations, outputs, names)


def reshape(x: Tensor, shape: Shape, context: Context) -> Operation:
    """A merge multiplies extents, but the product must go by the name that the shape has for it."""
    domain, places = reshaped(x.extents, shape, context)
    made = zip(domain.logical, shape, strict=True)
    named = {a: IterDomain(n) for a, n in made if a.extent != n and a not in domain.root}
    return Rearrange((Tensor(substitute(domain, named), x.dtype),), (x,), "reshape", places)


def periods(fusion: Fusion) -> Iterator[Expr]:
    """For each operand that is broadcast and reshaped, how long its index needs no division."""
    for operation in filter(is_reshape, fusion.operations):
        [x] = operation.producers
        if not fusion.is_input(x) and isinstance(fusion.definition(x), Expand):
            axes = [axis for axis in reversed(x.domain.root) if axis.size != 1]
            for _, run in islice(groupby(axes, key=lambda axis: axis.is_broadcast), 1):
                yield Mul(*(axis.size for axis in run))


def is_reshape(operation: Operation) -> bool:
    return isinstance(operation, Rearrange) and operation.function == "reshape"


def _commutes(operation: Operation) -> bool:
    """Whether it can be done under any shape, as it keeps the elements in their order."""
    if isinstance(operation, Rearrange):
        return operation.function != "transpose"
    return isinstance(operation, Elementwise | Broadcast) and len(operation.outputs) == 1


def _whole_operands(operation: Operation) -> list[Tensor]:
    """Those of such an operation that it does not stretch."""
    shape, stretches = operation.outputs[0].extents, isinstance(operation, Elementwise)
    return [x for x in operation.producers if x.extents == shape or not stretches]


def _expand(x: Tensor, shape: Shape) -> Operation:
    before = (S.One,) * (len(shape) - x.ndim) + x.extents
    axes = [
        IterDomain(S.One, IterType.Broadcast, size) if old == 1 != size else IterDomain.of_size(old)
        for old, size in zip(before, shape, strict=True)
    ]
    return Expand((Tensor(TensorDomain.of(axes), x.dtype),), (x,))


def _has_invalid_positions(fusion: Fusion) -> bool:
    return any(axis.start or axis.stop for x in fusion.tensors for axis in x.domain.root)
