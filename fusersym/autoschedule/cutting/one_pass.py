"""A sum that depends on an earlier extreme, in the same pass as that.

Take the sum of ``F(x, r)``, where ``r`` is the largest or the least ``x``. If ``F(x, r)`` is
``F(x, p) * F(p, r)`` for any ``p``, the sum can be taken about a pivot ``p``, and rescaled once
``r`` is known. Such an F is ``exp(rate * (x - r))``. SymPy finds the rate, however F was written.
"""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import sympy

from fusersym.autoschedule.cutting.rewriting import Replacement, computing, is_whole, rewritten
from fusersym.caches import cached_on_argument
from fusersym.frontend.ops.reductions import fold, identity
from fusersym.ir import Broadcast, Elementwise, Fusion, Operation, Reduction, Tensor, compute_type
from fusersym.ir.folds import exponential_fold, ufunc_fold
from fusersym.ir.fusion import like

_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "add": sympy.Add,
    "subtract": lambda a, b: a - b,
    "multiply": sympy.Mul,
    "divide": lambda a, b: a / b,
    "negative": lambda a: -a,
    "square": lambda a: a**2,
    "exp": sympy.exp,
    "exp2": lambda a: sympy.exp(a * sympy.log(2)),
}
_TERM, _EXTREME = sympy.symbols("x r", real=True)
#: A formula of more operations than this is left as it is.
_DEPTH = 6


@cached_on_argument
def in_one_pass(fusion: Fusion) -> Fusion:
    return rewritten(fusion, _about_a_pivot)


def _about_a_pivot(total: Operation, earlier: list[Operation]) -> Replacement | None:
    if not _folds_by(total, np.add):
        return None
    axes, [terms] = _axes(total), total.producers
    definitions = {y: operation for operation in earlier for y in operation.outputs}
    for ufunc, sign in (np.maximum, 1), (np.minimum, -1):
        for extreme in (x for x in earlier if _folds_by(x, ufunc) and _axes(x) == axes):
            [source], [result] = extreme.producers, extreme.outputs
            known = dict.fromkeys(_along_rows(result, axes, earlier), _EXTREME) | {source: _TERM}
            rate = _rate(_formula(terms, known, definitions, source, _DEPTH))
            is_alike = compute_type(total.outputs[0].dtype) == compute_type(source.dtype)
            if rate * sign > 0 and source.extents == terms.extents and is_alike:
                return _rescaled(total.outputs[0], source, result, axes, rate)
    return None


def _rescaled(
    total: Tensor, source: Tensor, extreme: Tensor, axes: tuple[int, ...], rate: float
) -> Replacement:
    """An extreme that is not finite gives a NaN, as it did in its own term."""
    x, r, dtype = like(source), like(extreme), compute_type(source.dtype)
    summing = exponential_fold(dtype, rate, is_compensated=total.dtype == dtype)
    types, keepdims = [dtype] * len(summing.initial), extreme.domain.keepdims
    parts: Any = fold([x], [summing], types, axes, keepdims)
    result = sum(parts[2:], parts[1]) * np.exp((parts[0] - r) * rate)
    if keepdims != total.domain.keepdims:
        result = np.squeeze(result, axes) if keepdims else np.expand_dims(result, axes)
    return computing([result], {x: source, r: extreme})


def _folds_by(operation: Operation, ufunc: np.ufunc) -> bool:
    dtype = compute_type(operation.outputs[0].dtype)
    return (
        isinstance(operation, Reduction)
        and dtype.kind == "f"
        and operation.folds == (ufunc_fold(ufunc, identity(ufunc, dtype)),)
        and is_whole(operation)
    )


def _axes(reduction: Operation) -> tuple[int, ...]:
    return tuple(k for k, x in enumerate(reduction.outputs[0].domain.root) if x.is_reduction)


def _along_rows(result: Tensor, axes: tuple[int, ...], earlier: list[Operation]) -> list[Tensor]:
    """The tensors that give each element the result of its own row."""
    is_aligned = result.domain.keepdims or axes == tuple(range(len(axes)))
    new = tuple(k in axes for k in range(len(result.domain.root)))
    spread = (x for x in earlier if isinstance(x, Broadcast) and x.producers[0] is result)
    return [result] * is_aligned + [x.outputs[0] for x in spread if x.new == new]


def _formula(
    value: Any,
    known: Mapping[Tensor, Any],
    definitions: Mapping[Tensor, Operation],
    source: Tensor,
    depth: int,
) -> Any:
    """It is NaN unless all of it is known, and is computed in the source's precision."""
    if not isinstance(value, Tensor):
        is_number = isinstance(value, int | float | np.number) and np.isfinite(value)
        return sympy.Rational(float(value)) if is_number else sympy.nan
    if value in known:
        return known[value]
    operation = definitions.get(value)
    if not (
        depth
        and isinstance(operation, Elementwise)
        and operation.function in _FUNCTIONS
        and value.dtype == source.dtype
    ):
        return sympy.nan
    operands = [_formula(x, known, definitions, source, depth - 1) for x in operation.operands]
    # SymPy would cancel what overflows, so it gets only functions of the difference and numbers.
    varying = [x for x in operands if x.free_symbols]
    is_difference = operation.function == "subtract" and {*varying} == {_TERM, _EXTREME}
    is_safe = is_difference or (len(varying) == 1 and not varying[0].is_Symbol)
    return _FUNCTIONS[operation.function](*operands) if is_safe else sympy.nan


def _rate(formula: Any) -> float:
    """The number for which the formula is ``exp(rate * (x - r))``, or else 0."""
    rate = sympy.simplify(sympy.diff(formula, _TERM) / formula)
    if not (rate.is_number and rate.is_finite):
        return 0
    return float(rate) if sympy.simplify(formula / sympy.exp(rate * (_TERM - _EXTREME))) == 1 else 0
