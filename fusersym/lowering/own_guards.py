"""Guards that a user puts in place of those that indexing would choose."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

from sympy import Symbol

from fusersym.errors import ScheduleError
from fusersym.indexing import Indexer, guards
from fusersym.indexing.sites import Site
from fusersym.ir import Tensor
from fusersym.lowering.memory.vectors import uses_tensor_cores
from fusersym.symbolic import Condition, all_of, conjuncts, formula, to_condition
from fusersym.symbolic.conditions import replaced
from fusersym.symbolic.functions import BitAnd, BitOr, PowerOfTwo, Select, TruncDiv, TruncMod

_FOREIGN = BitAnd, BitOr, PowerOfTwo, Select, TruncDiv, TruncMod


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
    guard = replaced(guard, {s: known[s.name] for s in guard.free_symbols})
    site = indexer.sites[tensor]
    if guard.has(*_FOREIGN) and (guard := site.context.simplify(guard)).has(*_FOREIGN):
        raise ScheduleError(
            f"The guard of {name} is {formula(guard)}, but a kernel's formulas have only "
            "+ - * // % ^, ceildiv, min and max. Write it with those."
        )
    if uses_tensor_cores(site):
        # Each operand is loaded under only some of the tests, which are told apart by their form.
        usual = {site.context.simplify(test): test for test in usual_tests(site)}
        guard = all_of(*(usual.get(site.context.simplify(x), x) for x in conjuncts(guard)))
    return guard


def usual_tests(site: Site) -> list[Condition]:
    """The tests that a user's guard replaces."""
    return list(guards.in_range(replace(site, guard=None)))
