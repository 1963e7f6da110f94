"""Equivalence classes of axes."""

from collections.abc import Iterable, Iterator

import networkx as nx

from fusersym.ir import Axes, IterDomain


class Partition:
    """The classes that some pairs generate. Classes and their members keep their first order."""

    def __init__(self, pairs: Iterable[tuple[IterDomain, IterDomain]] = ()) -> None:
        self._sets: nx.utils.UnionFind[IterDomain] = nx.utils.UnionFind()
        self._members: dict[IterDomain, list[IterDomain]] | None = None
        for first, second in pairs:
            self.join(first, second)

    def join(self, first: IterDomain, second: IterDomain) -> bool:
        """Put two axes in one class, and say whether they were apart."""
        if self.same(first, second):
            return False
        self._sets.union(first, second)
        return True

    def same(self, first: IterDomain, second: IterDomain) -> bool:
        return self.key(first) is self.key(second)

    def key(self, axis: IterDomain) -> IterDomain:
        """One member that stands for the class, until the next ``join``."""
        self._members = None
        return self._sets[axis]

    def __getitem__(self, axis: IterDomain) -> Axes:
        """The class of ``axis``."""
        if axis not in self._sets.parents:
            return (axis,)
        return tuple(self._classes()[self._sets[axis]])

    def __iter__(self) -> Iterator[Axes]:
        return map(tuple, self._classes().values())

    def _classes(self) -> dict[IterDomain, list[IterDomain]]:
        if self._members is None:
            self._members = {}
            for axis in list(self._sets):
                self._members.setdefault(self._sets[axis], []).append(axis)
        return self._members
