"""Whether 32 bits hold every index of a kernel."""

from collections.abc import Iterator, Mapping

import sympy
from sympy import Add, Basic, Mul, Symbol

from fusersym.kernel_ir import Block, Position, formulas_in, touches_in, values_in
from fusersym.symbolic import Context, Expr, Max


def peaks(body: Block, ranges: Mapping[Symbol, Expr], sizes: Context) -> tuple[Expr, ...]:
    """Formulas in the sizes that bound, in magnitude, every value that may not wrap around.

    Those are the loop extents and the operands of anything but ``+`` and ``*``. An address lies
    in its buffer, however large its terms, so the buffer's size stands for it.
    """

    def exact(node: Basic, whole: bool) -> Iterator[Basic]:
        if whole and isinstance(node, sympy.Expr):
            yield node
        if not node.free_symbols.isdisjoint(ranges):
            for operand in node.args:
                yield from exact(operand, not isinstance(node, Add | Mul))

    found = dict.fromkeys(formulas_in(body))
    accesses = list(touches_in(body))
    addresses = {touch.index for touch in accesses}
    values = dict.fromkeys(value for f in found for value in exact(f, f not in addresses))
    positions = (value.index for value in values_in(body) if isinstance(value, Position))
    spans = (touch.buffer.size - 1 for touch in accesses)
    bounds = map(sizes.bounds(ranges), (*values, *positions))
    return tuple(dict.fromkeys([*ranges.values(), *spans, *(Max(hi, -lo) for lo, hi in bounds)]))
