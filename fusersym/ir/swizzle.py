"""Permutations of a two-dimensional tile."""

from collections.abc import Hashable
from dataclasses import dataclass, replace

from fusersym.ir.axis import IterDomain, NamedEnum
from fusersym.ir.transforms import Axes, Transform
from fusersym.symbolic import Div, Expr, Mod, Xor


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
                return x, Xor(x, y)
            case SwizzleType.CyclicShift:
                return x, Mod(x + y, rows)
            case SwizzleType.Transpose:
                return y, x
        return Div(y * rows + x, 4), Mod(x, 4)

    def requirement(self, rows: Expr, columns: Expr) -> str | None:
        """What a tile of this shape lacks, if anything."""
        square = rows.is_Integer and rows == columns
        match self:
            case SwizzleType.XOR if not (square and int(rows).bit_count() == 1):
                return "two equal extents that are a constant power of two"
            case SwizzleType.CyclicShift | SwizzleType.Transpose if not square:
                return "two equal, constant extents"
            case SwizzleType.Scatter if rows not in (8, 16, 32) or columns != 4:
                return "extents of 8, 16 or 32, and 4"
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
    kind: SwizzleType
    mode: SwizzleMode

    @classmethod
    def of(cls, x: IterDomain, y: IterDomain, kind: SwizzleType, mode: SwizzleMode) -> "Swizzle":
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
