"""Following a recipe: the loads and recomputed values that one element needs."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from sympy import S, Symbol

from fusersym.indexing import Indexer
from fusersym.indexing.recipes import Evaluation
from fusersym.indexing.sites import Element, Site
from fusersym.ir import Take
from fusersym.kernel_ir import Allocate, LetLoaded, Load, Select, Statement, Store, Value, guarded
from fusersym.lowering.elements.values import evaluate, number, operand_values
from fusersym.lowering.memory.buffers import Buffers, Place, load
from fusersym.symbolic import Condition, conjuncts
from fusersym.symbolic.bridge import symbols_in


@dataclass
class Operands:
    """Collects in ``block`` the statements that must come before the values that it gives.

    ``staged`` has the registers that stand in for memory in a vector loop, and ``bound`` the
    loaded indices that have their values already.
    """

    indexer: Indexer
    buffers: Buffers
    site: Site
    staged: Mapping[Element, Place] = field(default_factory=dict)
    bound: set[Symbol] = field(default_factory=set)
    block: list[Statement] = field(default_factory=list)
    _known: dict[Element, Value] = field(default_factory=dict)

    def of(self, step: Evaluation) -> tuple[Value, ...]:
        """The operands of the site's own step."""
        self._bind_for([step.place] if step.place else [])
        self.prepare(_inputs(step))
        return self._operands(step)

    def prepare(self, wanted: Iterable[Element]) -> list[Value]:
        """Load or evaluate some elements, and all that they depend on."""
        recipe, wanted = self.indexer.recipes[self.site], list(wanted)
        needed, steps = set(wanted), []
        for step in reversed(recipe.steps[:-1]):
            if step.result in needed and step.result not in self._known:
                steps.append(step)
                needed.update(_inputs(step))
        self._bind_for(needed)
        needed -= self._known.keys()
        self._known |= {x: self._load(x) for x in recipe.loads if x in needed}
        for step in (x for x in reversed(steps) if x.result not in self._known):
            value = evaluate(
                step, self._operands(step), self.site.context.simplify, self.indexer.fusion
            )
            if any(axis.start or axis.stop for axis in step.result.tensor.domain.logical):
                zero = number(0, value.dtype)
                value = Select(
                    self.site.context.simplify(step.result.valid), (value, zero), value.dtype
                )
            self._known[step.result] = self._named(step.result, value, ())
        return [self._known[element] for element in wanted]

    def bind(self, symbols: Collection[Symbol]) -> None:
        """Give the loaded indices among some symbols their values."""
        for symbol, index in self.indexer.recipes[self.site].indices.items():
            if symbol in symbols and symbol not in self.bound:
                [value] = self.prepare([index.element])
                position = self.site.context.simplify(index.position)
                self.block.append(LetLoaded(symbol, value, index.extent, index.wraps, position))
                self.bound.add(symbol)

    def _bind_for(self, elements: Iterable[Element]) -> None:
        if self.indexer.recipes[self.site].indices:
            self.bind(symbols_in(*(f for x in elements for f in (*x.coordinates, x.valid))))

    def place(self, element: Element) -> Place:
        address = self.indexer.read_address(self.site, element)
        return self.buffers.read_from(element.tensor), self.site.context.simplify(address)

    def guard(self, element: Element) -> tuple[Condition, ...]:
        """What a load must test, beyond the site's own guard."""
        if not conjuncts(element.valid):
            return ()
        simplify = self.site.context.simplify
        known = conjuncts(simplify(self.indexer.in_range(self.site)))
        return tuple(c for c in conjuncts(simplify(element.valid)) if c not in known)

    def _operands(self, step: Evaluation) -> tuple[Value, ...]:
        known: list[Any] = [x and self._known.get(x) for x in step.operands]
        return operand_values(step.operation, known)

    def _load(self, element: Element) -> Value:
        if element in self.staged:
            return load(*self.staged[element])
        value, guard = load(*self.place(element)), self.guard(element)
        return self._named(element, value, guard) if guard else value

    def _named(self, element: Element, value: Value, guard: tuple[Condition, ...]) -> Value:
        """A variable with the value where the guard holds, and else zero."""
        if isinstance(value, Load) and value.buffer.size == 1 and not guard:
            return value
        register = self.buffers.registers(element.tensor, "_value" if guard else "")
        default = [Store(register, S.Zero, number(0, value.dtype))] if guard else []
        self.block += [
            Allocate(register),
            *default,
            *guarded(guard, (Store(register, S.Zero, value),)),
        ]
        return load(register)


def _inputs(step: Evaluation) -> list[Element]:
    """The elements that a step computes with. A loaded index is in its formulas instead."""
    first = len(step.operation.indices) if isinstance(step.operation, Take) else 0
    return [x for x in step.operands[first:] if x is not None]
