"""The benchmark's formulas, in plain NumPy. The peers run this same code: see ``translated``."""

import builtins
from collections.abc import Callable
from types import FunctionType
from typing import Any

import numpy as np

Array = Any


def translated(formula: Callable[..., Any], library: Any) -> Callable[..., Any]:
    """The same code, with ``library`` in the place of NumPy."""
    scope = {"__name__": formula.__module__, "__builtins__": builtins, "np": library}
    return FunctionType(formula.__code__, scope)


def bias_relu(x: Array, b: Array) -> Array:
    return np.maximum(x + b, 0)


def bias_gelu(x: Array, b: Array) -> Array:
    y = x + b
    return 0.5 * y * (1 + np.tanh(0.7978845608028654 * (y + 0.044715 * y * y * y)))


def scale_channels(x: Array, w: Array) -> Array:
    return np.maximum(x * w[:, None, None], 0)


def standardize(x: Array, m: Array, s: Array) -> Array:
    return (x - m) * s


def outer(a: Array, b: Array) -> Array:
    return a[:, None] * b


def heads(x: Array, b: Array) -> Array:
    batch, tokens, _ = x.shape
    y = (x + b).reshape(batch, tokens, -1, 64)
    return np.copy(np.transpose(y, (0, 2, 1, 3)), order="C")


def transpose(x: Array) -> Array:
    return x.T


def matmul(a: Array, b: Array) -> Array:
    return a @ b


def transpose_add(a: Array, b: Array) -> Array:
    return a + b.T


def pixel_shuffle(x: Array) -> Array:
    n, c, h, w = x.shape
    y = np.maximum(x, 0).reshape(n, c // 4, 2, 2, h, w)
    return np.transpose(y, (0, 1, 4, 2, 5, 3)).reshape(n, c // 4, 2 * h, 2 * w)


def stencil5(x: Array) -> Array:
    p = np.pad(x, 1)
    return (x + p[:-2, 1:-1] + p[2:, 1:-1] + p[1:-1, :-2] + p[1:-1, 2:]) / 5


def column_sum(x: Array) -> Array:
    return np.sum(x, axis=0)


def row_sum(x: Array) -> Array:
    return np.sum(x, axis=1)


def softmax(x: Array) -> Array:
    e = np.exp(x - np.max(x, axis=-1, keepdims=True))
    return e / np.sum(e, axis=-1, keepdims=True)


def layernorm(x: Array, w: Array, b: Array) -> Array:
    mean = np.mean(x, axis=-1, keepdims=True)
    variance = np.var(x, axis=-1, keepdims=True)
    return (x - mean) / np.sqrt(variance + 1e-5) * w + b


def cross_entropy(x: Array, labels: Array) -> Array:
    z = x - np.max(x, axis=1, keepdims=True)
    log_softmax = z - np.log(np.sum(np.exp(z), axis=1, keepdims=True))
    return -np.take_along_axis(log_softmax, labels[:, None], 1)[:, 0]


def embedding(table: Array, ids: Array) -> Array:
    return table[ids] * 2


def argmax(x: Array) -> Array:
    return np.argmax(x, 1)


def cumsum(x: Array) -> Array:
    return np.cumsum(x, 1)
