"""The functions of ``triton.language``: blocks, loads and stores."""

import ast
import functools
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

from fusersym.foreign.following.loops import Loops
from fusersym.foreign.following.machine import LONG
from fusersym.foreign.following.records import Mode
from fusersym.foreign.following.values import Data, Entry, Group, Pointer, mapped, pointers
from fusersym.foreign.launch import Launch
from fusersym.symbolic.reading import library
from fusersym.symbolic.reading.blocks import Blocks
from fusersym.symbolic.reading.integers import ANY, BOOL, INT, Type, Value
from fusersym.symbolic.reading.source import Source
from fusersym.symbolic.terms import ONE, ZERO, apply, constant

NONE, WINDOW = Group(None), "block pointer"
_TYPES = {
    **{f"tl.{u}int{n}": Type(n, not u) for u in ("", "u") for n in (32, 64)},
    "tl.int1": BOOL,
}
_HINTS = re.compile(r"tl\.(multiple_of|max_contiguous|max_constancy|constexpr)")
_CLAIMS = ("tl.assume", "tl.static_assert", "tl.device_assert")
_QUIET = ("tl.debug_barrier", "tl.static_print", "tl.device_print", "print")
_LIBRARIES = re.compile(
    r"(tl|triton|torch\._inductor|libdevice|tl_math|triton_helpers|math)\..*|float"
)
#: Among the names of a block that may have more axes than one.
_WIDENED = "[None]"
#: The parameters of each access, as far as its mask.
_ACCESSES = {"load": 1, "store": 2, "atomic_cas": 9, "atomic": 2}


class Language(Loops):
    def __init__(self, source: Source, launch: Launch) -> None:
        super().__init__(source, "triton", launch.known)
        self.launch, self.blocks = launch, Blocks(self.machine)
        self.strays: set[str] = set()
        """The names in addresses that turned out to have no pointer."""

    # Blocks.

    def lanes(self, value: Value) -> Value:
        for lane, _ in value.lanes:
            self.known.lanes.update(lane.atoms)
            self.known.add_range(lane.atoms[0], self.blocks.extents[lane.atoms[0]])
        return value

    def arange(self, start: Value, end: Value) -> Value | Data:
        """A block of one element has no lane, as it broadcasts to any other."""
        if not self.known.is_uniform(start.formula, end.formula):
            return Data("a tl.arange whose ends are not constant")
        if end.number - start.number == ONE:
            return self.machine.typed(start)
        lane = self.lanes(self.blocks.arange(Value(ZERO), Value(end.number - start.number)))
        return self.machine.binary("+", replace(lane, type=INT), start)

    def with_axes(self, node: ast.AST, entry: Entry, kept: list[bool]) -> Entry:
        """``entry[:, None]``, where `kept` tells which axes of the result are its own."""

        def change(value: Value) -> Value | Data:
            value = replace(value, names=value.names | ({_WIDENED} if kept[1:] else set()))
            if not value.lanes:
                return value
            if any(axis >= sum(kept) for _, axis in value.lanes):
                return Data(f"the subscript at line {self.line(node)}")
            return self.lanes(self.blocks.with_axes(value, kept))

        if isinstance(entry, Pointer) and entry.targets[1:]:
            return Pointer(
                (), Data(f"the choice of pointers at line {self.line(node)}"), entry.kind
            )
        return mapped(entry, change)

    def positions(self, node: ast.AST, shape: Entry) -> list[Entry]:
        """For each axis of a shape, the block that counts along it."""
        extents = shape.items if isinstance(shape, Group) else (shape,)
        counted = (self.computed(node, self.arange, Value(ZERO), x) for x in extents)
        axes = range(len(extents))
        return [self.with_axes(node, x, [k == n for k in axes]) for n, x in enumerate(counted)]

    def broadcast(self, node: ast.AST, entry: Entry, shape: Entry) -> Entry:
        positions = self.positions(node, shape)
        if not all(isinstance(x, Value) for x in positions):
            return mapped(entry, lambda _: self.data(node, *positions))
        lanes = frozenset().union(*(x.lanes for x in positions if isinstance(x, Value)))
        names = frozenset([_WIDENED] * bool(positions[1:]))
        return mapped(entry, lambda x: replace(x, lanes=x.lanes | lanes, names=x.names | names))

    def cast(self, node: ast.AST, entry: Entry, kind: Entry) -> Entry:
        """Narrow integers do not widen as C's do, and are data."""
        wanted = _TYPES.get(kind.label) if isinstance(kind, Group) else None  # type: ignore[call-overload]
        if wanted == BOOL:
            return self.test(node, entry)
        if wanted is None:
            return self.computed(node, lambda _: self.data(node), entry)
        return self.computed(node, lambda x: self.machine.converted(x, wanted), entry)

    # Calls.

    def builtin(
        self, node: ast.Call, name: str, operands: list[Entry], named: Mapping[str, Entry]
    ) -> Entry | None:
        """None means that the function is not known."""
        word, given = name.removeprefix("tl."), [*operands, *named.values()]
        if name != word and (count := _ACCESSES.get(word) or _ACCESSES.get(word.partition("_")[0])):
            pointer = operands[0] if operands else named.get("pointer", NONE)
            mask = operands[count] if count < len(operands) else named.get("mask", NONE)
            self.escape(node, "is stored in memory", *(x for x in given if x is not pointer))
            mode: Mode = "read" if word == "load" else "write" if word == "store" else "atomic"
            return self._access(node, mode, pointer, mask, named.get("boundary_check", NONE))
        match name, given:
            case "tl.program_id" | "tl.num_programs", [Value(formula=axis)] if axis.is_constant:
                places = self.launch.places if word == "program_id" else self.launch.extents
                return Value(places[axis.offset], INT) if 0 <= axis.offset < 3 else None
            case "tl.arange", [start, end]:
                start, end = named.get("start", start), named.get("end", end)
                return self.computed(node, self.arange, start, end)
            case _, [first, *_] if _HINTS.fullmatch(name):
                return first
            case _, [claim, *_] if name in _CLAIMS:
                self.assume(claim if "mask" not in named else NONE)
                return NONE
            case _ if name in _QUIET:
                return NONE
            case "tl.cast", [value, kind] if "bitcast" not in named:
                return self.cast(node, value, kind)
            case "tl.full", [shape, value, kind] if set(named) <= {"dtype"}:
                return self.broadcast(node, self.cast(node, value, kind), shape)
            case "tl.zeros", [shape, kind] if set(named) <= {"dtype"}:
                return self.broadcast(node, self.cast(node, Value(ZERO), kind), shape)
            case "tl.zeros_like", [Value() as value]:
                return Value(ZERO, value.type, lanes=value.lanes)
            case "tl.broadcast_to", [value, *shape]:
                return self.broadcast(node, value, shape[0] if not shape[1:] else _tuple(shape))
            case "tl.expand_dims", [Value() as value, Value(formula=axis)] if (
                _WIDENED not in value.names and axis in (ZERO, ONE, -ONE)
            ):
                return self.with_axes(node, value, [axis != ZERO, axis == ZERO])
            case "tl.where", [test, a, b] if not named:
                return self._where(node, self.test(node, test), a, b)
            case "tl.make_block_ptr", _:
                parts = ("base", "shape", "strides", "offsets", "block_shape")
                every = dict(zip(parts, operands, strict=False)) | dict(named)
                return Group(WINDOW, tuple(every.get(x, NONE) for x in parts))
            case "tl.advance", [Group("block pointer", parts), Group(_, steps)]:
                return self._advanced(node, parts, steps)
            case "tl.swizzle2d", [_, _, _, _, _] if not named:
                return self.computed(node, self._grouped, *given)
            case "triton.next_power_of_2", [Value(formula=n)] if n.is_constant:
                return Value(constant(1 << max(n.offset - 1, 0).bit_length()))
        plain = name.rpartition(".")[2]
        function = library.find(name if name.startswith("tl.") or plain == "cdiv" else plain)
        is_known = bool(_LIBRARIES.fullmatch(name)) or name in (
            "min",
            "max",
            "abs",
            "int",
            "divmod",
        )
        is_reduction = name != plain and plain in ("min", "max")
        if function and function.takes(len(given)) and is_known and not (named or is_reduction):
            return self.computed(node, lambda *x: function.body(self.machine, *x), *given)
        if is_known and not any(list(pointers(x)) for x in given) and "asm" not in name:
            return Data(f"{name}() at line {self.line(node)}")
        return None

    def _where(self, node: ast.AST, test: Value, a: Entry, b: Entry) -> Entry:
        a, b = (
            self.machine.typed(x) if isinstance(x, Value) and x.type == ANY else x for x in (a, b)
        )
        lanes = test.lanes.union(*(x.lanes for x in (a, b) if isinstance(x, Value)))
        return mapped(self.select(node, test, a, b), lambda x: replace(x, lanes=x.lanes | lanes))

    def _grouped(self, i: Value, j: Value, rows: Value, columns: Value, group: Value) -> object:
        """The tiles in their order by rows, taken in groups of rows and by columns in each."""
        do = self.machine.binary
        number, width = do("+", do("*", i, columns), j), do("*", group, columns)
        first, within = do("*", do("//", number, width), group), do("%", number, width)
        left, group = self.machine.common(do("-", rows, first), group)
        height = self.machine.result(
            apply("min", left.formula, group.formula), left.type, left, group
        )
        return do("+", first, do("%", within, height)), do("//", within, height)

    # Accesses.

    def _advanced(
        self, node: ast.AST, parts: tuple[Entry, ...], steps: Sequence[Entry]
    ) -> Entry | None:
        if not isinstance(offsets := parts[3], Group) or len(offsets.items) != len(steps):
            return None
        moved = (self.binary(node, "+", *pair) for pair in zip(offsets.items, steps, strict=True))
        return Group(WINDOW, (*parts[:3], _tuple(list(moved)), parts[4]))

    def _access(
        self, node: ast.AST, mode: Mode, pointer: Entry, mask: Entry, checked: Entry
    ) -> Data:
        if isinstance(pointer, Value):
            self.strays |= pointer.names
        if isinstance(pointer, Group) and pointer.label == WINDOW:
            return self._window(node, mode, pointer.items, checked)
        return self.access(node, pointer, mode, None if mask == NONE else self.test(node, mask))

    def _window(self, node: ast.AST, mode: Mode, parts: tuple[Entry, ...], checked: Entry) -> Data:
        """A block pointer is the block of pointers that it stands for."""
        pointer, *shapes = parts
        shape, strides, offsets, _ = (x.items if isinstance(x, Group) else (x,) for x in shapes)
        positions = self.positions(node, shapes[3])
        axes = checked.items if isinstance(checked, Group) else (checked,)
        if len({*map(len, (shape, strides, offsets, positions))}) > 1 or not all(
            isinstance(x, Value) and x.formula.is_constant for x in axes
        ):
            return self.give_up(node, "this block pointer is not followed")
        tests = []
        for n, (extent, stride, start, position) in enumerate(
            zip(shape, strides, offsets, positions, strict=True)
        ):
            at = self.binary(node, "+", start, position)
            wide = self.computed(node, lambda x: self.machine.converted(x, LONG), at)
            pointer = self.binary(node, "+", pointer, self.binary(node, "*", wide, stride))
            if any(isinstance(x, Value) and x.formula == constant(n) for x in axes):
                tests += [
                    self.compare(node, ">=", at, Value(ZERO)),
                    self.compare(node, "<", at, extent),
                ]
        both = functools.partial(self.machine.binary, "&")
        return self._access(
            node, mode, pointer, functools.reduce(both, tests) if tests else NONE, NONE
        )


def _tuple(items: Sequence[Entry]) -> Group:
    return Group(tuple, tuple(items))
