"""Who does what in a kernel, in a few sentences, and a warning if all threads do the same."""

from collections.abc import Iterable, Iterator

import networkx as nx
from sympy import Mul

from fusersym.backends.printing.storage import shared_arena
from fusersym.explain.report import Line, joined
from fusersym.ir import IterDomain, MemoryType, ParallelType, Tensor
from fusersym.lowering import Lowered
from fusersym.schedule import Schedule


def roles(kernel: Lowered) -> Line:
    return joined([*_launch(kernel), *_division(kernel.schedule), *_memory(kernel)], " ")


def _launch(kernel: Lowered) -> Iterator[Line]:
    blocks, threads = Mul(*kernel.program.grid), Mul(*kernel.program.block)
    yield ("It runs as ", _count(blocks, "block"), " of ", _count(threads, "thread"), ".")


def _division(schedule: Schedule) -> Iterator[Line]:
    """For each parallel type, what it folds, or else the axes of a result that it divides."""
    fusion, name = schedule.fusion, schedule.fusion.name
    leaders = [operation.outputs[0] for operation in fusion.operations]
    for kind in (x for x in ParallelType if x.is_hardware):
        leaves = {
            tensor: leaf
            for tensor in leaders
            for leaf, own in schedule.domains[tensor].parallel.items()
            if own is kind and leaf in schedule.domains[tensor].leaves
        }
        who = f"{'Blocks' if kind.is_block else 'Threads'} along {kind.name[-1]}"
        if folding := [name(t) for t, leaf in leaves.items() if leaf.is_reduction]:
            yield f"{who} share the terms of {_listed(folding)}, and combine their results."
        elif leaves:
            tensor = max(leaves, key=lambda t: (fusion.is_output(t), t.ndim))
            axes = _axes(schedule, tensor, leaves[tensor])
            noun = "axes" if len(axes) > 1 else "axis"
            part = f"{noun} {_listed(map(str, axes))} of " if axes else ""
            yield f"{who} divide {part}{name(tensor)} among them."


def _axes(schedule: Schedule, tensor: Tensor, leaf: IterDomain) -> list[int]:
    domain = schedule.domains[tensor]
    sources = {leaf, *nx.ancestors(domain.graph, leaf)}
    return [k for k, axis in enumerate(domain.shown) if axis in sources and axis.size != 1]


def _memory(kernel: Lowered) -> Iterator[Line]:
    fusion = kernel.schedule.fusion
    widths = {fusion.names[x]: kernel.vector_width(x) for x in _accessed(kernel)}
    if (widest := max(widths.values(), default=1)) > 1:
        names = _listed(name for name, width in widths.items() if width == widest)
        yield f"A thread moves {widest} elements of {names} at a time."
    buffers = kernel.buffers.on_chip.values()
    if kept := [x for x in buffers if x.memory is MemoryType.Local and x.size != 1]:
        parts = joined((x.size, f" of {x.name}") for x in kept)
        yield ("Of the values between steps, each thread keeps ", parts, ".")
    uses = [x.name for x in buffers if x.memory is MemoryType.Shared] or ["partial results"]
    if (size := shared_arena(kernel.program).size) != 0:
        yield ("A block has ", _count(size, "byte"), f" of shared memory, for {_listed(uses)}.")
    else:
        yield "It uses no shared memory."


def _accessed(kernel: Lowered) -> list[Tensor]:
    fusion = kernel.schedule.fusion
    return [*filter(fusion.consumers, fusion.input_tensors), *fusion.outputs]


def _count(number: object, noun: str) -> Line:
    return f"one {noun}" if number == 1 else (number, f" {noun}s")


def _listed(words: Iterable[str]) -> str:
    *others, last = words
    return f"{', '.join(others)} and {last}" if others else last


def redundancy(kernel: Lowered) -> str:
    """Advice, if each thread computes all of a tensor although it needs only its own part."""
    schedule, fusion = kernel.schedule, kernel.schedule.fusion

    def divides(tensor: Tensor) -> bool:
        domain = schedule.domains[tensor]
        return any(domain.parallel.get(x, ParallelType.Serial).is_hardware for x in domain.leaves)

    idle = [
        tensor
        for tensor in fusion.computed
        if schedule.memory_type(tensor) is MemoryType.Local
        and not (divides(tensor) or schedule.position(tensor))
        and any(n != 1 for n in tensor.extents)
        and any(divides(y) and _is_as_large(tensor, y) for y in fusion.downstream(tensor))
    ]
    if not idle:
        return ""
    model = fusion.names[next(filter(divides, reversed(fusion.downstream(idle[0]))))]
    return (
        f"Every thread computes all of {_listed(fusion.names[x] for x in idle[:6])}, as only later "
        f"tensors have parallel loops. Share the work with propagate({model!r}).inline()."
    )


def _is_as_large(tensor: Tensor, other: Tensor) -> bool:
    """A small operand that each thread needs whole is rightly computed by each."""
    sizes = [axis.size for axis in other.domain.root if axis.size != 1]
    return [n for n in tensor.extents if n != 1] == sizes
