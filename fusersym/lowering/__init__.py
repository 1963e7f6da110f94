"""From a schedule to the kernel IR: loop nests, guards, unswitching, vectors and hoisting."""

from fusersym.lowering.lowered import Lowered, lower
