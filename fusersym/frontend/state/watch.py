"""Whether all that a trace took from outside its arguments is still as it was."""

import weakref
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from typing import Any

import numpy as np

from fusersym.frontend.outlines import Call
from fusersym.frontend.state.search import Search
from fusersym.frontend.state.snapshots import same

#: A trace that keeps copies of more than this does not outlast what they were made from.
_HEAVY_BYTES = 1 << 16


class Watch:
    """The readings of a search, to be made again. It keeps none of the objects that it read."""

    def __init__(
        self,
        search: Search,
        arguments: Call,
        constants: Iterable[Any],
        written: Collection[int] = (),
    ) -> None:
        self._readings: list[Any] = list(map(tuple, search.readings))  # quicker to unpack
        self._aliases, self._identifies = search.aliases, search.identifies
        # The fused function is always itself, so with no other object there is nothing to confuse.
        self._places = list(search.places.values())
        self._counts = self._identifies or len(self._places) > 1

        #: The arrays from outside, if one could now be an argument that is written.
        self._written, self._arrays = written, [n for n, _ in search.arrays if written]

        arrays = [array for _, array in search.arrays]
        longest = max(len(held) if type(held) is tuple else 0 for *_, held in search.readings)
        weight = sum(np.asarray(array).nbytes for array in (*arrays, *constants)) + 8 * longest
        self._is_heavy = weight > _HEAVY_BYTES
        self._ids = tuple(map(id, arguments.objects))
        self._sources: list[weakref.ref[Any]] = []
        for source in (*arguments.objects, *arrays) if self._is_heavy else ():
            with suppress(TypeError):  # not every object can be referred to weakly
                self._sources.append(weakref.ref(source))

    def holds(self, function: Callable[..., Any], arguments: Call) -> bool:
        values = [function, *arguments.objects]
        for source, read, kind, held in self._readings:
            now = read(values[source])
            if type(now) is not kind if kind else now is not held and not same(now, held):
                return False
            values.append(now)
        if self._aliases and any(values[a] is not values[b] for a, b in self._aliases):
            return False
        if self._arrays and any(
            isinstance(x, np.ndarray) and np.shares_memory(x, values[n])
            for k, x in enumerate(arguments.originals)
            if k in self._written
            for n in self._arrays
        ):
            return False
        if self._counts:  # objects that were distinct still are
            objects = [values[place] for place in self._places]
            objects += arguments.parts() if self._identifies else ()
            return len(set(map(id, objects))) == len(objects)
        return True

    def is_waste(self, function: Callable[..., Any], arguments: Call) -> bool:
        """Whether it keeps large copies of what has died or, as this call shows, has changed."""
        if not self._is_heavy:
            return False
        alike = self._ids == tuple(map(id, arguments.objects))
        dead = any(source() is None for source in self._sources)
        return dead or (alike and not self.holds(function, arguments))
