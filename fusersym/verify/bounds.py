"""What each access and each division needs by itself, whatever other threads do."""

from collections.abc import Iterator

from sympy import Basic, false

from fusersym.kernel_ir import Program, UDiv, UMod, formulas, statements
from fusersym.symbolic import CeilDiv, Div, Max, Mod, all_of, equal, less, less_equal, negate
from fusersym.symbolic.conditions import unequal
from fusersym.symbolic.functions import Select, TruncDiv, TruncMod
from fusersym.verify.goals import Fault, Goal, at_line
from fusersym.verify.visits import Visit


def in_bounds(program: Program, visit: Visit) -> Goal:
    """The first and the last lane are in the buffer."""
    buffer, index, width, *_ = visit.touch
    first, end = buffer.start, buffer.start + buffer.size
    offset = Select(less(index, first), index, Max(index, end)) if width > 1 else index
    words = (*visit.words(offset), ", outside ", first, " to ", end - 1)
    return Goal(
        visit.space,
        all_of(less_equal(first, index), less_equal(index + width, end)),
        Fault(words, buffer.name, offset, program.hardware),
        lines=visit.lines,
    )


def aligned(program: Program, visit: Visit) -> Goal:
    """A vector starts at a multiple of its own size."""
    buffer, index, width, *_ = visit.touch
    fits = buffer.alignment % (width * buffer.dtype.itemsize) == 0
    words = (*visit.words(index), f" as a vector of {width}, which is not aligned")
    fault = Fault(words, buffer.name, index, program.hardware) if fits else None
    return Goal(
        visit.space, equal(Mod(index, width), 0) if fits else false, fault, lines=visit.lines
    )


def divisions(program: Program) -> Iterator[Goal]:
    """Each division means what it does in Python, as all the other proofs take for granted."""
    seen: set[tuple[Basic, ...]] = set()
    for statement, space in statements(program):
        line = getattr(statement, "line", 0)
        for whole in formulas(statement):
            for node, tests in _divisions(whole, ()):
                x, d = map(space.written_out, node.args)
                unsigned = isinstance(node, UDiv | UMod)
                where = space.where(*map(space.written_out, tests))
                for test in (less_equal(0, x), less(0, d)) if unsigned else (unequal(d, 0),):
                    if (key := (test, *where.loops.values(), *where.conditions)) not in seen:
                        seen.add(key)
                        words = "divides ", x, " by ", d, at_line(line)
                        fault = Fault(words, who=program.hardware)
                        yield Goal(where, test, fault, lines=(line,) * bool(line))


def _divisions(node: Basic, tests: tuple[Basic, ...]) -> Iterator[tuple[Basic, tuple[Basic, ...]]]:
    """Each division in a formula, with the tests of the conditionals that it is a branch of."""
    if isinstance(node, UDiv | UMod | Div | Mod | CeilDiv | TruncDiv | TruncMod):
        yield node, tests
    for n, operand in enumerate(node.args):
        is_branch = n and isinstance(node, Select)
        taken = (node.args[0] if n == 1 else negate(node.args[0]),) if is_branch else ()
        yield from _divisions(operand, (*tests, *taken))
