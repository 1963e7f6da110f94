"""Products of vectors, matrices and tensors."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fusersym.errors import DefinitionError
from fusersym.frontend.ops.composed.common import (
    at_least,
    if_present,
    of_rank,
    promoted,
    same_length,
    tensors,
)
from fusersym.frontend.ops.composed.contraction import Term, arranged, contract
from fusersym.frontend.ops.kinds import BOOL, kind_of, loop_types
from fusersym.frontend.ops.registry import implements, ufunc_method
from fusersym.frontend.ops.sizing import Sizing, axes_of, axis_of, listed, whole
from fusersym.frontend.ops.slicing import along
from fusersym.frontend.ops.views import with_rank
from fusersym.symbolic import equal


def _stacked(
    function: str, x1: Any, x2: Any, cores: Sequence[str], dtype: Any, casting: Any
) -> Any:
    """A product over the last axes, which ``cores`` label, with ``k`` summed. Others broadcast."""
    terms = []
    for x, core in zip(tensors(x1, x2), cores, strict=True):
        of_rank(x, at_least(len(core)), function)
        terms.append(Term(x, [*range(len(core) - x.ndim, 0), *core]))
    a, b = terms
    same_length(a.tensor, b.tensor, function, a.labels.index("k"), b.labels.index("k"))
    batch = range(min(len(core) - x.ndim for (x, _), core in zip(terms, cores, strict=True)), 0)
    result = loop_types(np.multiply, [kind_of(x) for x, _ in terms], dtype, casting)[-1]
    return contract(a, b, [*batch, *"".join(cores).replace("k", "")], result, function)


@implements(np.matmul, np.linalg.matmul)
def matmul(x1: Any, x2: Any, /, *, dtype: Any = None, casting: Any = "same_kind") -> Any:
    a, b = tensors(x1, x2)
    cores = "ik" if a.ndim > 1 else "k", "kj" if b.ndim > 1 else "k"
    return _stacked("matmul", a, b, cores, dtype, casting)


@implements(*if_present("matvec"))
def matvec(x1: Any, x2: Any, /, *, dtype: Any = None, casting: Any = "same_kind") -> Any:
    return _stacked("matvec", x1, x2, ("ik", "k"), dtype, casting)


@implements(*if_present("vecmat"))
def vecmat(x1: Any, x2: Any, /, *, dtype: Any = None, casting: Any = "same_kind") -> Any:
    return _stacked("vecmat", x1, x2, ("k", "kj"), dtype, casting)


@implements(np.vecdot, np.linalg.vecdot)
def vecdot(
    x1: Any,
    x2: Any,
    /,
    *,
    axis: Any = -1,
    keepdims: bool = False,
    dtype: Any = None,
    casting: Any = "same_kind",
) -> Any:
    a, b = (
        x if axis_of(axis, x.ndim) == x.ndim - 1 else np.moveaxis(x, axis, -1)
        for x in tensors(x1, x2)
    )
    result = _stacked("vecdot", a, b, "kk", dtype, casting)
    return np.expand_dims(result, axis) if keepdims else result


def _paired(function: str, a: Any, b: Any, first: Any, second: Any) -> Any:
    """The sum over these axes of ``a`` and of ``b``. The others of ``a`` come first."""
    first, second = axes_of(listed(first), a.ndim), axes_of(listed(second), b.ndim)
    if len(first) != len(second):
        raise DefinitionError(f"np.{function} needs as many axes of one tensor as of the other.")
    for pair in zip(first, second, strict=True):
        same_length(a, b, function, *pair)
    labels = [first[second.index(k)] if k in second else a.ndim + k for k in range(b.ndim)]
    result = [k for k in (*range(a.ndim), *labels) if k not in first]
    return contract(Term(a, range(a.ndim)), Term(b, labels), result, promoted(a, b), function)


@implements(np.tensordot, np.linalg.tensordot)
def tensordot(a: Any, b: Any, axes: Any = 2) -> Any:
    if len(pair := listed(axes)) == 2:
        return _paired("tensordot", *tensors(a, b), *pair)
    a, b = tensors(a, b)
    return _paired("tensordot", a, b, range(-whole(axes), 0), range(whole(axes)))


@implements(np.dot)
def dot(a: Any, b: Any, out: Any = None) -> Any:
    a, b = tensors(a, b)
    return _paired("dot", a, b, -1, max(b.ndim - 2, 0)) if a.ndim and b.ndim else a * b


@implements(np.inner)
def inner(a: Any, b: Any, /) -> Any:
    a, b = tensors(a, b)
    return _paired("inner", a, b, -1, -1) if a.ndim and b.ndim else a * b


@implements(np.vdot)
def vdot(a: Any, b: Any, /) -> Any:
    a, b = tensors(a, b)
    alike = a.ndim == b.ndim and all(map(Sizing(a, b).holds, map(equal, a.extents, b.extents)))
    a, b = (a, b) if alike else (a.ravel(), b.ravel())
    return _paired("vdot", a, b, range(a.ndim), range(b.ndim))


@ufunc_method
def outer(ufunc: np.ufunc, A: Any, B: Any, /, **options: Any) -> Any:
    """``ufunc.outer``."""
    if "where" in options:
        raise DefinitionError(f"np.{ufunc.__name__}.outer does not support where=. Use np.where.")
    a, b = tensors(A, B)
    return ufunc(arranged(a, range(a.ndim), range(a.ndim + b.ndim)), b, **options)


@implements(np.outer)
def flat_outer(a: Any, b: Any, out: Any = None) -> Any:
    return outer(np.multiply, *(x if x.ndim == 1 else x.ravel() for x in tensors(a, b)))


@implements(np.linalg.outer)
def vector_outer(x1: Any, x2: Any, /) -> Any:
    return flat_outer(*(of_rank(x, (1,), "linalg.outer") for x in tensors(x1, x2)))


@implements(np.kron)
def kron(a: Any, b: Any) -> Any:
    a, b = tensors(a, b)
    a, b = with_rank(a, b.ndim), with_rank(b, a.ndim)
    axes = range(2 * a.ndim)
    blocks = arranged(a, axes[::2], axes) * arranged(b, axes[1::2], axes)
    return blocks.reshape([m * n for m, n in zip(a.shape, b.shape, strict=True)])


@implements(np.cross)
def cross(
    a: Any, b: Any, axisa: Any = -1, axisb: Any = -1, axisc: Any = -1, axis: Any = None
) -> Any:
    if axis is not None:
        axisa = axisb = axisc = axis
    a, b = tensors(a, b)
    if promoted(a, b) == BOOL:
        raise DefinitionError("Booleans have no cross product. Convert them with astype.")
    u, v = _components(a, axisa, (3, 2)), _components(b, axisb, (3, 2))

    def term(i: int, j: int) -> Any:
        """A vector of two has no third component."""
        return u[i] * v[j] if i < len(u) and j < len(v) else 0

    def minor(i: int, j: int) -> Any:
        return term(i, j) - term(j, i)

    if len(u) == len(v) == 2:
        return minor(0, 1)
    return np.stack([minor(1, 2), minor(2, 0), minor(0, 1)], axisc)


@implements(np.linalg.cross)
def spatial_cross(x1: Any, x2: Any, /, *, axis: Any = -1) -> Any:
    for x in tensors(x1, x2):
        _components(x, axis, (3,))
    return cross(x1, x2, axis=axis)


def _components(x: Any, axis: Any, lengths: Sequence[int]) -> list[Any]:
    sizing, size = Sizing(x), x.extents[axis_of(axis, x.ndim)]
    for length in lengths:
        if sizing.holds(equal(size, length)):
            return [along(x, axis, k) for k in range(length)]
    raise DefinitionError(
        f"A cross product needs vectors of length {' or '.join(map(str, lengths))}, not "
        f"{sizing.show(size)}. Name their axis with axis=."
    )
