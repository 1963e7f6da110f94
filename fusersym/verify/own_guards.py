"""That a guard given to ``with_guard`` lets through the same iterations as the one it replaced."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from sympy import S

from fusersym.indexing import Indexer, guards
from fusersym.indexing.sites import Site
from fusersym.ir import MemoryType
from fusersym.kernel_ir import IterationSpace, Program, launch_space
from fusersym.lowering.own_guards import usual_tests
from fusersym.symbolic import Condition, conjuncts
from fusersym.verify.goals import NO_PROOF, Fault, Goal


@dataclass(frozen=True)
class SameWork:
    """The proof for one site's guard."""

    indexer: Indexer
    program: Program
    site: Site
    guard: Condition

    def goals(self) -> Iterator[Goal]:
        """Each guard implies the other."""
        site, usual, own = self.site, usual_tests(self.site), conjuncts(self.guard)
        name, at, offset = self.indexer.fusion.names[site.tensor], [], S.Zero
        coordinates = site.element(site.domain.shown).coordinates
        for index, extent in zip(coordinates, site.tensor.extents, strict=True):
            at.append(S.Zero if extent == 1 else index)
            offset = offset * extent + at[-1]
        for given, tests, verb in (
            (usual, own, "skips its work for"),
            (own, usual, "does work that is out of range for"),
        ):
            fault = Fault((f"{verb} {name}", at), name, offset, self.program.hardware)
            yield from (Goal(self._space.where(*given), test, fault) for test in tests)

    def separable(self) -> Iterator[Goal]:
        """Tensor cores pick a guard's tests apart by their form, so each must be a usual one."""
        if not {*conjuncts(self.guard)} <= {*usual_tests(self.site)}:
            yield NO_PROOF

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
