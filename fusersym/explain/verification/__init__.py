"""Proofs that a lowered kernel stays in bounds, and writes each output element once."""

from fusersym.explain.verification.claims import verify
from fusersym.explain.verification.report import Claim, Counterexample, Verification

__all__ = ["Claim", "Counterexample", "Verification", "verify"]
