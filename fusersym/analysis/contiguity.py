"""Which merges walk through memory with one stride, and so need no division."""

from collections.abc import Sequence
from itertools import pairwise

from fusersym.ir import Axes, IterDomain, Merge, TensorDomain
from fusersym.ir.orders import permuted


class ContigIDs:
    """The contiguous merges in a DAG.

    A merge is contiguous if merges alone build it from stored axes that follow each other in
    memory, each flagged contiguous with the next. The last one's own flag does not matter: it
    only sets the stride.

    By default the memory is the tensor's own. To look at a producer's memory from its consumer's
    DAG, give ``axes``: the axis of ``domain`` that indexes each stored axis of the producer, or
    None where there is none, with the producer's ``contiguity``.

    Attributes:
        runs: each maximal contiguous merge, with the stored axes that it subsumes.
    """

    def __init__(
        self,
        domain: TensorDomain,
        axes: Sequence[IterDomain | None] | None = None,
        contiguity: Sequence[bool] | None = None,
    ) -> None:
        flags = domain.contiguity if contiguity is None else contiguity
        stored = [
            (axis, flag)
            for axis, flag in zip(domain.logical if axes is None else axes, flags, strict=True)
            if axis is None or not (axis.is_broadcast or (axes is None and axis.is_reduction))
        ]
        if axes is None and domain.allocation is not None:
            places: Sequence[IterDomain | None] = permuted(domain.shown, domain.allocation)
            stored.sort(key=lambda pair: places.index(pair[0]))
        neighbours = pairwise(stored)
        adjacent = {(axis, following) for (axis, flag), (following, _) in neighbours if flag}

        runs: dict[IterDomain, Axes] = {axis: (axis,) for axis, _ in stored if axis is not None}
        for step in domain.transforms:
            if (
                isinstance(step, Merge)
                and step.outer in runs
                and step.inner in runs
                and (runs[step.outer][-1], runs[step.inner][0]) in adjacent
            ):
                runs[step.fused] = runs.pop(step.outer) + runs.pop(step.inner)
        self.runs = {axis: run for axis, run in runs.items() if len(run) > 1}

    def __repr__(self) -> str:
        lines = [f"{axis} subsumes {list(run)}" for axis, run in self.runs.items()]
        return "\n  ".join(["ContigIDs", *(lines or ["no contiguous merge"])])
