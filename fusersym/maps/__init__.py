"""Index maps: functions from ranged names to indices, with their proofs, inverses and pictures."""

from fusersym.maps.index_map import IndexMap, index_map
