"""What to compute: a DAG of operations from inputs to outputs."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import count
from typing import Self

import networkx as nx
from sympy import Mul, S, Symbol

from fusersym.errors import DefinitionError
from fusersym.ir import limits
from fusersym.ir.axis import IterDomain
from fusersym.ir.domain import TensorDomain
from fusersym.ir.facts import strongest
from fusersym.ir.indexed import Put
from fusersym.ir.operations import UNNUMBERED, Random, copy_into, define
from fusersym.ir.scalar import Scalar
from fusersym.ir.tensor import Operation, Tensor
from fusersym.symbolic import Condition, Context, Expr, less, matched_by_name, symbol, to_condition
from fusersym.symbolic.names import unused_names

#: A tensor, or its name in the fusion.
TensorRef = Tensor | str


class Fusion:
    """The operations that lead from ``inputs`` to ``outputs``. Immutable.

    An output that is an input, or that is listed twice, is replaced by a copy, so that every
    output has memory of its own. ``facts`` are conditions on sizes that the definition relies on.
    """

    inputs: tuple[Tensor | Scalar, ...]
    outputs: tuple[Tensor, ...]
    operations: tuple[Operation, ...]
    names: Mapping[Tensor, str]
    facts: tuple[Condition, ...]
    #: Whether it was made for one kernel of a function, and is not as that was traced.
    is_part = False

    def __init__(
        self,
        inputs: Sequence[Tensor | Scalar],
        outputs: Sequence[Tensor],
        *,
        facts: Iterable[Condition] = (),
    ) -> None:
        _check_signature(inputs, outputs)
        taken, results = set(inputs), []
        for output in outputs:
            results.append(_copy(output) if output in taken else output)
            taken.add(output)
        self.inputs, self.outputs = tuple(inputs), tuple(results)
        self.operations = _numbered(_operations(self.inputs, self.outputs))
        limits.OPERATIONS.check(len(self.operations))
        self.facts = tuple(matched_by_name(to_condition(x), self.size_symbols) for x in facts)
        for fact in strongest(fact for op in self.operations for fact in op.facts):
            self.facts += () if Context({}, self.facts).proves(fact) else (fact,)
        self.names = _unique_names(self.tensors, self.inputs)
        _check_sizes(self.size_symbols)
        if swapped := [y for y in self.tensors if not y.dtype.isnative]:
            raise DefinitionError(
                f"{self.names[swapped[0]]} is {swapped[0].dtype}, but a hand-built fusion has no "
                "byte-swapped types. Use the native one, or trace the function with fs.fuse."
            )

    def _rewired(
        self,
        operations: Iterable[Operation],
        outputs: Iterable[Tensor],
        names: Mapping[Tensor, str],
    ) -> Self:
        """The same inputs under other operations, given in dependency order."""
        other = object.__new__(type(self))
        other.inputs, other.facts = self.inputs, self.facts
        other.operations, other.outputs, other.names = tuple(operations), tuple(outputs), names
        return other

    @cached_property
    def outline(self) -> str:
        """A line that tells the parts of a function from each other."""
        read = (x for x in self.input_tensors if self.consumers(x))
        inputs, outputs = (", ".join(map(self.names.__getitem__, x)) for x in (read, self.outputs))
        count = len(self.operations)
        return f"{inputs} -> {outputs}, by {count} operation{'s' * (count != 1)}"

    @cached_property
    def input_tensors(self) -> tuple[Tensor, ...]:
        return tuple(x for x in self.inputs if isinstance(x, Tensor))

    @cached_property
    def computed(self) -> tuple[Tensor, ...]:
        """Every tensor but the inputs, each after its producers."""
        return tuple(self._definitions)

    @cached_property
    def tensors(self) -> tuple[Tensor, ...]:
        """Every tensor, unused inputs included, each after its producers."""
        return self.input_tensors + self.computed

    @cached_property
    def graph(self) -> "nx.DiGraph[Tensor]":
        """An edge from each producer to each of its consumers."""
        graph: nx.DiGraph[Tensor] = nx.DiGraph()
        graph.add_nodes_from(self.tensors)
        for tensor, operation in self._definitions.items():
            graph.add_edges_from((producer, tensor) for producer in operation.producers)
        return nx.freeze(graph)

    def __getitem__(self, tensor: TensorRef) -> Tensor:
        """The tensor itself, given it or its name."""
        if type(tensor) is Tensor and tensor in self.names:
            return tensor
        found = self._by_name.get(tensor) if isinstance(tensor, str) else tensor
        if not isinstance(found, Tensor) or found not in self.names:
            known = ", ".join(list(self._by_name)[:20])
            raise DefinitionError(f"{tensor!r} is not a tensor of this fusion, which has {known}.")
        return found

    def name(self, tensor: TensorRef) -> str:
        return self.names[self[tensor]]

    def is_input(self, tensor: Tensor) -> bool:
        return tensor not in self._definitions

    def is_output(self, tensor: Tensor) -> bool:
        return tensor in self._outputs

    def memory_of(self, tensor: Tensor) -> Tensor:
        """The input that an output is written into, or else the tensor itself."""
        operation = self._definitions.get(tensor)
        return operation.core.target if operation and isinstance(operation.core, Put) else tensor

    @cached_property
    def new_outputs(self) -> tuple[Tensor, ...]:
        """The outputs that need memory of their own."""
        return tuple(y for y in self.outputs if self.memory_of(y) is y)

    def definition(self, tensor: TensorRef) -> Operation:
        """The operation that computes a tensor other than an input."""
        if (operation := self._definitions.get(self[tensor])) is None:
            raise DefinitionError(f"{self.name(tensor)} is an input, so nothing computes it.")
        return operation

    def producers(self, tensor: TensorRef) -> tuple[Tensor, ...]:
        return tuple(self.graph.predecessors(self[tensor]))

    def consumers(self, tensor: TensorRef) -> tuple[Tensor, ...]:
        return tuple(self.graph.successors(self[tensor]))

    def siblings(self, tensor: TensorRef) -> tuple[Tensor, ...]:
        """The other outputs of the operation that computes a tensor."""
        tensor = self[tensor]
        outputs = () if self.is_input(tensor) else self._definitions[tensor].outputs
        return tuple(other for other in outputs if other is not tensor)

    def upstream(self, *tensors: TensorRef) -> tuple[Tensor, ...]:
        """The given tensors and all that they are computed from, in dependency order."""
        return self._reached(self.graph.reverse(copy=False), tensors)

    def downstream(self, *tensors: TensorRef) -> tuple[Tensor, ...]:
        """The given tensors and all that is computed from them, in dependency order."""
        return self._reached(self.graph, tensors)

    def strides(self, tensor: TensorRef) -> tuple[Expr, ...]:
        """The strides of an input or output in elements: 0 where the axis is not stored.

        An axis that is not flagged contiguous has a stride symbol, which each call binds.
        """
        tensor = self[tensor]
        flags = tensor.domain.contiguity if self.is_input(tensor) else None
        strides, dense = [S.Zero] * tensor.ndim, S.One
        for position in reversed(tensor.domain.allocation or range(tensor.ndim)):
            if (size := tensor.extents[position]) != 1:
                free = flags is not None and not flags[position]
                strides[position] = self._stride_symbol(tensor, position) if free else dense
                dense = strides[position] * size
        return tuple(strides)

    @cached_property
    def size_symbols(self) -> frozenset[Symbol]:
        """The sizes in the tensors' shapes."""
        sizes = {axis.size for tensor in self.tensors for axis in tensor.domain.axes}
        return frozenset(s for size in sizes for s in size.free_symbols)

    @cached_property
    def stride_symbols(self) -> frozenset[Symbol]:
        strides = (stride for x in self.input_tensors for stride in self.strides(x))
        return frozenset(s for stride in strides for s in stride.free_symbols) - self.size_symbols

    @cached_property
    def _nonempty(self) -> tuple[Condition, ...]:
        """That no axis is empty, for the extents of which it is not obvious. Calls see to that."""
        extents = dict.fromkeys(axis.size for t in self.tensors for axis in t.domain.axes)
        return tuple(less(0, n) for n in extents if not all(f.is_Atom for f in Mul.make_args(n)))

    def _stride_symbol(self, tensor: Tensor, position: int) -> Symbol:
        name = f"{self.names[tensor]}_s{position}"
        while any(size.name == name for size in self.size_symbols):
            name += "_"
        return symbol(name)

    @cached_property
    def _definitions(self) -> dict[Tensor, Operation]:
        return {output: op for op in self.operations for output in op.outputs}

    @cached_property
    def _outputs(self) -> frozenset[Tensor]:
        return frozenset(self.outputs)

    @cached_property
    def _by_name(self) -> dict[str, Tensor]:
        return {name: tensor for tensor, name in self.names.items()}

    def _reached(
        self, graph: "nx.DiGraph[Tensor]", sources: Iterable[TensorRef]
    ) -> tuple[Tensor, ...]:
        found = {t for layer in nx.bfs_layers(graph, [self[t] for t in sources]) for t in layer}
        return tuple(tensor for tensor in self.tensors if tensor in found)


def _check_signature(inputs: Sequence[Tensor | Scalar], outputs: Sequence[Tensor]) -> None:
    if not isinstance(inputs, list | tuple) or not isinstance(outputs, list | tuple):
        raise DefinitionError("A fusion takes two lists, as in Fusion([x, b], [y]).")
    limits.INPUTS.check(len(inputs))
    limits.OUTPUTS.check(len(outputs))
    if not outputs or not all(isinstance(y, Tensor) for y in outputs):
        raise DefinitionError("A fusion's outputs must be one or more symbolic tensors.")
    if not all(isinstance(x, Tensor | Scalar) for x in inputs):
        raise DefinitionError("A fusion's inputs must come from fs.tensor or fs.scalar.")
    if len(set(inputs)) < len(inputs):
        raise DefinitionError("An input is listed twice. List each input once.")


def _check_sizes(sizes: Iterable[Symbol]) -> None:
    """SymPy tells apart symbols of one name, but formulas and keywords could not."""
    if repeated := [name for name, uses in Counter(s.name for s in sizes).items() if uses > 1]:
        raise DefinitionError(
            f"Two different symbols are both called {repeated[0]!r}. Make all sizes with fs.sizes."
        )


def like(tensor: Tensor, name: str | None = None) -> Tensor:
    """A fresh, contiguous tensor of the same shape and dtype."""
    axes = zip(tensor.extents, tensor.domain.shown, strict=True)
    domain = TensorDomain.of(
        IterDomain.of_size(size) if size == 1 else IterDomain(size, start=old.start, stop=old.stop)
        for size, old in axes
    )
    return Tensor(domain, tensor.dtype, name, tensor._witness)


def in_place_of(output: Tensor, name: str | None = None) -> Tensor:
    """A fresh tensor like an output, whose axes lie in memory in the same order."""
    other = like(output, name)
    other.domain = replace(other.domain, allocation=output.domain.allocation)
    return other


def _copy(tensor: Tensor) -> Tensor:
    return define(copy_into(in_place_of(tensor), tensor)).outputs[0]


def _operations(
    inputs: Sequence[Tensor | Scalar], outputs: Sequence[Tensor]
) -> tuple[Operation, ...]:
    """The origins of ``outputs`` in dependency order, found without recursion."""
    known: set[Tensor | Scalar] = set(inputs)
    ordered: list[Operation] = []
    pending = list(reversed(outputs))
    while pending:
        tensor = pending[-1]
        if tensor in known:
            pending.pop()
        elif tensor._origin is None:
            raise DefinitionError(
                f"The outputs depend on {tensor.name}, which is not an input. "
                "Add it to the fusion's inputs."
            )
        elif missing := [p for p in tensor._origin.producers if p not in known]:
            pending += reversed(missing)
        else:
            ordered.append(tensor._origin)
            known.update(tensor._origin.outputs)
    return tuple(ordered)


def _numbered(operations: Sequence[Operation]) -> tuple[Operation, ...]:
    """Each random draw that names no stream takes the lowest one that is free."""
    taken = {op.stream for op in operations if isinstance(op, Random)}
    free = (n for n in count() if n not in taken)
    return tuple(
        replace(op, stream=next(free)) if isinstance(op, Random) and op.stream == UNNUMBERED else op
        for op in operations
    )


def _unique_names(
    tensors: Sequence[Tensor], inputs: Sequence[Tensor | Scalar]
) -> dict[Tensor, str]:
    given = Counter(tensor.name for tensor in tensors if tensor.name is not None)
    if repeated := [name for name, uses in given.items() if uses > 1]:
        raise DefinitionError(f"Two tensors are named {repeated[0]!r}. Rename one of them.")
    fresh = unused_names("t", {*given, *(x.name for x in inputs if x.name)}, bare=False)
    return {tensor: next(fresh) if tensor.name is None else tensor.name for tensor in tensors}
