"""Guards that a user puts in place of those that indexing would choose."""

from collections.abc import Collection
from typing import Any

from sympy import Symbol

from fusersym.errors import ScheduleError
from fusersym.indexing import Indexer
from fusersym.ir import Tensor
from fusersym.symbolic import Condition, to_condition
from fusersym.symbolic.conditions import replaced


def own_guard(
    indexer: Indexer, sizes: Collection[Symbol], tensor: Tensor, condition: Any
) -> Condition:
    """A condition in the names that are known where a tensor is computed."""
    fusion, name = indexer.fusion, indexer.fusion.names[tensor]
    if fusion.is_input(tensor):
        readers = " or ".join(fusion.names[c] for c in fusion.consumers(tensor)) or "a reader"
        raise ScheduleError(f"{name} is an input, so it has no guard. Replace that of {readers}.")
    variables = (i for i in indexer.sites[tensor].variables if i != 0)
    known = {s.name: s for s in (*indexer.hardware.values(), *variables, *sizes)}
    guard = to_condition(condition)
    if unknown := sorted(s.name for s in guard.free_symbols if s.name not in known):
        raise ScheduleError(
            f"The guard of {name} cannot use {', '.join(unknown)}. "
            f"The names known there are {', '.join(known) or 'none'}."
        )
    return replaced(guard, {s: known[s.name] for s in guard.free_symbols})
