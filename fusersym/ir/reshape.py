"""A reshape as frozen merges and exact splits."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from sympy import Mul

from fusersym.ir.axis import IterDomain
from fusersym.ir.domain import TensorDomain
from fusersym.ir.tensor import Placement
from fusersym.ir.transforms import Merge, Split, Transform
from fusersym.symbolic import Context, Div, Expr, equal


def reshaped(
    old: Sequence[Expr], new: Sequence[Expr], context: Context
) -> tuple[TensorDomain, Placement]:
    """The domain of a reshape's output, and the placement of its operand.

    Walk both shapes from the left. A wanted size that equals the current one takes it, one that
    divides it is split off, and otherwise the next axis is merged in. The shapes must have the
    same number of elements; ``context`` knows why.
    """
    roots = {k: IterDomain(size) for k, size in enumerate(old) if size != 1}
    remaining = list(roots.values())
    steps: list[Transform] = []
    logical = [IterDomain.of_size(size) for size in new]
    wanted = [k for k, size in enumerate(new) if size != 1]
    if not (roots and wanted):  # one element, under sizes that may be 1 only at run time
        return TensorDomain.of(logical), (None,) * len(old)

    def merge_until(done: Callable[[Expr], bool]) -> None:
        while len(remaining) > 1 and not done(remaining[0].extent):
            steps.append(Merge.of(*remaining[:2]))
            remaining[:2] = steps[-1].outputs

    for position, k in enumerate(wanted[:-1]):
        size, later = new[k], [new[j] for j in wanted[position + 1 :]]
        merge_until(partial(context.divides, size))
        current = remaining[0]
        if len(remaining) > 1 and context.proves(equal(current.extent, size)):
            logical[k] = remaining.pop(0)
            continue
        rest = Mul(*later) if len(remaining) == 1 else context.simplify(Div(current.extent, size))
        steps.append(Split(current, logical[k], IterDomain(rest), factor_is_inner=False))
        remaining[0] = steps[-1].outputs[1]
    merge_until(lambda _: False)
    logical[wanted[-1]] = remaining[0]

    root = (*roots.values(), *(axis for axis in logical if axis.is_broadcast))
    domain = replace(TensorDomain.of(logical), root=root, transforms=tuple(steps))
    places = {k: place for place, k in enumerate(roots)}
    return domain, tuple(map(places.get, range(len(old))))
