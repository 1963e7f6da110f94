"""Questions about several tensors of a fusion, or about its operations of one kind.

Each answer is in dependency order, without repeats. `Fusion` answers those about one tensor.
"""

from collections.abc import Iterable

import numpy as np

from fusersym.errors import DefinitionError
from fusersym.ir import Fusion, Operand, Rearrange, Reduction, Tensor, TensorRef

Tensors = tuple[Tensor, ...]


def producers_of(fusion: Fusion, *tensors: TensorRef) -> Tensors:
    return _ordered(fusion, (x for tensor in tensors for x in fusion.producers(tensor)))


def consumers_of(fusion: Fusion, *tensors: TensorRef) -> Tensors:
    return _ordered(fusion, (y for tensor in tensors for y in fusion.consumers(tensor)))


def siblings_of(fusion: Fusion, *tensors: TensorRef) -> Tensors:
    return _ordered(fusion, (y for tensor in tensors for y in fusion.siblings(tensor)))


def operands_read_by(fusion: Fusion, *tensors: TensorRef) -> tuple[Operand, ...]:
    """The producers, with the scalars and literals, in the order in which they are read."""
    computed = [t for t in _ordered(fusion, tensors) if not fusion.is_input(t)]
    operands = (x for tensor in computed for x in fusion.definition(tensor).operands)
    found = {repr(x) if issubclass(type(x), np.generic) else id(x): x for x in operands}
    return tuple(found.values())


def inputs_of(fusion: Fusion, *tensors: TensorRef) -> Tensors:
    """The input tensors that these are computed from."""
    return tuple(filter(fusion.is_input, fusion.upstream(*tensors)))


def outputs_of(fusion: Fusion, *tensors: TensorRef) -> Tensors:
    """The outputs that are computed from these."""
    return tuple(filter(fusion.is_output, fusion.downstream(*tensors)))


def tensors_except(fusion: Fusion, *excluded: TensorRef) -> Tensors:
    """All the other tensors, unused inputs and siblings included."""
    return _ordered(fusion, set(fusion.tensors).difference(fusion[t] for t in excluded))


def reductions(fusion: Fusion, *, trivial: bool = True) -> tuple[Reduction, ...]:
    """Without ``trivial``, those that fold only axes of extent 1 are left out."""
    return tuple(
        op
        for op in fusion.operations
        if isinstance(op, Reduction)
        and (trivial or any(x.is_reduction and x.extent != 1 for x in op.outputs[0].domain.root))
    )


def reshapes(fusion: Fusion) -> tuple[Rearrange, ...]:
    """The views that merge or split axes."""
    views = (op for op in fusion.operations if isinstance(op, Rearrange))
    return tuple(op for op in views if op.outputs[0].domain.frozen)


def initial_value(fusion: Fusion, tensor: TensorRef) -> np.generic:
    """What an output of a reduction holds before any element is folded in."""
    operation = fusion.definition(tensor).core
    if not isinstance(operation, Reduction):
        raise DefinitionError(f"{fusion.name(tensor)} is no reduction, so it has no initial value.")
    values = (value for fold in operation.folds for value in fold.initial)
    return dict(zip(operation.outputs, values, strict=True))[fusion[tensor]]


def _ordered(fusion: Fusion, tensors: Iterable[TensorRef]) -> Tensors:
    chosen = {fusion[tensor] for tensor in tensors}
    return tuple(tensor for tensor in fusion.tensors if tensor in chosen)
