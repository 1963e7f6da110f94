"""What comes before and after the loops that a reduction folds."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from sympy import Mul, S

from fusersym.indexing import guards
from fusersym.ir import MemoryType, ParallelType, compute_type
from fusersym.kernel_ir import Allocate, Block, Statement, Store, guarded, loop, sequence
from fusersym.lowering.elements.statements import Computation
from fusersym.lowering.elements.values import converted
from fusersym.lowering.memory.buffers import load
from fusersym.lowering.memory.vectors import vector_position
from fusersym.symbolic import Condition, Expr
from fusersym.symbolic.conditions import replaced

#: A slice up to this size is unrolled, which keeps it in registers.
MAX_REGISTERS = 128


@dataclass
class Accumulation:
    """The accumulators that a reduction keeps while its folded loops run: its *slice*.

    In ``for k: for j: y[j] += x[k, j]`` the slice is all of ``y``. With the loops swapped, it is
    one element.
    """

    computation: Computation

    def __post_init__(self) -> None:
        self.indexer, self.buffers = self.computation.indexer, self.computation.buffers
        self.site, self.accumulators = self.computation.site, self.computation.accumulators
        self.outputs = self.indexer.fusion.definition(self.site.tensor).outputs
        self.depth = self.site.fold_depth
        #: The hardware indices across which it folds.
        self.kinds: list[ParallelType] = [
            kind for k in self.site.folded if (kind := self.site.loops[k].parallel).is_hardware
        ]

    @cached_property
    def slice(self) -> dict[Expr, Expr]:
        """The variable and the extent of each loop over the slice."""
        spanned = self.buffers.accumulators[self.site.tensor][1].spanned
        variables = (self.site.variables[k] for k in spanned if k >= self.depth)
        return {i: self.indexer.ranges[i] for i in variables if i != 0}

    @property
    def size(self) -> Expr:
        return Mul(*self.slice.values())

    def each(self, body: Block, variables: Iterable[Expr] | None = None) -> Block:
        """``body`` for every element of the slice, or for every value of some of its variables."""
        unroll = bool(self.size.is_Integer and self.size <= MAX_REGISTERS)
        for variable in reversed([*(self.slice if variables is None else variables)]):
            body = loop(variable, self.slice[variable], body, unroll=unroll)
        return body

    def start(self) -> Block:
        """A thread with no element of its own must still contribute the initial value."""
        places = (p for x in self.accumulators for p in (*x.places, *x.totals))
        own = (b for b, _ in places if all(b is not x for x in self.buffers.on_chip.values()))
        initial = tuple(s for x in self.accumulators for s in x.reset())
        totals = self._where_inside(s for x in self.accumulators for s in x.clear())
        return (*map(Allocate, own), *self.each(initial), *self.each(totals))

    def carry(self) -> Block:
        """What goes before each step of the loop in which sums carry."""
        site, carry = self.site, self.computation.carry
        assert carry is not None
        lanes = vector_position(self.indexer, site)
        inner = (i for k, i in enumerate(site.variables) if k > carry.position or k == lanes)
        body = self._where_inside(s for x in self.accumulators for s in x.carry())
        body = self.each(body, filter(self.slice.__contains__, inner))
        return guarded(self.computation.simplified([carry.condition]), body)

    def settle(self) -> Block:
        return self.each(self._where_inside(s for x in self.accumulators for s in x.settle()))

    def finish(self) -> Block:
        """Write the finished slice to wherever else it is kept."""
        computation = self.computation
        writes: list[Statement] = []
        for tensor, place in zip(self.outputs, computation.results, strict=True):
            once = self._of_slice(self.indexer.writes_once(tensor))
            kept = computation.on_chip(tensor, MemoryType.Local)
            result = converted(load(*place), compute_type(tensor.dtype))
            if kept and kept[0] is not place[0]:
                writes += self._where_inside([Store(*kept, result)])
            tests = computation.simplified(self._inside + once)
            writes += computation.publish(tensor, result, tests)
        return self.each(sequence(writes))

    def _where_inside(self, body: Iterable[Statement]) -> Block:
        return guarded(self.computation.simplified(self._inside), tuple(body))

    @cached_property
    def _inside(self) -> list[Condition]:
        """That an element of the slice exists."""
        return self._of_slice(guards.in_range(self.site, folded=False))

    def _of_slice(self, tests: Iterable[Condition]) -> list[Condition]:
        """The tests, at the first step of each serial loop that is folded."""
        site = self.site
        serial = (
            k for k, x in enumerate(site.loops) if k >= self.depth and not x.parallel.is_hardware
        )
        gone = {site.variables[k]: S.Zero for k in serial if site.variables[k] not in self.slice}
        return [replaced(test, gone) for test in tests]
