"""Folding axes away with a ufunc, with sums of products, or with several folds at once."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from fusersym.errors import DefinitionError
from fusersym.frontend.ops.elementwise import as_tensor, elementwise, number_as
from fusersym.frontend.ops.kinds import BOOL, supported
from fusersym.frontend.ops.operands import broadcast_axes, operands_of, stretches
from fusersym.frontend.ops.registry import implements, ufunc_method
from fusersym.frontend.ops.sizing import Sizing, axes_of
from fusersym.frontend.ops.trace import trace_of
from fusersym.frontend.ops.views import expand_dims, with_rank
from fusersym.ir import (
    DType,
    Fold,
    IterDomain,
    IterType,
    Reduction,
    Tensor,
    TensorDomain,
    compute_type,
)
from fusersym.ir.dtypes import HALVES
from fusersym.ir.folds import MMA, ufunc_fold
from fusersym.ir.operations import define
from fusersym.symbolic import Condition, less

#: The ufuncs whose result does not depend on the order of the elements.
_FOLDS = (
    *(np.add, np.multiply, np.maximum, np.minimum, np.fmax, np.fmin),
    *(np.logical_and, np.logical_or, np.logical_xor, np.bitwise_and, np.bitwise_or, np.bitwise_xor),
    *(np.logaddexp, np.logaddexp2, np.hypot, np.gcd),
)
_FLOAT32 = np.dtype(np.float32)


def fold(
    operands: Sequence[Tensor],
    folds: Sequence[Fold],
    types: Sequence[DType],
    axes: Sequence[int],
    keepdims: bool,
    facts: Sequence[Condition] = (),
) -> tuple[Tensor, ...]:
    """One `Reduction` of operands of one rank, with an output of each of ``types``."""
    if not axes:  # each element is folded alone
        axes, keepdims = [operands[0].ndim], False
        operands = [expand_dims(x, -1) for x in operands]
    roots = tuple(
        IterDomain(x.extent, IterType.Reduction, start=x.start, stop=x.stop) if k in axes else x
        for k, x in enumerate(broadcast_axes(operands))
    )
    domain = TensorDomain(roots, roots, roots, (True,) * len(roots), keepdims=bool(keepdims))
    outputs = tuple(Tensor(domain, dtype, witness=trace_of(*operands)) for dtype in types)
    return define(Reduction(outputs, tuple(operands), tuple(folds), facts=tuple(facts))).outputs


@ufunc_method
def reduce(
    ufunc: np.ufunc,
    array: Any,
    axis: Any = 0,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Tensor:
    """``ufunc.reduce``. The caller's initial value joins at the end, as it may be no identity."""
    name, source = ufunc.__name__, as_tensor(array, initial, where)
    if not source.ndim and type(axis) is int and axis in (0, -1):  # as NumPy allows
        axis = None
    axes, result = axes_of(axis, source.ndim), result_type(ufunc, source.dtype, dtype)
    neutral, facts = identity(ufunc, result), []
    if ufunc.identity is None and initial is None:
        facts = [less(0, source.extents[k]) for k in axes]
        if where is not True or any(source.extents[k] == 0 for k in axes):
            raise DefinitionError(f"The {name} of no elements has no value. Give initial=.")
    if where is not True:
        kept = [checked_mask(where, source), source, neutral]
        source = elementwise("where", kept, (BOOL, result, result), result)
    [total] = fold([source], [ufunc_fold(ufunc, neutral)], [result], axes, keepdims, facts)
    if initial is None:
        return total
    [first] = operands_of(initial, trace=trace_of(source))
    return elementwise(name, [number_as(first, result), total], (result, result), result)


def checked_mask(where: Any, source: Tensor) -> Tensor:
    mask = as_tensor(where, source)
    if mask.dtype != BOOL or not stretches(mask.extents, source.extents, Sizing(mask, source)):
        raise DefinitionError(f"where= must be booleans that broadcast to {source!r}.")
    return mask


def result_type(ufunc: np.ufunc, own: DType, wanted: Any) -> DType:
    if ufunc not in _FOLDS:
        raise DefinitionError(
            f"Folding with np.{ufunc.__name__} is not supported: kernels fold in any order, so it "
            f"takes only {', '.join(f.__name__ for f in _FOLDS)}."
        )
    try:
        sample = ufunc.reduce(np.ones(1, own), dtype=None if wanted is None else supported(wanted))
    except TypeError as error:
        raise DefinitionError(f"np.{ufunc.__name__}.reduce rejects {own}: {error}") from None
    return supported(sample.dtype)


def identity(ufunc: np.ufunc, dtype: DType) -> np.generic:
    """The value that changes nothing. NumPy knows none for the extremes, but a type has one."""
    value: Any = ufunc.identity
    if value is None:
        greatest = ufunc in (np.maximum, np.fmax)
        if dtype.kind in "iu":
            value = np.iinfo(dtype).min if greatest else np.iinfo(dtype).max
        elif dtype == BOOL:
            value = not greatest
        else:
            value = np.nan if ufunc in (np.fmax, np.fmin) else -np.inf if greatest else np.inf
    return np.array(value).astype(compute_type(dtype)).flat[0]


def _with_dtype(
    ufunc: np.ufunc,
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    *more: Any,
    **options: Any,
) -> Tensor:
    return reduce(ufunc, a, axis, dtype, out, *more, **options)


def _without_dtype(
    ufunc: np.ufunc, a: Any, axis: Any = None, out: Any = None, *more: Any, **options: Any
) -> Tensor:
    return reduce(ufunc, a, axis, None, out, *more, **options)


sum_ = implements(np.sum)(functools.partial(_with_dtype, np.add))
implements(np.prod)(functools.partial(_with_dtype, np.multiply))
implements(np.max, np.amax)(functools.partial(_without_dtype, np.maximum))
implements(np.min, np.amin)(functools.partial(_without_dtype, np.minimum))
implements(np.any)(functools.partial(_without_dtype, np.logical_or))
implements(np.all)(functools.partial(_without_dtype, np.logical_and))


def mma(a: Any, b: Any, axis: Any = -1, *, initial: Any = None) -> Tensor:
    """The sum of ``a * b`` over ``axis``, in float32, in a form that tensor cores can run.

    The operands have one 16-bit float type. For a matrix product of ``x[M, K]`` and ``w[N, K]``,
    write ``mma(x[:, None, :], w[None, :, :])``.
    """
    left, right = as_tensor(a, b), as_tensor(b, a)
    if left.dtype != right.dtype or left.dtype not in HALVES:
        raise DefinitionError(
            f"mma takes two float16 or two bfloat16 tensors, not {left.dtype} and {right.dtype}. "
            "Convert them with astype, or write (a * b).sum(axis)."
        )
    rank = max(left.ndim, right.ndim)
    operands = [with_rank(left, rank), with_rank(right, rank)]
    [total] = fold(operands, [MMA], [_FLOAT32], axes_of(axis, rank), False)
    return total if initial is None else np.add(initial, total, dtype=_FLOAT32)


def reduce_together(*results: Any) -> tuple[Any, ...]:
    """The same reductions as one operation, so that they share loops and synchronisation.

    Each argument is the result of a reduction, or the three of ``welford``. They must fold the
    same axes of the same shape. The new results come back in the same arrangement.
    """
    groups = [operands_of(*x) if isinstance(x, tuple | list) else operands_of(x) for x in results]
    origins: dict[Reduction, None] = {}
    for result in (result for group in groups for result in group):
        if not isinstance(origin := getattr(result, "_origin", None), Reduction):
            raise DefinitionError(
                f"{result!r} does not come straight from a reduction such as sum, max or welford. "
                "Group those first, and then compute with their results."
            )
        origins[origin] = None
    old = [y for origin in origins for y in origin.outputs]
    if not old or not all(_folds_alike(y, old[0]) for y in old):
        raise DefinitionError(
            "To run together, reductions must fold the same axes of the same shape, with the "
            "same keepdims."
        )
    new = fold(
        [x for origin in origins for x in origin.operands],  # type: ignore[misc]
        [f for origin in origins for f in origin.folds],
        [y.dtype for y in old],
        [k for k, axis in enumerate(old[0].domain.root) if axis.is_reduction],
        old[0].domain.keepdims,
        [fact for origin in origins for fact in origin.facts],
    )
    renewed = dict(zip(old, new, strict=True))
    for before, after in renewed.items():
        after.name = before.name
    return tuple(
        tuple(renewed[y] for y in group) if isinstance(given, tuple | list) else renewed[group[0]]
        for given, group in zip(results, groups, strict=True)
    )


def _folds_alike(a: Tensor, b: Tensor) -> bool:
    first, second, sizing = a.domain, b.domain, Sizing(a, b)
    return (len(first.root), first.keepdims) == (len(second.root), second.keepdims) and all(
        (x.type, x.start, x.stop) == (y.type, y.start, y.stop) and sizing.same(x.extent, y.extent)
        for x, y in zip(first.root, second.root, strict=True)
    )
