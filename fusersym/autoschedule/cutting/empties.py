"""A fusion for a call in which some axes are empty.

Formulas take every extent to be at least 1, so no kernel may see an empty tensor. An empty output
needs no kernel, and only two kinds of operation make something out of nothing: a reduction gives
its initial value, and a remap takes all of its elements from its other sources.
"""

from dataclasses import replace

from sympy import Symbol, true

from fusersym.caches import cached_on_argument
from fusersym.errors import LaunchError
from fusersym.ir import Full, Fusion, Operation, Reduction, Remap, Take, Tensor
from fusersym.ir.fusion import like
from fusersym.ir.operations import define
from fusersym.ir.printing import statement
from fusersym.ir.sizes import Sizes, extents_of, require, size_value, where
from fusersym.ir.substitution import substitute_in_fusion, substitute_in_operation
from fusersym.symbolic import Expr, formula


def empty_extents(fusion: Fusion, sizes: Sizes) -> frozenset[Expr]:
    """The extents in a fusion, and the sizes that they are made of, that are 0 in this call."""
    formulas = (*extents_of(fusion), *fusion.size_symbols)
    return frozenset(size for size in formulas if size_value(size, sizes) == 0)


def check_operations(fusion: Fusion, sizes: Sizes) -> None:
    """Check what the operations need, for a call that has no kernel to check it."""
    for operation in fusion.operations:
        for fact in operation.facts:
            require(fact.free_symbols, sizes)
            if not size_value(fact, sizes):
                fix = " Give initial= to reduce no elements." * isinstance(operation, Reduction)
                raise LaunchError(
                    f"{statement(fusion, operation)} needs {formula(fact)}, which does not hold"
                    f"{where(fact, sizes)}.{fix}"
                )


@cached_on_argument
def without_empties(
    fusion: Fusion, empty: frozenset[Expr]
) -> tuple[Fusion | None, dict[Tensor, Tensor]]:
    """What is left when these extents are 0, and which inputs and outputs its own stand for."""

    def is_empty(value: object) -> bool:
        return isinstance(value, Tensor) and any(size in empty for size in value.extents)

    outputs = [y for y in fusion.outputs if not is_empty(y)]
    if not outputs:
        return None, {}
    inputs = [x for x in fusion.inputs if not is_empty(x)]
    renewed = {x: x for x in inputs if isinstance(x, Tensor)}
    for operation in fusion.operations:
        if not is_empty(operation.outputs[0]):
            gone = [is_empty(x) for x in operation.operands]
            for new in _rewritten(operation, gone, renewed, fusion):
                define(new)

    # The simplifier takes every size to be at least 1, so with N = 0, N + 2 must become 2.
    zeros = {size: 0 for size in empty if isinstance(size, Symbol)}
    facts = [fact for fact in fusion.facts if fact.free_symbols.isdisjoint(zeros)]
    rest = Fusion(inputs, [renewed[y] for y in outputs], facts=facts)
    rest = substitute_in_fusion(rest, zeros)
    old = (*(x for x in inputs if isinstance(x, Tensor)), *outputs)
    return rest, dict(zip((*rest.input_tensors, *rest.outputs), old, strict=True))


def _rewritten(
    operation: Operation, gone: list[bool], renewed: dict[Tensor, Tensor], fusion: Fusion
) -> list[Operation]:
    """Operations for fresh versions of the outputs, which read none of the operands ``gone``."""
    if isinstance(operation, Reduction) and any(gone):
        renewed.update((y, like(y, fusion.names[y])) for y in operation.outputs)
        values = (value for fold in operation.folds for value in fold.initial)
        return [Full((renewed[y],), (v,)) for y, v in zip(operation.outputs, values, strict=True)]
    if isinstance(operation, Remap) and any(gone):
        kept = [k for k, is_gone in enumerate(gone) if not is_gone]
        if not kept or isinstance(operation, Take):
            raise LaunchError(
                f"The {operation.function} that makes {fusion.names[operation.outputs[0]]} needs "
                "an element of an empty tensor. Pass an array that has one."
            )
        *sources, last = (operation.sources[k] for k in kept)
        operation = replace(
            operation,
            operands=tuple(operation.operands[k] for k in kept),
            sources=(*sources, replace(last, condition=true)),
        )
    renewed.update((y, Tensor(y.domain, y.dtype, fusion.names[y])) for y in operation.outputs)
    own = {x: renewed[x] for x in (*operation.producers, *operation.outputs)}
    return [replace(substitute_in_operation(operation, own), facts=())]
