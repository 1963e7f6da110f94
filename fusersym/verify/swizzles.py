"""Which iteration wrote an element of a swizzled buffer.

To undo the formula of such an address is hard, and needless. A buffer is row-major over its loops,
after swizzles that permute whatever is in range. So no two iterations that are in range have one
address, and the transforms tell which has that of an element.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial

from fusersym.indexing import Indexer
from fusersym.indexing.sites import Element, Site
from fusersym.indexing.storage import Storage
from fusersym.ir import Tensor
from fusersym.ir.offsets import OffsetSplit
from fusersym.kernel_ir import IterationSpace
from fusersym.symbolic import Condition, Expr, equal
from fusersym.verify.candidates import Candidate
from fusersym.verify.dataflow import Guess
from fusersym.verify.goals import Binding, Goal, bound, within
from fusersym.verify.prover import GoalProver
from fusersym.verify.visits import LANE
from fusersym.verify.writes import Write


class Swizzles:
    """`iteration_of` tells which iteration of its site a write stands for."""

    def __init__(
        self, prover: GoalProver, indexer: Indexer, iteration_of: Callable[[Write], Binding]
    ) -> None:
        self.prover, self.indexer, self.iteration_of = prover, indexer, iteration_of
        self._tests = cache(self._tests_of)

    def guess(self, reader: Site, iteration: Binding, element: Element) -> Guess | None:
        """For a read of an element, if its buffer is padded or compact, or has any swizzle."""
        storage = self.indexer.storage.get(element.tensor)
        if storage is None or reader is storage.site or _is_plain(storage):
            return None
        site = storage.site
        leaves = [bound(i, iteration) for i in self.indexer.lookup(reader, element)]
        for (x, y), kind in self.indexer.loops.swizzles.items():
            if x in site.loops:  # Most swizzles undo themselves.
                tile = self.indexer.extents[x], self.indexer.extents[y]
                leaves[x.depth], leaves[y.depth] = kind.apply(
                    leaves[x.depth], leaves[y.depth], *tile
                )
        guess = {site.variables[k]: leaves[k] for k in storage.spanned}
        return self.confirming(element.tensor, guess)

    def confirming(self, tensor: Tensor, guess: Binding) -> Guess | None:
        """For a read that is thought to get what one iteration of the tensor's site wrote."""
        is_plain = _is_plain(self.indexer.storage[tensor])
        return None if is_plain else partial(self._confirmed, tensor, guess)

    def _confirmed(
        self,
        tensor: Tensor,
        guess: Binding,
        space: IterationSpace,
        candidate: Candidate,
        address: Expr,
    ) -> Binding | None:
        write, prover = candidate.write, self.prover
        if (tests := self._tests(tensor, write)) is None:
            return None
        iteration = self.iteration_of(write)
        lanes = [
            (LANE, guess[i] - x + LANE) for i, x in iteration.items() if x.has(LANE) and i in guess
        ]
        found = {
            i: prover.simplified(replace(space, conditions=()), x)
            for i, x in (*guess.items(), *lanes)
            if i in candidate.own
        }
        binding = {**candidate.binding, **found}
        same = equal(bound(bound(self.indexer.write_address(tensor), iteration), binding), address)
        goals = (same, *(bound(test, binding) for test in tests))
        if any(x.has(*set(candidate.own) - {*found}) for x in (write.index, *tests)):
            return None
        return binding if all(prover.proves(Goal(space, x)) for x in goals) else None

    def _tests_of(self, tensor: Tensor, write: Write) -> list[Condition] | None:
        """That an iteration is in range, if the write's all are, and have the buffer's layout."""
        storage, iteration = self.indexer.storage[tensor], self.iteration_of(write)
        site, domain = storage.site, storage.site.domain
        permuted = domain.downstream(axis for _, *axes in storage.swizzles for axis in axes)
        permuted |= domain.downstream(storage.lengths) if storage.is_compact else set()
        if any(isinstance(step, OffsetSplit) for step in permuted):
            return None
        ranges = [(site.index[axis], axis.extent) for axis in domain.axes if axis in permuted]
        for k in storage.spanned:
            ranges.append((site.leaves[k], domain.leaves[k].extent))
            ranges.append((site.variables[k], self.indexer.extents[site.loops[k]]))
        tests = list(dict.fromkeys(bound(test, iteration) for x in ranges for test in within(*x)))
        laid_out = equal(write.index, bound(self.indexer.write_address(tensor), iteration))
        return (
            tests
            if all(self.prover.proves(Goal(write.space, x)) for x in (laid_out, *tests))
            else None
        )


def _is_plain(storage: Storage) -> bool:
    is_laid_out = storage.swizzles or storage.padding or storage.is_compact
    return not is_laid_out and storage.site.leaves == storage.site.variables
