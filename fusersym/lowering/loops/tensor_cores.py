"""A matrix product whose innermost loops are instructions of a warp.

``fragment`` makes the last loops ``[lane, h, e, k]``. With ``g, t = divmod(lane, 4)`` they stand
for row ``8*h + g`` and column ``2*t + e`` of a 16 x 8 tile, and ``k`` folds 16. The instruction
wants each operand spread over the lanes in another way. So the site's own formulas are evaluated at
the row, column and ``k`` of each of this lane's registers.

Mma loops just outside those repeat the instruction, and load each distinct fragment only once.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import product

from sympy import Dummy, Integer, S, true

from fusersym.errors import ScheduleError
from fusersym.indexing import guards
from fusersym.indexing.lanes import Lanes, Pattern
from fusersym.indexing.sites import Element, Site
from fusersym.ir import LoadStore, MemoryType, Merge, ParallelType, Reduction, Split
from fusersym.ir.folds import MMA
from fusersym.kernel_ir import (
    Allocate,
    Block,
    Buffer,
    MatrixLoad,
    MatrixMultiply,
    Statement,
    Store,
    guarded,
    rewrite,
    sequence,
    symbols_used,
)
from fusersym.lowering.elements.operands import Operands
from fusersym.lowering.elements.statements import Computation
from fusersym.lowering.elements.values import number
from fusersym.lowering.loops.unswitch import throughout
from fusersym.lowering.memory.buffers import local
from fusersym.lowering.memory.vectors import only_moves
from fusersym.symbolic import Condition, Div, Expr, Mod, all_of, less, less_equal, negate
from fusersym.symbolic.conditions import replaced
from fusersym.target import WARP

#: Values for some of a site's variables.
Binding = dict[Expr, Expr]


def multiply(computation: Computation) -> Block:
    """All the instructions of a site's Mma loops, after the loads of all their fragments."""
    site, ranges = computation.site, computation.indexer.ranges
    repeated = _repeated_loops(computation)
    operands = _operands(computation)
    [(accumulator, address)] = computation.results
    _, h, e, _ = site.variables[-4:]
    loads: list[Statement] = []
    clears: list[Statement] = []
    products = []
    loaded: dict[tuple[Expr | int, ...], Buffer] = {}
    for values in product(*(map(Integer, range(ranges[i])) for i in repeated)):
        at, fragments = dict(zip(repeated, values, strict=True)), []
        for operand in operands:
            key = (operand.halves, *(at[i] for i in repeated if i in operand.variables))
            if key not in loaded:
                fragment = loaded[key] = operand.registers()
                loads += rewrite(operand.load(fragment), partial(_evaluated, site, at))
                clears += rewrite(operand.clear(fragment), partial(_evaluated, site, at))
            fragments.append(loaded[key])
        offset = _evaluated(site, at | {h: S.Zero, e: S.Zero}, address)
        products.append(MatrixMultiply(accumulator, offset, *fragments))
    return (*loads, *sequence(clears), *products)


@dataclass
class MatrixOperand:
    """One side of the product. Its *own* axis is the 16 rows, or else the 8 columns."""

    computation: Computation
    element: Element
    has_rows: bool

    def __post_init__(self) -> None:
        self.site, self.buffers = self.computation.site, self.computation.buffers
        self.lane, self.h, self.e, self.k = self.site.variables[-4:]
        self.halves = 2 if self.has_rows else 1

    def registers(self) -> Buffer:
        tensor = self.element.tensor
        return local(f"{self.buffers.names[tensor]}_fragment", tensor.dtype, 4 * self.halves)

    @cached_property
    def variables(self) -> set[Expr]:
        """What the fragment depends on."""
        return symbols_used(self.load(self.registers()))

    def load(self, fragment: Buffer) -> Block:
        if self._matrix_source is None:
            return (Allocate(fragment), *self._load_elements(fragment))
        return Allocate(fragment), self._load_matrices(fragment, self._matrix_source)

    def _at(self, own: Expr, k: Expr) -> Binding:
        row, column = (own, S.Zero) if self.has_rows else (S.Zero, own)
        lane = 4 * Mod(row, 8) + Div(column, 2)
        return {self.lane: lane, self.h: Div(row, 8), self.e: Mod(column, 2), self.k: k}

    def _places(self, fragment: Buffer) -> Iterator[tuple[Store, Binding]]:
        """For each register, the statement that clears it, and the iteration that it stands for."""
        g, t = Div(self.lane, 4), Mod(self.lane, 4)
        for register, (q, h, e) in enumerate(product(range(2), range(self.halves), range(2))):
            clear = Store(fragment, Integer(register), number(0, fragment.dtype))
            yield clear, self._at(8 * h + g, 8 * q + 2 * t + e)

    def _load_elements(self, fragment: Buffer) -> Iterator[Statement]:
        """Ordinary loads, with zeros past this operand's edges. The other's guards are left out."""
        site, other = self.site, self.e if self.has_rows else self.h
        tests = (*guards.in_range(site), *guards.counted_once(site))
        inside = all_of(*self.computation.simplified(x for x in tests if not x.has(other)))
        for clear, at in self._places(fragment):
            reader = Operands(self.computation.indexer, self.buffers, site)
            [value] = reader.prepare([self.element])
            fill = (*reader.block, Store(fragment, clear.index, value))
            fill, exists = (
                rewrite(fill, partial(_evaluated, site, at)),
                _evaluated(site, at, inside),
            )
            yield from fill if exists is true else (clear, *guarded([exists], fill))

    def clear(self, fragment: Buffer) -> Block:
        """Zeros for whatever a matrix load found past the end of the reduction.

        What lies past the last row or column reaches only results that are not stored.
        """
        if self._matrix_source is None:
            return ()
        site, ranges = self.site, self.computation.indexer.ranges
        kept = set(guards.in_range(site, folded=False))
        tests = (*(x for x in guards.in_range(site) if x not in kept), *guards.counted_once(site))
        counted = self.computation.simplified(tests)
        clears = tuple(
            statement
            for clear, at in self._places(fragment)
            for statement in guarded([negate(_evaluated(site, at, all_of(*counted)))], (clear,))
        )
        whole = [throughout(x, {self.k: ranges[self.k]}, site.context) for x in counted]
        ragged: list[Condition] = [] if None in whole else [negate(all_of(*whole))]
        return guarded(ragged, sequence(clears))

    @cached_property
    def _matrix_source(self) -> Element | None:
        """What a matrix load reads, if the operand is a view of one."""
        recipe, element, asked = self.computation.indexer.recipes[self.site], self.element, False
        steps = {step.result: step for step in recipe.steps[:-1]}
        while (step := steps.get(element)) and only_moves(step.operation) and step.operands[0]:
            asked |= (
                isinstance(step.operation, LoadStore) and step.operation.instruction == "matrix"
            )
            element = step.operands[0]
        return element if asked else None

    def _load_matrices(self, fragment: Buffer, source: Element) -> MatrixLoad:
        """Each lane points at 8 elements: along ``k`` if they are adjacent, and else across it."""
        indexer, name = self.computation.indexer, self.buffers.names[source.tensor]
        buffer = self.buffers.on_chip.get(source.tensor)
        shared = buffer is not None and buffer.memory is MemoryType.Shared
        if (
            buffer is None
            or not shared
            or buffer.dtype != fragment.dtype
            or source.valid is not true
        ):
            raise _refusal(
                self.computation,
                f"a matrix load reads a plain 16-bit copy in shared memory, which {name} is not. "
                "Cache it there first, or leave out the matrix load",
            )
        _, address = Operands(indexer, self.buffers, self.site).place(source)
        j = Dummy("j", integer=True)
        context = self.site.context.within(j, S.Zero, Integer(8))
        matrix, row = Div(self.lane, 8), Mod(self.lane, 8)
        own, k = 8 * Mod(matrix, self.halves), 8 * Mod(Div(matrix, self.halves), 2)
        for transposed, at in (
            (False, self._at(own + row, k + j)),
            (True, self._at(own + j, k + row)),
        ):
            index = context.simplify(replaced(address, at))
            lanes = Lanes(j, 8, context, frozenset({j, *indexer.ranges}))
            adjacent = lanes.pattern(index) is Pattern.CONSECUTIVE and not lanes.needs
            if adjacent and context.proves(all_of(less_equal(0, index), less(index, buffer.size))):
                first = _evaluated(self.site, {j: S.Zero}, index)
                return MatrixLoad(fragment, buffer, first, transposed)
        raise _refusal(
            self.computation,
            f"a matrix load needs whole tiles of {name}, in aligned runs of 8 elements. "
            "Lay it out so, or leave out the matrix load",
        )


def _evaluated(site: Site, at: Binding, formula: Expr) -> Expr:
    return site.context.simplify(replaced(formula, at))


def _operands(computation: Computation) -> tuple[MatrixOperand, MatrixOperand]:
    """The operand that varies along the rows, then the one that varies along the columns."""
    recipe, buffers = computation.indexer.recipes[computation.site], computation.buffers
    _, h, e, _ = computation.site.variables[-4:]
    for element in recipe.loads:
        if buffers.read_from(element.tensor).memory is MemoryType.Local:
            name = buffers.names[element.tensor]
            raise _refusal(
                computation,
                f"{name} is in each thread's registers, which the rest of its warp cannot read. "
                f"Use recompute({name!r}) or memory({name!r}, 'shared')",
            )
    first, second = (x for x in recipe.steps[-1].operands if x is not None)
    for a, b in (first, second), (second, first):
        if not any(i.has(e) for i in a.coordinates) and not any(i.has(h) for i in b.coordinates):
            return MatrixOperand(computation, a, has_rows=True), MatrixOperand(
                computation, b, has_rows=False
            )
    raise _refusal(
        computation,
        "one operand must be a broadcast along the fragment's 16 rows, and the other along its "
        "8 columns. Make the fragment of such axes, or use ordinary loops",
    )


def _repeated_loops(computation: Computation) -> list[Expr]:
    """The variables of the Mma loops outside the fragment. Any other loops are refused."""
    site, indexer = computation.site, computation.indexer
    operation = indexer.recipes[site].steps[-1].operation
    if not isinstance(operation, Reduction) or operation.folds != (MMA,):
        raise _refusal(computation, "it is not the result of one fs.mma. Use Unroll")
    kinds = [loop.parallel for loop in site.loops]
    first = kinds.index(ParallelType.Mma)
    if not _ends_in_a_fragment(site) or set(kinds[first:-4]) - {ParallelType.Mma}:
        raise _refusal(
            computation,
            "they must be the innermost, and end in a fragment. Split it to end in axes of 16, 8 "
            "and a reduced 16, and call fragment() on it",
        )
    if (threads := indexer.dimensions[ParallelType.TIDx]) != WARP:
        raise _refusal(
            computation,
            f"TIDx must be the 32 lanes of a warp, but another tensor makes it {threads} long. "
            "Split that axis by 32, and put the outer part on TIDy",
        )
    return [i for i in site.variables[first:-4] if i != 0]


def _ends_in_a_fragment(site: Site) -> bool:
    domain, kinds = site.domain, [loop.parallel for loop in site.loops]
    if kinds[-4:] != [ParallelType.TIDx, *[ParallelType.Mma] * 3]:
        return False
    lane, h, e, k = domain.leaves[-4:]
    merge, rows, columns = map(domain.definition, (lane, h, e))
    return (
        isinstance(rows, Split)
        and isinstance(columns, Split)
        and isinstance(merge, Merge)
        and (merge.inputs, rows.outer, columns.inner) == ((rows.inner, columns.outer), h, e)
        and [axis.extent for axis in (h, rows.inner, columns.outer, e, k)] == [2, 8, 4, 2, 16]
        and [axis.is_reduction for axis in (h, e, k)] == [False, False, True]
        and not (site.promoted.swizzles or site.promoted.tiles)
    )


def _refusal(computation: Computation, cause: str) -> ScheduleError:
    name = computation.buffers.names[computation.site.tensor]
    return ScheduleError(f"Cannot run the Mma axes of {name} on tensor cores: {cause}.")
