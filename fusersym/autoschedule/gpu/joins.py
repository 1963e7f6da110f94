"""Tiles for joins whose parts have awkward widths.

Each thread goes down one column of a tile, so it chooses among the parts once. The tile lies as the
output does, which then takes it in whole vectors.
"""

from dataclasses import dataclass
from math import gcd, prod

from sympy import Mul

from fusersym.autoschedule.gpu.tiles import MAX_OPERANDS, Tiles, most_elements
from fusersym.autoschedule.memory_order import Run, Strided, Unfolding, Walk, followed
from fusersym.autoschedule.problem import Problem
from fusersym.autoschedule.steps import arrange, power_of_two_within, tile
from fusersym.autoschedule.transposes import operands_across
from fusersym.ir import Fusion, Remap, Tensor
from fusersym.ir.remap import coordinate
from fusersym.schedule import Schedule
from fusersym.symbolic import Condition, Expr, Mod, equal
from fusersym.target import WARP

#: A smaller output is done as soon without tiles, and fewer rows would leave them largely empty.
MIN_ELEMENTS, MIN_ROWS = 1 << 16, 64
#: A block has about so many threads, or up to so many if that gives each warp fewer columns.
THREADS, MOST_THREADS = 256, 768
#: Up to so many parts of whole vectors cost little to choose among.
FEW_PARTS = 3


@dataclass(frozen=True)
class JoinTiles(Tiles):
    """The axes are the rows and the columns of a join."""

    def filling(self, s: Schedule, tensor: Tensor) -> Schedule:
        """A warp has few columns, and so few parts, as its threads lie down the rows first."""
        depth = max(self.share // self.load, 1)
        s = self._boxed(s, tensor, [[0], [1]])
        s = s.split(tensor, -1, self.load).split(tensor, 1, depth, inner=False)
        s = arrange(s, tensor, [[3, 2], [1], [4]]).parallelize(tensor, 2, "Unroll")
        s = s.parallelize(tensor, 3, "Vectorize", where_legal=True)
        return tile(s, tensor, 1, "TIDy", [(WARP, "TIDx")]).memory(tensor, "shared").compact(tensor)


def find(fusion: Fusion, problem: Problem, lanes: int) -> JoinTiles | None:
    """Tiles for the joins that the largest output reads in place, or after a reshape."""
    output = max(fusion.outputs, key=problem.elements)
    joins = [x for x in fusion.operations if isinstance(x, Remap) and _is_join(x)]
    if not joins or problem.elements(output) < MIN_ELEMENTS:
        return None
    awkward = {x.outputs[0]: x for x in joins if _is_awkward(fusion, x, problem, lanes)}
    found = followed(fusion, problem, {y: _by_columns(x, problem) for y, x in awkward.items()})

    def has_columns(tensor: Tensor, axes: Unfolding, array: Strided) -> bool:
        is_moved = isinstance(fusion.definition(tensor), Remap) and tensor not in awkward
        return not is_moved and axes.order == (1, 0) and array.sizes[0] >= MIN_ROWS

    if not (joined := operands_across(fusion, problem, output, found, has_columns)):
        return None
    operands, axes, array = joined.operands[:MAX_OPERANDS], joined.axes, joined.array
    row, share = array.sizes[1], 2 * lanes
    load = gcd(row, *(_lanes(x, problem, lanes) for x in awkward.values()))
    most, columns = min(MOST_THREADS, most_elements(operands) // share), row // load
    if is_whole := columns <= most:
        abreast = min(
            power_of_two_within(most // columns), max(WARP, power_of_two_within(THREADS // columns))
        )
        width, store = 1, lanes
    else:
        abreast, width, store = 1, min(THREADS, power_of_two_within(most)) * load, gcd(row, lanes)
    reasons = {
        "height": f"{abreast} threads go down each column",
        "width": f"a row of {row:,} is {'not ' * is_whole}cut into pieces",
        "share": "so many to a thread keep enough loads in flight",
        "load": f"the widest vector, of up to {lanes}, that divides every part",
        "store": f"the widest vector, of up to {lanes}, that the output's rows allow",
    }
    whole, height = frozenset([1] * is_whole), abreast * share // load
    shape = output.extents, operands, axes, whole, height, width
    widths = (n for x in awkward.values() for n in _widths(x) if load > 1 and not n.is_Integer)
    facts = tuple(dict.fromkeys(equal(Mod(n, load), 0) for n in widths))
    return JoinTiles(*shape, share, load, store, False, facts, reasons)


def whole_rows(fusion: Fusion, problem: Problem, lanes: int) -> tuple[Condition, ...]:
    """That a join's rows are whole vectors, where its parts are. A vector then has one part."""
    joins = (x for x in fusion.operations if isinstance(x, Remap) and _is_join(x))
    rows = (_row(x) for x in joins if _axis(x) and _lanes(x, problem, lanes) == lanes)
    return tuple(dict.fromkeys(equal(Mod(row, lanes), 0) for row in rows if not row.is_Integer))


def _row(join: Remap) -> Expr:
    return Mul(*join.outputs[0].extents[_axis(join) :])


def _is_join(operation: Remap) -> bool:
    return operation.function in ("concatenate", "stack") and _axis(operation) is not None


def _axis(join: Remap) -> int | None:
    tested = set().union(*(source.condition.free_symbols for source in join.sources))
    return next((k for k in range(join.outputs[0].ndim) if coordinate(k) in tested), None)


def _widths(join: Remap) -> list[Expr]:
    """How many elements each part gives to a row."""
    return [Mul(*x.extents[_axis(join) :]) for x in join.operands if isinstance(x, Tensor)]


def _lanes(join: Remap, problem: Problem, lanes: int) -> int:
    """The widest vector that never has elements of two parts."""
    return gcd(lanes, *map(problem.value, _widths(join)))


def _is_awkward(fusion: Fusion, join: Remap, problem: Problem, lanes: int) -> bool:
    """Whether to choose a part for each lane of a vector would cost more than tiles do.

    Where a short row has a known length, each lane knows its part. Two parts cost little, and
    tiles would hold up the loads of whatever they are combined with.
    """
    row, parts, is_output = _row(join), len(join.operands), fusion.is_output(join.outputs[0])
    if (row.is_Integer and lanes % row == 0) or (parts <= 2 and not is_output):
        return False
    is_narrow = is_output and problem.value(row) < WARP * lanes
    return parts > FEW_PARTS or is_narrow or _lanes(join, problem, lanes) < lanes


def _by_columns(join: Remap, problem: Problem) -> tuple[Walk, ...]:
    """As if the join were stored column after column, which is how it is best made."""
    shape, axis = join.outputs[0].extents, _axis(join) or 0
    order = [*range(axis, len(shape)), *range(axis)]
    sizes = [problem.value(shape[k]) for k in order]
    return tuple(Run(n, prod(sizes[order.index(k) + 1 :])) for k, n in enumerate(shape))
