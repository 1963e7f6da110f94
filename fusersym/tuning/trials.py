"""Running candidates on one set of arguments: whether each is right, and how long it takes."""

import copy
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from importlib import import_module
from typing import Any

import ml_dtypes
import numpy as np

from fusersym.backends.cuda.properties import require_gpu
from fusersym.comparing import seconds
from fusersym.fused import Fused, fuse
from fusersym.runtime.arguments import Arguments
from fusersym.runtime.libraries import layout_of
from fusersym.runtime.placement import place


class Trials:
    """The default's results are the standard. A function that writes gets copies of the arrays."""

    def __init__(self, default: Fused, arguments: Sequence[Any], device: str | None) -> None:
        layouts = [layout_of(x) for x in Arguments(arguments).readings]
        self._gpu, self._given = place(layouts, device).gpu, arguments
        default.kernels(*arguments)
        self._writes = default._traces.writes
        if self._gpu is not None:
            require_gpu(self._gpu)
        self._timed = self._fresh()
        self._expected = self._results(default)

    def _fresh(self) -> list[Any]:
        given = copy.deepcopy(self._given) if self._writes else self._given
        return [x if self._gpu is None else _uploaded(x) for x in given]

    def _results(self, function: Fused) -> list[Any]:
        arguments = self._fresh() if self._writes else self._timed
        return list(_arrays([function(*arguments), arguments if self._writes else None]))

    def is_right(self, function: Fused) -> bool:
        pairs = zip(self._results(function), self._expected, strict=True)
        return all(bool(_agree(*pair)[0]) for pair in pairs)

    def seconds(self, function: Fused) -> float:
        return seconds(partial(function, *self._timed), self._gpu)


def _uploaded(value: Any) -> Any:
    """An array on the GPU, so that the times are not those of copying it there."""
    is_plain = isinstance(value, np.ndarray) and value.dtype.kind in "biuf" and value.flags.forc
    return import_module("numba.cuda").to_device(value) if is_plain and value.ndim else value


def _arrays(value: Any) -> Iterator[Any]:
    if isinstance(value, Mapping | tuple | list):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _arrays(item)
    elif hasattr(value, "shape"):
        yield value


@fuse
def _agree(got: Any, want: Any) -> Any:
    """Floats may differ in the later half of the digits of the largest, as folds change order."""
    is_same = (got == want) | ((got != got) & (want != want))
    if want.dtype.kind not in "biu":
        limits: Any = ml_dtypes.finfo
        largest = np.max(abs(want), where=np.isfinite(want), initial=0)
        is_same |= abs(got - want) <= float(limits(want.dtype).eps) ** 0.5 / 4 * largest
    return np.all(is_same).reshape(1)
