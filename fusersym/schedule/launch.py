"""Launch dimensions as split factors: ``split(y, 0, fs.blockDim.x)``."""

from typing import NamedTuple

from sympy import Symbol

from fusersym.ir import BLOCK_TYPES, THREAD_TYPES, ParallelType
from fusersym.symbolic import Size, symbol


class Dim3(NamedTuple):
    x: Size
    y: Size
    z: Size


blockDim = Dim3(*(Size(symbol(f"bdim{axis}")) for axis in "xyz"))
gridDim = Dim3(*(Size(symbol(f"gdim{axis}")) for axis in "xyz"))

#: The symbol for how many blocks or threads of each type are launched.
DIMENSIONS: dict[ParallelType, Symbol] = {
    kind: size.expr
    for kind, size in zip(BLOCK_TYPES + THREAD_TYPES, gridDim + blockDim, strict=True)
}
