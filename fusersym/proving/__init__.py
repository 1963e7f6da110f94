"""Proofs about integer formulas: for all sizes, or else a small counterexample."""

from fusersym.proving.claims import prove
