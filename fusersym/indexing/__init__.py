"""Indices, addresses, predicates and allocations."""

from fusersym.indexing.indexer import Indexer
