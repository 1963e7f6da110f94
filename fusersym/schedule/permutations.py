"""The ways to say which permutation a swizzle is: a name, two formulas or an index map."""

from collections.abc import Sequence
from typing import Any, Protocol, runtime_checkable

from fusersym.errors import FormulaError, ScheduleError
from fusersym.ir import SwizzleKind, SwizzleType
from fusersym.ir.swizzle import TILE_NAMES, Permutation
from fusersym.symbolic import Div, Expr, Mod, formula, to_expr
from fusersym.symbolic.simplifier.context import Range


@runtime_checkable
class TileMap(Protocol):
    """What a swizzle needs of an index map, which belongs to a later stage."""

    @property
    def ranges(self) -> dict[str, Range]: ...

    @property
    def formulas(self) -> dict[str, Expr]: ...


Described = SwizzleType | str | Sequence[Any] | TileMap


def kind_of(given: Described, rows: Expr, columns: Expr) -> SwizzleKind:
    """Whether it permutes the tile is for the result's ``requirement`` to say."""
    if isinstance(given, TileMap):
        texts = as_text(given)
        for (name, (low, high)), extent in zip(given.ranges.items(), (rows, columns), strict=True):
            if low != 0 or high is None or not (high == extent or high.is_Symbol):
                raise ScheduleError(
                    f"Cannot swizzle a {formula(rows)} by {formula(columns)} tile with this map: "
                    f"{name} has another range. Give it the range (0, {formula(extent)})."
                )
        given = texts
    if not isinstance(given, list | tuple):
        return SwizzleType.of(given)  # type: ignore[arg-type]
    usage = "Give two formulas in x, y and their extents X and Y, as in ['x', '(x + y) % Y']."
    try:
        parts = [to_expr(part) for part in given]
    except FormulaError as error:
        raise ScheduleError(f"Cannot swizzle by {given!r}. {error} {usage}") from None
    known = {s.name: s for s in TILE_NAMES}
    names = {s: known.get(s.name) for part in parts for s in part.free_symbols}
    if len(parts) != 2 or None in names.values():
        raise ScheduleError(f"Cannot swizzle by {given!r}. {usage}")
    return Permutation(*(part.xreplace(names) for part in parts))


def as_text(index_map: TileMap) -> list[str]:
    """Its two formulas, in ``x``, ``y``, ``X`` and ``Y``. One output is a row-major offset."""
    ranges, parts = index_map.ranges, list(index_map.formulas.values())
    if len(ranges) != 2 or len(parts) > 2:
        raise ScheduleError(
            f"Cannot swizzle by a map from {', '.join(ranges) or 'nothing'} to "
            f"{', '.join(index_map.formulas)}. Give one from two names to a row and a column."
        )
    x, y, rows, columns = TILE_NAMES
    ends = zip((high for _, high in ranges.values()), (rows, columns), strict=True)
    names = {high.name: extent for high, extent in ends if high is not None and high.is_Symbol}
    names |= dict(zip(ranges, (x, y), strict=True))
    if others := sorted({s.name for part in parts for s in part.free_symbols} - {*names}):
        raise ScheduleError(
            f"Cannot swizzle by a map that depends on {others[0]}. Put a number in its place."
        )
    parts = [part.xreplace({s: names[s.name] for s in part.free_symbols}) for part in parts]
    if len(parts) == 1:
        parts = [Div(parts[0], columns), Mod(parts[0], columns)]
    return [str(formula(part)) for part in parts]
