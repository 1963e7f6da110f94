"""Cut a fusion into the fewest kernels that the schedulers can take.

Only what a reduction has for each row passes between kernels. That is small, and anything else is
cheaper to recompute from the inputs than to store and load again.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property

from fusersym.autoschedule.cutting.reshapes import reshape, reshapes_last
from fusersym.autoschedule.cutting.rows import Rows
from fusersym.caches import cached_on_argument
from fusersym.ir import (
    Elementwise,
    Fusion,
    Operation,
    Rearrange,
    Reduction,
    Scalar,
    Tensor,
    TensorDomain,
    Unpack,
    compute_type,
)
from fusersym.ir.fusion import like
from fusersym.ir.orders import Order, c_order, inverse, of_real_axes, permuted, permutes
from fusersym.symbolic import Context, Expr
from fusersym.symbolic.names import unused_names


class Segment(Fusion):
    """The part of a fusion that one kernel computes, and why it is a kernel of its own.

    ``fills`` has for an output that was rewritten, or whose reshapes were put off, the one whose
    memory it fills. For an argument that was transposed, it has the array that is passed.
    """

    reason: str
    #: The inputs of the fusion that was first cut. What earlier kernels stored follows them.
    arguments: tuple[Tensor | Scalar, ...]
    fills: Mapping[Tensor, Tensor] = {}
    #: Whether the axes of the whole were put in the order of memory.
    follows_memory = False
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
        self.fills = {y: known[y] for y in (*given, *self.outputs) if y in known}
        self.follows_memory = isinstance(whole, Segment) and whole.follows_memory

    @cached_property
    def outline(self) -> str:
        outline = super().outline + ", in the order of memory" * self.follows_memory
        reshaped = (y for y, own in self.fills.items() if y.extents != _in_memory(own))
        return outline + ", less its last reshapes" * any(map(self.is_output, reshaped))


def _fills(fusion: Fusion) -> Mapping[Tensor, Tensor]:
    return fusion.fills if isinstance(fusion, Segment) else {}


def order_of(tensor: Tensor) -> Order:
    """That of its memory, with each axis of size 1 left where it is."""
    return of_real_axes(tensor.domain.allocation or c_order(tensor.ndim), tensor.extents)


def _in_memory(tensor: Tensor) -> tuple[Expr, ...]:
    """The shape of the array in C's order that has the same bytes."""
    return permuted(tensor.extents, order_of(tensor))


def memories(fusion: Fusion) -> list[Tensor]:
    """The tensors of the whole whose memory a kernel's inputs and new outputs have."""
    return [_fills(fusion).get(x, x) for x in (*fusion.input_tensors, *fusion.new_outputs)]


def as_called(fusion: Fusion) -> Fusion | None:
    """The fusion with its arguments and outputs back in their own shapes and orders, if need be."""
    fills = {
        x: own
        for x, own in _fills(fusion).items()
        if x.extents != own.extents or permutes(own.domain.allocation)
    }
    if not fills:
        return None
    context, names = Context({}, fusion.facts), dict(fusion.names)
    first, last, results = list[Operation](), list[Operation](), dict[Tensor, Tensor]()
    for x, own in fills.items():
        if fusion.is_input(x):
            first.append(replace(transpose(own, order_of(own)), outputs=(x,)))
            names[own] = names.pop(x)
            continue
        if x.extents != _in_memory(own):
            last.append(reshape(x, _in_memory(own), context))
        if permutes(order := own.domain.allocation):
            source = x if x.extents == _in_memory(own) else last[-1].outputs[0]
            last.append(transpose(source, inverse(order_of(own)), order))
        [results[x]] = last[-1].outputs
    fresh = unused_names("result", set(fusion.names.values()))
    names |= {x.outputs[0]: next(fresh) for x in (*first, *last)}
    outputs = [results.get(y, y) for y in fusion.outputs]
    called = fusion._rewired([*first, *fusion.operations, *last], outputs, names)
    called.inputs = tuple(fills.get(x, x) if isinstance(x, Tensor) else x for x in fusion.inputs)
    return called


def transpose(x: Tensor, order: Order, allocation: Order | None = None) -> Rearrange:
    """Axis ``k`` of the result is axis ``order[k]`` of the operand, with its invalid positions."""
    domain = replace(TensorDomain.of(permuted(like(x).domain.root, order)), allocation=allocation)
    return Rearrange((Tensor(domain, x.dtype),), (x,), "transpose", inverse(order))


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
