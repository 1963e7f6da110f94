"""Several reductions in one set of loops."""

from collections.abc import Sequence

import networkx as nx

from fusersym.errors import ScheduleError
from fusersym.ir import Operation, Reduction, Tensor, TensorDomain
from fusersym.schedule.state import AnyState, locked


def group(state: AnyState, tensors: Sequence[Tensor]) -> AnyState:
    fusion, domain = state.fusion, state.domains[tensors[0]]
    members = list(dict.fromkeys(map(fusion.definition, tensors)))
    parts = [operation for operation in members if isinstance(operation, Reduction)]
    later = {t for part in parts for t in fusion.downstream(*part.outputs)[len(part.outputs) :]}
    if len(parts) < len(members) or len({outline(state.domains[t]) for t in tensors}) > 1:
        cause = "they must be reductions of one shape over the same axes, with equal keepdims"
    elif any(p in later or p in set(tensors) for part in parts for p in part.producers):
        cause = "one is computed from another"
    elif any(locked(state, t) or state.domains[t].transforms for t in tensors):
        cause = "they have loops of their own already, so group them first"
    else:
        whole = Reduction(
            tuple(y for part in parts for y in part.outputs),
            tuple(x for part in parts for x in part.operands),
            tuple(fold for part in parts for fold in part.folds),
        )
        operations = dict.fromkeys(whole if op in members else op for op in fusion.operations)
        fusion = fusion._rewired(_in_order(list(operations)), fusion.outputs, fusion.names)
        domains = {**state.domains, **dict.fromkeys(whole.outputs, domain)}
        return state._with(fusion=fusion, domains=domains)
    raise ScheduleError(f"Cannot group {', '.join(map(fusion.name, tensors))}: {cause}.")


def outline(domain: TensorDomain) -> tuple[object, ...]:
    """Equal for the reductions that can be grouped."""
    return domain.keepdims, *((a.extent, a.type, a.start, a.stop) for a in domain.root)


def _in_order(operations: list[Operation]) -> list[Operation]:
    number = {y: k for k, operation in enumerate(operations) for y in operation.outputs}
    graph: nx.DiGraph[int] = nx.DiGraph()
    graph.add_nodes_from(range(len(operations)))
    for k, operation in enumerate(operations):
        graph.add_edges_from((number[p], k) for p in operation.producers if p in number)
    return [operations[k] for k in nx.lexicographical_topological_sort(graph)]
