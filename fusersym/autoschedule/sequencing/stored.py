"""Which operations are steps of their own, whose results later steps read from memory."""

from collections import defaultdict
from collections.abc import Iterator

from fusersym.autoschedule.cutting.fan_out import too_costly
from fusersym.caches import cached_on_argument
from fusersym.ir import (
    Assign,
    Elementwise,
    Fusion,
    Operation,
    Product,
    Put,
    Reduction,
    Scan,
    Scatter,
    Tensor,
)
from fusersym.ir.views import is_view

#: A fusion is taken for an unrolled loop if it must be cut so often, or has so many assignments,
#: or so many reductions in a row.
CUTS, ASSIGNMENTS, DEPTH = 3, 17, 17
#: In a loop, a sum over its steps is stored once it draws on more buffers than this.
MAX_SOURCES = 12

_OWN_STEPS = {
    Scan: "is a scan",
    Scatter: "is written at loaded indices",
    Product: "is left to BLAS",
}


@cached_on_argument
def needs_steps(fusion: Fusion) -> bool:
    """Whether there is more to do than to cut it at its reductions and stencils."""
    return any(type(x) in (Put, *_OWN_STEPS) for x in fusion.operations) or is_a_loop(fusion)


@cached_on_argument
def is_a_loop(fusion: Fusion) -> bool:
    """A loop is cut at each statement, so that its steps are small and repeat."""
    assignments = sum(isinstance(x, Assign) for x in fusion.operations)
    return assignments >= ASSIGNMENTS or _depth(fusion) >= DEPTH or len(too_costly(fusion)) >= CUTS


def _depth(fusion: Fusion) -> int:
    """The most reductions that each wait for the last."""
    depths = dict.fromkeys(fusion.input_tensors, 0)
    for operation in fusion.operations:
        before = max((depths[x] for x in operation.producers), default=0)
        depths |= dict.fromkeys(operation.outputs, before + isinstance(operation, Reduction))
    return max(depths.values())


def last_values(fusion: Fusion) -> dict[Tensor, Tensor]:
    """What each argument that is written must hold in the end."""
    return {x.target: x.producers[0] for x in fusion.operations if isinstance(x, Put)}


@cached_on_argument
def stored(fusion: Fusion, first: tuple[Tensor, ...]) -> dict[Operation, str]:
    """The operations, in order, and why. Those of the outputs that must come `first` are too."""
    found = dict(_required(fusion)) | {fusion.definition(y): "tests indices" for y in first}
    is_loop = is_a_loop(fusion)
    # Each tensor is read by some steps, and in each of those through some chains of views.
    reads: dict[Tensor, set[tuple[Operation | None, int]]] = defaultdict(set)
    chains: dict[tuple[int, Operation, int], int] = {}
    for output in fusion.new_outputs:
        reads[output].add((None, 0))
    for operation in (x for x in reversed(fusion.operations) if not isinstance(x, Put)):
        own = set().union(*(reads[y] for y in operation.outputs))
        is_free = is_view(operation) or not operation.producers
        if not is_free and (len({step for step, _ in own}) > 1 or (is_loop and len(own) > 1)):
            found.setdefault(operation, "is read more than once")
        own = {(operation, 0)} if operation in found else own
        for k, operand in enumerate(operation.operands):
            if isinstance(operand, Tensor) and isinstance(operation, Elementwise | Reduction):
                reads[operand] |= own
            elif isinstance(operand, Tensor):
                reads[operand] |= {
                    (x, chains.setdefault((n, operation, k), len(chains) + 1)) for x, n in own
                }

    sources = {x: {x} for x in fusion.input_tensors}
    for operation in (x for x in fusion.operations if is_loop and not isinstance(x, Put)):
        drawn = set().union(*(sources[x] for x in operation.producers))
        if len(drawn) > MAX_SOURCES and not is_view(operation):
            found.setdefault(operation, f"draws on more than {MAX_SOURCES} buffers")
        sources |= {y: {y} if operation in found else drawn for y in operation.outputs}
    return {operation: found[operation] for operation in fusion.operations if operation in found}


def _required(fusion: Fusion) -> Iterator[tuple[Operation, str]]:
    for operation in fusion.operations:
        is_result = any(map(fusion.is_output, operation.outputs)) and not isinstance(operation, Put)
        if type(operation) in _OWN_STEPS:
            yield operation, _OWN_STEPS[type(operation)]
        elif is_a_loop(fusion) and (is_result or isinstance(operation, Assign | Reduction)):
            yield operation, "is a statement of a loop"
        for operand in operation.producers if isinstance(operation, Product) else ():
            while not fusion.is_input(operand) and is_view(fusion.definition(operand)):
                [operand] = fusion.producers(operand)
            if not fusion.is_input(operand):
                yield fusion.definition(operand), "is read by BLAS"
    for argument, value in last_values(fusion).items():
        patches = [fusion.definition(value)]
        while isinstance(patches[-1], Assign | Scatter):
            base = patches[-1].producers[-1]
            if base is argument or fusion.is_input(base):
                break
            patches.append(fusion.definition(base))
        else:  # All of it is computed anew.
            del patches[1:]
        yield from ((x, f"is written to {fusion.names[argument]}") for x in patches)
