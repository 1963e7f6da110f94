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


def log_softmax(x: Array) -> Array:
    z = x - np.max(x, axis=-1, keepdims=True)
    return z - np.log(np.sum(np.exp(z), axis=-1, keepdims=True))


def softmax_columns(x: Array) -> Array:
    e = np.exp(x.T - np.max(x.T, axis=-1, keepdims=True))
    return (e / np.sum(e, axis=-1, keepdims=True)).T


def layernorm_backward(g: Array, x: Array, w: Array) -> tuple[Array, Array, Array]:
    rstd = 1 / np.sqrt(np.var(x, axis=-1, keepdims=True) + 1e-5)
    y, gw = (x - np.mean(x, axis=-1, keepdims=True)) * rstd, g * w
    dx = gw - np.mean(gw, axis=-1, keepdims=True) - y * np.mean(gw * y, axis=-1, keepdims=True)
    return dx * rstd, np.sum(g * y, axis=0), np.sum(g, axis=0)


def batchnorm(x: Array) -> Array:
    mean = np.mean(x, axis=(0, 2, 3), keepdims=True)
    variance = np.var(x, axis=(0, 2, 3), keepdims=True)
    return (x - mean) / np.sqrt(variance + 1e-5)


def groupnorm_silu(x: Array, w: Array) -> Array:
    groups = x.reshape(x.shape[0], 32, -1)
    mean = np.mean(groups, axis=-1, keepdims=True)
    variance = np.var(groups, axis=-1, keepdims=True)
    y = ((groups - mean) / np.sqrt(variance + 1e-5)).reshape(x.shape) * w[:, None, None]
    return y / (1 + np.exp(-y))


def block_scale(x: Array) -> tuple[Array, Array]:
    runs = x.reshape(x.shape[0], -1, 128)
    scales = np.max(np.abs(runs), axis=-1) / 448
    return (runs / scales[:, :, None]).reshape(x.shape), scales


def best_plane(p: Array, c: Array) -> Array:
    return np.max(np.sum(p[:, None] * c, axis=2), axis=1)


def max_pool(x: Array) -> Array:
    n, c, h, w = x.shape
    return np.max(x.reshape(n, c, h // 2, 2, w // 2, 2), axis=(3, 5))


def to_nhwc(x: Array) -> Array:
    return np.transpose(x + 1, (0, 2, 3, 1)).reshape(-1)


def join(a: Array, b: Array) -> Array:
    return np.concatenate([a, b + 1], -1)


def rope(x: Array, cos: Array, sin: Array) -> Array:
    half = x.shape[-1] // 2
    return x * cos + np.concatenate([-x[..., half:], x[..., :half]], -1) * sin


def heat3d(u: Array) -> Array:
    centre = u[1:-1, 1:-1, 1:-1]
    x = u[:-2, 1:-1, 1:-1] + u[2:, 1:-1, 1:-1]
    y = u[1:-1, :-2, 1:-1] + u[1:-1, 2:, 1:-1]
    z = u[1:-1, 1:-1, :-2] + u[1:-1, 1:-1, 2:]
    return centre + 0.1 * (x + y + z - 6 * centre)


def blur5(x: Array) -> Array:
    rows = x[:, :-4] + x[:, 1:-3] + x[:, 2:-2] + x[:, 3:-1] + x[:, 4:]
    return (rows[:-4] + rows[1:-3] + rows[2:-2] + rows[3:-1] + rows[4:]) / 25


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
