"""A matrix product whose innermost loops are one instruction of a warp.

The schedule's last loops are ``[lane, h, e, k]``. With ``g, t = divmod(lane, 4)`` they stand for
row ``8*h + g`` and column ``2*t + e`` of a 16 x 8 tile, and ``k`` folds 16. The instruction wants
each operand spread over the lanes in another way. So the site's own formulas are evaluated at the
row, column and ``k`` of each of this lane's registers.
"""

from collections.abc import Callable
from functools import partial
from itertools import product

from sympy import Dummy, Integer, S, true

from fusersym.errors import ScheduleError
from fusersym.indexing.lanes import Lanes, Pattern
from fusersym.indexing.sites import Element, Site
from fusersym.ir import LoadStore, MemoryType, Merge, ParallelType, Reduction, Split
from fusersym.ir.dtypes import HALVES
from fusersym.lowering.blocks import guarded, rewrite
from fusersym.lowering.buffers import local
from fusersym.lowering.instructions import MatrixLoad, MatrixMultiply
from fusersym.lowering.operands import Operands
from fusersym.lowering.program import Allocate, Block, Buffer, Statement, Store
from fusersym.lowering.statements import Computation
from fusersym.lowering.values import number
from fusersym.lowering.vectors import only_moves
from fusersym.symbolic import Div, Expr, Mod, all_of, less, less_equal, negate
from fusersym.symbolic.conditions import replaced

#: Takes a position along an operand's own axis, and one along k, to the site's variables.
Binding = Callable[[Expr, Expr], dict[Expr, Expr]]


def uses_tensor_cores(site: Site) -> bool:
    return any(loop.parallel is ParallelType.Mma for loop in site.loops)


class TensorCoreStep:
    """Fills the fragments of both operands, with zeros past the edges, and multiplies."""

    def __init__(self, computation: Computation) -> None:
        self.computation, self.site = computation, computation.site
        self.indexer, self.buffers = computation.indexer, computation.buffers
        self.recipe = self.indexer.recipes[self.site]
        self._check_loops()
        self.lane, self.h, self.e, self.k = self.site.variables[-4:]

    def emit(self) -> Block:
        a, b = self._operands()
        a_block, a_fragment = self._fragment(a, 2, lambda row, k: self._at(row, S.Zero, k))
        b_block, b_fragment = self._fragment(b, 1, lambda column, k: self._at(S.Zero, column, k))
        [(accumulator, address)] = self.computation.accumulators
        offset = self._evaluated({self.h: S.Zero, self.e: S.Zero}, address)
        return (*a_block, *b_block, MatrixMultiply(accumulator, offset, a_fragment, b_fragment))

    def _at(self, row: Expr, column: Expr, k: Expr) -> dict[Expr, Expr]:
        lane = 4 * Mod(row, 8) + Div(column, 2)
        return {self.lane: lane, self.h: Div(row, 8), self.e: Mod(column, 2), self.k: k}

    def _evaluated(self, at: dict[Expr, Expr], formula: Expr) -> Expr:
        return self.site.context.simplify(replaced(formula, at))

    def _fragment(self, element: Element, halves: int, bind: Binding) -> tuple[Block, Buffer]:
        """An operand's registers. It has ``halves`` times 8 positions along its own axis."""
        fragment = local(
            f"{self.buffers.names[element.tensor]}_fragment", element.tensor.dtype, 4 * halves
        )
        block: list[Statement] = [Allocate(fragment)]
        matrix_load = self._matrix_load(element, fragment, halves, bind)
        block += [matrix_load] if matrix_load else []
        g, t = Div(self.lane, 4), Mod(self.lane, 4)
        for register, (q, h, e) in enumerate(product(range(2), range(halves), range(2))):
            evaluated = partial(self._evaluated, bind(8 * h + g, 8 * q + 2 * t + e))
            exists = evaluated(all_of(*self.computation.in_range))
            zero = Store(fragment, Integer(register), number(0, fragment.dtype))
            if matrix_load:
                block += guarded([negate(exists)], (zero,))
                continue
            reader = Operands(self.indexer, self.buffers, self.site)
            [value] = reader.prepare([element])
            fill = rewrite((*reader.block, Store(fragment, zero.index, value)), evaluated)
            block += fill if exists is true else (zero, *guarded([exists], fill))
        return tuple(block), fragment

    def _matrix_load(
        self, element: Element, fragment: Buffer, halves: int, bind: Binding
    ) -> MatrixLoad | None:
        """The instruction, if the operand is a view of a matrix load."""
        steps, asked = {step.result: step for step in self.recipe.steps[:-1]}, False
        while element in steps and only_moves(operation := steps[element].operation):
            asked |= isinstance(operation, LoadStore) and operation.instruction == "matrix"
            element = steps[element].operands[0] or element
        if not asked:
            return None
        if element not in steps and element.valid is true:
            buffer, address = Operands(self.indexer, self.buffers, self.site).place(element)
            j = Dummy("j", integer=True)
            context = self.site.context.within(j, S.Zero, Integer(8))
            matrix, row = Div(self.lane, 8), Mod(self.lane, 8)
            own, k = 8 * Mod(matrix, halves), 8 * Mod(Div(matrix, halves), 2)
            for transposed, at in enumerate((bind(own + row, k + j), bind(own + j, k + row))):
                index = context.simplify(replaced(address, at))
                lanes = Lanes(j, 8, context, frozenset({j, *self.indexer.ranges}))
                inside = context.proves(all_of(less_equal(0, index), less(index, buffer.size)))
                fits = buffer.memory is MemoryType.Shared and buffer.dtype == fragment.dtype
                if (
                    fits
                    and inside
                    and lanes.pattern(index) is Pattern.CONSECUTIVE
                    and not lanes.needs
                ):
                    return MatrixLoad(
                        fragment, buffer, self._evaluated({j: S.Zero}, index), bool(transposed)
                    )
        raise self._refusal(
            f"a matrix load of {self.buffers.names[element.tensor]} needs a whole tile in shared "
            "memory, with aligned runs of 8 elements. Lay it out so, or use an ordinary copy"
        )

    def _operands(self) -> tuple[Element, Element]:
        """The operand that varies along the rows, then the one that varies along the columns."""
        elements = [x for x in self.recipe.steps[-1].operands if x is not None]
        for a, b in (elements, elements[::-1]):
            apart = not any(i.has(self.e) for i in a.coordinates) and not any(
                i.has(self.h) for i in b.coordinates
            )
            if apart and a.tensor.dtype == b.tensor.dtype and a.tensor.dtype in HALVES:
                break
        else:
            raise self._refusal(
                "one operand must lack its rows and the other its columns, and both be of one 16-bit float type. Use ordinary loops"
            )
        for element in self.recipe.loads:
            if self.buffers.read_from(element.tensor).memory is MemoryType.Local:
                name = self.buffers.names[element.tensor]
                raise self._refusal(
                    f"a warp cannot read the registers of {name}. Use recompute({name!r}), or shared memory"
                )
        return a, b

    def _check_loops(self) -> None:
        domain, operation = self.site.domain, self.recipe.steps[-1].operation
        kinds = [loop.parallel for loop in self.site.loops]
        is_product = isinstance(operation, Reduction) and [f.function for f in operation.folds] == [
            "mma"
        ]
        expected = [ParallelType.TIDx, *[ParallelType.Mma] * 3]
        if is_product and kinds[-4:] == expected and kinds.count(ParallelType.Mma) == 3:
            lane, h, e, k = domain.leaves[-4:]
            merge, rows, columns = map(domain.definition, (lane, h, e))
            if (
                isinstance(rows, Split)
                and isinstance(columns, Split)
                and isinstance(merge, Merge)
                and (merge.inputs, rows.outer, columns.inner) == ((rows.inner, columns.outer), h, e)
                and [axis.extent for axis in (h, rows.inner, columns.outer, e, k)]
                == [2, 8, 4, 2, 16]
                and self.site.folded[-1:] == (len(kinds) - 1,)
                and not (
                    h.is_reduction
                    or e.is_reduction
                    or self.site.promoted.swizzles
                    or self.site.promoted.tiles
                )
                and all(isinstance(step, Split) for step in domain.history([h, e, k]))
                and self.indexer.dimensions[ParallelType.TIDx] == 32
            ):
                return
        raise self._refusal(
            "its loops are not those of the instruction. Split an fs.mma to end in axes of 16, 8 "
            "and a reduced 16, call fragment() on it, and keep every TIDx axis within 32"
        )

    def _refusal(self, cause: str) -> ScheduleError:
        name = self.buffers.names[self.site.tensor]
        return ScheduleError(f"Cannot run the Mma axes of {name} on tensor cores: {cause}.")
