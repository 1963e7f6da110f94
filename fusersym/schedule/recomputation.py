"""Fold tensors into the operations that read them."""

from collections.abc import Collection
from dataclasses import replace

from fusersym.errors import ScheduleError
from fusersym.ir import Composite, Operation, Reduction, Scan, Tensor
from fusersym.schedule.state import AnyState, State, locked


def recompute(state: AnyState, tensors: Collection[Tensor]) -> AnyState:
    fusion = state.fusion
    for tensor in tensors:
        _check(state, tensor)
    order = {operation: number for number, operation in enumerate(fusion.operations)}
    operations = []
    for operation in fusion.operations:
        if operation.outputs[0] in tensors:
            continue
        parts, pending = {operation}, [operation]
        while pending:
            found = {fusion.definition(p) for p in pending.pop().producers if p in tensors} - parts
            parts |= found
            pending += found
        folded = len(parts) > 1
        operations.append(
            _composite(state, sorted(parts, key=order.__getitem__)) if folded else operation
        )
    names = {tensor: name for tensor, name in fusion.names.items() if tensor not in tensors}
    domains = {tensor: state.domains[tensor] for tensor in names}
    return state._with(fusion=fusion._rewired(operations, fusion.outputs, names), domains=domains)


def _composite(state: State, parts: list[Operation]) -> Composite:
    """One operation for several, which may be composites that share some of their bodies."""
    body: dict[Tensor, Operation] = {}
    names: dict[Tensor, str] = {}
    for part in parts:
        *inner, last = part.body if isinstance(part, Composite) else (part,)
        names |= part.names if isinstance(part, Composite) else {}
        names[part.outputs[0]] = state.fusion.names[part.outputs[0]]
        for operation in (*inner, replace(last, outputs=part.outputs)):
            body.setdefault(operation.outputs[0], operation)
    read = dict.fromkeys(p for op in body.values() for p in op.producers if p not in body)
    return Composite(parts[-1].outputs, tuple(read), tuple(body.values()), names)


def _check(state: State, tensor: Tensor) -> None:
    fusion, name = state.fusion, state.fusion.names[tensor]
    if fusion.is_input(tensor) or fusion.is_output(tensor):
        raise ScheduleError(
            f"Cannot recompute {name}: it is an input or output, so it has storage. "
            f"Recompute a copy of it, made with cache_after() or cache_fork()."
        )
    if isinstance(fusion.definition(tensor).core, Reduction | Scan):
        kind = type(fusion.definition(tensor).core).__name__.lower()
        raise ScheduleError(
            f"Cannot recompute {name}: a {kind} needs loops of its own. Inline it instead."
        )
    if shared := max(locked(state, t) for t in (tensor, *fusion.consumers(tensor))):
        raise ScheduleError(
            f"Cannot recompute {name}: inlining shares its or its consumers' axes before "
            f"{shared} with another tensor. Recompute first, then inline."
        )
