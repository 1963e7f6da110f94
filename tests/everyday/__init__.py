"""A hundred everyday NumPy functions: a yardstick of how much `fs.fuse` runs unchanged.

They are model-written from memory of common code, without regard to what fusersym supports, so
do not edit one to make it pass. Left out are sorting, FFTs, solvers, complex numbers, random
generators, and shapes or branches that depend on data.
"""

from . import imaging, learning, physics, stats
from .cases import CASES, outcome
