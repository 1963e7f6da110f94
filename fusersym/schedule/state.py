"""The data of a schedule, and the look-ups that every primitive begins with."""

import copy
import operator
from collections.abc import Iterable, Mapping
from dataclasses import replace
from numbers import Integral
from typing import Any, Self, TypeVar

from sympy import Symbol

from fusersym.errors import ScheduleError
from fusersym.ir import (
    Fusion,
    IterDomain,
    MemoryType,
    ParallelType,
    Tensor,
    TensorDomain,
    TensorRef,
)
from fusersym.schedule.log import Primitive
from fusersym.symbolic import Condition


class State:
    """A fusion with a domain for each tensor. Primitives copy it and never change it."""

    fusion: Fusion
    domains: Mapping[Tensor, TensorDomain]
    facts: tuple[Condition, ...]
    #: Vectorize leaves that were propagated, and so ask for vector accesses only where legal.
    _optional_vectors: frozenset[IterDomain]
    #: Values for launch dimensions that split factors name.
    _launch_defaults: Mapping[Symbol, int]
    #: For an input, all that is known of its address: a multiple of this many bytes.
    _alignments: Mapping[Tensor, int]
    _in_shared_memory: frozenset[Tensor]
    _double_buffered: frozenset[Tensor]
    _compact: frozenset[Tensor]
    #: The type of the blocks that run together, if any do.
    _cluster: ParallelType | None = None
    #: For a buffer, the unused places that follow some of its leaves.
    _padding: Mapping[Tensor, Mapping[IterDomain, int]]
    #: The fusion before primitives added or removed tensors, and the end of the log of primitives.
    _first_fusion: Fusion
    _last_primitive: Primitive | None = None

    def __init__(self, fusion: Fusion) -> None:
        if not isinstance(fusion, Fusion):
            raise ScheduleError("A schedule starts from a fusion: Schedule(Fusion([x], [y])).")
        self.fusion, self._first_fusion, self.facts = fusion, fusion, fusion.facts
        self.domains = {tensor: tensor.domain for tensor in fusion.tensors}
        self.domains |= {y: stored_in_full(y.domain) for y in fusion.outputs}
        self._optional_vectors = frozenset()
        self._in_shared_memory = self._double_buffered = self._compact = frozenset()
        self._launch_defaults, self._alignments, self._padding = {}, {}, {}

    def domain(self, tensor: TensorRef) -> TensorDomain:
        """The axes of a tensor: ``root``, ``logical`` and ``leaves``."""
        return self.domains[self.fusion[tensor]]

    def memory_type(self, tensor: TensorRef) -> MemoryType:
        """Where a tensor is stored."""
        tensor = self.fusion[tensor]
        if self.fusion.is_input(tensor) or self.fusion.is_output(tensor):
            return MemoryType.Global
        return MemoryType.Shared if tensor in self._in_shared_memory else MemoryType.Local

    def _with(self, **fields: Any) -> Self:
        other = copy.copy(self)
        vars(other).update(fields)
        return other


AnyState = TypeVar("AnyState", bound=State)


def with_domains(state: AnyState, domains: Mapping[Tensor, TensorDomain]) -> AnyState:
    shared = {other: domains[t] for t in domains for other in state.fusion.siblings(t)}
    return state._with(domains={**state.domains, **shared, **domains})


def stored_in_full(domain: TensorDomain) -> TensorDomain:
    """An output has every element in memory, so its expanded axes are real ones."""
    if all(axis.expanded is None for axis in domain.logical):
        return domain
    axes = tuple(a if a.expanded is None else IterDomain(a.expanded) for a in domain.logical)
    return replace(domain, root=axes, logical=axes, leaves=axes)


def check_new_names(state: State, model: Tensor, names: Iterable[str]) -> None:
    for name in names:
        if not (isinstance(name, str) and name) or name in state.fusion.names.values():
            raise ScheduleError(
                f"Cannot call a tensor made from {state.fusion.names[model]} {name!r}: "
                "give it a name that no other tensor has."
            )


def wrap(state: State, tensor: Tensor, number: int, *, position: bool = False) -> int:
    """Count an axis, or a position between axes, from the end if it is negative."""
    kind, domain = "position" if position else "axis", state.domains[tensor]
    limit = len(domain.leaves) + position
    if not isinstance(number, Integral) or not -limit <= number < limit:
        usable = f"Use an integer from {-limit} to {limit - 1}." if limit else "It has no loops."
        raise ScheduleError(
            f"{state.fusion.names[tensor]} has no {kind} {number!r}: its loops are {domain}. "
            + usable
        )
    return operator.index(number) % limit


def locked(state: State, tensor: Tensor) -> int:
    """How many leaves a tensor shares with a consumer or a producer."""
    return max(state.domains[t].position for t in (tensor, *state.fusion.producers(tensor)))
