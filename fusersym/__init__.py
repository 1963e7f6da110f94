"""Symbolic tensor indexing: schedule a computation, read its formulas, run it on a GPU."""

from fusersym.autoschedule import ClassicParameters, classic_schedule
from fusersym.backends import cuda_available
from fusersym.comparing import compare
from fusersym.errors import FusersymError
from fusersym.explain.layouts import CuteLayout, apply_layout
from fusersym.explain.sliders import explore
from fusersym.foreign import ForeignKernel, read_kernel
from fusersym.frontend.ops import (
    arange,
    erf,
    eye,
    fold,
    full,
    gather,
    mma,
    random,
    random_like,
    reduce_together,
    scalar,
    scan,
    shift,
    tensor,
    view_as_scalar,
    welford,
    with_order,
)
from fusersym.fused import fuse
from fusersym.ir import Fusion, ParallelType, Tensor
from fusersym.kernel import Kernel, lower
from fusersym.maps import IndexMap, index_map
from fusersym.proving import prove
from fusersym.pytorch.listing import torch_kernels
from fusersym.runtime.binding import classic_parameters
from fusersym.schedule import Schedule, blockDim, gridDim
from fusersym.symbolic import derive, evaluate, formula, simplify, sizes
from fusersym.symbolic.evaluation import python_function
from fusersym.tuning import tune
from fusersym.version import VERSION

__version__ = VERSION

__all__ = [
    "ClassicParameters",
    "CuteLayout",
    "ForeignKernel",
    "FusersymError",
    "Fusion",
    "IndexMap",
    "Kernel",
    "ParallelType",
    "Schedule",
    "Tensor",
    "apply_layout",
    "arange",
    "blockDim",
    "classic_parameters",
    "classic_schedule",
    "compare",
    "cuda_available",
    "derive",
    "erf",
    "evaluate",
    "explore",
    "eye",
    "fold",
    "formula",
    "full",
    "fuse",
    "gather",
    "gridDim",
    "index_map",
    "lower",
    "mma",
    "prove",
    "python_function",
    "random",
    "random_like",
    "read_kernel",
    "reduce_together",
    "scalar",
    "scan",
    "shift",
    "simplify",
    "sizes",
    "tensor",
    "torch_kernels",
    "tune",
    "view_as_scalar",
    "welford",
    "with_order",
]
