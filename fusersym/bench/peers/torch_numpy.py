"""The NumPy functions that the formulas use, each as one torch operation."""

import torch
from torch import Tensor

exp, sqrt, tanh, transpose = torch.exp, torch.sqrt, torch.tanh, torch.permute
log, argmax, cumsum = torch.log, torch.argmax, torch.cumsum
abs, concatenate = torch.abs, torch.cat

Axes = int | tuple[int, ...]


def maximum(x: Tensor, floor: float) -> Tensor:
    return torch.clamp_min(x, floor)


def copy(x: Tensor, order: str) -> Tensor:
    return x.clone(memory_format=torch.contiguous_format if order == "C" else torch.preserve_format)


def pad(x: Tensor, width: int) -> Tensor:
    return torch.nn.functional.pad(x, (width, width) * x.ndim)


def sum(x: Tensor, axis: Axes, keepdims: bool = False) -> Tensor:
    return torch.sum(x, axis, keepdim=keepdims)


def max(x: Tensor, axis: Axes, keepdims: bool = False) -> Tensor:
    return torch.amax(x, axis, keepdim=keepdims)


def mean(x: Tensor, axis: Axes, keepdims: bool = False) -> Tensor:
    return torch.mean(x, axis, keepdim=keepdims)


def var(x: Tensor, axis: Axes, keepdims: bool = False) -> Tensor:
    return torch.var(x, axis, correction=0, keepdim=keepdims)


def take_along_axis(x: Tensor, indices: Tensor, axis: int) -> Tensor:
    return torch.gather(x, axis, indices)
