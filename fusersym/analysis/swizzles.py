"""Whether swizzles survive inlining, and which loops they permute."""

from collections.abc import Mapping

from fusersym.analysis.loops import Loop, LoopNest
from fusersym.analysis.promoted import Promoted
from fusersym.errors import ScheduleError
from fusersym.ir import SwizzleKind, SwizzleMode, Tensor
from fusersym.symbolic import Expr


def checked_swizzles(
    nest: LoopNest, promoted: Mapping[Tensor, Promoted], extents: Mapping[Loop, Expr]
) -> dict[tuple[Loop, Loop], SwizzleKind]:
    """The loop swizzles. Each belongs to its two loops, so it holds for all their members."""
    found: dict[tuple[Loop, Loop], SwizzleKind] = {}
    schedule = nest.schedule
    for tensor in schedule.fusion.computed:
        domain, name = schedule.domains[tensor], schedule.fusion.names[tensor]
        _check_tiles(promoted[tensor], name)
        for swizzle in (s for s in domain.swizzles if s.mode is SwizzleMode.Loop):
            if not set(swizzle.outputs) <= set(domain.leaves):
                continue  # Propagation has since replaced those loops.
            x, y = (nest.loops[tensor][domain.leaves.index(axis)] for axis in swizzle.outputs)
            others = (item for item in found.items() if {x, y} & {*item[0]})
            clash = any(item != ((x, y), swizzle.kind) for item in others)
            needs = swizzle.kind.requirement(extents[x], extents[y])
            if clash or needs or set(x.members) != set(y.members):
                raise ScheduleError(
                    f"Cannot swizzle the loops of axes {x.depth} and {y.depth} of {name}: inlining "
                    "must share both or neither, keep their extents, and bring no other swizzle. "
                    f"Inline to {min(x.depth, y.depth)} or to {max(x.depth, y.depth) + 1}."
                )
            for member in x.members:
                _check_alike(promoted[member], x, y, name, schedule.fusion.names[member])
            found[x, y] = swizzle.kind
    return found


def _check_alike(promoted: Promoted, x: Loop, y: Loop, owner: str, member: str) -> None:
    """A permutation mixes two loops, so a member must fold both or iterate over both."""
    first, second = (promoted.domain.leaves[loop.depth] for loop in (x, y))
    if first.is_broadcast or first.type is not second.type:
        raise ScheduleError(
            f"Cannot swizzle the loops of axes {x.depth} and {y.depth} of {owner}: {member} shares "
            f"them as {first} and {second}, which cannot be mixed. Inline to "
            f"{min(x.depth, y.depth)}."
        )


def _check_tiles(promoted: Promoted, name: str) -> None:
    """A halo or a stretch can give a tile a shape that its swizzle does not permute."""
    for swizzle, x, y in promoted.swizzles:
        needs = swizzle.kind.requirement(x.extent, y.extent)
        if needs and swizzle.mode is SwizzleMode.Data:
            raise ScheduleError(
                f"Cannot keep the {swizzle} in {name}: its consumers widen those axes to {x} and "
                f"{y}, but it needs {needs}. Use ZShape, which permutes any tile."
            )
