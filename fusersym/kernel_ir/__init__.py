"""The kernel IR: what lowering makes, backends print, and proofs and pictures read.

`nodes` defines it, `blocks` builds it, `walks` searches and rewrites it, and `iterations` tells
when each statement runs.
"""

from fusersym.kernel_ir.blocks import end, guarded, loop, preceded, sequence, split_declarations
from fusersym.kernel_ir.iterations import (
    Iterations,
    IterationSpace,
    accesses,
    launch_space,
    memory_accesses,
    statements,
)
from fusersym.kernel_ir.nodes import (
    HARDWARE,
    Access,
    Accumulate,
    Allocate,
    Apply,
    Argument,
    AsyncCopy,
    AsyncWait,
    Atomic,
    Barrier,
    Block,
    Buffer,
    Collective,
    Convert,
    Exchange,
    For,
    If,
    Let,
    LetLoaded,
    Literal,
    Load,
    MatrixLoad,
    MatrixMultiply,
    Maybe,
    Position,
    Program,
    Reinterpret,
    Select,
    Statement,
    Store,
    Ticket,
    UDiv,
    UMod,
    Value,
    VectorLoad,
    VectorStore,
)
from fusersym.kernel_ir.walks import (
    Touch,
    find,
    formulas,
    formulas_in,
    rewrite,
    symbols_defined,
    symbols_used,
    touched,
    touches,
    touches_in,
    values,
    values_in,
    walk,
    with_children,
    written_out,
)

__all__ = [
    "HARDWARE", "Access", "Accumulate", "Allocate", "Apply", "Argument", "AsyncCopy", "AsyncWait",
    "Atomic", "Barrier", "Block", "Buffer", "Collective", "Convert", "Exchange", "For", "If",
    "IterationSpace", "Iterations", "Let", "LetLoaded", "Literal", "Load", "MatrixLoad",
    "MatrixMultiply", "Maybe", "Position", "Program", "Reinterpret", "Select", "Statement", "Store",
    "Ticket", "Touch", "UDiv", "UMod", "Value", "VectorLoad", "VectorStore", "accesses", "end",
    "find", "formulas", "formulas_in", "guarded", "launch_space", "loop", "memory_accesses",
    "preceded", "rewrite", "sequence", "split_declarations", "statements", "symbols_defined",
    "symbols_used", "touched", "touches", "touches_in", "values", "values_in", "walk",
    "with_children", "written_out",
]  # fmt: skip
