"""Calls of what the source does not define: CUDA's own functions, and unknown ones."""

import ast
import re
from dataclasses import replace

from fusersym.foreign.cuda import kinds
from fusersym.foreign.cuda.names import Names
from fusersym.foreign.cuda.nodes import Call
from fusersym.foreign.cuda.places import Slot, cell
from fusersym.foreign.following.machine import LONG
from fusersym.foreign.following.records import Gap, Wait
from fusersym.foreign.following.values import Data, Entry, Group, Pointer, pointers
from fusersym.ir import MemoryType
from fusersym.symbolic.reading import library
from fusersym.symbolic.reading.integers import INT, UNSIGNED, Value
from fusersym.symbolic.reading.nodes import spelled
from fusersym.symbolic.reading.source import offset
from fusersym.symbolic.terms import ONE, ZERO, Op, Poly, apply, constant

_ATOMIC = re.compile(r"atomic(Add|Sub|Exch|Min|Max|Inc|Dec|CAS|And|Or|Xor)(_system|_block)?")
_LOAD, _STORE = re.compile(r"__ld(g|ca|cg|cs|lu|cv)"), re.compile(r"__st(wb|cg|cs|wt)")
_ORDERS = re.compile(r"__syncwarp|__threadfence\w*")
_PURE = re.compile(
    r"""(__|h|h2)?(a?(sin|cos|tan)(h|pi)?|atan2|exp(2|10|m1)?|log(2|10|1p|b)?|r?sqrt|r?cbrt|pow|erfc?
      |erfinv|[lt]gamma|normcdf|r?hypot|f?(abs|min|max)|fma|fmod|fdim|fdivide|remainder|ceil|floor|trunc
      |l{0,2}(round|rint)|nearbyint|copysign|saturate|ldexp|is(nan|inf|finite)|signbit|rcp|nan)f?
      | __(shfl|ballot|any|all|match|reduce|activemask|popc|clz|ffs|brev|byte_perm|funnelshift)\w*
      | __(u?(int|ll|short|longlong)|float|double|half|bfloat|low|high|floats|halves)\w*(2|_as_)\w+
      | __[fdh](add|sub|mul|div|ma|fma|sqrt|rcp|rsqrt|neg|abs|min|max|eq|ne|[lg][et])\w*
      | __u?mul(64)?hi | __dp[24]a\w* | __nanosleep | clock(64)? | cuC\w+ | make_\w+ | printf
      | infinity | lowest | epsilon | quiet_NaN""",
    re.VERBOSE,
)
_OUTPUTS = re.compile(r"(__)?(sincos(pi)?|modf|frexp)f?")
"""These write through their pointers."""
_CLAIMS = ("assert", "static_assert", "__builtin_assume", "__assume")
_BLOCK, _GRID, _TILE = "thread_block", "grid_group", "thread_block_tile"


def is_builtin(name: str) -> bool:
    """Whether CUDA may have a function of this name, beside any that the source defines."""
    return any(x.fullmatch(name) for x in (_ATOMIC, _LOAD, _STORE, _PURE))


class Intrinsics(Names):
    def intrinsic(self, node: Call, objects: list[Entry], is_statement: bool) -> Entry:
        """`objects` are the operands, after the owner if there is one."""
        name = spelled(node.name)
        values = [self.loaded(node, x) for x in objects]
        if values and isinstance(values[0], Group) and values[0].label in (_BLOCK, _GRID, _TILE):
            return self._cooperative(node, name, values[0], values[1:])
        if node.owner is None and name == node.name:
            if name == "swap" and len(objects) == 2:
                self.store(node, objects[0], values[1])
                return self.store(node, objects[1], values[0])
            if (found := self._known(node, name, values)) is not None:
                return found
        return self._unknown(node, name, objects, values, is_statement)

    def _known(self, node: Call, name: str, values: list[Entry]) -> Entry | None:
        result = Data(f"{name}() at line {self.line(node)}")
        match values:
            case _ if name.startswith("__syncthreads"):
                self.record(Wait(offset(node)))
                return result
            case _ if _ORDERS.fullmatch(name):
                self.record(
                    Gap(offset(node), f"{name}() is not followed", frozenset(), orders=True)
                )
                return result
            case [] if name in ("this_thread_block", "this_grid"):
                return Group(_GRID if name == "this_grid" else _BLOCK)
            case [claim, *_] if name in _CLAIMS:
                self.assume(claim)
                return result
            case [value, _] if name in ("__builtin_expect", "__builtin_assume_aligned"):
                return value
            case [pointer] if _LOAD.fullmatch(name):
                return self.loaded(node, cell(pointer))
            case [pointer, value] if _STORE.fullmatch(name):
                return self.store(node, cell(pointer), value)
            case [Pointer() as pointer, *_] if _ATOMIC.fullmatch(name):
                if name.endswith("_block") and any(
                    memory.space is MemoryType.Global for _, memory in pointer.targets
                ):
                    return self.give_up(node, f"{name}() in global memory is not followed")
                return self.access(node, pointer, "atomic")
            case _ if _OUTPUTS.fullmatch(name):
                for pointer in (x for x in values if isinstance(x, Pointer)):
                    self.access(node, pointer, "write")
                return result
            case [Data(ratio=(top, bottom))] if re.fullmatch("(ceil|floor)f?", name):
                return self._rounded(node, name, top, bottom)
            case [a, b] if name in ("__mul24", "__umul24"):
                return self.computed(node, lambda *x: self._short_product(name, *x), a, b)
            case _ if name.startswith("make_") and (kind := kinds.builtin(name[5:])):
                return self.converted(node, Group("list", tuple(values)), kind)
        function = library.find(re.sub("^(u|ll|ull)(?=min|max|abs)", "", name))
        if function and function.takes(len(values)):
            if not re.fullmatch(r"[ul]*(min|max|abs)|__\w+|clamp", name):
                self.assumptions[f"{name}() means what it usually does"] = None
            return self.computed(node, lambda *x: function.body(self.machine, *x), *values)
        is_plain = name == "printf" or not any(list(pointers(x)) for x in values)
        return result if is_plain and _PURE.fullmatch(name) else None

    def whole(self, node: ast.AST, entry: Entry, bits: int = 24) -> Value | None:
        """An integer as a float holds it, which is exactly if it has few enough bits."""
        if isinstance(entry, Data) and entry.ratio and entry.ratio[1].formula == ONE:
            return entry.ratio[0]
        if not (isinstance(entry, Value) and self.is_formula(entry)):
            return None
        x, limit, self.machine.at = entry.number, constant(2**bits), offset(node)
        fits = apply("and", apply("<=", -limit, x), apply("<=", x, limit))
        value = self.machine.result(x, LONG, entry)
        return self.machine.needing(
            value, fits, f"overflows the {bits} exact bits of a float", True
        )

    def _rounded(self, node: Call, name: str, top: Value, bottom: Value) -> Entry:
        op: Op = "ceildiv" if name[0] == "c" else "//"
        whole = self.computed(node, lambda a, b: self.machine.divide(op, a, b), top, bottom)
        ratio = (whole, Value(ONE, LONG)) if isinstance(whole, Value) else None
        return Data(f"{name}() at line {self.line(node)}", ratio=ratio)

    def _short_product(self, name: str, *values: Value) -> Value:
        kind = UNSIGNED if name == "__umul24" else INT
        short = kind._replace(bits=24)
        operands = [self.machine.converted(x, kind) for x in values]
        for n, x in enumerate(operands):
            ends = (
                apply("<=", constant(short.least), x.formula),
                apply("<", x.formula, constant(short.end)),
            )
            operands[n] = self.machine.needing(x, apply("and", *ends), "overflows 24 bits", True)
        return self.machine.binary("*", *operands)

    def _cooperative(self, node: Call, name: str, group: Group, values: list[Entry]) -> Entry:
        """Cooperative groups: the grid, the block, and tiles of a constant number of threads."""
        places, extents = self.launch.places, self.launch.extents
        rank, size = _flattened(places[3:], extents[3:])
        answers: dict[str, Poly] = {}
        if group.label == _GRID:
            block, blocks = _flattened(places[:3], extents[:3])
            rank, size = block * size + rank, blocks * size
        elif group.items and isinstance(tile := group.items[0], Value):
            answers["meta_group_rank"] = apply("//", rank, tile.formula)
            answers["meta_group_size"] = apply("ceildiv", size, tile.formula)
            rank, size = apply("%", rank, tile.formula), tile.formula
        answers |= {"thread_rank": rank, "size": size, "num_threads": size}
        axes = {"thread_index": "threadIdx", "group_index": "blockIdx", "group_dim": "blockDim"}
        if name in answers:
            return Value(answers[name], UNSIGNED._replace(bits=64 if group.label == _GRID else 32))
        if name in axes and group.label == _BLOCK:
            return self.variable(ast.Name(axes[name]))
        if name == "sync" and group.label == _BLOCK:
            self.record(Wait(offset(node)))
        elif name == "sync":
            cause = f"the sync() of a {group.label} is not followed"
            self.record(
                Gap(offset(node), cause, frozenset(), orders=True, waits=group.label == _GRID)
            )
        elif name == "tiled_partition" and group.label == _BLOCK:
            match [*map(self.template_argument, node.template), *values]:
                case [Value() as threads] if threads.formula.is_constant and threads.formula:
                    return Group(_TILE, (threads,))
        elif group.label != _TILE or any(list(pointers(x)) for x in values):
            return self.give_up(node, f"{name}() of a {group.label} is not followed")
        return Data(f"{name}() at line {self.line(node)}")

    def _unknown(
        self, node: Call, name: str, objects: list[Entry], values: list[Entry], is_statement: bool
    ) -> Entry:
        """It may change the variables that it is given, and do anything through a pointer."""
        result = Data(f"{name}() at line {self.line(node)}, which the source does not define")
        reached = [pointer for x in values for pointer in pointers(x)]
        memories = frozenset(memory for x in reached for _, memory in x.targets)
        if node.owner is not None or name != node.name or name in self.file.named:
            result = self.give_up(node, f"this call of {name} is not followed")
        elif is_statement or not all(x.targets for x in reached):
            self.give_up(node, f"{name}() is not defined in the source")
        elif any(x.space is not MemoryType.Local or x.axes != (ONE,) for x in memories):
            cause = f"{name}() takes a pointer, and is not defined in the source"
            self.record(Gap(offset(node), cause, memories, orders=True, waits=True))
        else:
            self.assumptions[f"{name}() has no barrier, and accesses no buffer"] = None
        return self._forget(node, objects, result)

    def _forget(self, node: Call, objects: list[Entry], data: Data) -> Data:
        """An operand may be taken by reference, unless it is constant."""
        for entry in objects:
            if isinstance(entry, Group) and isinstance(slot := entry.label, Slot):
                words: frozenset[str] = getattr(
                    self.declared[slot.key].origin, "words", frozenset()
                )
                if not words & {"const", "constexpr"} or slot.kind.is_pointer:
                    old = self.loaded(node, entry)
                    new = replace(old, offset=data) if isinstance(old, Pointer) else data
                    self.store(node, entry, new)
        return data


def _flattened(places: tuple[Poly, ...], extents: tuple[Poly, ...]) -> tuple[Poly, Poly]:
    """The number of a thread or a block, with x fastest, and how many there are."""
    rank, size = ZERO, ONE
    for place, extent in zip(places, extents, strict=True):
        rank, size = rank + place * size, size * extent
    return rank, size
