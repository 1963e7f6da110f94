"""How the axes of different tensors relate: root maps, replays, classes and contiguity."""

from fusersym.analysis.best_effort import BestEffortReplay
from fusersym.analysis.compute_at import ComputeAtMap
from fusersym.analysis.contiguity import ContigIDs
from fusersym.analysis.id_graph import IterDomainGraph, MappingMode, first_mismatch
from fusersym.analysis.replay import ReplayTransformations
from fusersym.analysis.roots import root_map
from fusersym.analysis.spanning import spanning_tree
from fusersym.analysis.transform_replay import (
    replay_consumer_as_producer,
    replay_producer_as_consumer,
)

__all__ = [
    "BestEffortReplay",
    "ComputeAtMap",
    "ContigIDs",
    "IterDomainGraph",
    "MappingMode",
    "ReplayTransformations",
    "first_mismatch",
    "replay_consumer_as_producer",
    "replay_producer_as_consumer",
    "root_map",
    "spanning_tree",
]
