"""Operations that read past a tensor's edges, or mask part of it: pads, shifts and windows."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sympy import Integer

from fusersym.errors import DefinitionError
from fusersym.frontend.ops.elementwise import as_tensor
from fusersym.frontend.ops.operands import operands_of
from fusersym.frontend.ops.registry import implements
from fusersym.frontend.ops.remap import Choice, coordinates, remap, within
from fusersym.frontend.ops.shapes import extent
from fusersym.frontend.ops.sizing import Sizing, axis_of, listed, whole
from fusersym.frontend.ops.slicing import along
from fusersym.frontend.ops.trace import trace_of
from fusersym.ir import IterDomain, Tensor
from fusersym.symbolic import CeilDiv, Expr, Max, Min, Mod, all_of, less, less_equal

_STATISTICS: dict[str, Any] = {"maximum": np.max, "minimum": np.min, "mean": np.mean}
#: Each mode, with the option that it takes and that option's default.
_MODES: dict[str, dict[str, Any]] = {
    "constant": {"constant_values": 0},
    **{mode: {} for mode in ("edge", "wrap", "empty")},
    **{mode: {"reflect_type": "even"} for mode in ("reflect", "symmetric")},
    **{mode: {"stat_length": None} for mode in _STATISTICS},
    "linear_ramp": {"end_values": 0},
}
Sides = Sequence[tuple[Any, Any]]


@implements(np.pad)
def pad(array: Any, pad_width: Any, mode: str = "constant", **options: Any) -> Tensor:
    if mode not in _MODES:
        raise DefinitionError(f"np.pad supports the modes {', '.join(_MODES)}, not {mode!r}.")
    if options.keys() - _MODES[mode] or options.get("reflect_type", "even") != "even":
        raise DefinitionError(f"np.pad does not support {options} with the mode {mode!r}.")
    [option] = (_MODES[mode] | options).values() or [0]
    sizing = Sizing(array, pad_width, option)
    source = as_tensor(array, sizing.trace)
    if isinstance(pad_width, dict):
        named = {axis_of(k, source.ndim): _sides(width, 1)[0] for k, width in pad_width.items()}
        pad_width = [named.get(k, (0, 0)) for k in range(source.ndim)]
    widths = _widths(pad_width, source.ndim, sizing)
    if mode in _STATISTICS or mode == "linear_ramp":
        return _with_margins(source, widths, mode, _sides(option, source.ndim))
    axes = list(zip(source.extents, widths, strict=True))
    shape = [sizing.extent(before + size + after) for size, (before, after) in axes]
    index = [i - before for i, (before, _) in zip(coordinates(shape), widths, strict=True)]
    if mode in ("constant", "empty"):
        choices = _framed(source, index, widths, _sides(option, source.ndim))
    else:
        folded = [_folded(i, *axis, mode, sizing) for i, axis in zip(index, axes, strict=True)]
        choices = [Choice(source, folded)]
    return remap("pad", shape, source.dtype, choices, sizing)


def _with_margins(x: Any, widths: Sides, mode: str, options: Sides) -> Tensor:
    """Padding that is computed. Each axis in turn sees the margins of those before it."""
    x = x.copy()
    for axis, (pair, settings) in enumerate(zip(widths, options, strict=True)):
        if pair == (0, 0):
            continue
        if x.extents[axis] == 0:
            raise DefinitionError(
                f'An empty axis can be padded only with "constant", not {mode!r}.'
            )
        low = _margin(x, axis, pair[0], mode, settings[0])
        high = np.flip(_margin(np.flip(x, axis), axis, pair[1], mode, settings[1]), axis)
        x = np.concatenate([low, x, high], axis, dtype=x.dtype)
    return x


def _margin(x: Any, axis: int, width: Expr, mode: str, option: Any) -> Any:
    """What goes before ``x`` along an axis."""
    count = extent(width, trace_of(x))
    if mode == "linear_ramp":
        edge: Any = along(x, axis, 0)
        return np.linspace(option, edge, count, endpoint=False, dtype=x.dtype, axis=axis)
    if option is not None and option < 1:
        raise DefinitionError(f"The stat_length of np.pad must be at least 1, not {option}.")
    values = _STATISTICS[mode](along(x, axis, np.s_[:option]), axis, keepdims=True)
    values = np.round(values) if x.dtype.kind in "iu" else values
    return np.broadcast_to(values.astype(x.dtype), (*x.shape[:axis], count, *x.shape[axis + 1 :]))


def _sides(value: Any, rank: int) -> Sides:
    """A pair for each axis, from one number, one pair, or either for each axis."""
    rows = [listed(row) for row in listed(value)]
    if not any(isinstance(row, tuple | list) for row in listed(value)):
        rows = [listed(value)]
    if len(rows) not in (1, rank) or any(len(row) not in (1, 2) for row in rows):
        raise DefinitionError(f"Expected a number, a pair, or {rank} pairs, not {value!r}.")
    return [(row[0], row[-1]) for row in rows] * (rank if len(rows) == 1 else 1)


def _widths(value: Any, rank: int, sizing: Sizing) -> Sides:
    return [
        (sizing.count(before, "Padding"), sizing.count(after, "Padding"))
        for before, after in _sides(value, rank)
    ]


def _framed(source: Tensor, index: Sequence[Expr], widths: Sides, values: Sides) -> list[Choice]:
    """The source where the index is in range, and else the value of the last axis that is not."""
    fills = operands_of(*(value for pair in values for value in pair))
    if any(isinstance(fill, Tensor) for fill in fills):
        raise DefinitionError("The values to pad with must be numbers. Use np.concatenate.")
    axes = list(zip(index, source.extents, widths, strict=True))
    if all(fill is fills[0] for fill in fills):
        inside = all_of(*(within(i, size, *width) for i, size, width in axes))
        return [Choice(source, index, inside), *map(Choice, fills[:1])]
    choices = [Choice(source, index)]
    for (i, size, (before, after)), low, high in zip(axes, fills[::2], fills[1::2], strict=True):
        choices += [Choice(low, (), less(i, 0))] * (before != 0)
        choices += [Choice(high, (), less_equal(size, i))] * (after != 0)
    return choices[::-1]


def _folded(i: Expr, size: Expr, width: tuple[Expr, Expr], mode: str, sizing: Sizing) -> Expr:
    """The position in range that stands for ``i``."""
    if width == (0, 0) or size == 1:
        return i
    if size == 0:
        raise DefinitionError(f'An empty axis can be padded only with "constant", not {mode!r}.')
    if mode == "edge":
        return Min(Max(i, 0), size - 1)
    if mode == "wrap":
        return Mod(i, size)
    repeated = int(mode == "symmetric")  # whether the mirror repeats the edge
    half = size - 1 + repeated
    if all(sizing.expect(less_equal(side, half)) for side in width):
        return Min(Max(i, -repeated - i), 2 * half - repeated - i)
    return Min(Mod(i, 2 * half), 2 * half - repeated - Mod(i, 2 * half))


def shift(t: Any, offsets: Any, padding: Any = None) -> Tensor:
    """``out[i] = t[i - offsets]``, or zero where that is outside ``t``.

    ``padding`` limits how many such zeros each axis has. The positions beyond them are invalid:
    they are zero too, and so is whatever is computed from them elementwise. Reductions skip them.
    """
    source, sizing = as_tensor(t), Sizing(t)
    steps = _each(offsets, source.ndim, "offset")
    room = map(abs, steps) if padding is None else _each(padding, source.ndim, "padding", least=0)
    axes = []
    for size, step, zeros in zip(source.extents, steps, room, strict=True):
        if (invalid := abs(step) - zeros) <= 0 or size == 0:
            axes.append(IterDomain.of_size(size))
        elif sizing.expect(less(invalid, size)):
            axes.append(IterDomain(size, start=invalid * (step > 0), stop=invalid * (step < 0)))
        else:
            raise DefinitionError(
                f"A shift by {step} leaves no valid position among {sizing.show(size)}. Pad more."
            )
    index = [i - step for i, step in zip(coordinates(source.extents), steps, strict=True)]
    widths = [(max(step, 0), max(-step, 0)) for step in steps]
    return remap("shift", axes, source.dtype, _framed(source, index, widths, [(0, 0)]), sizing)


def gather(t: Any, window: Any, pad: Any = None, stride: Any = None) -> Tensor:
    """Sliding windows: ``out[*i, *w] = t[stride*i + w - before]``, or zero outside ``t``.

    ``pad`` is the padding before and after each axis, as ``np.pad`` takes it. Only the windows
    that fit in the padded tensor are kept.
    """
    source, sizing = as_tensor(t), Sizing(t)
    lengths = _each(window, source.ndim, "window", least=1)
    strides = _each(1 if stride is None else stride, source.ndim, "stride", least=1)
    widths = _widths(0 if pad is None else pad, source.ndim, sizing)
    counts = []
    for size, length, width, step in zip(source.extents, lengths, widths, strides, strict=True):
        if not sizing.expect(less_equal(length, padded := size + sum(width))):
            raise DefinitionError(
                f"A window of {length} does not fit in size {sizing.show(padded)}. Pad more."
            )
        counts.append(sizing.extent(CeilDiv(padded - length + 1, step)))
    shape = [*counts, *map(Integer, lengths)]
    at = coordinates(shape)
    index = [strides[k] * at[k] + at[source.ndim + k] - widths[k][0] for k in range(source.ndim)]
    return remap("gather", shape, source.dtype, _framed(source, index, widths, [(0, 0)]), sizing)


def _each(values: Any, rank: int, what: str, least: int | None = None) -> list[int]:
    """An integer for each axis, from as many, or from one for all."""
    numbers = [whole(value) for value in listed(values)]
    if not isinstance(values, tuple | list | np.ndarray):
        numbers *= rank
    if len(numbers) != rank:
        raise DefinitionError(f"Give one {what} for each of the {rank} axes, not {values!r}.")
    if least is not None and min(numbers, default=least) < least:
        raise DefinitionError(f"Each {what} must be at least {least}, but they are {numbers}.")
    return numbers


@implements(np.tril)
def tril(m: Any, k: Any = 0) -> Tensor:
    return _triangle("tril", m, k)


@implements(np.triu)
def triu(m: Any, k: Any = 0) -> Tensor:
    return _triangle("triu", m, k)


def _triangle(function: str, matrix: Any, diagonal: Any) -> Tensor:
    source, sizing = as_tensor(matrix), Sizing(matrix, diagonal)
    if not source.ndim:
        raise DefinitionError(f"np.{function} needs a tensor with at least one axis.")
    shape = source.extents * (2 if source.ndim == 1 else 1)
    *_, row, column = index = coordinates(shape)
    sides = column, row + sizing.integer(diagonal)
    kept = less_equal(*sides[:: 1 if function == "tril" else -1])
    choices = [Choice(source, index[-source.ndim :], kept), Choice(0)]
    return remap(function, shape, source.dtype, choices, sizing)
