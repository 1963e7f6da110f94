"""Proofs about the kernel IR, for all sizes.

`safety.py` has the claims that suit any kernel, and `claims.py` adds that one of ours computes its
fusion. A claim is a list of goals (`goals.py`), and `verdicts.py` has each proved or refuted.
"""

from fusersym.proving.report import Claim, Counterexample, Verification
from fusersym.verify.claims import verify, verify_guards
from fusersym.verify.goals import Fault, Goal
from fusersym.verify.prover import GoalProver
from fusersym.verify.safety import safety
from fusersym.verify.verdicts import judge
