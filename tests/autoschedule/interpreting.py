"""A fusion of matrices, run by NumPy with the steps and merges of its folds, uncompiled."""

import numpy as np

from fusersym.ir import Elementwise, Reduction, Tensor, Unpack
from fusersym.ir.terms import Computed, Constant, Named, Part

#: So many threads share a row.
THREADS = 8
FUNCTIONS = {
    "larger": np.maximum,
    "smaller": np.minimum,
    "astype": lambda x: x,
    "copy": lambda x: x,
}


def interpreted(fusion, *arrays):
    """Its reductions must be along the last axis, and its views change only axes of size 1."""
    known = dict(zip(fusion.inputs, arrays, strict=True))
    for operation in fusion.operations:
        operands = [known[x] if isinstance(x, Tensor) else x for x in operation.operands]
        if isinstance(operation, Reduction):
            [fold] = operation.folds
            results = folded(fold, np.broadcast_arrays(*operands))
        elif isinstance(operation, Elementwise):
            typed = (np.asarray(x, t) for x, t in zip(operands, operation.types, strict=True))
            results = [function(operation.function)(*typed)]
        elif isinstance(operation, Unpack):
            results = [operands[0].view(operation.outputs[0].dtype)]
        else:
            results = operands
        for y, value in zip(operation.outputs, results, strict=False):
            known[y] = np.asarray(value, y.dtype).reshape([*map(int, y.extents)])
    return [known[y] for y in fusion.outputs]


def folded(fold, operands):
    """The fold's steps are taken in turn, but an ordinary sum is left to NumPy."""
    if fold.step.name == "add":
        return [operands[0].sum(-1)]
    state = [np.full((len(operands[0]), THREADS), x) for x in fold.initial]
    for start in range(0, operands[0].shape[1], THREADS):
        state = updated(fold.step, state, [x[:, start : start + THREADS] for x in operands])
    while state[0].shape[1] > 1:
        state = updated(fold.merge, [x[:, ::2] for x in state], [x[:, 1::2] for x in state])
    return state


def updated(update, state, taken):
    registers = {}

    def value(term):
        match term:
            case Part(of, position):
                return (state if of == "state" else taken)[position]
            case Constant():
                return term.value
            case Named(_, inner):
                if id(term) not in registers:
                    registers[id(term)] = value(inner)
                return registers[id(term)]
            case Computed(name, operands, dtype):
                result = function(name)(*map(value, operands))
                return result if dtype is None else result.astype(dtype)
        return term

    return [value(x).astype(old.dtype) for x, old in zip(update.results, state, strict=False)]


def function(name):
    return FUNCTIONS.get(name) or getattr(np, name)
