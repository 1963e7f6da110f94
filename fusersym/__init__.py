"""Symbolic tensor indexing: schedule a computation, read its formulas, run it on a GPU."""
