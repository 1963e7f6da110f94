"""NumPy's functions that make an array from no other, for sizes and numbers that are symbolic.

They reach no protocol of NumPy's, so `tracing/namespace.py` brings calls here.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from fusersym.errors import DefinitionError
from fusersym.frontend.ops.arrays import leaf_types
from fusersym.frontend.ops.composed.ranges import linspace
from fusersym.frontend.ops.elementwise import as_ordered, as_tensor, astype
from fusersym.frontend.ops.generators import arange, counting, eye, filled, stepping
from fusersym.frontend.ops.registry import FUNCTIONS
from fusersym.frontend.ops.scalars import plain
from fusersym.frontend.ops.sizing import Sizing, listed
from fusersym.frontend.ops.trace import running_trace
from fusersym.frontend.ops.views import with_rank
from fusersym.ir import Tensor
from fusersym.symbolic import Size


def array(
    object: Any,
    dtype: Any = None,
    order: Any = "K",
    *,
    copy: Any = True,
    subok: bool = False,
    ndmin: int = 0,
    device: Any = None,
) -> Any:
    trace, source = running_trace(), plain(object)
    assert trace is not None
    if isinstance(source, list | tuple):
        is_nested = Tensor in leaf_types(source)
        rows = [array(x, dtype, copy=None) for x in source] if is_nested else []
        source = np.stack(rows) if is_nested else as_tensor(np.array(source, dtype), trace).copy()
    elif source is not object or not isinstance(source, Tensor):
        source = as_tensor(source, trace).copy()
    elif copy:
        source = np.copy(source, order) if source.ndim else np.copy(source)[...]
    else:
        source = as_ordered(source, order)
    source = with_rank(astype(source, source.dtype if dtype is None else dtype, copy=False), ndmin)
    is_lost = order == "F" and source.ndim > 1 and source.domain.allocation is None
    return as_ordered(source, order) if is_lost else source


def _asarray(
    a: Any, dtype: Any = None, order: Any = None, *, copy: Any = None, device: Any = None
) -> Any:
    return array(a, dtype, order or "K", copy=copy)


def _spread(lines: list[Any], sparse: bool) -> Any:
    """Each line along an axis of its own."""
    rank = len(lines)
    axes = tuple(x.reshape([-1 if j == k else 1 for j in range(rank)]) for k, x in enumerate(lines))
    return axes if sparse else np.stack(np.broadcast_arrays(*axes))


def _indices(dimensions: Any, dtype: Any = int, sparse: bool = False) -> Any:
    sizing = Sizing(running_trace())
    return _spread([counting(sizing, n).astype(dtype) for n in sizing.shape(dimensions)], sparse)


def _is_whole(number: Any) -> bool:
    return isinstance(number, Size) or np.result_type(number).kind in "iu"


def _grid(sparse: bool, key: Any) -> Any:
    """``np.ogrid[key]`` and ``np.mgrid[key]``, for whole steps or for counts such as ``5j``."""
    lines, trace = [], running_trace()
    for item in listed(key):
        start, step = item.start or 0, 1 if item.step is None else item.step
        if isinstance(step, complex):
            lines.append(linspace(start, item.stop, int(abs(step))))
        elif all(map(_is_whole, (start, item.stop, step))):
            lines.append(stepping(Sizing(trace), start, item.stop, step))
        else:
            raise DefinitionError("A symbolic grid takes integers, or counts such as 5j.")
    lines = [x.astype(np.result_type(*lines)) for x in lines]
    return _spread(lines, sparse) if isinstance(key, tuple) else lines[0]


def _parts(key: Any) -> list[Any]:
    """Those of ``np.r_[key]``, in one dtype. Python's numbers adapt to the arrays."""
    parts = [x if isinstance(x, int | float) else array(x) for x in listed(key)]
    return [array(x, np.result_type(*parts)) for x in parts]


def _tri(N: Any, M: Any = None, k: Any = 0, dtype: Any = float) -> Any:
    rows, columns = _indices((N, N if M is None else M), sparse=True)
    return (columns <= rows + k).astype(dtype)


def _in_order(function: Callable[..., Any], position: int) -> Callable[..., Any]:
    """One of the functions that ``like=`` reaches, if it is asked for C's order."""

    def create(*args: Any, **options: Any) -> Any:
        if options.get("order", "C") != "C" or len(args) > position:
            raise DefinitionError("A symbolic array has no other order than C's.")
        return function(*args, **options)

    return create


def _of_any_array(function: Callable[..., Any]) -> Callable[..., Any]:
    """NumPy asks only the first argument of these, which may be real while another is not."""
    return lambda a, *args, **options: function(as_tensor(a, running_trace()), *args, **options)


def _full(shape: Any, fill_value: Any, dtype: Any = None, order: str = "C") -> Tensor:
    return filled(Sizing(running_trace()), shape, fill_value, dtype)


#: By NumPy's name. With None, the array is a real one until traced values are written to it.
CREATORS: dict[str, Callable[..., Any] | None] = {
    "array": array,
    "asarray": _asarray,
    "asanyarray": _asarray,
    "ascontiguousarray": lambda a, dtype=None: array(a, dtype, "C", copy=None, ndmin=1),
    "asfortranarray": lambda a, dtype=None: array(a, dtype, "F", copy=None, ndmin=1),
    **dict.fromkeys(["zeros", "empty", "ndarray"], _in_order(FUNCTIONS[np.zeros], 2)),
    "ones": _in_order(FUNCTIONS[np.ones], 2),
    "full": _in_order(_full, 3),
    "eye": _in_order(FUNCTIONS[np.eye], 4),
    "identity": lambda n, dtype=float: eye(n, dtype=float if dtype is None else dtype),
    "tri": _tri,
    "arange": arange,
    "linspace": linspace,
    "indices": _indices,
    "ogrid": lambda key: _grid(True, key),
    "mgrid": lambda key: _grid(False, key),
    "r_": lambda key: np.concatenate([np.atleast_1d(x) for x in _parts(key)]),
    "c_": lambda key: np.column_stack(_parts(key)),
    "take": _of_any_array(np.take),
    "full_like": _of_any_array(np.full_like),
    **dict.fromkeys(["zeros_like", "ones_like", "empty_like", "copy"]),
}
