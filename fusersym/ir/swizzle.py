"""Permutations of a two-dimensional tile."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from fusersym.errors import FormulaError
from fusersym.ir.axis import IterDomain, NamedEnum
from fusersym.ir.transforms import Axes, Transform
from fusersym.symbolic import Div, Expr, Mod, Xor, evaluate, formula, symbol

#: What the formulas of a swizzle may name: a place in the tile, and the tile's extents.
TILE_NAMES = tuple(map(symbol, "xyXY"))
#: A swizzle of one's own is proved by trying every place in its tile.
MOST_PLACES = 1 << 20


class SwizzleType(NamedEnum):
    ZShape = "zshape"
    XOR = "xor"
    CyclicShift = "cyclic"
    Transpose = "transpose"
    Scatter = "scatter"

    def apply(self, x: Expr, y: Expr, rows: Expr, columns: Expr) -> tuple[Expr, Expr]:
        """Where ``(x, y)`` goes in a tile of that shape."""
        match self:
            case SwizzleType.ZShape:
                return x, y + Mod(x, 2) * (columns - 1 - 2 * y)
            case SwizzleType.XOR:
                fits = rows.is_Integer and rows <= columns
                return x, Xor(x if fits else Mod(x, columns), y)
            case SwizzleType.CyclicShift:
                return x, Mod(x + y, rows)
            case SwizzleType.Transpose:
                return y, x
        return Div(y * rows + x, 4), Mod(x, 4)

    def requirement(self, rows: Expr, columns: Expr) -> str | None:
        """What a tile of this shape lacks, if anything."""
        square = rows.is_Integer and rows == columns
        match self:
            case SwizzleType.XOR if not (columns.is_Integer and int(columns).bit_count() == 1):
                return "a second extent that is a constant power of two"
            case SwizzleType.CyclicShift | SwizzleType.Transpose if not square:
                return "two equal, constant extents"
            case SwizzleType.Scatter if rows not in (8, 16, 32) or columns != 4:
                return "extents of 8, 16 or 32, and 4"
        return None


@dataclass(frozen=True)
class Permutation:
    """A swizzle of one's own: where ``(x, y)`` goes in an ``X`` by ``Y`` tile."""

    row: Expr
    column: Expr

    def apply(self, x: Expr, y: Expr, rows: Expr, columns: Expr) -> tuple[Expr, Expr]:
        values = dict(zip(TILE_NAMES, (x, y, rows, columns), strict=True))
        return self.row.xreplace(values), self.column.xreplace(values)

    def requirement(self, rows: Expr, columns: Expr) -> str | None:
        if not (rows.is_Integer and columns.is_Integer and rows * columns <= MOST_PLACES):
            return f"constant extents, and a tile of at most {MOST_PLACES:,} elements"
        fault = _counterexample(self, int(rows), int(columns))
        return fault and f"to permute its {rows} by {columns} tile, but {fault}"

    def __str__(self) -> str:
        return f"({formula(self.row)}, {formula(self.column)})"


SwizzleKind = SwizzleType | Permutation


@lru_cache(maxsize=256)
def _counterexample(kind: Permutation, rows: int, columns: int) -> str | None:
    """A map of a finite set into itself is a permutation if no two places have one image."""
    x, y = np.indices((rows, columns)).reshape(2, -1)
    try:
        row, column = (
            np.broadcast_to(evaluate(part, x=x, y=y, X=rows, Y=columns), x.shape)
            for part in (kind.row, kind.column)
        )
    except FormulaError as error:
        return f"it has no value at some place. {error}".rstrip(".")
    for k in np.flatnonzero((row < 0) | (row >= rows) | (column < 0) | (column >= columns)):
        return f"({x[k]}, {y[k]}) goes outside it, to ({row[k]}, {column[k]})"
    image = (row * columns + column).astype(np.int64)
    for k in np.flatnonzero(np.bincount(image)[image] > 1):
        other = np.flatnonzero(image == image[k])[1]
        return f"({x[k]}, {y[k]}) and ({x[other]}, {y[other]}) both go to ({row[k]}, {column[k]})"
    return None


class SwizzleMode(NamedEnum):
    """Data permutes a tensor's storage, and Loop the order in which its elements are visited."""

    Data = "data"
    Loop = "loop"


@dataclass(frozen=True, eq=False, repr=False)
class Swizzle(Transform):
    """Marks two axes for a permutation.

    As a change of coordinates it is the identity, since an element is the same element wherever
    it is stored and whenever it is visited. Indexing applies ``kind`` to the storage position, or
    to the two loop variables.
    """

    sources: tuple[IterDomain, IterDomain]
    results: tuple[IterDomain, IterDomain]
    kind: SwizzleKind
    mode: SwizzleMode

    @classmethod
    def of(cls, x: IterDomain, y: IterDomain, kind: SwizzleKind, mode: SwizzleMode) -> "Swizzle":
        return cls((x, y), (replace(x), replace(y)), kind, mode)

    @property
    def inputs(self) -> Axes:
        return self.sources

    @property
    def outputs(self) -> Axes:
        return self.results

    @property
    def signature(self) -> Hashable:
        return ("swizzle", self.kind, self.mode)

    def replay(self, *inputs: IterDomain) -> "Swizzle":
        return Swizzle.of(inputs[0], inputs[1], self.kind, self.mode)

    def backward(self, *outputs: Expr) -> tuple[Expr, ...]:
        return outputs

    def forward(self, *inputs: Expr) -> tuple[Expr, ...]:
        return inputs

    def __repr__(self) -> str:
        return (
            f"{self.kind} swizzle of the {self.mode.value} of {self.sources[0]}, {self.sources[1]}"
        )
