"""Which block has the result of a reduction across blocks.

The blocks that share such a reduction each take a ticket once their part is in a workspace. The
last one combines the parts, and goes on to compute all that depends on the result. In a
cluster they wait for each other instead, and all of them have it.
"""

from dataclasses import dataclass

from sympy import Mul, Symbol

from fusersym.analysis import ComputeAtMap
from fusersym.errors import ScheduleError
from fusersym.ir import Fusion, ParallelType, Tensor
from fusersym.symbolic import Condition, Expr, less_equal


@dataclass(frozen=True)
class LastBlock:
    """The last of the ``count`` blocks, along ``kinds``, that reduce ``tensor``."""

    tensor: Tensor
    kinds: tuple[ParallelType, ...]
    count: Expr
    ticket: Symbol

    @property
    def is_last(self) -> Condition:
        return less_equal(self.count - 1, self.ticket)


def across_blocks(
    loops: ComputeAtMap, dimensions: dict[ParallelType, Expr], tensor: Tensor
) -> tuple[ParallelType, ...]:
    """The types of the blocks that share a tensor's reduction."""
    leaves = zip(loops.promoted(tensor).domain.leaves, loops.loops(tensor), strict=True)
    folded = {loop.parallel for leaf, loop in leaves if leaf.is_reduction}
    return tuple(k for k, n in dimensions.items() if k.is_block and n != 1 and k in folded)


def in_cluster(
    loops: ComputeAtMap, dimensions: dict[ParallelType, Expr], cluster: ParallelType
) -> set[Tensor]:
    """The reductions that the blocks of a cluster share. No other blocks may share any."""
    fusion = loops.schedule.fusion
    found = {t: kinds for t in fusion.computed if (kinds := across_blocks(loops, dimensions, t))}
    for tensor, kind in ((t, k) for t, kinds in found.items() for k in kinds if k is not cluster):
        raise ScheduleError(
            f"{fusion.names[tensor]} is reduced across {kind}, but the cluster is along {cluster}, "
            f"and its blocks wait only for each other. Merge those axes, and put them on {cluster}."
        )
    return set(found)


def last_blocks(
    loops: ComputeAtMap, dimensions: dict[ParallelType, Expr]
) -> dict[Tensor, LastBlock]:
    """The block that computes each reduction across blocks, and each tensor that depends on one."""
    fusion, found = loops.schedule.fusion, dict[Tensor, LastBlock]()
    for operation in fusion.operations:
        tensor = operation.outputs[0]
        inherited = list(dict.fromkeys(found[p] for p in operation.producers if p in found))
        if kinds := across_blocks(loops, dimensions, tensor):
            count = Mul(*(dimensions[kind] for kind in kinds))
            ticket = loops.fresh_symbol("ticket", {f.ticket for f in found.values()})
            inherited.append(LastBlock(tensor, kinds, count, ticket))
        elif inherited:
            _check_can_follow(loops, inherited[0], tensor)
        if len(inherited) > 1:
            raise _two_reductions(fusion, tensor, inherited)
        found |= {y: last_block for y in operation.outputs for last_block in inherited}
    return found


def _check_can_follow(loops: ComputeAtMap, last_block: LastBlock, tensor: Tensor) -> None:
    names, source = loops.schedule.fusion.names, last_block.tensor
    name, reduction = names[tensor], names[source]
    own = dict(zip(loops.loops(tensor), loops.promoted(tensor).domain.leaves, strict=True))
    for loop, leaf in own.items():
        if loop.parallel in last_block.kinds and not leaf.is_broadcast:
            raise ScheduleError(
                f"Axis {loop.depth} of {name} cannot be {loop.parallel}: {reduction} is reduced "
                "across those blocks, and only the last of them has the result. Reduce within a "
                f"block, use cluster('{loop.parallel}'), or compute {name} in a second kernel."
            )
    for leaf, loop in zip(loops.promoted(source).domain.leaves, loops.loops(source), strict=True):
        if leaf.is_reduction:
            break
        if loop.parallel.is_hardware or loops.extents[loop] == 1:
            continue
        if loop not in own or own[loop].is_reduction:
            raise ScheduleError(
                f"{name} must be complete within one step of axis {loop.depth} of {reduction}, "
                "since another block may finish that reduction in each step. Inline everything "
                "from there on, or move that axis inside the reduction's."
            )


def _two_reductions(fusion: Fusion, tensor: Tensor, found: list[LastBlock]) -> ScheduleError:
    first, second = (fusion.names[x.tensor] for x in found[:2])
    return ScheduleError(
        f"{fusion.names[tensor]} needs two reductions across blocks, {first} and {second}, and no "
        "one block need finish both. Group them into one, or put one axis on threads instead."
    )
