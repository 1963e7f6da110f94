"""The NumPy that the formulas use, as operations of an nvFuser definition."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib import import_module
from typing import Any

import numpy as np

from fusersym.bench.formulas import translated


def nvfused(formula: Callable[..., Any]) -> Callable[..., Any]:
    """The formula in nvFuser, defined by its first call. It works in float32, as we do."""
    definitions: list[Any] = []

    def call(*inputs: Any) -> Any:
        if not definitions:
            definitions.append(_define(formula, inputs))
        return definitions[0].execute(list(inputs))[0]

    return call


def _define(formula: Callable[..., Any], inputs: Sequence[Any]) -> Any:
    nvfuser = import_module("nvfuser")
    narrow = import_module("nvfuser.pytorch_utils").torch_dtype_to_nvfuser_dtype(inputs[0].dtype)
    with nvfuser.FusionDefinition() as definition:
        ops = definition.ops
        wide = [ops.cast(definition.from_pytorch(x), nvfuser.DataType.Float) for x in inputs]
        values = [Value(definition, t, tuple(x.shape)) for t, x in zip(wide, inputs, strict=True)]
        result = translated(formula, Value)(*values)
        row_major = list(reversed(range(len(result.shape))))
        definition.add_output(ops.stride_order(ops.cast(result.tensor, narrow), row_major))
    return definition


@dataclass(frozen=True)
class Value:
    """An nvFuser tensor and its shape. The class stands for ``np``: ``np.exp(x)`` is a method."""

    definition: Any
    tensor: Any
    shape: tuple[int, ...]

    def _apply(self, name: str, shape: Sequence[int], *arguments: Any, **options: Any) -> "Value":
        tensor = getattr(self.definition.ops, name)(self.tensor, *arguments, **options)
        return Value(self.definition, tensor, tuple(shape))

    def _binary(self, name: str, other: "Value | float") -> "Value":
        if not isinstance(other, Value):
            return self._apply(name, self.shape, self.definition.define_scalar(float(other)))
        # nvFuser adds leading axes and resolves broadcasts as NumPy does.
        return self._apply(name, np.broadcast_shapes(self.shape, other.shape), other.tensor)

    __add__ = __radd__ = functools.partialmethod(_binary, "add")
    __mul__ = __rmul__ = functools.partialmethod(_binary, "mul")
    __sub__ = functools.partialmethod(_binary, "sub")
    __truediv__ = functools.partialmethod(_binary, "div")
    maximum = functools.partialmethod(_binary, "maximum")

    def _unary(self, name: str) -> "Value":
        return self._apply(name, self.shape)

    exp = functools.partialmethod(_unary, "exp")
    sqrt = functools.partialmethod(_unary, "sqrt")
    tanh = functools.partialmethod(_unary, "tanh")

    def _reduce(self, name: str, axis: int, keepdims: bool = False, **options: int) -> "Value":
        axis %= len(self.shape)
        shape = (*self.shape[:axis], *[1] * keepdims, *self.shape[axis + 1 :])
        return self._apply(name, shape, [axis], keepdim=keepdims, **options)

    sum = functools.partialmethod(_reduce, "sum")
    max = functools.partialmethod(_reduce, "max")
    var = functools.partialmethod(_reduce, "var", correction=0)

    def mean(self, axis: int, keepdims: bool = False) -> "Value":
        return self._reduce("sum", axis, keepdims)._binary("mul", 1 / self.shape[axis])

    def copy(self, order: str) -> "Value":
        return self  # the layout is set once, on the output

    def pad(self, width: int) -> "Value":
        shape = [extent + 2 * width for extent in self.shape]
        return self._apply("pad", shape, [width] * 2 * len(shape))

    def reshape(self, *shape: int) -> "Value":
        known = np.broadcast_to(0, self.shape).reshape(shape).shape
        return self._apply("reshape", known, list(known))

    def transpose(self, axes: Sequence[int]) -> "Value":
        return self._apply("permute", [self.shape[axis] for axis in axes], list(axes))

    @property
    def T(self) -> "Value":
        return self.transpose(range(len(self.shape))[::-1])

    def __getitem__(self, key: tuple[Any, ...]) -> "Value":
        """Either new axes, or slices with no step."""
        shape = np.broadcast_to(0, self.shape)[key].shape
        if None in key:
            return self._apply("broadcast", shape, [item is None for item in key])
        bounds = [item.indices(extent) for item, extent in zip(key, self.shape, strict=True)]
        return self._apply("slice", shape, *map(list, zip(*bounds, strict=True)))
