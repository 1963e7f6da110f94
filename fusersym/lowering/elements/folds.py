"""The arithmetic of a fold's moves. It is written out last, so that proofs can follow the moves."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from sympy import S

from fusersym.ir import Fold, compute_type
from fusersym.ir.dtypes import HALVES
from fusersym.ir.terms import Computed, Constant, IfCarrying, Named, Part, Term, Update
from fusersym.kernel_ir import (
    Accumulate,
    Allocate,
    Apply,
    Block,
    Convert,
    Literal,
    Load,
    Statement,
    Store,
    Value,
    values_in,
    with_children,
)
from fusersym.lowering.elements.accumulators import carried
from fusersym.lowering.elements.values import apply, converted, number
from fusersym.lowering.memory.buffers import Place, load, local


def with_arithmetic(block: Block) -> Block:
    """The block with stores in place of each `Accumulate`."""
    return tuple(
        new
        for x in block
        for new in (
            _stores(x) if isinstance(x, Accumulate) else [with_children(x, with_arithmetic)]
        )
    )


def _stores(statement: Accumulate) -> Block:
    fold, places = statement.fold, [(x.buffer, x.index) for x in statement.state]
    parts = carried(fold, [buffer.dtype for buffer, _ in places])
    totals = {k: (x.buffer, x.index) for k, x in zip(parts, statement.totals, strict=False)}
    move = getattr(_Moves(fold, places, totals), statement.move)
    return tuple(move(statement.operands) if statement.operands else move())


@dataclass(frozen=True)
class _Moves:
    """``totals`` has the total of each part that has one, by its position in ``places``."""

    fold: Fold
    places: Sequence[Place]
    totals: Mapping[int, Place]

    def reset(self) -> Block:
        pairs = zip(self.places, map(Literal, self.fold.partial.initial), strict=True)
        return tuple(Store(*place, converted(value, place[0].dtype)) for place, value in pairs)

    def clear(self) -> Block:
        return tuple(Store(*total, number(0, total[0].dtype)) for total in self.totals.values())

    def take(self, operands: Sequence[Value]) -> Block:
        """Fold in one element of each operand."""
        step = self.fold.step
        return self.merge(operands) if step == self.fold.merge else self._apply(step, operands)

    def merge(self, partials: Sequence[Value]) -> Block:
        """Fold in the values of another accumulator."""
        return self._apply(self.fold.merge, partials) + self._add_residue(self.places)

    def carry(self) -> Block:
        """End a run."""
        block = [s for total, run in self._sums() for s in _carry(total, run)]
        block += self._add_residue(self.totals)
        for k in self.totals.keys() & {self.fold.count}:
            copy = self.totals[k]
            block.append(Store(*copy, converted(load(*self.places[k]), copy[0].dtype)))
        return tuple(block)

    def settle(self) -> Block:
        """After the last run, leave the whole partial result in ``places``."""
        sums = (Store(*run, apply("add", load(*run), load(*total))) for total, run in self._sums())
        return (*sums, *self._add_residue(self.places))

    def _sums(self) -> list[tuple[Place, Place]]:
        return [(self.totals[k], self.places[k]) for k in self.fold.sums if k in self.totals]

    def _add_residue(self, parts: Sequence[Place] | Mapping[int, Place]) -> Block:
        """Move as much of the residue as fits into the first part."""
        return () if self.fold.residue is None else _carry(self.places[0], parts[self.fold.residue])

    def _apply(self, update: Update, taken: Sequence[Value]) -> Block:
        named, known = _Registers(), dict[Term, Value]()
        for k, place in enumerate(self.places):
            known[Part("state", k)] = load(*place)
        known |= {Part("total", k): load(*place) for k, place in self.totals.items()}
        known |= {Part("taken", k): x for k, x in enumerate(taken)}

        def value(term: Term) -> Value:
            match term:
                case IfCarrying(then, otherwise):
                    return value(then if self.totals else otherwise)
                case Constant():
                    return Literal(term.value)
                case Computed("astype", (Term() as operand,), np.dtype() as dtype) if (
                    dtype in HALVES
                ):
                    return Convert(value(operand), compute_type(dtype), rounding=dtype)
                case Named(name, inner) if term not in known:
                    known[term] = named(name, value(inner))
                case Computed("astype", (Term() as operand,), np.dtype() as dtype):
                    return converted(value(operand), dtype)
                case Computed(function, operands, dtype):
                    found = [x if isinstance(x, int) else value(x) for x in operands]
                    like = next(x.dtype for x in reversed(found) if not isinstance(x, int))
                    typed = (number(x, like) if isinstance(x, int) else x for x in found)
                    return Apply(function, tuple(typed), dtype or like)
            return known[term]

        for register in update.registers:
            value(register)
        targets = [*self.places, *(x for k, x in self.totals.items() if k == self.fold.count)]
        stores: list[Store] = []
        for target, result in zip(targets, map(value, update.results), strict=False):
            # A result that reads a part after that has been stored is computed beforehand.
            read = (x.buffer for x in values_in((Store(*target, result),)) if isinstance(x, Load))
            is_late = stores and not {store.buffer for store in stores}.isdisjoint(read)
            stores.append(Store(*target, named("next", result) if is_late else result))
        return (*named.block, *stores)


def _carry(high: Place, low: Place) -> Block:
    """Add ``low`` to ``high``, and leave in it what was rounded off: nothing, from an infinity."""
    named, before, rest = _Registers(), load(*high), load(*low)
    after = named("rounded", apply("add", before, rest))
    lost = named("lost", apply("subtract", rest, apply("subtract", after, before)))
    is_finite = Apply("isfinite", (lost,), np.dtype(np.bool_))
    kept = Apply("where", (is_finite, lost, number(0, lost.dtype)), lost.dtype)
    return (*named.block, Store(*high, after), Store(*low, kept))


class _Registers:
    """Gives names to values, and collects in ``block`` the statements that do so."""

    def __init__(self) -> None:
        self.block: list[Statement] = []

    def __call__(self, name: str, value: Value) -> Value:
        register = local(name, value.dtype)
        self.block += Allocate(register), Store(register, S.Zero, value)
        return load(register)
