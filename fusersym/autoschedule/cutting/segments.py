"""Cut a fusion into the fewest kernels that the schedulers can take.

Only what a reduction has for each row passes between kernels. That is small, and anything else is
cheaper to recompute from the inputs than to store and load again.
"""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property

from fusersym.autoschedule.cutting.reshapes import reshape, reshapes_last
from fusersym.autoschedule.cutting.rows import Rows
from fusersym.caches import cached_on_argument
from fusersym.ir import (
    Elementwise,
    Fusion,
    Operation,
    Reduction,
    Scalar,
    Tensor,
    Unpack,
    compute_type,
)
from fusersym.ir.fusion import like
from fusersym.symbolic import Context
from fusersym.symbolic.names import unused_names


class Segment(Fusion):
    """The part of a fusion that one kernel computes, and why it is a kernel of its own.

    ``fills`` has for an output that was rewritten, or whose reshapes were put off, the one whose
    memory it fills.
    """

    reason: str
    #: The inputs of the fusion that was first cut. What earlier kernels stored follows them.
    arguments: tuple[Tensor | Scalar, ...]
    fills: Mapping[Tensor, Tensor] = {}
    is_part = True

    def __init__(
        self,
        whole: Fusion,
        operations: Iterable[Operation],
        outputs: Sequence[Tensor],
        names: Mapping[Tensor, str],
        reason: str = "",
        fills: Mapping[Tensor, Tensor] | None = None,
    ) -> None:
        """It keeps the operations that the outputs need, and takes what they lack as inputs."""
        needed, kept = dict.fromkeys(outputs), []
        for operation in reversed(list(operations)):
            if any(y in needed for y in operation.outputs):
                kept.append(operation)
                needed |= dict.fromkeys(operation.producers)
        made = {y for operation in kept for y in operation.outputs}
        self.arguments = whole.arguments if isinstance(whole, Segment) else whole.inputs
        given = {x for x in self.arguments if isinstance(x, Tensor)}
        earlier = (x for x in needed if x not in made and x not in given)
        self.inputs, self.facts, self.reason = (*self.arguments, *earlier), whole.facts, reason
        self.operations, self.outputs = tuple(reversed(kept)), tuple(outputs)
        self.names = {tensor: names[tensor] for tensor in self.tensors}
        before = _fills(whole)
        known = {**before, **{new: before.get(y, y) for new, y in (fills or {}).items()}}
        self.fills = {y: known[y] for y in self.outputs if y in known}

    @cached_property
    def outline(self) -> str:
        return super().outline + ", less its last reshapes" * bool(_reshaped(self))


def _fills(fusion: Fusion) -> Mapping[Tensor, Tensor]:
    return fusion.fills if isinstance(fusion, Segment) else {}


def _reshaped(fusion: Fusion) -> Mapping[Tensor, Tensor]:
    return {y: own for y, own in _fills(fusion).items() if y.extents != own.extents}


def memories(fusion: Fusion) -> list[Tensor]:
    """The tensors of the whole whose memory a kernel's inputs and new outputs have."""
    return [*fusion.input_tensors, *(_fills(fusion).get(y, y) for y in fusion.new_outputs)]


def as_returned(fusion: Fusion) -> Fusion | None:
    """The fusion with each output back in its own shape, if its reshapes were put off."""
    if not (fills := _reshaped(fusion)):
        return None
    context, fresh = Context({}, fusion.facts), unused_names("result", set(fusion.names.values()))
    last = {y: reshape(y, own.extents, context) for y, own in fills.items()}
    outputs = [last[y].outputs[0] if y in last else y for y in fusion.outputs]
    names = {**fusion.names, **{x.outputs[0]: next(fresh) for x in last.values()}}
    return fusion._rewired([*fusion.operations, *last.values()], outputs, names)


def cut_reason(fusion: Fusion) -> str:
    """Why a fusion is a kernel of its own; nothing if it was never cut."""
    return fusion.reason if isinstance(fusion, Segment) else ""


def has_reductions(fusion: Fusion) -> bool:
    return any(isinstance(operation, Reduction) for operation in fusion.operations)


@cached_on_argument
def segments(fusion: Fusion, *, single_pass: bool = False) -> tuple[Fusion, ...]:
    """A kernel for each set of reduced axes, with all that can follow in it; then the rest."""
    parts, rest = list[Fusion](), fusion
    while has_reductions(rest):
        rest, rows = reshaping_last(rest, single_pass=single_pass)
        if not (later := [y for y in rest.outputs if not rows.takes(y)]):
            break
        y, first = rest.names[later[0]], rest.names[rows.first]
        why = rows.refused.get(later[0], f"{y} has other axes than {first}")
        part, rest = cut(rest, [*filter(rows.takes, rest.outputs)], rows.per_row, why)
        parts.append(part)
    return (*parts, rest)


def cut(
    fusion: Fusion,
    outputs: Sequence[Tensor],
    per_row: Iterable[Tensor],
    why: str,
    passed: Sequence[Tensor] = (),
) -> tuple[Fusion, Fusion]:
    """A kernel for some outputs, and the rest of the fusion.

    The rest reads the tensors that are ``passed`` to it, and copies of those ``per_row``.
    """
    now = set(outputs)
    later = [y for y in fusion.outputs if y not in now]
    taken = dict.fromkeys(map(fusion.definition, per_row))
    gone = {*taken, *map(fusion.definition, passed)}
    others = [op for op in fusion.operations if op not in gone]
    wanted = set(Segment(fusion, others, later, fusion.names).input_tensors)
    names, stores = dict(fusion.names), []
    for tensor in (y for operation in taken for y in operation.outputs if y in wanted):
        stores.append(store(fusion, tensor, names))
        others = reading(others, tensor, stores[-1].outputs[0])
    results = [*outputs, *(copy.outputs[0] for copy in stores), *passed]
    first = Segment(
        fusion, (*fusion.operations, *stores), results, names, cut_reason(fusion) or why
    )
    return first, Segment(fusion, others, later, names, why)


def reshaping_last(fusion: Fusion, *, single_pass: bool = False) -> tuple[Fusion, Rows]:
    """The fusion with its reshapes put off if its first kernel gains by that, and its rows."""
    rows = Rows(fusion, single_pass)
    if not (found := reshapes_last(rows)):
        return fusion, rows
    new, fills = found
    fusion = Segment(fusion, new.operations, new.outputs, new.names, cut_reason(fusion), fills)
    return fusion, Rows(fusion, single_pass)


def reading(operations: Iterable[Operation], old: Tensor, new: Tensor) -> list[Operation]:
    """The operations, with another tensor in the place of one of their operands."""
    return [op.reading(old, new) if id(old) in map(id, op.operands) else op for op in operations]


def store(fusion: Fusion, tensor: Tensor, names: dict[Tensor, str]) -> Operation:
    """A copy for later kernels to read. A 16-bit float is not rounded on the way."""
    copy = unrounded(tensor, names)
    if any(isinstance(fusion.definition(c), Unpack) for c in fusion.consumers(tensor)):
        copy.outputs[0].dtype = tensor.dtype
    return copy


def unrounded(tensor: Tensor, names: dict[Tensor, str]) -> Operation:
    """A copy in the type that a tensor is computed in."""
    stored = like(tensor)
    stored.dtype = compute_type(tensor.dtype)
    stored.name = names[stored] = next(unused_names(f"{names[tensor]}_stored", names.values()))
    return Elementwise((stored,), (tensor,), "astype", (tensor.dtype,))
