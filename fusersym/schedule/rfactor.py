"""A reduction in two stages."""

from collections.abc import Iterable
from dataclasses import replace

from fusersym.analysis.roots import AxisMap
from fusersym.errors import ScheduleError
from fusersym.ir import (
    IterDomain,
    IterType,
    Reduction,
    Tensor,
    TensorDomain,
    Transform,
)
from fusersym.ir.substitution import substitute
from fusersym.schedule.state import AnyState, State, check_new_names, locked, wrap


def rfactor(state: AnyState, tensor: Tensor, axes: Iterable[int], name: str) -> AnyState:
    fusion, domain = state.fusion, state.domains[tensor]
    chosen = {domain.leaves[wrap(state, tensor, axis)] for axis in axes}
    reduction = _check(state, tensor, chosen)
    operation = fusion.definition(tensor)
    models = [(operation.outputs[k], suffix) for k, suffix in reduction.partials()]
    names = [(name if y is tensor else f"{name}_{fusion.names[y]}") + end for y, end in models]
    check_new_names(state, tensor, names)

    first, second = _stages(domain, chosen)
    partials = tuple(Tensor(first, y.dtype, n) for (y, _), n in zip(models, names, strict=True))
    stages = reduction.stages(operation, partials)
    operations = [new for op in fusion.operations for new in (stages if op is operation else [op])]
    return state._with(
        fusion=fusion._rewired(
            operations, fusion.outputs, {**fusion.names, **dict(zip(partials, names, strict=True))}
        ),
        domains={
            **state.domains,
            **dict.fromkeys(partials, first),
            **dict.fromkeys(operation.outputs, second),
        },
    )


def _stages(domain: TensorDomain, chosen: set[IterDomain]) -> tuple[TensorDomain, TensorDomain]:
    """The first stage reduces what leads to the chosen leaves. The second reduces the rest."""
    reduced, frozen = domain.upstream(chosen), domain.history(chosen)
    logical = TensorDomain.of(domain.root)
    for step in frozen:
        logical = logical.transformed(step)

    ours = {
        axis: replace(axis, type=IterType.Iteration)
        if axis.is_reduction and axis not in reduced
        else replace(axis)
        for axis in domain.axes
    }
    first = _copied(domain, ours, domain.root, logical.leaves, domain.transforms)
    left = tuple(axis for axis in logical.leaves if axis not in reduced)
    rest = tuple(step for step in domain.transforms if step not in frozen)
    theirs = {axis: replace(axis) for axis in domain.axes if axis not in reduced}
    if reduced.isdisjoint(domain.shown) and not domain.keepdims:
        return first, _copied(domain, theirs, left, left, rest)
    # With keepdims, an axis that the first stage reduced must still show as size 1. A reduction
    # that remains stands in for it.
    stand_in = next(axis for axis in left if axis.is_reduction)
    shown = tuple(axis if axis in left else stand_in for axis in domain.shown)
    return first, replace(_copied(domain, theirs, left, shown, rest), keepdims=True)


def _copied(
    domain: TensorDomain,
    image: AxisMap,
    root: tuple[IterDomain, ...],
    logical: tuple[IterDomain, ...],
    steps: tuple[Transform, ...],
) -> TensorDomain:
    leaves = tuple(leaf for leaf in domain.leaves if leaf in image)
    parallel = {leaf: kind for leaf, kind in domain.parallel.items() if leaf in image}
    return substitute(
        TensorDomain(root, logical, leaves, (True,) * len(logical), steps, parallel), image
    )


def _check(state: State, tensor: Tensor, chosen: set[IterDomain]) -> Reduction:
    fusion, domain = state.fusion, state.domains[tensor]
    reductions = {leaf for leaf in domain.leaves if leaf.is_reduction}
    operation = None if fusion.is_input(tensor) else fusion.definition(tensor).core
    if not isinstance(operation, Reduction) or not chosen or not chosen < reductions:
        cause = "name some, but not all, of its reduction axes; split one first if need be"
    elif domain.frozen:
        cause = "it is a first stage already, so factor the second stage again instead"
    elif locked(state, tensor):
        cause = "inlining shares its loops, so factor first and then inline"
    else:
        return operation
    axes = [k for k, leaf in enumerate(domain.leaves) if leaf in chosen]
    raise ScheduleError(f"Cannot rfactor axes {axes} of {fusion.names[tensor]} {domain}: {cause}.")
