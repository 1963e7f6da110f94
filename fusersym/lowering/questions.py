"""The formulas with which a kernel accesses a tensor, for a person to read."""

from collections.abc import Callable
from dataclasses import dataclass

from sympy import Basic

from fusersym.errors import ScheduleError
from fusersym.indexing import Indexer, guards
from fusersym.indexing.sites import Element, Site
from fusersym.ir import Tensor, TensorRef
from fusersym.lowering.memory.buffers import Buffers
from fusersym.symbolic import Condition, Expr, all_of, formula

#: An access by a site: to an element that it reads, or else the write of its own.
Access = tuple[Site, Element | None]


@dataclass(frozen=True)
class Question:
    """About the write of ``tensor``, or about its reads if it is an input or ``at`` is a reader."""

    indexer: Indexer
    buffers: Buffers
    tensor: Tensor
    at: TensorRef | None

    @property
    def name(self) -> str:
        return self.buffers.names[self.tensor]

    def address(self, simplify: bool) -> Expr:
        return self._answer(self.offset, simplify)

    def guard(self, simplify: bool) -> Condition:
        return self._answer(self._guard, simplify)

    def loops(self) -> dict[Expr, Expr]:
        """The variable and the extent of each serial loop around the access, outermost first."""
        site, element = self.accesses()[0]
        return {
            variable: self.indexer.extents[loop]
            for k, (loop, variable) in enumerate(zip(site.loops, site.variables, strict=True))
            if variable != 0 and not loop.parallel.is_hardware
            if element is not None or k not in site.folded
        }

    def offset(self, site: Site, element: Element | None) -> Expr:
        """The address of one access, before it is simplified."""
        if element is not None:
            return self.indexer.read_address(site, element)
        if self.tensor in self.buffers.external:
            return self.indexer.output_address(site)
        if self.tensor in self.indexer.storage:
            return self.indexer.write_address(self.tensor)
        return self.buffers.accumulators[self.tensor][1].address(site.leaves)

    def _guard(self, site: Site, element: Element | None) -> Condition:
        return all_of(*self.tests(site, element))

    def tests(self, site: Site, element: Element | None) -> guards.Tests:
        """The parts of one access's guard, before they are simplified."""
        tests = guards.in_range(site) | guards.counted_once(site)
        if element is not None:
            tests.setdefault(element.valid, guards.Purpose("the element exists only there"))
        # What is kept in registers is computed each time, even if it is stored only once.
        kept = site.folded or (element is not None and site.tensor in self.indexer.storage)
        return tests if kept else self.indexer.writes_once(site.tensor) | tests

    def accesses(self) -> list[Access]:
        """The accesses that the question is about. There is at least one."""
        if found := self._accesses():
            return found
        fusion = self.indexer.fusion
        reader = "Nothing reads" if self.at is None else f"{fusion.name(self.at)} does not read"
        raise ScheduleError(f"{reader} {fusion.names[self.tensor]}, so there is no such formula.")

    def _accesses(self) -> list[Access]:
        indexer, fusion, tensor = self.indexer, self.indexer.fusion, self.tensor
        if self.at is None or fusion[self.at] is tensor:
            return (
                [*indexer.reads(tensor)]
                if fusion.is_input(tensor)
                else [(indexer.sites[tensor], None)]
            )
        # If `at` reads only a cache of the tensor, answer for the reads that fill that cache.
        direct = fusion.graph.has_edge(tensor, fusion[self.at])
        readers = (fusion[self.at],) if direct else fusion.upstream(self.at)
        sites = set(map(indexer.sites.get, readers))
        return [(site, element) for site, element in indexer.reads(tensor) if site in sites]

    def _answer(self, ask: Callable[[Site, Element | None], Basic], simplify: bool) -> Basic:
        """The one formula on which all the accesses agree."""
        fusion = self.indexer.fusion
        name, answers = self.name, dict[Basic, tuple[str, Basic]]()
        for site, element in self.accesses():
            raw = ask(site, element)
            answers.setdefault(site.context.simplify(raw), (fusion.names[site.tensor], raw))
        if len(answers) > 1:
            ways = "; ".join(f"{formula(f)} in {place}" for f, (place, _) in answers.items())
            several = len({place for place, _ in answers.values()}) > 1
            fix = "Choose one with at=" if several else "List them all with accesses()"
            raise ScheduleError(f"{name} is read in several ways: {ways}. {fix}.")
        [(simplified, (_, raw))] = answers.items()
        return simplified if simplify else raw
