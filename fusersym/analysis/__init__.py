"""How axes relate across tensors, and the queries and substitutions of a fusion."""

from fusersym.analysis.best_effort import BestEffortReplay
from fusersym.analysis.compute_at import ComputeAtMap
from fusersym.analysis.contiguity import ContigIDs
from fusersym.analysis.id_graph import IterDomainGraph, MappingMode, first_mismatch
from fusersym.analysis.queries import (
    consumers_of,
    initial_value,
    inputs_of,
    operands_read_by,
    outputs_of,
    producers_of,
    reductions,
    reshapes,
    siblings_of,
    tensors_except,
)
from fusersym.analysis.replay import ReplayTransformations
from fusersym.analysis.roots import root_map
from fusersym.analysis.spanning import spanning_tree
from fusersym.analysis.transform_replay import (
    replay_consumer_as_producer,
    replay_producer_as_consumer,
)
from fusersym.ir.substitution import (
    substitute_in_fusion,
    substitute_in_index,
    substitute_in_operation,
)

__all__ = [
    "BestEffortReplay",
    "ComputeAtMap",
    "ContigIDs",
    "IterDomainGraph",
    "MappingMode",
    "ReplayTransformations",
    "consumers_of",
    "first_mismatch",
    "initial_value",
    "inputs_of",
    "operands_read_by",
    "outputs_of",
    "producers_of",
    "reductions",
    "replay_consumer_as_producer",
    "replay_producer_as_consumer",
    "reshapes",
    "root_map",
    "siblings_of",
    "spanning_tree",
    "substitute_in_fusion",
    "substitute_in_index",
    "substitute_in_operation",
    "tensors_except",
]
