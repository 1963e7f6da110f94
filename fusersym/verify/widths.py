"""That no index overflows. A launch takes a width that holds each size, and each of the peaks."""

from collections.abc import Iterator

from sympy import S

from fusersym.kernel_ir import For, Let, formulas, statements, touches
from fusersym.lowering import Lowered
from fusersym.lowering.arithmetic import exact_parts
from fusersym.symbolic import Max, all_of, less, less_equal
from fusersym.verify.goals import Fault, Goal, within

_WIDTHS = 32, 64


def fit(lowered: Lowered) -> Iterator[Goal]:
    """Sums and products may wrap on the way to an address, which is in bounds and so fits."""
    program, ranges, peaks = lowered.program, lowered.indexer.variables, {*lowered.peaks}
    bounds, seen = lowered.indexer.sizes.bounds(ranges), set()
    for statement, space in statements(program):
        addresses = {touch.index for touch in touches(statement)}
        wanted = [touch.buffer.size - 1 for touch in touches(statement)]
        for formula in formulas(statement) if not isinstance(statement, Let) else ():
            wanted += exact_parts(space.written_out(formula), formula not in addresses, ranges)
        if isinstance(statement, For):  # The peaks take each variable to be within its range.
            yield Goal(
                space,
                less_equal(
                    space.written_out(statement.extent), ranges.get(statement.variable, S.Zero)
                ),
            )
        for value in wanted:
            if value in peaks or value in seen or (value.is_Integer and abs(value) < 2**31):
                continue
            low, high = bounds(value)
            if Max(high, -low) in peaks:
                seen.add(value)
                continue
            for end in (S(2 ** (bits - 1)) for bits in _WIDTHS):
                chosen = (
                    all_of(*within(x, end, 1 - end)) if x in program.sizes else less(x, end)
                    for x in (*program.sizes, *lowered.peaks)
                )
                words = "computes ", value, f", which does not fit {int(end).bit_length()} bits"
                yield Goal(
                    space.where(*chosen),
                    all_of(*within(value, end, -end)),
                    Fault(words, who=program.hardware),
                )
