"""From the layouts of real arrays to the values of a fusion's sizes and strides."""

import numbers
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from sympy import Integer, Symbol

from fusersym.autoschedule import Problem, scheduler
from fusersym.errors import LaunchError
from fusersym.frontend.outlines import only_numbers
from fusersym.ir import Fusion, Scalar, Tensor, Unpack
from fusersym.ir.layout import Layout
from fusersym.ir.sizes import Sizes, extents_of, require, shape_of, size_value, where
from fusersym.runtime.arguments import Arguments
from fusersym.runtime.libraries import NUMPY, layout_of, reader_of
from fusersym.symbolic import Expr, formula, matched_by_name, symbol, to_expr
from fusersym.symbolic.limits import brief


class _Equation(NamedTuple):
    formula: Expr
    value: int
    tensor: Tensor
    axis: int


def classic_parameters(fusion: Fusion, *arrays: Any, sizes: Mapping[Any, int] | None = None) -> Any:
    """What the classic scheduler chooses for a hand-built fusion on these arguments, and why."""
    layouts = [layout_of(reading) for reading in read_inputs(fusion, arrays).readings]
    bound = bind(fusion, layouts, given_sizes(sizes))
    return scheduler("classic").parameters(fusion, Problem(bound, alignments(fusion, layouts)))


def read_inputs(fusion: Fusion, values: Sequence[Any]) -> Arguments:
    """One argument for each input of a fusion: an array for a tensor, a number for a scalar."""
    if len(values) != len(fusion.inputs):
        names = [x.name if isinstance(x, Scalar) else fusion.names[x] for x in fusion.inputs]
        raise LaunchError(
            f"The kernel takes {len(names)} arguments ({', '.join(names)}), not {len(values)}."
        )
    return Arguments(list(map(_argument, fusion.inputs, values)))


def _argument(parameter: Tensor | Scalar, value: Any) -> Any:
    if isinstance(parameter, Scalar):
        return _number(parameter, value)
    if reader_of(value):
        return value
    array, _, _ = NUMPY.read(value)
    # Python's numbers adapt, as they do in promotion, and an empty list suits any type.
    wanted = parameter.dtype.kind
    kinds = "b" if wanted == "b" else "biu" if wanted in "iu" else "biuf"
    python = only_numbers(value) and not isinstance(value, np.generic)
    if not (python and (array.dtype.kind in kinds or not array.size)):
        return array
    adapted = array.astype(parameter.dtype)
    if wanted in "iu" and (adapted != array).any():
        raise LaunchError(f"A number given for {parameter.name} does not fit in {parameter.dtype}.")
    return adapted


def _number(parameter: Scalar, value: Any) -> Any:
    kind = parameter.kind if isinstance(parameter.kind, type) else parameter.kind.type
    whole = np.dtype(kind).kind in "biu"
    allowed: Any = numbers.Integral | np.bool_ if whole else numbers.Real | np.generic
    if not isinstance(value, allowed) or isinstance(value, str | bytes | np.complexfloating):
        wanted = "an integer" if whole else "a real number"
        raise LaunchError(f"The scalar {parameter.name} must be {wanted}, not {value!r}.")
    try:
        number = kind(int(value) if whole else value)
    except OverflowError:
        raise LaunchError(
            f"{brief(value)} is out of range for the scalar {parameter.name}."
        ) from None
    return int(number) if kind is bool else number  # a bool would be taken for a flag


def check_byte_order(fusion: Fusion, layouts: Sequence[Layout]) -> None:
    """A kernel is given a native copy of a byte-swapped array, which has other bytes to view."""
    for x, layout in zip(fusion.input_tensors, layouts, strict=True):
        if layout.swapped and any(isinstance(y._origin, Unpack) for y in fusion.downstream(x)):
            raise LaunchError(
                f"The array for {fusion.names[x]} is byte-swapped, but the kernel views the bytes "
                f"of native {x.dtype}. Convert the array with astype, or use fs.fuse."
            )


def given_sizes(sizes: Mapping[Any, int] | None) -> Sizes:
    """The ``sizes`` option, whose keys are names, sizes or launch dimensions."""
    if not isinstance(sizes, Mapping | None):
        raise LaunchError(f'sizes must be a dict such as {{"N": 128}}, not {sizes!r}.')
    given: Sizes = {}
    for key, value in (sizes or {}).items():
        name = symbol(key) if isinstance(key, str) else to_expr(key)
        if not name.is_Symbol or not isinstance(value, numbers.Integral):
            raise LaunchError(f"sizes must map names to integers, not {key!r} to {value!r}.")
        if abs(int(value)) >= 2**63:
            raise LaunchError(f"A size must fit in 64 bits, but {name} = {brief(value)}.")
        given[name] = int(value)
    return given


def bind(fusion: Fusion, layouts: Sequence[Layout], given: Sizes | None = None) -> Sizes:
    """The sizes and strides that make the fusion's input tensors have these layouts."""
    pairs = list(zip(fusion.input_tensors, layouts, strict=True))
    for tensor, layout in pairs:
        _check_type(fusion.names[tensor], tensor, layout)
    sizes = {matched_by_name(s, fusion.size_symbols): n for s, n in (given or {}).items()}

    shapes = [
        _Equation(extent, layout.shape[axis], tensor, axis)
        for tensor, layout in pairs
        for axis, extent in enumerate(tensor.extents)
    ]
    _solve(shapes, sizes)
    require(fusion.size_symbols, sizes)
    if wrong := _first_false(shapes, sizes):
        raise LaunchError(
            f"Axis {wrong.axis} of {fusion.names[wrong.tensor]} has size {wrong.value}, but must "
            f"be {formula(wrong.formula)}{where(wrong.formula, sizes)}."
        )
    _check_sizes(fusion, sizes)

    strides = [
        _Equation(stride, layout.strides[axis], tensor, axis)
        for tensor, layout in pairs
        for axis, stride in enumerate(fusion.strides(tensor))
        if layout.shape[axis] > 1 and not layout.empty
    ]
    _solve(strides, sizes)
    sizes = dict.fromkeys(fusion.stride_symbols, 0) | sizes  # no index is multiplied by the rest
    if wrong := _first_false(strides, sizes):
        raise LaunchError(
            f"Axis {wrong.axis} of {fusion.names[wrong.tensor]} was declared contiguous, so its "
            f"stride must be {size_value(wrong.formula, sizes)} elements, but it is {wrong.value}. "
            "Pass a contiguous array, or declare the tensor with contiguous=False."
        )
    return sizes


def alignments(fusion: Fusion, layouts: Sequence[Layout]) -> dict[Tensor, int]:
    return {x: layout.alignment for x, layout in zip(fusion.input_tensors, layouts, strict=True)}


def _check_type(name: str, tensor: Tensor, layout: Layout) -> None:
    if layout.dtype != tensor.dtype:
        raise LaunchError(
            f"The kernel takes {name} with dtype {tensor.dtype}, but the array is {layout.dtype}. "
            "Convert the array, or declare the tensor with that dtype."
        )
    if len(layout.shape) != tensor.ndim:
        raise LaunchError(
            f"The kernel takes {name} with rank {tensor.ndim}, but the array has shape "
            f"{layout.shape}, of rank {len(layout.shape)}."
        )


def _check_sizes(fusion: Fusion, sizes: Sizes) -> None:
    """No extent is negative, and a size may be less than 1 only if that makes an input empty."""
    wrong = [(size, t) for size, t in extents_of(fusion).items() if size_value(size, sizes) < 0]
    if any(sizes[s] < 1 for s in fusion.size_symbols):
        full = [x for x in fusion.input_tensors if 0 not in shape_of(x, sizes)]
        wrong += [
            (size, x) for x in full for size in x.extents for s in size.free_symbols if sizes[s] < 1
        ]
    for extent, tensor in wrong:
        raise LaunchError(
            f"{fusion.names[tensor]} would have an axis of size {formula(extent)}"
            f"{where(extent, sizes)}, but every size must be at least 1."
        )


def _solve(equations: Sequence[_Equation], sizes: Sizes) -> None:
    """Bind each symbol that some equation is linear in, once its other symbols are bound."""
    pending = sorted(equations, key=lambda equation: not equation.formula.is_Symbol)
    known = -1
    while known < len(sizes):
        known = len(sizes)
        for expr, value, *_ in pending:
            unknown = [s for s in expr.free_symbols if s not in sizes]
            if len(unknown) == 1 and (root := _root(expr, value, unknown[0], sizes)) is not None:
                sizes[unknown[0]] = root


def _root(expr: Expr, value: int, unknown: Symbol, sizes: Sizes) -> int | None:
    """Rounded down: the check of every equation that follows finds one that does not divide."""
    if expr == unknown:
        return value
    line = expr.xreplace({s: Integer(n) for s, n in sizes.items()}).expand()
    offset, term = line.as_coeff_Add()
    slope, rest = term.as_coeff_Mul()
    return (value - int(offset)) // int(slope) if rest == unknown else None


def _first_false(equations: Sequence[_Equation], sizes: Sizes) -> _Equation | None:
    return next((e for e in equations if size_value(e.formula, sizes) != e.value), None)
