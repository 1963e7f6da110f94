"""The statements of the kernel IR as source text: all that the CPU and the GPU have in common."""

import textwrap
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from enum import Enum

import numpy as np
from sympy import S, Symbol

from fusersym.backends.language.conversion import type_name
from fusersym.backends.printing.scope import Comments, HostValue, Scope
from fusersym.backends.printing.storage import Arena, Home, Workspace, allocated, home
from fusersym.backends.printing.values import print_literal, print_value
from fusersym.errors import ScheduleError
from fusersym.ir import compute_type
from fusersym.ir.dtypes import HALVES
from fusersym.ir.limits import Limit
from fusersym.kernel_ir import (
    Allocate,
    AsyncCopy,
    AsyncWait,
    Atomic,
    Block,
    Buffer,
    Collective,
    Convert,
    For,
    If,
    Let,
    LetLoaded,
    Literal,
    Load,
    Program,
    Statement,
    Store,
    Ticket,
    Value,
    VectorLoad,
    VectorStore,
    touched,
    touches,
)
from fusersym.symbolic import Expr

_INDENT = "    "
_WIDTH = 100

# Python compiles no deeper nest, and ctypes passes little more than so many arguments.
_NESTED_LOOPS = Limit(
    20,
    "A kernel may have at most {} loops inside one another, and on the CPU its blocks and each "
    "axis of its threads are loops too. Merge some.",
    ScheduleError,
)
_PARAMETERS = Limit(
    1000,
    "A kernel may take at most {} arrays, scalars, sizes and strides. Gather scalars in an array, "
    "or make several fusions.",
    ScheduleError,
)


class Access(Enum):
    """What is done to an element. The value names the function that checks it for races."""

    READ = "reading"
    WRITE = "writing"
    COPY = "copying"


@dataclass(frozen=True)
class Listing:
    """The kernel takes addresses, arguments, whatever its device adds, and then ``host_values``.

    ``scratch_bytes`` is for the whole grid on the GPU, and for each worker on the CPU. A checked
    kernel reports a fault by the buffer's position in ``checked_buffers``.
    """

    text: str
    index_bits: int
    host_values: tuple[HostValue, ...]
    shared_bytes: Expr
    scratch_bytes: Expr
    workspace: Workspace
    checked_buffers: tuple[Buffer, ...] = ()
    #: The blocks of a hardware cluster, or else whether a cooperative launch stands in for it.
    cluster: tuple[int, ...] = (1, 1, 1)
    cooperative: bool = False


class Writer(ABC):
    """Writes one kernel. A subclass supplies the device's frame, arenas and loops."""

    shared: Arena
    scratch: Arena

    def __init__(self, program: Program) -> None:
        self.program = program
        self.scope = Scope(program)
        self.allocated = allocated(program)
        self.workspace = Workspace.for_program(program)
        self.lines: list[str] = []
        self._depth, self._loops = 1, 0
        # Parameters are named first, so that they keep the user's names where any clash.
        self._parameters = [f"{self.name(b)}: {self._array_type(b)}," for b in program.buffers]
        self._parameters += [
            f"{self.scope.name(a, a.name)}: {self.scope.use(type_name(a.dtype))},"
            for a in program.arguments
        ]
        if self.workspace.offsets:
            self._parameters.append(f"workspace: {self.scope.use('uint64')},")
        for buffer, offset in self.workspace.offsets.items():
            start = self.scope.call("coherent", "workspace")
            self.line(f"{self.name(buffer)} = {self.view(buffer, start, offset)}")

    @abstractmethod
    def in_arena(self, buffer: Buffer) -> str:
        """The running thread's view of a buffer whose home is an arena."""

    @abstractmethod
    def together(self, statement: Collective) -> None:
        """Writes a statement that all the threads of a block reach."""

    @abstractmethod
    def atomic(self, buffer: Buffer, index: Expr, function: str, value: Value) -> None:
        """Writes an update of an element that other threads may update too."""

    def home(self, buffer: Buffer) -> Home:
        return home(buffer)

    def name(self, buffer: Buffer) -> str:
        return self.scope.name(buffer, buffer.name)

    def view(self, buffer: Buffer, arena: str, offset: Expr, *copy: str) -> str:
        """The buffer as an array, so many bytes into an arena."""
        start = self.scope.wide(offset, f"{self.name(buffer)}_offset")
        return self.scope.call("array_in", self.element_type(buffer), arena, start, *copy)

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

    @contextmanager
    def loop(self, variable: Expr, counter: str) -> Iterator[None]:
        self._loops += 1
        _NESTED_LOOPS.check(self._loops)
        with self.indented(f"for {self.scope.print(variable)} in {counter}:"):
            yield
        self._loops -= 1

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
            case LetLoaded(symbol, value, extent, wraps):
                operands = print_value(value, scope, self.element), scope.print(extent)
                function = "wrapped_index" if wraps else "clamped_index"
                self.line(f"{scope.print(symbol)} = {scope.call(function, *operands)}")
            case Atomic(operands=(mask, *rest)) if rest:
                with self.indented(f"if {print_value(mask, scope, self.element)}:"):
                    self.statement(replace(statement, operands=tuple(rest)))
            case Atomic(buffer, index, "assign", (value,)):
                self.store(buffer, index, value)
            case Atomic(buffer, index, function, (value,)):
                self.atomic(buffer, index, function, value)
            case Store(buffer, index, value):
                self.store(buffer, index, value)
            case VectorLoad(lanes, buffer, index) if lanes.size == 1:
                self.store(lanes, S.Zero, Load(buffer, index, compute_type(buffer.dtype)))
            case VectorStore(buffer, index, lanes) if lanes.size == 1:
                self.store(buffer, index, Load(lanes, S.Zero, compute_type(lanes.dtype)))
            case VectorLoad(lanes, buffer, index, aligned=False):
                self.shifted(lanes, buffer, index)
            case VectorLoad(lanes, buffer, index):
                place = self.place(buffer, index, lanes.size, Access.READ)
                self.line(scope.call("load_vector", self.name(lanes), *place, lanes.size))
            case VectorStore(buffer, index, lanes):
                place = self.place(buffer, index, lanes.size, Access.WRITE)
                self.line(scope.call("store_vector", *place, self.name(lanes), lanes.size))
            case For(variable, extent, body, unroll):
                counter = scope.call("unrolled" if unroll else "serial", scope.print(extent))
                with self.loop(variable, counter):
                    self.block(body)
            case If(condition, body, otherwise):
                with self.indented(f"if {scope.print(condition)}:"):
                    self.block(body)
                if otherwise:
                    with self.indented("else:"):
                        self.block(otherwise)
            case AsyncCopy(target, target_index, source, source_index, count):
                to = self.place(target, target_index, count, Access.COPY)
                origin = self.place(source, source_index, count, Access.READ)
                self.line(scope.call("copy_async", *to, *origin, count))
            case AsyncWait():
                self.wait()
            case _ if isinstance(statement, Collective):
                self.together(statement)
            case _:
                raise AssertionError(f"{statement} is not for a backend.")

    def shifted(self, lanes: Buffer, buffer: Buffer, index: Expr) -> None:
        place = self.place(buffer, index, 1, Access.READ)
        self.line(self.scope.call("load_shifted", self.name(lanes), *place, lanes.size))

    def wait(self) -> None:
        self.line(self.scope.call("wait_for_copies"))

    def ticket(self, ticket: Ticket, *mailbox: str) -> None:
        counter = self.place(ticket.counters, ticket.index, 1, Access.WRITE)
        taken = self.scope.call("take_ticket", *counter, *mailbox)
        self.line(f"{self.scope.print(ticket.symbol)} = {taken}")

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
                made = self.scope.call(
                    self.array_kind(buffer), self.element_type(buffer), buffer.size
                )
            case Home.ARENA:
                made = self.in_arena(buffer)
        self.line(f"{self.name(buffer)} = {made}")

    def array_kind(self, buffer: Buffer) -> str:
        return "local_array"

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
        if not variable and buffer.dtype in HALVES and (bits := self._bits(value, buffer)):
            self.line(f"{self._raw_element(buffer, index, Access.WRITE)} = {bits}")
            return
        text = print_value(value, self.scope, self.element)
        self.line(f"{self.element(buffer, index, Access.WRITE)} = {text}")

    def _bits(self, value: Value, target: Buffer) -> str | None:
        """A value as a 16-bit float of the target's type, if that takes no conversion."""
        match value:
            case Load(source, index) if source.dtype == target.dtype and not self._is_variable(
                source
            ):
                return self._raw_element(source, index, Access.READ)
            case Literal(number) if number == 0 and not np.signbit(number):
                return "0"
        return None

    def _raw_element(self, buffer: Buffer, index: Expr, access: Access) -> str:
        name, subscript = self.place(buffer, index, 1, access)
        return f"{self.scope.call('raw', name)}[{subscript}]"

    def element(self, buffer: Buffer, index: Expr, access: Access = Access.READ) -> str:
        if self._is_variable(buffer):
            self.variable_access(buffer, index)
            return self.name(buffer)
        return f"{self.name(buffer)}[{self.subscript(buffer, index, 1, access)}]"

    def place(self, buffer: Buffer, index: Expr, lanes: int, access: Access) -> tuple[str, str]:
        return self.name(buffer), self.subscript(buffer, index, lanes, access)

    def subscript(self, buffer: Buffer, index: Expr, lanes: int, access: Access) -> str:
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
        self, bits: int, parameters: Sequence[str], *options: str, imports: Sequence[str] = ()
    ) -> Listing:
        """The whole module around the lines written so far. The device adds ``parameters``."""
        scope, comment = self.scope, Comments(self.scope.name).print
        host = sorted(scope.parameters.values(), key=lambda item: not item[1].formula.is_Symbol)
        declared = list(self._parameters)
        if self.scratch.offsets:
            declared.append(f"scratch: {scope.use('Array')}[{scope.use('uint8')}],")
        declared += parameters
        for name, value in host:
            formula = comment(value.formula)
            remark = "" if formula == name else f"  # {formula}"
            declared.append(f"{name}: {scope.use(value.passing.value)},{remark}")
        _PARAMETERS.check(len(declared))
        decorator = f"@{scope.call('kernel', f'index_bits={bits}', *options)}"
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
        text, values = "\n".join(lines) + "\n", tuple(value for _, value in host)
        return Listing(text, bits, values, self.shared.size, self.scratch.size, self.workspace)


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
            own = ((touch.buffer, touch.writes) for touch in touches(statement))
            for buffer, writes in own if certain else touched((statement,)).items():
                if buffer in fresh:
                    fresh.remove(buffer)
                    (assigned if certain and writes else doubtful).add(buffer)
    return assigned - doubtful
