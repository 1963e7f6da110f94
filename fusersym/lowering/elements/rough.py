"""The divisions whose last bits nothing can tell, as what they divide by is not exact anyway."""

import numpy as np

from fusersym.caches import cached_on_argument
from fusersym.ir import Composite, Elementwise, Fusion, Operation, Reduction, Tensor
from fusersym.ir.dtypes import HALVES
from fusersym.ir.views import is_view

_SMOOTH = {"add", "subtract", "multiply", "divide", "negative", "square", "copy", "absolute"}
_APPROXIMATE = {"exp", "exp2", "tanh"}


@cached_on_argument
def rough_quotients(fusion: Fusion) -> set[Tensor]:
    """Those of 16-bit floats whose divisor is unrounded, and that lead smoothly to 16-bit outputs.

    So ``x / y`` still gives NumPy's bits, and ``floor(x / x.max())`` is still 1 at the maximum.
    """
    operations = _operations(fusion)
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


@cached_on_argument
def inverse_exponentials(fusion: Fusion) -> set[Tensor]:
    """The float32 reciprocals of what is computed from an exponential, as in a sigmoid."""
    inexact, found = set[Tensor](), set[Tensor]()
    for x in _operations(fusion):
        if _function(x) in _APPROXIMATE or not inexact.isdisjoint(x.producers):
            inexact.update(x.outputs)
            is_one = isinstance(x.operands[0], np.generic) and x.operands[0] == 1
            is_inverse = _function(x) == "reciprocal" or (_function(x) == "divide" and is_one)
            found.update(y for y in x.outputs if is_inverse and y.dtype == np.float32)
    return found


def _operations(fusion: Fusion) -> list[Operation]:
    bodies = (x.body if isinstance(x, Composite) else (x,) for x in fusion.operations)
    return [operation for body in bodies for operation in body]


def _function(operation: Operation) -> str:
    return operation.function if isinstance(operation, Elementwise) else ""
