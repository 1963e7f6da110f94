"""CPU source that checks every access, and can run blocks and threads backwards."""

from dataclasses import replace
from math import prod

import numpy as np
from sympy import Integer, S

from fusersym.backends.language.checks import CLOCKS, HISTORY_FIELDS
from fusersym.backends.printing.cpu import CpuWriter
from fusersym.backends.printing.storage import MAILBOX, Home, aligned_bytes
from fusersym.backends.printing.values import print_literal
from fusersym.backends.printing.warps import Rendezvous
from fusersym.backends.printing.writer import Access, Listing
from fusersym.ir import MemoryType, compute_type
from fusersym.kernel_ir import Block, Buffer, Collective, Program
from fusersym.symbolic import Expr


def _record(name: str, size: Expr) -> Buffer:
    return Buffer(name, np.dtype(np.int32), MemoryType.Shared, size, 4)


class CheckedWriter(CpuWriter):
    def __init__(self, program: Program) -> None:
        super().__init__(program)
        buffers = *program.buffers, *self.workspace.offsets, *self.allocated
        self._numbers = {buffer: n for n, buffer in enumerate(buffers)}
        self._histories = {
            buffer: _record(f"{buffer.name} history", HISTORY_FIELDS * buffer.size)
            for buffer in self.shared.offsets
            if buffer is not MAILBOX
        }
        self._clocks = _record("clocks", Integer(CLOCKS))
        self._records = [*self._histories.values(), self._clocks] if self._histories else []
        for record in self._records:
            self.place_in_arena(record)

    @property
    def index_bits(self) -> int:
        """The GPU's width, so that an index which would wrap there wraps here."""
        return self.program.index_bits

    def listing(self) -> Listing:
        return replace(super().listing(), checked_buffers=tuple(self._numbers))

    def parameters(self) -> list[str]:
        use = self.scope.use
        report = f"report: {use('Array')}[{use('int64')}],"
        return [*super().parameters(), report, f"backwards: {use('bool_')},"]

    def counter(self, *bounds: str) -> str:
        return self.scope.call("ordered", *("0", *bounds)[-2:], "backwards")

    def start_block(self) -> None:
        for record in self._records:
            self.line(f"{self.name(record)} = {self.start_of(record)}")
            size = self.copies[record] * aligned_bytes(record)
            length = self.scope.wide(size, f"{self.name(record)}_length")
            self.line(self.scope.call("clear", self.name(record), length))
        self._new_epoch()

    def beside(self, body: Block) -> list[Buffer]:
        return self._records

    def together(self, statement: Collective) -> None:
        super().together(statement)
        if not isinstance(statement, Rendezvous):
            self._new_epoch()

    def _new_epoch(self) -> None:
        with self.each_of_cluster(self._records[-1:]):
            self._note("note_barrier", prod(self.program.block, start=S.One))

    def wait(self) -> None:
        self._note("note_wait", self.thread)

    def _note(self, function: str, operand: Expr) -> None:
        if self._records:
            self.line(self.scope.call(function, self.name(self._clocks), self.scope.print(operand)))

    def subscript(self, buffer: Buffer, index: Expr, lanes: int, access: Access) -> str:
        text = self._in_bounds(buffer, index, lanes)
        if buffer not in self._histories:
            return text
        records = self.name(self._histories[buffer]), self.name(self._clocks), "report"
        thread = self.scope.print(self.thread)
        return self.scope.call(access.value, text, lanes, thread, *records, self._numbers[buffer])

    def _in_bounds(self, buffer: Buffer, index: Expr, lanes: int) -> str:
        scope, text = self.scope, self.scope.print(index)
        place = index - buffer.start
        if lanes == 1 and place.is_Integer and buffer.size.is_Integer and 0 <= place < buffer.size:
            return text
        size = scope.wide(buffer.size, f"{self.name(buffer)}_size")
        start = scope.wide(buffer.start, f"{self.name(buffer)}_start")
        common = text, start, size, "report", self._numbers[buffer]
        if lanes == 1:
            return scope.call("inside", *common)
        return scope.call("aligned", *common, self.name(buffer), lanes)

    def shifted(self, lanes: Buffer, buffer: Buffer, index: Expr) -> None:
        self.line(self._in_bounds(buffer, index + lanes.size - 1, 1))
        super().shifted(lanes, buffer, index)

    def variable_access(self, buffer: Buffer, index: Expr) -> None:
        if index != 0:
            self.line(self._in_bounds(buffer, index, 1))

    def undefined(self, buffer: Buffer) -> str:
        dtype = compute_type(buffer.dtype)
        ones = dtype.type(np.nan) if dtype.kind == "f" else ~dtype.type(0)
        zero = super().undefined(buffer)
        return self.scope.call("where", "backwards", zero, print_literal(ones, self.scope))

    def allocate(self, buffer: Buffer) -> None:
        super().allocate(buffer)
        if self.home(buffer) is not Home.VARIABLE:
            self._poison(buffer, self.name(buffer), buffer.size * buffer.dtype.itemsize)

    def allocate_copies(self, buffer: Buffer) -> None:
        self._poison(buffer, self.start_of(buffer), self.copies[buffer] * aligned_bytes(buffer))

    def _poison(self, buffer: Buffer, start: str, length: Expr) -> None:
        count = self.scope.wide(length, f"{self.name(buffer)}_length")
        self.line(self.scope.call("poison", start, count, "backwards"))
