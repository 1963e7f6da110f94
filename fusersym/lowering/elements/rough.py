"""The divisions of 16-bit floats whose last bits, as a float32, nothing can tell."""

import numpy as np

from fusersym.caches import cached_on_argument
from fusersym.ir import Composite, Elementwise, Fusion, Operation, Reduction, Tensor
from fusersym.ir.dtypes import HALVES
from fusersym.ir.views import is_view

_SMOOTH = {"add", "subtract", "multiply", "divide", "negative", "square", "copy", "absolute"}
_APPROXIMATE = {"exp", "exp2", "tanh"}


@cached_on_argument
def rough_quotients(fusion: Fusion) -> set[Tensor]:
    """Those whose divisor is unrounded anyway, and that lead only smoothly to 16-bit outputs.

    So ``x / y`` still gives NumPy's bits, and ``floor(x / x.max())`` is still 1 at the maximum.
    """
    bodies = (x.body if isinstance(x, Composite) else (x,) for x in fusion.operations)
    operations = [operation for body in bodies for operation in body]
    # A float32 that a 16-bit float is divided by was stored by an earlier kernel.
    unrounded = {x for x in fusion.input_tensors if x.dtype == np.float32}
    for operation in operations:
        is_source = isinstance(operation, Reduction) or _function(operation) in _APPROXIMATE
        if is_source or not unrounded.isdisjoint(operation.producers):
            unrounded.update(operation.outputs)
    exact = {y for y in fusion.outputs if y.dtype not in HALVES}
    for operation in reversed(operations):
        is_smooth = is_view(operation) or _function(operation) in _SMOOTH | _APPROXIMATE
        if not (is_smooth and exact.isdisjoint(operation.outputs)):
            exact.update(operation.producers)
    return {
        x.outputs[0]
        for x in operations
        if _function(x) == "divide"
        and x.outputs[0].dtype in HALVES
        and x.outputs[0] not in exact
        and any(x.operands[1] is y for y in unrounded)
    }


def _function(operation: Operation) -> str:
    return operation.function if isinstance(operation, Elementwise) else ""
