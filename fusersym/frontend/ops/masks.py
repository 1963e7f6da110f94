"""``x[mask]``, whose length depends on data. It stays spread out, in the places that it came from.

That serves for arithmetic with others of the same mask, for ``y[mask] = ...``, and for reductions.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from fusersym.errors import DefinitionError
from fusersym.frontend.ops.elementwise import as_tensor
from fusersym.frontend.ops.operands import operands_of
from fusersym.frontend.ops.sizing import Sizing, axes_of
from fusersym.ir import Elementwise, Tensor

_REDUCTIONS = {np.sum, np.prod, np.mean, np.var, np.std, np.any, np.all}


@dataclass(eq=False, repr=False)
class Masked(NDArrayOperatorsMixin):
    """The ``values`` where ``mask`` holds. NumPy makes one axis of the mask's ``axes``."""

    view: Tensor
    values: Any
    mask: Any
    axes: range
    chooser: Tensor

    @classmethod
    def of(cls, view: Tensor, mask: Tensor, first: int) -> "Masked":
        mask, sizing, axes = as_tensor(mask), Sizing(view, mask), range(first, first + mask.ndim)
        if axes.stop > view.ndim or not all(map(sizing.same, mask.extents, view.extents[first:])):
            raise DefinitionError(f"The mask {mask!r} does not have the axes of {view!r}.")
        spread = np.expand_dims(mask, tuple(range(mask.ndim, view.ndim - first)))
        return cls(view, view.copy(), spread.copy(), axes, mask)

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.values.dtype

    @property
    def ndim(self) -> int:
        return self.values.ndim - len(self.axes) + 1

    def operand(self, other: Any) -> Any:
        """Another value, spread out in the same way."""
        after = self.values.ndim - self.axes.stop
        if isinstance(other, Masked):
            fits = (
                _is_same(self.chooser, other.chooser)
                and other.values.ndim - other.axes.stop == after
            )
            return other.values if fits else self._refuse()
        [_, other] = operands_of(self.values, other)
        if isinstance(other, Tensor) and any(
            n != 1 for n in other.extents[: max(other.ndim - after, 0)]
        ):
            self._refuse()
        return other

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **kwargs: Any) -> Any:
        [out] = kwargs.pop("out", [None])
        if (
            method != "__call__"
            or ufunc.signature
            or ufunc.nout > 1
            or not isinstance(out, Masked | None)
        ):
            self._refuse()
        if out is not None:
            ufunc(*map(self.operand, args), out=self.operand(out), **kwargs)
            return out
        return replace(self, values=ufunc(*map(self.operand, args), **kwargs))

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if (
            function in (np.where, np.clip, np.round)
            and "out" not in kwargs
            and len(args) in range(1 + 2 * (function is np.where), 4)
        ):
            operands = (x if x is None else self.operand(x) for x in args)
            return replace(self, values=function(*operands, **kwargs))
        if function not in _REDUCTIONS or args[0] is not self:
            self._refuse()
        return self._reduced(function, *args[1:], **kwargs)

    def _reduced(self, function: Callable[..., Any], axis: Any = None, **options: Any) -> Any:
        first, chosen = self.axes.start, axes_of(axis, self.ndim)
        others = [k if k < first else k + len(self.axes) - 1 for k in chosen if k != first]
        if first not in chosen or options.keys() - {"dtype", "ddof"}:
            self._refuse()
        return function(self.values, (*self.axes, *others), where=self.mask, **options)

    def astype(self, dtype: Any) -> "Masked":
        return replace(self, values=self.values.astype(dtype))

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(name)
        if (function := getattr(np, name, None)) not in (*_REDUCTIONS, np.clip, np.round):
            self._refuse()
        return lambda *args, **kwargs: function(self, *args, **kwargs)

    def _refuse(self, *_: Any, **options: Any) -> NoReturn:
        raise DefinitionError(
            "How many elements a mask selects depends on its values. Such a "
            "selection can meet numbers and others of the same mask, be assigned at that mask, "
            "or be summed or averaged. Use np.where(mask, a, b), or a reduction's where=."
        )

    __array__ = __len__ = __getitem__ = __setitem__ = __bool__ = __iter__ = _plain = _refuse


def _is_same(a: Any, b: Any, depth: int = 4) -> bool:
    """Whether two masks are surely equal, as when ``x > 0`` is written twice."""
    if a is b or not (isinstance(a, Tensor) and isinstance(b, Tensor)):
        return a is b or (isinstance(a, np.generic) and type(a) is type(b) and repr(a) == repr(b))
    x, y = a._origin, b._origin
    if not (depth and isinstance(x, Elementwise) and isinstance(y, Elementwise)):
        return False
    is_alike = (x.function, x.types, a.dtype) == (y.function, y.types, b.dtype)
    return is_alike and all(
        _is_same(*pair, depth - 1) for pair in zip(x.operands, y.operands, strict=True)
    )
