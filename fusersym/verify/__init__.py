"""Proofs that a lowered kernel stays in bounds, and writes each output element once."""

from fusersym.verify.claims import verify
from fusersym.verify.report import Claim, Counterexample, Verification
