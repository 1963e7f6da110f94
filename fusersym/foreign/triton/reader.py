"""Finds a kernel in a Python file, gives its parameters their meaning, and follows it."""

import ast
import re
from dataclasses import replace

from fusersym.errors import DefinitionError
from fusersym.foreign.following.machine import LONG
from fusersym.foreign.following.values import Data, Entry, Kind, Memory, Pointer
from fusersym.foreign.launch import Launch
from fusersym.foreign.program import Followed
from fusersym.foreign.requests import Given, Tuned, completed, missing_name
from fusersym.foreign.triton.follower import TritonFollower, default_values, parameters
from fusersym.foreign.triton.host import launch_in
from fusersym.foreign.triton.module import Module
from fusersym.ir import MemoryType
from fusersym.symbolic.reading.integers import ANY, INT, Value
from fusersym.symbolic.reading.source import offset
from fusersym.symbolic.terms import Poly


def read_triton(module: Module, name: str | None, given: Given) -> Followed:
    kernel = _kernel(module, name)
    if given.block is not None:
        raise DefinitionError("Triton chooses the threads of a block itself. Leave the block out.")
    found = launch_in(module, kernel) if given.grid is None else None
    given = completed(given, found, kernel.name, needs_block=False)
    launch = Launch(given)
    if tuned := _open_configurations(module, kernel, launch):
        if tuned[1:]:
            raise Tuned(tuned)
        launch = Launch(replace(given, facts=[*given.facts, *tuned[0]]))
    names = [x.arg for x in parameters(kernel)]
    buffers = {x for x in names if x in launch.buffers}
    launch.names.update(names)
    while True:
        follower = KernelFollower(module, launch)
        follower.run(kernel, buffers)
        strays = [x for x in names if x in follower.strays & follower.untyped]
        if not strays:
            break
        buffers.add(strays[0])  # An address needs a pointer, and those come first as a rule.
    assumptions = list(follower.assumptions)
    return Followed(
        kernel.name,
        module.source,
        launch,
        follower.records,
        assumptions,
        frozenset(follower.untyped),
        True,
    )


def _open_configurations(
    module: Module, kernel: ast.FunctionDef, launch: Launch
) -> list[list[str]]:
    """As facts, those that agree with the user's, without what the user has spoken of."""
    numbers, names = launch.numbers(), {x.arg for x in parameters(kernel)} - launch.set_by_facts
    found = {
        tuple(f"{name} == {value}" for name, value in choice.items() if name in names): None
        for choice in module.configurations(kernel)
        if all(numbers.get(name, value) == value for name, value in choice.items())
    }
    return [list(facts) for facts in found if facts]


def _kernel(module: Module, name: str | None) -> ast.FunctionDef:
    chosen = [x for x in module.functions if x.name == name] if name else module.kernels()
    if len({x.name for x in chosen}) != 1:
        raise missing_name(list(dict.fromkeys(x.name for x in module.kernels())), name)
    if chosen[1:]:
        module.source.fail(offset(chosen[1]), f"{chosen[1].name} is defined twice. Keep one")
    return chosen[0]


class KernelFollower(TritonFollower):
    def run(self, kernel: ast.FunctionDef, buffers: set[str]) -> None:
        launch, defaults = self.launch, default_values(kernel)
        notes = {x.arg: ast.unparse(x.annotation or ast.Pass()) for x in parameters(kernel)}
        constants = {name for name, note in notes.items() if "constexpr" in note}
        buffers = buffers - constants
        preset = {x: defaults[x] for x in constants & defaults.keys() - launch.set_by_facts}
        if not launch.hardware:
            integers = {
                name: None  # Triton widens a parameter to fit its value.
                for name in notes
                if name not in (*buffers, *preset)
                and (name in launch.mentioned or name not in constants)
            }
            launch.settle(integers, lambda name: self._constant(kernel, name, preset.get(name)))
        operands: dict[str, Entry] = {}
        for name, note in notes.items():
            if name in buffers:
                size = launch.itemsizes.get(name, 4)
                kind = Kind("its element", size, size)
                operands[name] = Pointer.to(
                    Memory(name, MemoryType.Global, kind, launch.axes(name)), kind
                )
            elif name in preset:
                self.assumptions[f"{name} has its default value"] = None
            elif name in constants and name not in launch.mentioned:
                operands[name] = Data(f"{name}, which has no value", frozenset({name}))
            elif re.search("float|fp", note):
                operands[name] = Data(f"{name}, which is not an integer")
            else:
                value = Value(launch.parameter(name), ANY, names=frozenset({name}))
                kind_of = LONG if "int64" in note else INT
                is_plain = name in constants or value.formula.is_constant
                typed = value if is_plain else replace(value, type=kind_of)
                operands[name] = typed if name in constants else self.machine.typed(typed)
                self.untyped.update([name] * (name not in launch.mentioned and "int" not in note))
        self.enter(kernel, [], operands)

    def _constant(self, kernel: ast.AST, name: str, default: ast.expr | None) -> Poly | None:
        if default is None and self.module.constants.get(name) is None:
            return None
        found = self.outer(kernel, name) if default is None else self.evaluate(default)
        return found.number if isinstance(found, Value) and found.number.is_constant else None
