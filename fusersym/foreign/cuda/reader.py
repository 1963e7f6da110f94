"""Finds a kernel in a CUDA file, gives its parameters their meaning, and follows it."""

import ast
from collections.abc import Iterator
from contextlib import suppress

from fusersym.errors import DefinitionError, FormulaError
from fusersym.foreign.cuda import kinds
from fusersym.foreign.cuda.follower import CudaFollower
from fusersym.foreign.cuda.host import launch_in
from fusersym.foreign.cuda.items import File, Item
from fusersym.foreign.cuda.names import Parsed
from fusersym.foreign.cuda.nodes import Call, Declaration, Function
from fusersym.foreign.cuda.syntax import KernelTranslator
from fusersym.foreign.following.records import Gap, Record, Visit
from fusersym.foreign.following.values import Data, Entry, Group, Kind, Memory, Pointer
from fusersym.foreign.launch import Launch
from fusersym.foreign.program import Followed
from fusersym.foreign.requests import Given, completed, missing_name
from fusersym.ir import MemoryType
from fusersym.symbolic.reading.c_tokens import with_plain_types
from fusersym.symbolic.reading.integers import BOOL, Type, Value
from fusersym.symbolic.reading.macros import Preprocessor
from fusersym.symbolic.reading.nodes import spelled
from fusersym.symbolic.reading.source import Source, Token, offset
from fusersym.symbolic.terms import ZERO, Poly, apply, constant
from fusersym.target import WARP

_CONSTANT = {"const", "constexpr"}


def read_cuda(source: Source, name: str | None, given: Given) -> Followed:
    """`name` may have template arguments, as in ``reduce<float, 256>``."""
    file = File(source, Launch(Given(facts=given.facts)).numbers())
    plain, bracket, arguments = (name or "").partition("<")
    item = _kernel(file, plain.strip().rpartition("::")[2] if name else None)
    parsed = Parsed(file)
    if not isinstance(kernel := parsed[item][0], Function):
        source.fail(item.tokens[0].at, "This kernel's heading cannot be read")
    found, launched_with = launch_in(file, kernel) if given.grid is None else (None, "")
    launch = Launch(completed(given, found, kernel.name, needs_block=True))
    template = _template_arguments(file, kernel, bracket + arguments or launched_with)
    unsteady: set[object] = set()
    while True:
        follower, count = KernelFollower(parsed, launch, unsteady), len(unsteady)
        follower.run(kernel, template)
        tables = follower.tables()
        for _, event in follower.records:
            if isinstance(event, Visit | Gap) and event.mode != "read":
                written = {event.memory} if isinstance(event, Visit) else event.memories
                unsteady.update(x for m, x in tables.items() if written is None or m in written)
        if len(unsteady) == count:
            break
    follower.records += [Record((), gap) for gap in _unseen_calls(parsed)]
    conditions = file.preprocessor.assumptions(item.span for item in parsed.trees)
    return Followed(
        kernel.name, source, launch, follower.records, [*conditions, *follower.assumptions]
    )


def _unseen_calls(parsed: Parsed) -> Iterator[Gap]:
    """Operators and constructors are not followed, so they must keep to their operands."""
    items = parsed.file.items
    stored = {"__device__", "__constant__", "__shared__"}
    variables = (x for x in items if not x.is_function and not x.is_record)
    telling = {name for x in variables if stored & x.words for name in x.names}
    telling |= {"__syncthreads", "__shared__", "asm"}
    used = set().union(*(x.words for x in parsed.trees))
    for item in items:
        is_called = item.names == ["operator"] or (item.is_record and used.intersection(item.names))
        for word in sorted(item.words & telling)[:1] if is_called else ():
            cause = f"this code uses {word}, and any call of it is not followed"
            yield Gap(item.tokens[0].at, cause, orders=True, waits=True)


def _kernel(file: File, name: str | None) -> Item:
    kernels = [item for item in file.items if item.is_kernel]
    if not kernels:
        raise DefinitionError("The source defines no __global__ or @triton.jit function.")
    chosen = [item for item in kernels if name in (None, *item.names)]
    names = list(dict.fromkeys(item.names[0] for item in kernels))
    if not chosen or (name is None and names[1:]):
        raise missing_name(names, name)
    if chosen[1:]:
        file.source.fail(chosen[1].tokens[0].at, f"{chosen[1].names[0]} is defined twice. Keep one")
    return chosen[0]


def _template_arguments(file: File, kernel: Function, text: str) -> list[ast.expr]:
    if not text:
        return []
    try:
        tokens = Preprocessor(Source(f"{kernel.name}{text}();")).tokens()
        moved = [token._replace(at=offset(kernel)) for token in tokens]
        match _statements(file, moved):
            case [ast.Expr(Call(template=found))] if len(found) <= len(kernel.template):
                return found
    except FormulaError:
        pass
    count = len(kernel.template)
    raise DefinitionError(f"Cannot read {text} as the {count} template arguments of {kernel.name}.")


def _statements(file: File, tokens: list[Token]) -> list[ast.stmt]:
    plain = with_plain_types(file.preprocessor.expanded(tokens), follow_aliases=False)
    return KernelTranslator(file, plain).statements()


class KernelFollower(CudaFollower):
    def run(self, kernel: Function, template: list[ast.expr]) -> None:
        """The launch needs the types of the parameters, and they need its constants."""
        if not self.launch.hardware:
            with self.aside():
                self._bind_template(kernel, template)
                integers = {
                    name: kind.integer
                    for x in kernel.parameters
                    for name, kind in _parts(spelled(x.name), self._type(x))
                    if name and kind.integer
                }
                constants = self._constants(kernel, len(template))
            self.launch.settle(
                integers, lambda x: constants[x] if x in constants else self._constant(x)
            )
            self.outer.clear()
        self._bind_template(kernel, template)
        for parameter in kernel.parameters:
            self.machine.at = offset(parameter)
            self.declare(parameter, self._argument(spelled(parameter.name), self._type(parameter)))
        self.block(kernel.body)

    def _type(self, parameter: Declaration) -> Kind:
        kind = self.kind(parameter.type) if parameter.type else kinds.unknown("...")
        return kind.target.pointer() if kind.target and kind.extent is not None else kind

    def _bind_template(self, kernel: Function, template: list[ast.expr]) -> None:
        for n, parameter in enumerate(kernel.template):
            name, given = spelled(parameter.name), None
            if n < len(template):
                given = self.template_argument(template[n])
            elif parameter.type is None:
                pass
            elif (value := self.launch.value(name)) is not None and (
                parameter.value is None or name in self.launch.set_by_facts
            ):
                given = _integer(value, self.kind(parameter.type).integer or Type(32, True))
            elif parameter.value is None:
                given = Data(f"{name}, which has no value", frozenset({name}))
            self.bind(parameter, given)
            if n >= len(template) and given is None and parameter.value and parameter.type:
                self.assumptions[f"{name} has its default value"] = None

    def _constants(self, kernel: Function, count: int) -> dict[str, Poly]:
        """Those of the kernel's own that a launch may name: template arguments and constants."""
        found = [
            x
            for n, x in enumerate(kernel.template)
            if n < count or (x.value and spelled(x.name) not in self.launch.set_by_facts)
        ]
        for statement in kernel.body:
            if not isinstance(statement, Declaration) or not statement.words & _CONSTANT:
                continue
            if not any(_is_hardware(x) or isinstance(x, Call) for x in ast.walk(statement)):
                with suppress(FormulaError):
                    self.declare(statement)
                    found.append(statement)
        values = {spelled(x.name): self.variables.get(self.key(x.name)) for x in found}
        return {name: x.number for name, x in values.items() if isinstance(x, Value)}

    def _constant(self, name: str) -> Poly | None:
        """The value of a macro or a constant of the file's."""
        if name not in self.file.preprocessor.macros and name not in self.file.named:
            return constant(WARP) if name == "warpSize" else None
        with suppress(FormulaError), self.aside():
            match _statements(self.file, [Token("name", name, 0), Token("sign", ";", 0)]):
                case [ast.Expr(node)] if isinstance(value := self.value(node), Value):
                    return value.number
        return None

    def _argument(self, name: str, kind: Kind) -> Entry:
        if kind.integer and name:
            value = _integer(self.launch.parameter(name), kind.integer)
            is_plain = value.formula.atom in self.known.sizes or value.type == BOOL
            return value if is_plain else self.machine.fitted(value.formula, value.type, value)
        if kind.is_pointer and kind.target:
            self.launch.names.add(name)
            memory = Memory(name, MemoryType.Global, kind.target.element, self.launch.axes(name))
            return Pointer.to(memory, kind.target)
        if kind.fields and not kinds.holds_array(kind):
            return Group(
                kind, tuple(self._argument(f"{name}.{x.name}", x.kind) for x in kind.fields)
            )
        if kind.is_known:
            return Data(f"{name}, which is not an integer")
        return Data(f"{name}, whose type {kind.name} the source does not define")


def _is_hardware(node: ast.AST) -> bool:
    return isinstance(node, ast.Name) and node.id in (
        "threadIdx",
        "blockIdx",
        "blockDim",
        "gridDim",
    )


def _integer(value: Poly, kind: Type) -> Value:
    return Value(apply("!=", value, ZERO) if kind == BOOL else value, kind)


def _parts(name: str, kind: Kind) -> Iterator[tuple[str, Kind]]:
    yield name, kind
    for field in kind.fields:
        yield from _parts(f"{name}.{field.name}", field.kind)
