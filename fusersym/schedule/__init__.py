"""``Schedule`` and its primitives, each checking its own legality."""

from fusersym.schedule.launch import blockDim, gridDim
from fusersym.schedule.schedule import Schedule
