"""The statements of the kernel IR as source text: all that the CPU and the GPU have in common."""

import textwrap
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import assert_never

from sympy import S, Symbol

from fusersym.backends.language.conversion import type_name
from fusersym.backends.printing.listing import HostValue
from fusersym.backends.printing.scope import Comments, Scope
from fusersym.backends.printing.storage import Home, home
from fusersym.backends.printing.values import print_literal, print_value
from fusersym.backends.queries import accesses, touched
from fusersym.ir import compute_type
from fusersym.lowering.program import (
    Allocate,
    Barrier,
    Block,
    Buffer,
    Convert,
    For,
    If,
    Let,
    Load,
    Program,
    Statement,
    Store,
    Value,
    VectorLoad,
    VectorStore,
    walk,
)
from fusersym.symbolic import Expr

_INDENT = "    "
_WIDTH = 100


class Writer(ABC):
    """Writes one kernel. A subclass supplies the device's frame, arenas and loops."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self.scope = Scope(program)
        self.allocated = list({s.buffer: 0 for s in walk(program.body) if isinstance(s, Allocate)})
        self.lines: list[str] = []
        self._depth = 1
        # Parameters are named first, so that they keep the user's names where any clash.
        self._parameters = [f"{self.name(b)}: {self._array_type(b)}," for b in program.buffers]
        self._parameters += [
            f"{self.scope.name(a, a.scalar.name)}: {self.scope.use(type_name(a.dtype))},"
            for a in program.arguments
        ]

    @abstractmethod
    def in_arena(self, buffer: Buffer) -> str:
        """The running thread's view of a buffer whose home is an arena."""

    @abstractmethod
    def barrier(self) -> None: ...

    def home(self, buffer: Buffer) -> Home:
        return home(buffer)

    def name(self, buffer: Buffer) -> str:
        return self.scope.name(buffer, buffer.name)

    def line(self, text: str) -> None:
        self.lines.append(_INDENT * self._depth + text)

    @contextmanager
    def indented(self, header: str) -> Iterator[None]:
        self.line(header)
        self._depth += 1
        before = len(self.lines)
        yield
        if len(self.lines) == before:
            self.line("pass")
        self._depth -= 1

    def block(self, block: Block) -> None:
        assigned = _assigned_before_use(block)
        for statement in block:
            match statement:
                case Allocate(buffer) if buffer in assigned and self.home(buffer) is Home.VARIABLE:
                    pass
                case _:
                    self.statement(statement)

    def statement(self, statement: Statement) -> None:
        scope = self.scope
        match statement:
            case Allocate(buffer):
                self.allocate(buffer)
            case Let(symbol, value):
                self.let(symbol, value)
            case Store(buffer, index, value):
                self.store(buffer, index, value)
            case VectorLoad(lanes, buffer, index) if lanes.size == 1:
                self.store(lanes, S.Zero, Load(buffer, index, compute_type(buffer.dtype)))
            case VectorStore(buffer, index, lanes) if lanes.size == 1:
                self.store(buffer, index, Load(lanes, S.Zero, compute_type(lanes.dtype)))
            case VectorLoad(lanes, buffer, index):
                place = self.name(buffer), self.subscript(buffer, index, lanes.size)
                self.line(scope.call("load_vector", self.name(lanes), *place, lanes.size))
            case VectorStore(buffer, index, lanes):
                place = self.name(buffer), self.subscript(buffer, index, lanes.size)
                self.line(scope.call("store_vector", *place, self.name(lanes), lanes.size))
            case For(variable, extent, body, unroll):
                counter = scope.call("unrolled" if unroll else "serial", scope.print(extent))
                with self.indented(f"for {scope.print(variable)} in {counter}:"):
                    self.block(body)
            case If(condition, body, otherwise):
                with self.indented(f"if {scope.print(condition)}:"):
                    self.block(body)
                if otherwise:
                    with self.indented("else:"):
                        self.block(otherwise)
            case Barrier():
                self.barrier()
            case _:
                assert_never(statement)

    def let(self, symbol: Symbol, value: Expr) -> None:
        text = self.scope.print(value)
        # A literal would be an int64, and a bare parameter may be a Divisor.
        if value.is_Atom or not value.free_symbols:
            text = self.scope.call("index", text)
        self.line(f"{self.scope.print(symbol)} = {text}")

    def allocate(self, buffer: Buffer) -> None:
        match self.home(buffer):
            case Home.VARIABLE:
                made = self.undefined(buffer)
            case Home.STACK:
                made = self.scope.call("local_array", self.element_type(buffer), buffer.size)
            case Home.ARENA:
                made = self.in_arena(buffer)
        self.line(f"{self.name(buffer)} = {made}")

    def undefined(self, buffer: Buffer) -> str:
        """A first value for a variable that some path would otherwise leave without one."""
        return print_literal(compute_type(buffer.dtype).type(0), self.scope)

    def store(self, buffer: Buffer, index: Expr, value: Value) -> None:
        variable = self._is_variable(buffer)
        if variable and value.dtype != buffer.dtype:
            value = Convert(value, buffer.dtype)
        elif not variable and isinstance(value, Convert):
            # A store converts by itself, so there is no need to round to 16 bits and widen again.
            rounded = value.rounding is not None and value.rounding == buffer.dtype
            value = value.operand if rounded else value
        text = print_value(value, self.scope, self.element)
        self.line(f"{self.element(buffer, index)} = {text}")

    def element(self, buffer: Buffer, index: Expr) -> str:
        if self._is_variable(buffer):
            self.variable_access(buffer, index)
            return self.name(buffer)
        return f"{self.name(buffer)}[{self.subscript(buffer, index, 1)}]"

    def subscript(self, buffer: Buffer, index: Expr, lanes: int) -> str:
        """The index of an access to so many adjacent elements."""
        return self.scope.print(index)

    def variable_access(self, buffer: Buffer, index: Expr) -> None:  # noqa: B027
        """Told of each access to a plain variable, whose index is otherwise dropped."""

    def element_type(self, buffer: Buffer) -> str:
        return self.scope.use(type_name(buffer.dtype))

    def _is_variable(self, buffer: Buffer) -> bool:
        return self.home(buffer) is Home.VARIABLE

    def _array_type(self, buffer: Buffer) -> str:
        loose = f", {buffer.alignment}" if buffer.alignment < buffer.dtype.itemsize else ""
        return f"{self.scope.use('Array')}[{self.element_type(buffer)}{loose}]"

    def assemble(
        self, options: str, parameters: Sequence[str], imports: Sequence[str] = ()
    ) -> tuple[str, tuple[HostValue, ...]]:
        """The whole module around the lines written so far, and the host values that it takes."""
        scope, comment = self.scope, Comments(self.scope.name).print
        host = sorted(scope.parameters.values(), key=lambda item: not item[1].formula.is_Symbol)
        declared = [*self._parameters, *parameters]
        for name, value in host:
            formula = comment(value.formula)
            remark = "" if formula == name else f"  # {formula}"
            declared.append(f"{name}: {scope.use(value.passing.value)},{remark}")
        decorator = f"@{scope.call('kernel', options)}"
        lines = [
            *imports,
            _import_line(sorted(scope.imports)),
            "",
            "",
            f"# grid  = ({', '.join(map(comment, self.program.grid))})",
            f"# block = ({', '.join(map(comment, self.program.block))})",
            decorator,
            "def fused(",
            *(_INDENT + parameter for parameter in declared),
            "):",
            *(self.lines or [f"{_INDENT}pass"]),
        ]
        return "\n".join(lines) + "\n", tuple(value for _, value in host)


def _import_line(names: Sequence[str]) -> str:
    start, listed = "from fusersym.backends.language import", ", ".join(names)
    if len(f"{start} {listed}") <= _WIDTH:
        return f"{start} {listed}"
    wrapped = textwrap.fill(f"{listed},", _WIDTH, initial_indent=_INDENT, subsequent_indent=_INDENT)
    return f"{start} (\n{wrapped}\n)"


def _assigned_before_use(block: Block) -> set[Buffer]:
    """The buffers that a block allocates, and then writes for certain before any other access."""
    fresh: set[Buffer] = set()
    assigned: set[Buffer] = set()
    doubtful: set[Buffer] = set()
    for statement in block:
        if isinstance(statement, Allocate):
            fresh.add(statement.buffer)
        elif fresh:
            certain = not isinstance(statement, For | If)
            for buffer, writes in accesses(statement) if certain else touched((statement,)).items():
                if buffer in fresh:
                    fresh.remove(buffer)
                    (assigned if certain and writes else doubtful).add(buffer)
    return assigned - doubtful
