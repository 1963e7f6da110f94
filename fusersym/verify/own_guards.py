"""That a guard given to ``with_guard`` lets through the same iterations as the one it replaced.

Bounds and writes do not show a tile that is never filled, or an element left out of a sum.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from sympy import S, false

from fusersym.indexing import Indexer, guards
from fusersym.indexing.sites import Site
from fusersym.ir import MemoryType
from fusersym.ir.sizes import Sizes
from fusersym.kernel_ir import HARDWARE, IterationSpace, Program, launch_space
from fusersym.lowering.own_guards import usual_tests
from fusersym.symbolic import Condition, all_of, conjuncts, negate
from fusersym.verify.counterexamples import counterexample
from fusersym.verify.prover import Goal
from fusersym.verify.report import Counterexample


@dataclass(frozen=True)
class SameWork:
    """The proof for one site's guard."""

    indexer: Indexer
    program: Program
    site: Site
    guard: Condition

    def goals(self) -> Iterator[Goal]:
        """Each guard implies the other."""
        usual, own = usual_tests(self.site), conjuncts(self.guard)
        yield from (Goal(self._space.where(*usual), test) for test in own)
        yield from (Goal(self._space.where(*own), test) for test in usual)

    def separable(self) -> Iterator[Goal]:
        """Tensor cores pick a guard's tests apart by their form, so each must be a usual one."""
        if not {*conjuncts(self.guard)} <= {*usual_tests(self.site)}:
            yield Goal(IterationSpace(), false)

    def difference(self, sizes: Sizes) -> Counterexample | None:
        """The first iteration in which the two guards disagree at these sizes."""
        site, usual = self.site, all_of(*usual_tests(self.site))
        name = self.indexer.fusion.names[site.tensor]
        for condition, verb in (
            (all_of(usual, negate(self.guard)), "skips its work for"),
            (all_of(self.guard, negate(usual)), "does work that is out of range for"),
        ):
            rows = self._space.where(condition).at(sizes)
            if not len(rows):
                continue
            at, offset = [], 0
            coordinates = site.element(site.domain.shown).coordinates
            for index, extent in zip(coordinates, site.tensor.extents, strict=True):
                at.append(0 if extent == 1 else int(rows[index][0]))
                offset = offset * int(rows[extent][0]) + at[-1]
            row = {x: rows[i][0] for x, i in zip(HARDWARE, self.program.hardware, strict=True)}
            return counterexample(sizes, name, offset, row, f"{verb} {name}{at}")
        return None

    @cached_property
    def _space(self) -> IterationSpace:
        """The iterations in which the guard matters: those that the site's other tests let by."""
        indexer, site, space = self.indexer, self.site, launch_space(self.program)
        for variable in site.variables:
            if variable is not S.Zero and variable not in space.loops:
                space = space.inside(variable, indexer.ranges[variable])
        space = space.where(*guards.counted_once(site))
        storage = indexer.storage.get(site.tensor)
        if site.folded or (storage and storage.memory is not MemoryType.Shared):
            return space  # What is kept in registers is needed by threads that do not write it.
        tests = indexer.writes_once(site.tensor)
        return space.where(
            *(x for x in tests if x.free_symbols <= {*space.loops, *self.program.sizes})
        )
