"""A fusion as a sequence of steps on buffers, for writes in place, scans, BLAS and loops.

`stored.py` chooses the tensors that get memory, and `sequence.py` their order and their buffers.
A step sees those as `views.py`, so that steps which differ only in offsets share one of `parts.py`.
"""

from fusersym.autoschedule.sequencing.parts import Step
from fusersym.autoschedule.sequencing.sequence import steps
from fusersym.autoschedule.sequencing.stored import needs_steps
from fusersym.autoschedule.sequencing.views import View, new_buffer
