"""Symbolic tensor indexing: schedule a computation, read its formulas, run it on a GPU."""

from fusersym.autoschedule import ClassicParameters, classic_schedule
from fusersym.errors import FusersymError
from fusersym.ir import Fusion, ParallelType, Tensor
from fusersym.ops import scalar, tensor
from fusersym.runtime import Kernel, classic_parameters, fuse, lower
from fusersym.schedule import Schedule, blockDim, gridDim
from fusersym.symbolic import derive, evaluate, formula, simplify, sizes

__all__ = [
    "ClassicParameters",
    "FusersymError",
    "Fusion",
    "Kernel",
    "ParallelType",
    "Schedule",
    "Tensor",
    "blockDim",
    "classic_parameters",
    "classic_schedule",
    "derive",
    "evaluate",
    "formula",
    "fuse",
    "gridDim",
    "lower",
    "scalar",
    "simplify",
    "sizes",
    "tensor",
]
