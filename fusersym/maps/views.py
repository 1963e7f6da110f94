"""An index map at given sizes: its picture, its memory traffic and its CuTe layout."""

import math
from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sympy import Symbol

from fusersym.errors import FormulaError
from fusersym.explain.layouts import CuteLayout, layout_of_table
from fusersym.explain.pictures.coverage import ROW
from fusersym.explain.pictures.grids import GUARDED, MAX_COLUMNS, MAX_ROWS, UNTOUCHED, Grids
from fusersym.explain.traffic import AccessCost, Traffic, counted, groups
from fusersym.kernel_ir import Iterations
from fusersym.maps.properties import Properties
from fusersym.proving.domain import Domain, Point, holding
from fusersym.symbolic import Expr, formula
from fusersym.symbolic.evaluation import value_of
from fusersym.symbolic.limits import brief
from fusersym.target import WARP

_LEGIBLE = 64
"""Sizes that are left out of a picture are chosen to give about this many points."""


def bound_sizes(properties: Properties, given: Mapping[str, Any], choose: bool = False) -> Point:
    """A value for each parameter. If it may `choose`, small ones stand in for those not given."""
    names = {s.name: s for s in properties.parameters}
    for name, value in given.items():
        if name not in names:
            raise FormulaError(
                f"The map has no size called {name}. It has {', '.join(names) or 'none'}."
            )
        if not isinstance(value, Integral):
            raise FormulaError(f"A size is an integer, but {name} = {brief(value)}.")
    sizes = {names[name]: int(value) for name, value in given.items()}
    outer = Domain(properties.outer, *properties.parameters)
    for premise in outer.premises:
        if premise.free_symbols <= sizes.keys() and not value_of(holding(premise), sizes):
            raise FormulaError(f"These sizes do not meet {formula(premise)}.")
    if missing := [name for name, s in names.items() if s not in sizes]:
        drawn = [x | sizes for x in outer.samples(90, (3, 6, 9))] if choose else []
        if not (options := [x for x in drawn if outer.holds(outer.condition, x)]):
            raise FormulaError(f"This needs a value for {', '.join(missing)}.")
        return min(options, key=lambda x: _plainness(properties, x))
    return sizes


def _plainness(properties: Properties, sizes: Point) -> float:
    """Sizes that are equal, 1, or multiples of one another hide what a map does."""
    points = properties.domain.listed(sizes, 256 * _LEGIBLE)
    count = 256 * _LEGIBLE if points is None else len(points)
    values = list(sizes.values())
    alike = sum(bool(b) and a % b == 0 for a in values for b in values)
    return abs(math.log((count or 1e-9) / _LEGIBLE)) + alike / max(len(values), 1)


def _points(properties: Properties, sizes: Point) -> Iterations:
    if endless := [i.name for i in properties.inputs if i not in properties.domain.loops]:
        raise FormulaError(f"This needs both ends of the range of {', '.join(endless)}.")
    points = properties.domain.at(sizes)
    if not len(points):
        raise FormulaError("At these sizes the map has no points.")
    for need in properties.setting.unmet(points):
        raise FormulaError(f"At these sizes, {need}.")
    return points


def _columns(points: Iterations, formulas: Sequence[Expr]) -> list[NDArray[np.int64]]:
    columns = [points[x] for x in formulas]
    if any(abs(x).max() >= 2**56 for x in columns):
        raise FormulaError("At these sizes an index has more than 56 bits. Use smaller sizes.")
    return [x.astype(np.int64) for x in columns]


def grids(properties: Properties, sizes: Point) -> Grids:
    """A map from one name to several shows the order in which it visits its outputs."""
    points = _points(properties, sizes)
    inputs = dict(
        zip((i.name for i in properties.inputs), _columns(points, properties.inputs), strict=True)
    )
    outputs = dict(zip(properties.names, _columns(points, properties.formulas), strict=True))
    is_order = len(inputs) == 1 < len(outputs)
    axes, values = (outputs, inputs) if is_order else (inputs, outputs)
    *leading, last = axes or {"": 0}
    starts = {name: int(x.min()) for name, x in axes.items()}
    row, column = (
        np.zeros(len(points), np.int64),
        axes.get(last, np.zeros(1, np.int64)) - starts.get(last, 0),
    )
    for name in leading:
        row = np.minimum(row, MAX_ROWS) * min(
            int(axes[name].max()) - starts[name] + 1, MAX_ROWS
        ) + np.minimum(axes[name] - starts[name], MAX_ROWS)
    labels, origin = (
        (", ".join(leading), last),
        (starts[leading[0]] if len(leading) == 1 else 0, starts.get(last, 0)),
    )
    if not leading:
        row, column = np.divmod(column, ROW)
        labels = f"{last}, by {ROW}s", f"added to {last}"
    shown = (row < MAX_ROWS) & (column < MAX_COLUMNS)
    if not shown.any():
        raise FormulaError("The points of this map lie too far apart to draw. Use smaller sizes.")
    at = row[shown], column[shown]
    shape, least = (
        tuple(int(x.max()) + 1 for x in at),
        min(0, *(int(x.min()) for x in values.values())),
    )
    panels = {name: np.full(shape, UNTOUCHED if is_order else GUARDED) for name in values}
    for name, x in values.items():
        panels[name][at[0][::-1], at[1][::-1]] = x[shown][::-1] - least
    image, repeated = groups(outputs.values()), np.zeros(shape, bool)
    repeated[at] = (np.bincount(image)[image] > 1)[shown]
    notes = [", ".join(f"{s.name} = {value}" for s, value in sizes.items())] * bool(sizes)
    notes += ["A dot marks outputs that several inputs give."] * bool(repeated.any())
    notes += ["Only a corner is drawn."] * (not shown.all())
    title = f"{', '.join(values)} at each {', '.join(axes)}"
    return Grids(
        panels, *labels, repeated, origin, 1 if leading else ROW, None, title, notes, least
    )


def traffic(
    properties: Properties, access: AccessCost, sizes: Point, threads: Sequence[Symbol]
) -> Traffic:
    """`threads` number the threads of a block, the first fastest. Other inputs part requests."""
    points = _points(properties, sizes)
    number, width = np.zeros(len(points), np.int64), 1
    for thread in threads:
        low, high = _columns(points, properties.domain.loops[thread])
        number += (points[thread] - low) * width
        width *= int((high - low).max())
    warp, lane = np.divmod(number, WARP)
    request = groups([warp, *_columns(points, [i for i in properties.inputs if i not in threads])])
    [index] = _columns(points, properties.formulas)
    return Traffic((counted(access, request, lane, index * access.bytes),))


def layout(properties: Properties, index: Expr, sizes: Point) -> CuteLayout:
    """One mode for each input, counted from the start of its range."""
    points = _points(properties, sizes)
    places = [x - x.min() for x in _columns(points, properties.inputs)]
    shape = [int(x.max()) + 1 for x in places]
    if not places or math.prod(shape) != len(points):
        raise FormulaError("A layout has a value at every point of a box, and this map has not.")
    table = np.zeros(shape, np.int64)
    table[tuple(places)] = _columns(points, properties.formulas)[0]
    names = [i.name for i in properties.inputs]
    found = layout_of_table(table, names, index, f"The output {properties.names[0]}")
    if len(names) == 1 and isinstance(found.shape[0], int):  # type: ignore[index]
        return CuteLayout(found.shape[0], found.stride[0], found.offset, found.swizzle)  # type: ignore[index]
    return found
