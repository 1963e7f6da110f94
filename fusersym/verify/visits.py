"""The memory accesses of a program, each with its place."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from sympy import Dummy, S

from fusersym.kernel_ir import (
    Access,
    Atomic,
    IterationSpace,
    Program,
    Statement,
    Touch,
    memory_accesses,
)
from fusersym.symbolic import Expr
from fusersym.verify.goals import at_line

LANE = Dummy("lane", dummy_index=0, integer=True)


class Visit(NamedTuple):
    touch: Touch
    space: IterationSpace
    statement: Statement

    @property
    def lines(self) -> tuple[int, ...]:
        return (self.statement.line,) if isinstance(self.statement, Access) else ()

    @property
    def is_atomic(self) -> bool:
        if isinstance(self.statement, Atomic):
            return self.touch.writes
        return isinstance(self.statement, Access) and self.statement.kind == "atomic"

    @property
    def verb(self) -> str:
        return "updates" if self.is_atomic else "writes" if self.touch.writes else "reads"

    def words(self, offset: Expr) -> tuple[Any, ...]:
        """``reads x[3] at line 7``, for a fault."""
        return f"{self.verb} {self.touch.buffer.name}[", offset, "]", *map(at_line, self.lines)

    def by_element(self) -> "Visit":
        """The same access, with a loop over the lanes of a vector."""
        if self.touch.width == 1:
            return self
        touch = self.touch._replace(index=self.touch.index + LANE, width=1)
        return Visit(touch, self.space.inside(LANE, S(self.touch.width)), self.statement)


def visits(program: Program) -> Iterator[Visit]:
    return (Visit(*access) for access in memory_accesses(program))
