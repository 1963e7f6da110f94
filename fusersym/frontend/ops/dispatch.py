"""NumPy's two protocols, through which its functions reach symbolic tensors and numbers."""

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from fusersym.errors import DefinitionError
from fusersym.frontend.ops.blame import label
from fusersym.frontend.ops.elementwise import apply_ufunc, ordered_like
from fusersym.frontend.ops.generators import CREATORS
from fusersym.frontend.ops.made import Call, Made
from fusersym.frontend.ops.masks import Masked
from fusersym.frontend.ops.registry import FUNCTIONS, UFUNC_METHODS
from fusersym.frontend.ops.scalars import Number, derived, plain, value_of
from fusersym.frontend.ops.writes import store
from fusersym.ir import Scalar, Tensor
from fusersym.symbolic import Size

_UNSUPPORTED_UFUNCS = (np.spacing, np.isnat)
_OUTSIDE = "Call it outside the fusion, and pass its result in."
_REMEDIES = {
    "sort argsort partition argpartition median percentile quantile nanmedian lexsort": (
        f"A kernel does not sort. {_OUTSIDE} For the extremes alone, use max or argmax."
    ),
    "nonzero flatnonzero argwhere unique compress extract trim_zeros": (
        "Its length would depend on the values. Keep a mask, for np.where or a reduction's where=."
    ),
    "tolist tobytes": "No value is known until the kernel runs. Convert the result instead.",
    "apply_along_axis apply_over_axes": (
        "Apply the function to the whole array with axis=. For a filter, use sliding_window_view."
    ),
    "flat": "Use .ravel().",
    "strides flags data base ctypes": "A symbolic tensor has no memory. Use shape, and reshape.",
}
_signature = functools.cache(inspect.signature)


def call_ufunc(ufunc: np.ufunc, method: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """``__array_ufunc__``."""
    if (other := _stand_in(*args, *kwargs.values())) is not None:
        return other.__array_ufunc__(ufunc, method, *args, **kwargs)
    # To compare one of its scalars, NumPy first makes an array of it.
    args = [x[()] if type(x) is np.ndarray and not x.ndim else plain(x) for x in args]
    name, given = ufunc.__name__, (*args, *kwargs.get("out", ()), kwargs.get("where"))
    if not any(isinstance(x, Tensor) for x in given):
        stays_symbolic = method == "__call__" and ufunc.nout == 1 and "out" not in kwargs
        if not (stays_symbolic and any(isinstance(x, Scalar | Size) for x in args)):
            return getattr(ufunc, method)(*_values(args), **_values(kwargs))
    if method != "__call__":
        if method not in UFUNC_METHODS:
            raise unsupported(f"np.{name}.{method}")
        return _finished(functools.partial(UFUNC_METHODS[method], ufunc), args, kwargs)
    own = FUNCTIONS.get(ufunc if getattr(np, name, None) is ufunc else name)
    if own and any(isinstance(x, Tensor) for x in args):
        return _finished(own, args, kwargs)
    if own and ufunc.nout > 1:
        return own(*args)
    if "out" not in kwargs and all(isinstance(x, Number) for x in args):
        return derived(functools.partial(ufunc, **kwargs) if kwargs else ufunc, *args)
    if name == "clip" and not kwargs:  # what ndarray.clip calls
        return FUNCTIONS[np.clip](*args)
    if getattr(np, name, None) is not ufunc:
        raise unsupported(f"The ufunc {name}, which is not one of NumPy's,")
    if ufunc.nout != 1 or ufunc.signature is not None or ufunc in _UNSUPPORTED_UFUNCS:
        raise unsupported(f"np.{name}")
    options = {key: value for key, value in kwargs.items() if key not in ("order", "subok")}
    (out,), mask = options.pop("out", (None,)), options.pop("where", True)
    if "signature" in options or (out is None and mask is not True):
        raise unsupported(f"np.{name} with signature=, or with where= but no out=,")
    result = apply_ufunc(ufunc, *args, **options)
    if out is None and kwargs.get("order") in ("C", "F"):
        return ordered_like(result, None, kwargs["order"])
    return result if out is None else store(result, out, mask, options.get("casting", "same_kind"))


def _stand_in(*values: Any) -> Any:
    """The first of those arrays that answer for themselves, in these lists and tuples."""
    return next((x for x in Call(print, values, {}).leaves if type(x) in (Made, Masked)), None)


def _finished(function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """A ufunc's method, or a ufunc that is made of other operations, with any ``out``."""
    options = dict(kwargs)
    out, *more = options.pop("out", (None,))
    try:
        inspect.signature(function).bind(*args, **options, **({"out": more} if more else {}))
    except TypeError as error:
        raise unsupported(f"This call ({error})") from None
    result = function(*args, **options)
    return result if out is None else store(result, out)


def call_function(
    function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]
) -> Any:
    """``__array_function__``. An implementation may name an ``out`` parameter, and ignore it."""
    name = f"{function.__module__.replace('numpy', 'np')}.{function.__name__}"
    if (other := _stand_in(*args, *kwargs.values())) is not None:
        return other.__array_function__(function, (), args, kwargs)
    if function not in CREATORS and not _holds_tensor([*args, *kwargs.values()]):
        return _without_tensors(function, args, kwargs)
    if function not in FUNCTIONS:
        raise unsupported(name, *args)
    kwargs = {key: value for key, value in kwargs.items() if key != "device"}  # a call decides
    try:
        out = _signature(FUNCTIONS[function]).bind(*args, **kwargs).arguments.get("out")
    except TypeError as error:
        raise unsupported(f"This call of {name} ({error})") from None
    result = FUNCTIONS[function](*args, **kwargs)
    return result if out is None else store(result, out)


def _without_tensors(
    function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]
) -> Any:
    """A function of scalars is a scalar if it is elementwise. Any other needs their values."""
    args = [*map(plain, args)]
    numbers = all(isinstance(x, Number) for x in args) and any(
        isinstance(x, Scalar | Size) for x in args
    )
    if function in (np.where, np.clip, np.round) and numbers and not kwargs:
        return derived(function, *args)
    return function(*_values(args), **_values(kwargs))


def _values(value: Any) -> Any:
    if type(value) is dict:
        return {key: _values(item) for key, item in value.items()}
    return type(value)(map(_values, value)) if type(value) in (list, tuple) else value_of(value)


def _holds_tensor(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return any(map(_holds_tensor, value))
    return isinstance(value, Tensor)


def unsupported(what: str, *operands: Any) -> DefinitionError:
    """A refusal that offers the form which works."""
    name = what.rpartition(".")[2]
    fix = next((text for names, text in _REMEDIES.items() if name in names.split()), _OUTSIDE)
    tensors = [label(x) for x in operands if type(x) is Tensor]
    of = f", such as {tensors[0]}" if tensors else ""
    return DefinitionError(f"{what} is not supported on symbolic tensors{of}. {fix}")
