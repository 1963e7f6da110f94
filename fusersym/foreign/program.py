"""From the records of a followed kernel to the kernel IR."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from sympy import Symbol

from fusersym.foreign.following.records import Gap, Loop, Path, Record, Visit, Wait, conditions
from fusersym.foreign.following.values import Memory, factor
from fusersym.foreign.launch import Launch
from fusersym.foreign.requests import missing_lengths
from fusersym.ir import MemoryType
from fusersym.kernel_ir import (
    Access,
    Allocate,
    Barrier,
    Block,
    Buffer,
    For,
    If,
    IterationSpace,
    Maybe,
    Program,
    Statement,
    launch_space,
)
from fusersym.symbolic import Condition, all_of, conjuncts
from fusersym.symbolic.algebra import floored
from fusersym.symbolic.bridge import expand, write, write_condition
from fusersym.symbolic.reading.integers import Need
from fusersym.symbolic.reading.source import Source
from fusersym.symbolic.terms import TRUE, Atom, Poly, constant, product, transform, walk

#: What a buffer's first address is taken to be a multiple of, in bytes.
ALIGNMENT = 16


@dataclass
class Followed:
    """All that following a kernel has found."""

    name: str
    source: Source
    launch: Launch
    records: list[Record]
    assumptions: list[str]
    untyped: frozenset[str] = frozenset()
    """The parameters that are taken for integers only because nothing says otherwise."""
    is_triton: bool = False

    def ask_for_the_rest(self) -> None:
        """Refuses, if an access depends on something that only the user can say."""
        wanted: set[str] = set()
        for path, event in self.records:
            if not isinstance(event, Need):
                doubts = self.launch.known.doubts(*conditions(path))
                wanted = wanted.union(*(x.wanted for x in doubts), getattr(event, "wanted", ()))
        self.launch.ask_for(wanted)
        visited = (x.event.memory for x in self.records if isinstance(x.event, Visit))
        if names := [*dict.fromkeys(x.name for x in visited if x.axes is None)]:
            raise missing_lengths(names)


class Built:
    """A buffer's unit is its element, unless some access is to a part of one."""

    def __init__(self, followed: Followed) -> None:
        self.followed, self.launch, self.known = followed, followed.launch, followed.launch.known
        self.gaps = list(
            dict.fromkeys(x.event for x in followed.records if isinstance(x.event, Gap))
        )
        self.visits: dict[int, Visit] = {}
        """The origin of each access in the program, by its identity."""
        self.units: dict[Memory, int] = {}
        for _, event in followed.records:
            if isinstance(event, Visit):
                unit = self.units.get(event.memory, event.memory.element.size)
                self.units[event.memory] = math.gcd(unit, event.piece, factor(expand(event.offset)))
        self.buffers = {memory: _buffer(memory, unit) for memory, unit in self.units.items()}
        self.used: set[Atom] = set(walk(*self.launch.extents, *self.known.facts))
        leaves = [x for record in followed.records for x in self._leaves(record)]
        inner = [x for x in self.buffers.values() if x.memory is not MemoryType.Global]
        body = (*map(Allocate, inner), *self._nested(leaves, 0))
        self.used.update(walk(*(x for memory in self.buffers for x in memory.axes or ())))
        for path, event in followed.records:
            tests = [event.condition] if isinstance(event, Need) else []
            self.used.update(walk(*tests, *(x.extent if isinstance(x, Loop) else x for x in path)))
        self.sizes = [x for x in self.known.sizes if x in self.used]
        grid, block = (tuple(map(write, part)) for part in self.launch.shape)
        self.program = Program(
            tuple(x for x in self.buffers.values() if x not in inner),
            (),
            tuple(x.source for x in self.sizes),
            (),
            grid,
            block,
            body,
            hardware=tuple(x.source for x in self.launch.hardware),
        )

    @property
    def facts(self) -> tuple[Condition, ...]:
        return tuple(map(write_condition, self.known.facts))

    @property
    def signed(self) -> frozenset[Symbol]:
        return frozenset(x.source for x in self.sizes if x in self.known.signed)

    def _leaves(self, record: Record) -> list[tuple[Path, Statement]]:
        path, event = record
        if isinstance(event, Wait):
            return [(path, Barrier(self.followed.source.line(event.at)))]
        if not isinstance(event, Visit):
            return []
        unit, line = self.units[event.memory], self.followed.source.line(event.at)
        index = event.offset if factor(event.offset) % unit == 0 else expand(event.offset)
        index = self.launch.floored(floored(index, unit), path)
        path, [index] = self._with_named_lanes(path, index)
        if (pieces := event.size // event.piece) > 1:
            part = self.known.unused("part", path)
            path, index = (
                (*path, Loop(part, constant(pieces))),
                index + part.poly * (event.piece // unit),
            )
        self.used.update(walk(index))
        access = Access(
            self.buffers[event.memory], write(index), event.piece // unit, event.mode, line
        )
        self.visits[id(access)] = event
        return [(path, access)]

    def _with_named_lanes(self, path: Path, *formulas: Poly) -> tuple[Path, list[Poly]]:
        """Triton's lanes get short names. One that steps through memory by 1 becomes the last."""
        lanes = [x for x in path if isinstance(x, Loop) and x.at_once]
        if not lanes:
            return path, list(formulas)
        names = {
            lane.variable: self.known.unused(f"lane{n}" if lanes[1:] else "lane", path).poly
            for n, lane in enumerate(lanes)
        }
        first = path.index(lanes[0])
        lanes.sort(key=lambda x: _steps_by_one(expand(formulas[0]), x.variable))
        loops = [Loop(names[x.variable].atoms[0], x.extent, True) for x in lanes]
        tests = [transform(x, names) for x in conditions(path[first:])]
        return (*path[:first], *loops, *tests), [transform(x, names) for x in formulas]

    def _nested(self, leaves: Sequence[tuple[Path, Statement]], depth: int) -> Block:
        """Neighbours whose paths go on alike share that loop or branch."""
        block: list[Statement] = []
        for step, group in itertools.groupby(leaves, lambda x: x[0][depth : depth + 1]):
            inside = list(group)
            if not step:
                block += [statement for _, statement in inside]
                continue
            body = self._nested(inside, depth + 1)
            if isinstance(loop := step[0], Loop):
                block.append(
                    For(loop.variable.source, write(loop.extent), body, at_once=loop.at_once)
                )
                continue
            possible = self.known.possible(loop)
            body = body if possible == loop else (Maybe(body),)
            block += _under(write_condition(possible), body) if possible != TRUE else body
        return tuple(block)

    def goal(self, path: Path, condition: Poly) -> tuple[IterationSpace, Condition]:
        """The iterations on a path, and a condition on them, as the verifier takes these."""
        path, [condition] = self._with_named_lanes(path, condition)
        space = launch_space(self.program)
        for step in path:
            if isinstance(step, Loop):
                space = space.inside(step.variable.source, write(step.extent))
            elif (possible := self.known.possible(step)) != TRUE:
                space = space.where(write_condition(possible))
        tests = [*conditions(path), condition]
        space = replace(space, is_certain=not self.known.doubts(*tests))
        condition = self.known.certain(condition)
        return space, write_condition(condition)


def _under(condition: Condition, body: Block) -> Block:
    match body:
        case [If(inner, statements, ())]:
            return (If(all_of(condition, *conjuncts(inner)), statements),)
    return (If(condition, body),)


def _steps_by_one(index: Poly, lane: Atom) -> bool:
    """Whether the lane is in a term of its own, perhaps under a remainder."""
    alone = (m[0] for m, c in index.terms.items() if len(m) == 1 and abs(c) == 1)
    return any(x is lane or (x.op == "%" and _steps_by_one(x.args[0], lane)) for x in alone)


def _buffer(memory: Memory, unit: int) -> Buffer:
    size = product([*(memory.axes or ()), constant(memory.element.size // unit)])
    return Buffer(memory.name, np.dtype(f"V{unit}"), memory.space, write(size), ALIGNMENT)
