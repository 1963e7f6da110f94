"""A search of the automatic schedulers' parameters, for one function on some arrays."""

from fusersym.tuning.search import tune

__all__ = ["tune"]
