"""Calls of what the source does not define: CUDA's own functions, and unknown ones."""

import ast
import re
from dataclasses import replace

from fusersym.foreign.cuda import kinds
from fusersym.foreign.cuda.names import Names
from fusersym.foreign.cuda.nodes import Call
from fusersym.foreign.cuda.places import Slot, cell
from fusersym.foreign.following.records import Gap, Wait
from fusersym.foreign.following.values import Data, Entry, Group, Pointer, pointers
from fusersym.ir import MemoryType
from fusersym.symbolic.reading import library
from fusersym.symbolic.reading.integers import INT, UNSIGNED, Value
from fusersym.symbolic.reading.nodes import spelled
from fusersym.symbolic.reading.source import offset
from fusersym.symbolic.terms import ONE, ZERO, Poly, apply, constant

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
_EXACT_IN_FLOAT = 2**24
_BLOCK, _GRID, _TILE = "thread_block", "grid_group", "thread_block_tile"


class Intrinsics(Names):
    def intrinsic(self, node: Call, is_statement: bool) -> Entry:
        name = spelled(node.name)
        objects = [self.evaluate(x) for x in [*filter(None, [node.owner]), *node.operands]]
        values = [self.loaded(node, x) for x in objects]
        if values and isinstance(values[0], Group) and values[0].label in (_BLOCK, _GRID, _TILE):
            return self._cooperative(node, name, values[0], values[1:])
        if node.owner is None and name == node.name and name not in self.file.named:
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
                    return None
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
        if function and function.least <= len(values) <= (function.most or len(values)):
            if not re.fullmatch(r"[ul]*(min|max|abs)|__\w+|clamp", name):
                self.assumptions[f"{name}() means what it usually does"] = None
            return self.computed(node, lambda *x: function.body(self.machine, *x), *values)
        return result if _PURE.fullmatch(name) else None

    def _rounded(self, node: Call, name: str, top: Value, bottom: Value) -> Entry:
        """A float holds the integers up to ``2**24``, and their quotient then rounds rightly."""

        def quotient(a: Value, b: Value) -> Value:
            a, b = (self.machine.converted(x, INT) for x in (a, b))
            limit = constant(_EXACT_IN_FLOAT)
            fits = apply("and", apply("<=", -limit, a.formula), apply("<=", a.formula, limit))
            a = self.machine.needing(a, fits, "overflows the 24 exact bits of a float", True)
            return self.machine.divide("ceildiv" if name[0] == "c" else "//", a, b)

        whole = self.computed(node, quotient, top, bottom)
        ratio = (whole, Value(ONE, INT)) if isinstance(whole, Value) else None
        return Data(f"{name}() at line {self.line(node)}", ratio=ratio)

    def _short_product(self, name: str, *values: Value) -> Value:
        kind = UNSIGNED if name == "__umul24" else INT
        short = (self.machine.converted(x, kind._replace(bits=24)) for x in values)
        return self.machine.binary("*", *(self.machine.converted(x, kind) for x in short))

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

    def template_argument(self, node: ast.expr) -> object:
        raise NotImplementedError

    def _unknown(
        self, node: Call, name: str, objects: list[Entry], values: list[Entry], is_statement: bool
    ) -> Entry:
        """It may change the variables that it is given, and do anything through a pointer."""
        result = Data(f"{name}() at line {self.line(node)}, which the source does not define")
        kinds_given = [self.kind_of(x) for x in objects]
        if node.owner is not None or name != node.name or name in self.file.named:
            return self._forget(
                node, objects, self.give_up(node, f"this call of {name} is not followed")
            )
        reached = {memory for x in values for p in pointers(x) for _, memory in p.targets}
        is_local = all(memory.space is MemoryType.Local for memory in reached)
        is_lost = any(not p.targets for x in values for p in pointers(x))
        if (
            is_statement
            or is_lost
            or any(x and not x.is_known and not is_local for x in kinds_given)
        ):
            self.give_up(node, f"{name}() is not defined in the source")
        elif not is_local or any(memory.contents or memory.axes != (ONE,) for memory in reached):
            cause = f"{name}() takes a pointer, and is not defined in the source"
            self.record(Gap(offset(node), cause, frozenset(reached), orders=True, waits=True))
        else:
            self.assumptions[f"{name}() has no barrier, and accesses no buffer"] = None
        return self._forget(node, objects, result)

    def _forget(self, node: Call, objects: list[Entry], data: Data) -> Data:
        """An operand may be taken by reference, unless it is constant."""
        for entry in objects:
            if isinstance(entry, Group) and isinstance(slot := entry.label, Slot):
                words = getattr(self.declared[slot.key].origin, "words", frozenset())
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
