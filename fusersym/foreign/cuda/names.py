"""What the names of a CUDA file stand for: types, constants, buffers and variables."""

import ast
from collections.abc import Hashable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

from fusersym.errors import FormulaError
from fusersym.foreign.cuda import kinds
from fusersym.foreign.cuda.items import ALIGNMENT, IRREGULAR, File, Item
from fusersym.foreign.cuda.nodes import Call, Declaration, Struct, TypeName
from fusersym.foreign.cuda.places import Declared, Places, Slot, cell, is_object
from fusersym.foreign.cuda.syntax import KernelTranslator
from fusersym.foreign.following.values import Data, Entry, Group, Kind, Memory, Pointer
from fusersym.foreign.launch import Launch
from fusersym.ir import MemoryType
from fusersym.symbolic.reading.integers import INT, UNSIGNED, Value
from fusersym.symbolic.reading.nodes import spelled
from fusersym.symbolic.reading.source import offset
from fusersym.symbolic.terms import ONE, ZERO, Poly, apply, constant
from fusersym.target import WARP

LONGEST_TABLE = 32
_BUILT_IN = {
    "warpSize": Value(constant(WARP), INT),
    "INT_MIN": Value(constant(INT.least), INT),
    "INT_MAX": Value(constant(INT.end - 1), INT),
    "UINT_MAX": Value(constant(UNSIGNED.end - 1), UNSIGNED),
}
_PLACES = {"blockIdx": slice(0, 3), "threadIdx": slice(3, 6)}


class Parsed:
    """The trees of a file's items, each made when it is first needed."""

    def __init__(self, file: File) -> None:
        self.file = file
        self.trees: dict[Item, list[ast.stmt]] = {}

    def __getitem__(self, item: Item) -> list[ast.stmt]:
        if item not in self.trees:
            self.trees[item] = KernelTranslator(self.file, item.tokens).statements()
        return self.trees[item]


class Names(Places):
    """What the file defines at its top level is in `outer`, from when it is first used."""

    def __init__(self, parsed: Parsed, launch: Launch, unsteady: set[object]) -> None:
        super().__init__(parsed.file.source, launch.known, unsteady)
        self.parsed, self.file, self.launch = parsed, parsed.file, launch
        self.outer: dict[str, Entry | Kind | None] = {}
        self.types: dict[Hashable, Kind] = {}
        self._templates: dict[str, Struct] = {}
        self.memories: dict[Hashable, Memory] = {}

    def evaluate(self, node: ast.expr) -> Entry:
        """An object, if the expression names one, and otherwise its value."""
        raise NotImplementedError

    def value(self, node: ast.expr) -> Entry:
        return self.loaded(node, self.evaluate(node))

    # Looking up.

    def meaning(self, name: str) -> Entry | Kind | None:
        owner, _, member = spelled(name).partition("::")
        if member:
            kind = self.meaning(name.replace(f"::{member}", ""))
            return dict(kind.statics).get(member) if isinstance(kind, Kind) else None
        if name == owner:
            return self._outer(name)
        if (key := self.key(name)) in self.types:
            return self.types[key]
        if key not in self.variables:
            return None
        entry = self.variables[key]
        return entry if is_object(entry) else Group(Slot(key, (), self.declared[key].kind))

    def variable(self, node: ast.Name) -> Entry:
        name, found = spelled(node.id), self.meaning(node.id)
        if found is not None and not isinstance(found, Kind):
            return found
        if name in (*_PLACES, "gridDim", "blockDim"):
            places, extents = self.launch.places, self.launch.extents
            axes = places[_PLACES[name]] if name in _PLACES else extents[3 * (name[0] == "b") :][:3]
            return Group(kinds.builtin("dim3"), tuple(Value(x, UNSIGNED) for x in axes))
        if name in _BUILT_IN:
            return _BUILT_IN[name]
        if name in self.file.named or name != node.id or not name.isidentifier():
            return Data(f"{name}, whose definition is ambiguous or not followed")
        if (given := self.launch.value(name)) is not None:
            return Value(given, INT)
        return Data(f"{name}, which the source does not define", frozenset({name}))

    def _outer(self, name: str) -> Entry | Kind | None:
        if name not in self.outer:
            self.outer[name] = None
            items = self.file.named.get(name, [])
            if len(items) == 1 and not items[0].is_function:
                try:
                    statements = self.parsed[items[0]]
                except FormulaError:
                    statements = []
                with self.aside():
                    for statement in (x for x in statements if isinstance(x, Declaration)):
                        self.declare(statement)
        return self.outer[name]

    @contextmanager
    def aside(self) -> Iterator[None]:
        """For code that does not run here, such as a constant's or the operand of ``sizeof``."""
        state = self.path, self.variables, self.records, self.machine.guessing
        frame = self.frame, self.calls
        self.path, self.variables, self.records = (), dict(self.variables), []
        self.machine.guessing = 0
        try:
            yield
        finally:
            self.path, self.variables, self.records, self.machine.guessing = state
            self.frame, self.calls = frame

    # Types.

    def kind(self, node: TypeName, length: Poly = ZERO) -> Kind:
        """An array whose extent is left out has that `length`. A reference is what it names."""
        if isinstance(node.base, Struct):
            kind = self._struct(node.base)
        elif isinstance(node.base, Call):
            kind = self._instance(node.base)
        else:
            name, found = spelled(node.base.id), self.meaning(node.base.id)
            kind = (
                found
                if isinstance(found, Kind)
                else kinds.builtin(name.rpartition("::")[2]) or kinds.unknown(name)
            )
        for layer in node.layers:
            if isinstance(layer, ast.expr):
                kind = kind.array(self._extent(layer))
            elif layer != "&":
                kind = kind.pointer() if layer == "*" else kind.array(length)
        return kind

    def _extent(self, node: ast.expr) -> Poly:
        extent = self.value(node)
        if isinstance(extent, Value) and self.known.is_uniform(extent.formula):
            return extent.number
        data = self.data(node, extent)
        self.launch.ask_for(data.wanted)
        raise self.source.error(offset(node), f"The extent of this array depends on {data.origin}")

    def _struct(self, node: Struct) -> Kind:
        with self.aside():
            statics = []
            for x in node.statics:
                self.declare(x)
                key = self.key(x.name)
                statics.append((spelled(x.name), self.types.get(key) or self.variables[key]))
            return replace(self._laid_out(node), statics=tuple(statics))

    def _laid_out(self, node: Struct) -> Kind:
        if node.members is None:
            return kinds.unknown(node.name)
        members = {spelled(x.name): self.kind(x.type) for x in node.members if x.type}
        align = members.pop(ALIGNMENT).bytes if ALIGNMENT in members else ONE
        if IRREGULAR in members or not (align.is_constant and align.offset > 0):
            return kinds.unknown(node.name)
        return kinds.struct(node.name, list(members.items()), align.offset)

    def _instance(self, node: Call) -> Kind:
        """A struct that is a template, with its arguments."""
        self._outer(node.name)
        arguments = [self.template_argument(x) for x in node.template]
        spelt = (
            x.name if isinstance(x, Kind) else repr(getattr(x, "formula", x)) for x in arguments
        )
        name = f"{node.name}<{', '.join(spelt)}>"
        if (struct := self._templates.get(node.name)) is None:
            return kinds.unknown(name)
        given = [*arguments, *[None] * len(struct.template)]
        found = [kinds.unknown(name)]

        def lay_out() -> None:
            for parameter, argument in zip(struct.template, given, strict=False):
                self.bind(parameter, argument)
            found.append(replace(self._struct(struct), name=name))

        with self.aside(), suppress(FormulaError):
            self.call(node, lay_out)
        return found[-1]

    def template_argument(self, node: ast.expr, load: bool = True) -> Entry | Kind:
        """A bare name may be parsed as a type although it is a value, or the other way round."""
        name = node.base if isinstance(node, TypeName) and not node.layers else node
        with self.aside():
            if not isinstance(name, ast.Name):
                found = self.kind(node) if isinstance(node, TypeName) else self.evaluate(node)
            else:
                meaning = self.meaning(name.id) or kinds.builtin(name.id)
                found = meaning if isinstance(meaning, Kind) else self.variable(name)
            return self.loaded(node, found) if load and not isinstance(found, Kind) else found

    def bind(self, parameter: Declaration, given: Entry | Kind | None) -> None:
        """Gives a parameter of a template its argument, or else its default."""
        if parameter.type is not None:
            self.declare(parameter, None if isinstance(given, Kind) else given)
        elif given is None and parameter.value is not None:
            self.declare(parameter)
        else:
            kind = given if isinstance(given, Kind) else kinds.unknown(spelled(parameter.name))
            self.types[self.key(parameter.name)] = kind

    # Declarations.

    def declare(
        self, node: Declaration, given: Entry | None = None, call: ast.AST | None = None
    ) -> None:
        """If this is a parameter, `given` is the operand of a `call`."""
        is_outer, key = node.name == spelled(node.name), self.key(node.name)
        match node.value:
            case TypeName(Struct(template=[_, *_]) as struct):
                self._templates[node.name] = struct
                return
        if node.type is None:
            kind = self.kind(node.value) if isinstance(node.value, TypeName) else kinds.unknown("?")
            if is_outer:
                self.outer[node.name] = kind
            self.types[key] = kind
            return
        is_parameter = given is not None
        if node.value is not None and given is None:
            given = self.evaluate(node.value)
        if "&" in node.type.layers[-1:] and given and self._may_bind(node.type, given):
            self.variables[key], self.declared[key] = given, Declared(self.kind(node.type), node)
            return
        value = None if given is None else self.loaded(call or node.value or node, given)
        items = value.items if isinstance(value, Group) and value.label == "list" else ()
        kind = self.kind(node.type, constant(len(items)))
        if is_parameter and kind.extent is not None and kind.target:
            kind = kind.target.pointer()
        if kind.name.rstrip("*") == "auto" and value is not None:
            kind = self.kind_of(value) or kind
        is_constant = bool(node.words & {"const", "constexpr"}) and "__constant__" not in node.words
        is_lasting = (is_outer or "static" in node.words) and not is_constant
        entry: Entry
        if (
            is_lasting
            or "__shared__" in node.words
            or kinds.holds_array(kind)
            or node in self.unsteady
        ):
            entry = self._allocate(node, kind, value, is_lasting)
        elif value is None:
            entry = self.blank(kind, Data(f"{spelled(node.name)}, which has no value yet"))
        else:
            entry = self.converted(node, value, kind)
        if is_outer:
            self.outer[node.name] = entry
        else:
            self.variables[key], self.declared[key] = entry, Declared(kind, node)

    def _may_bind(self, reference: TypeName, given: Entry) -> bool:
        """A reference to another type is one to a converted copy."""
        kind, other = self.kind(reference), self.kind_of(given)
        is_alike = other is None or kind == other or not (kind.is_known and other.is_known)
        return is_object(given) and is_alike

    def _allocate(
        self, node: Declaration, kind: Kind, value: Entry | None, is_lasting: bool
    ) -> Entry:
        """All the ``extern __shared__`` arrays are one buffer."""
        name, space = spelled(node.name), MemoryType.Global if is_lasting else MemoryType.Local
        space = MemoryType.Shared if "__shared__" in node.words else space
        key: Hashable = node, kind
        axes: tuple[Poly, ...] | None = kind.axes or (ONE,)
        if space is MemoryType.Shared and "extern" in node.words:
            key, axes = "extern", self.launch.axes(name)
            if axes is None and self.launch.shared_bytes is not None and kind.is_known:
                axes = (apply("//", self.launch.shared_bytes, constant(kind.element.size)),)
            self.launch.names.add(name)
        memory = self.memories.setdefault(key, Memory(name, space, kind.element, axes))
        if key == "extern" and kind.target:
            if memory.axes is None and axes is not None:
                memory.name, memory.element, memory.axes = name, kind.element, axes
            start = Pointer.to(memory, memory.element)
            return self.converted(node, start, kind.target.pointer())
        self.escape(node, "is stored in memory", *filter(None, [value]))
        if isinstance(value, Group) and not is_lasting and node not in self.unsteady:
            items = list(_flat(value))
            if kind.element.integer and constant(len(items) * kind.element.size) == kind.bytes:
                contents = (self.converted(node, x, kind.element) for x in items)
                memory.contents = tuple(contents) if len(items) <= LONGEST_TABLE else ()
        return cell(Pointer.to(memory, kind))

    def tables(self) -> dict[Memory, object]:
        """Those whose contents were taken to be constant, each with its declaration."""
        return {
            x: key[0] for key, x in self.memories.items() if x.contents and isinstance(key, tuple)
        }


def _flat(entry: Entry) -> Iterator[Entry]:
    if isinstance(entry, Group) and entry.label == "list":
        for item in entry.items:
            yield from _flat(item)
    else:
        yield entry
