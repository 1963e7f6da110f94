"""The formulas that numexpr can run as one expression. NumPy makes the views and the padding."""

from collections.abc import Callable
from importlib import import_module
from typing import Any

import numpy as np

from fusersym.bench import formulas
from fusersym.bench.formulas import Array


def _evaluate(text: str, **operands: Any) -> Array:
    """Numbers are passed as float32, since a literal would make numexpr work in float64."""
    named = {name: np.asarray(value, np.float32) for name, value in operands.items()}
    return import_module("numexpr").evaluate(text, named, order="C")


def _gelu(x: Array, b: Array) -> Array:
    text = "half * y * (1 + tanh(k * (y + c * y * y * y)))".replace("y", "(x + b)")
    return _evaluate(text, x=x, b=b, half=0.5, k=0.7978845608028654, c=0.044715)


def _heads(x: Array, b: Array) -> Array:
    split = x.reshape(*x.shape[:2], -1, 64).transpose(0, 2, 1, 3)
    return _evaluate("x + b", x=split, b=b.reshape(-1, 1, 64))


def _pixel_shuffle(x: Array) -> Array:
    n, c, h, w = x.shape
    moved = x.reshape(n, c // 4, 2, 2, h, w).transpose(0, 1, 4, 2, 5, 3)
    return _evaluate("where(x > 0, x, 0)", x=moved).reshape(n, c // 4, 2 * h, 2 * w)


def _stencil5(x: Array) -> Array:
    p = np.pad(x, 1)
    around = {"n": p[:-2, 1:-1], "s": p[2:, 1:-1], "w": p[1:-1, :-2], "e": p[1:-1, 2:]}
    return _evaluate("(x + n + s + w + e) / five", x=x, five=5, **around)


#: A reduction must come last in an expression, which rules out softmax and layernorm.
EQUIVALENTS: dict[Callable[..., Array], Callable[..., Array]] = {
    formulas.bias_relu: lambda x, b: _evaluate("where(x + b > 0, x + b, 0)", x=x, b=b),
    formulas.bias_gelu: _gelu,
    formulas.scale_channels: lambda x, w: _evaluate(
        "where(x * w > 0, x * w, 0)", x=x, w=w[:, None, None]
    ),
    formulas.standardize: lambda x, m, s: _evaluate("(x - m) * s", x=x, m=m, s=s),
    formulas.outer: lambda a, b: _evaluate("a * b", a=a[:, None], b=b),
    formulas.heads: _heads,
    formulas.transpose_add: lambda a, b: _evaluate("a + b", a=a, b=b.T),
    formulas.pixel_shuffle: _pixel_shuffle,
    formulas.stencil5: _stencil5,
    formulas.column_sum: lambda x: _evaluate("sum(x, axis=0)", x=x),
    formulas.row_sum: lambda x: _evaluate("sum(x, axis=1)", x=x),
}
