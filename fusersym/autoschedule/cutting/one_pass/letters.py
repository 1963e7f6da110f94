"""The symbols in which a summand is written, and what is known of each."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from sympy import Abs, Dummy, Expr, Float, Integer, Mul, S, Symbol, log, sqrt

from fusersym.autoschedule.cutting.rewriting import Folding, is_whole, size_of
from fusersym.autoschedule.cutting.values import Values
from fusersym.autoschedule.steps import real_axes
from fusersym.frontend.ops.reductions import identity
from fusersym.ir import (
    Broadcast,
    DType,
    Elementwise,
    Operand,
    Operation,
    Rearrange,
    Reduction,
    Remap,
    Scalar,
    Tensor,
    compute_type,
)
from fusersym.ir.folds import ufunc_fold, welford_fold
from fusersym.ir.separation import Centre

#: The functions through which a row's value is followed. None turns an infinity into a number.
_FUNCTIONS: dict[str, Callable[..., Expr]] = {
    "add": lambda a, b: a + b,
    "subtract": lambda a, b: a - b,
    "multiply": lambda a, b: a * b,
    "divide": lambda a, b: a / b if b.is_positive else S.NaN,
    "reciprocal": lambda a: 1 / a if a.is_positive else S.NaN,
    "negative": lambda a: -a,
    "log": lambda a: log(a) if a.is_positive else S.NaN,
    "log2": lambda a: log(a, 2) if a.is_positive else S.NaN,
    "sqrt": lambda a: sqrt(a) if a.is_positive else S.NaN,
}
#: It is followed through at most so many operations.
_DEPTH = 8


@dataclass(frozen=True)
class Deviation:
    """``factor * (source - centre)``, where only the source changes along a row.

    Attributes:
        kind: the statistic of ``sign * source`` that the centre is, but for a finite offset. So
            if an element is not finite, either neither is the centre, or it lies far below that.
        is_central: whether there is no such offset.
    """

    source: Expr
    centre: Expr = S.Zero
    kind: Centre | None = None
    sign: int = 1
    is_central: bool = True
    factor: Expr = S.One

    @property
    def formula(self) -> Expr:
        return self.factor * (self.source - self.centre)


@dataclass(eq=False)
class Letters:
    """The symbols of the sums that could join one pass. A tensor ``is_late`` if it follows that.

    An *element* changes along a row, and is not late. Any other operand has one value for a whole
    row. Its symbol is finite if the value is sure to be finite or NaN.
    """

    values: Values
    rows: Folding
    dtype: DType
    keepdims: bool
    is_late: Callable[[Tensor], bool]
    operands: dict[Symbol, Tensor | Scalar] = field(default_factory=dict)
    elements: set[Symbol] = field(default_factory=set)
    late: set[Symbol] = field(default_factory=set)
    deviations: dict[Symbol, Deviation] = field(default_factory=dict)
    _symbols: dict[object, Symbol] = field(default_factory=dict)
    _formulas: dict[Symbol, Expr] = field(default_factory=dict)
    _statistics: dict[Symbol, tuple[Tensor, Centre, int]] = field(default_factory=dict)

    @property
    def varying(self) -> set[Symbol]:
        return {*self.elements, *self.deviations}

    def varies(self, tensor: Tensor) -> bool:
        return not self.rows.spanned(tensor).isdisjoint(self.rows.axes)

    def of(self, operand: Tensor | Scalar) -> Symbol:
        """The symbol of an element, or of a row's value."""
        if (key := self.values.key(operand)) in self._symbols:
            return self._symbols[key]
        if not isinstance(operand, Tensor):
            name = operand.name if operand.name.isidentifier() else f"({operand.name})"
            symbol = Dummy(name, positive=self._is_count(operand) or None)
        elif self.varies(operand):
            self.elements.add(symbol := Dummy(self.values.fusion.names[operand]))
        else:
            formula = self._formula(operand, _DEPTH)
            known = {"positive": formula.is_positive or None, "real": formula.is_real or None}
            symbol = Dummy(self.values.fusion.names[operand], **known)
            self.late |= {symbol} if self.is_late(operand) else set()
            kept = {k for k, n in enumerate(self.rows.shape) if n != 1} - {*self.rows.axes}
            if self.rows.spanned(operand) == kept:
                self._formulas[symbol] = formula
        self._symbols[key], self.operands[symbol] = symbol, operand
        return symbol

    def deviation(self, deviation: Deviation) -> Symbol:
        if deviation not in self._symbols:
            is_real = deviation.kind == "largest" or None  # which makes its exponential positive
            self._symbols[deviation] = symbol = Dummy(f"d{len(self.deviations)}", real=is_real)
            self.deviations[symbol] = deviation
        return self._symbols[deviation]

    def centred(self, element: Symbol, centre: Expr, mask: Symbol | None) -> Symbol | None:
        """``element - centre``, if the centre is one that a pivot can follow. Under a mask, that is
        the extreme of the elements that it lets through."""
        formula, own = centre.xreplace(self._formulas), self.operands[element]
        for statistic, (source, kind, sign) in self._statistics.items():
            if mask is None:
                is_own = source is own
            else:
                found = self.values.masked(source, -sign * np.inf) if kind == "largest" else None
                is_own = bool(
                    found and found[0] is self.operands[mask] and own in {source, found[1]}
                )
            if not (is_own and formula.has(statistic)):
                continue
            offset = formula - statistic
            if (formula / statistic).is_positive if kind == "mean" else offset.is_real:
                is_central = kind == "mean" or offset == 0
                return self.deviation(Deviation(self.of(source), centre, kind, sign, is_central))
        return None

    def is_whole(self, symbol: Symbol) -> bool:
        """Whether it has a value for each iteration of the loops."""
        source = self.deviations[symbol].source if symbol in self.deviations else symbol
        operand = self.operands[source.args[0] if isinstance(source, Abs) else source]
        return isinstance(operand, Tensor) and operand.extents == self.rows.shape

    def _formula(self, operand: Operand, depth: int) -> Expr:
        """A row's value in terms of reductions. What has none has a symbol that tells nothing."""
        if isinstance(operand, np.generic):
            return number(operand) if np.isfinite(operand) else Dummy()
        if not isinstance(operand, Tensor):
            return Dummy(positive=self._is_count(operand) or None)
        tensor = self.values.first[operand]
        operation = self.values.definition(tensor)
        if compute_type(tensor.dtype) != self.dtype or operation is None or not depth:
            return Dummy()
        if isinstance(operation, Reduction):
            return self._statistic(tensor, operation)
        if _keeps_rows(operation):
            return self._formula(operation.operands[0], depth - 1)
        if isinstance(operation, Elementwise) and operation.function in _FUNCTIONS:
            operands = [self._formula(x, depth - 1) for x in operation.operands]
            formula = _FUNCTIONS[operation.function](*operands)
            is_aligned = all(
                len(real_axes(x)) in (0, len(real_axes(tensor))) for x in operation.producers
            )
            # A value that SymPy cancels could have been infinite.
            is_all_there = all(x.free_symbols <= formula.free_symbols for x in operands)
            if is_aligned and is_all_there and formula is not S.NaN:
                return formula
        return Dummy()

    def _statistic(self, result: Tensor, reduction: Reduction) -> Symbol:
        if (key := (id(result), "statistic")) in self._symbols:
            return self._symbols[key]
        symbol = self._symbols[key] = Dummy(positive=result in self.values.positive or None)
        is_mean = reduction.folds == (welford_fold(self.dtype),) and is_whole(reduction)
        kinds: list[tuple[bool, Centre, int]] = [
            (folds_by(reduction, "maximum"), "largest", 1),
            (folds_by(reduction, "minimum"), "largest", -1),
            (folds_by(reduction, "add") or (is_mean and result is reduction.outputs[0]), "mean", 1),
        ]
        for holds, kind, sign in kinds:
            if holds and Folding.of(result) == self.rows:
                self._statistics[symbol] = self.values.first[reduction.producers[0]], kind, sign
        return symbol

    def _is_count(self, scalar: Scalar) -> bool:
        """Whether it is the length of a row, which is never empty in a kernel."""
        return bool(size_of(scalar) == Mul(*(self.rows.shape[k] for k in self.rows.axes)))


def number(value: Any) -> Expr:
    is_whole_number = abs(value) < 2**24 and value == int(value)
    return Integer(int(value)) if is_whole_number else Float(float(value))


def folds_by(operation: Operation, name: str) -> bool:
    """Whether it folds whole axes of floats with a ufunc."""
    dtype, ufunc = compute_type(operation.outputs[0].dtype), getattr(np, name)
    return (
        isinstance(operation, Reduction)
        and dtype.kind == "f"
        and operation.folds == (ufunc_fold(ufunc, identity(ufunc, dtype)),)
        and is_whole(operation)
    )


def _keeps_rows(operation: Operation) -> bool:
    """Whether it only adds or drops axes of size 1."""
    if not isinstance(operation, Broadcast | Rearrange | Remap) or len(operation.operands) > 1:
        return False
    if not operation.producers:
        return False
    [source], [result] = operation.producers, operation.outputs
    before, after = real_axes(source), real_axes(result)
    if [source.extents[k] for k in before] != [result.extents[k] for k in after]:
        return False
    if isinstance(operation, Rearrange) and operation.function == "reshape":
        return True
    placement, reach = operation.placement(source), operation.reach(source)
    return [placement[k] for k in before] == after and not any(any(reach[k]) for k in before)
