"""What a kernel makes use of, to show that the draws reach it."""

from itertools import permutations

from fusersym.analysis import ComputeAtMap
from fusersym.ir import Reduction
from fusersym.ir.offsets import Halo, OffsetSplit, Trim
from fusersym.ir.swizzle import Permutation
from fusersym.kernel_ir import walk

WANTED = {
    *("reshape", "transpose", "squeeze", "slice", "flip", "pad", "concatenate", "roll"),
    *("shift", "gather", "eye", "Full", "ARange", "Composite"),
    *("add", "welford", "welford_merge", "grouped", "keepdims", "trivial reduction", "rfactor"),
    *("reduction on threads", "Exchange", "Ticket", "Barrier", "Group", "VectorLoad"),
    *("invalid positions", "partial split", "halo", "stretch", "double buffer"),
    *("data swizzle", "loop swizzle", "own swizzle", "padding", "halo of a subtile"),
    *("ClusterBarrier", "compact"),
}


def features(kernel):
    s, loops = kernel.schedule, ComputeAtMap(kernel.schedule)
    found = {type(statement).__name__ for statement in walk(kernel._program.body)}
    for operation in s.fusion.operations:
        core, t = operation.core, operation.outputs[0]
        promoted, domain = loops.promoted(t), s.domain(t)
        splits = [step for step in promoted.domain.transforms if isinstance(step, OffsetSplit)]
        pairs = permutations(splits, 2)
        leaves = list(zip(domain.leaves, loops.loops(t), strict=True))
        folds = core.folds if isinstance(core, Reduction) else ()
        flags = {
            "grouped": len(folds) > 1,
            "keepdims": domain.keepdims,
            "trivial reduction": any(a.is_reduction and a.is_trivial for a in domain.root),
            "rfactor": folds and domain.frozen,
            "reduction on threads": any(a.is_reduction and x.parallel.is_thread for a, x in leaves),
            "invalid positions": any(axis.start or axis.stop for axis in domain.root),
            "partial split": any(step.trim != Trim() for step in splits),
            "halo": any(step.halo != Halo() for step in splits),
            "halo of a subtile": any(x.halo != Halo() and x.source is y.inner for x, y in pairs),
            "own swizzle": any(isinstance(step.kind, Permutation) for step in domain.swizzles),
            "padding": s._padding.get(t),
            "compact": t in s._compact,
            "stretch": promoted.virtual,
            "double buffer": t in s._double_buffered
            and any(
                x.parallel.name == "Serial" and loops.extents[x] != 1
                for _, x in leaves[: domain.position]
            ),
        }
        found |= {name for name, holds in flags.items() if holds}
        found |= {fold.step.name for fold in folds} | {x.parallel.name for _, x in leaves}
        found |= {f"{swizzle.mode.value} swizzle" for swizzle in domain.swizzles}
        function = getattr(core, "function", None)
        found |= {type(operation).__name__, type(core).__name__} | ({function} - {"add"})
    return found & WANTED
