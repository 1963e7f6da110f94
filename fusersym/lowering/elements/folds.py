"""The arithmetic of reductions: taking one more element, or one more partial result."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from sympy import S

from fusersym.ir import DType, Fold
from fusersym.kernel_ir import Allocate, Apply, Block, Literal, Statement, Store, Value
from fusersym.lowering.elements.values import apply, converted, number
from fusersym.lowering.memory.buffers import Place, load, local

_MEAN, _M2, _COUNT, _RESIDUE = range(4)
#: The parts of a partial result that grow by addition.
_CARRIED: dict[str, tuple[int, ...]] = {"add": (0,), "welford_merge": (_M2, _RESIDUE)}


@dataclass(frozen=True)
class Accumulator:
    """The partial result of one fold, with a place for each output of ``fold.partial``.

    Welford's mean is in two parts, so that deviations from it are exact however large it is: a
    float near it, and the *residue*. While running sums carry, ``totals`` has more of each, by
    its position in ``places``. Welford's count then has a float copy there, which saves
    converting it for each element.
    """

    fold: Fold
    places: Sequence[Place]
    totals: Mapping[int, Place] = field(default_factory=dict)

    def with_totals(self, beside: Callable[[str, DType], Place]) -> "Accumulator":
        """This accumulator, with new registers for its sums to carry into."""
        dtype, carried = self.places[0][0].dtype, _CARRIED.get(self.fold.merging.function, ())
        carried += (_COUNT,) if self.fold.function == "welford" else ()
        names = {k: f"{self.places[k][0].name}_total" for k in carried if dtype.kind == "f"}
        return replace(self, totals={k: beside(name, dtype) for k, name in names.items()})

    def reset(self) -> Block:
        pairs = zip(self.places, map(Literal, self.fold.partial.initial), strict=True)
        return tuple(Store(*place, converted(value, place[0].dtype)) for place, value in pairs)

    def reset_totals(self) -> Block:
        return tuple(Store(*total, number(0, total[0].dtype)) for total in self.totals.values())

    def take(self, operands: Sequence[Value]) -> Block:
        """Fold in one element of each operand."""
        if self.fold.function == "welford":
            return self._welford(*operands)
        if self.fold.function == "mma":
            return self.merge([apply("multiply", *operands)])
        return self.merge(operands)

    def merge(self, partials: Sequence[Value]) -> Block:
        """Fold in the values of another accumulator."""
        if self.fold.is_welford:
            return self._welford_merge(*partials)
        function, [place] = self.fold.merging.function, self.places
        function = {"maximum": "larger", "minimum": "smaller"}.get(function, function)
        other = converted(partials[0], place[0].dtype)
        return (Store(*place, apply(function, load(*place), other)),)

    def carry(self) -> Block:
        """End a run."""
        block = [s for total, run in self._sums() for s in _carry(total, run)]
        if self.fold.is_welford:
            block += _carry(self.places[_MEAN], self.totals[_RESIDUE])
        if copy := self.totals.get(_COUNT):
            block.append(Store(*copy, converted(load(*self.places[_COUNT]), copy[0].dtype)))
        return tuple(block)

    def settle(self) -> Block:
        """After the last run, leave the whole partial result in ``places``."""
        block: Block = tuple(
            Store(*run, apply("add", load(*run), load(*total))) for total, run in self._sums()
        )
        if self.fold.is_welford:
            block += _carry(self.places[_MEAN], self.places[_RESIDUE])
        return block

    def _sums(self) -> list[tuple[Place, Place]]:
        return [(total, self.places[k]) for k, total in self.totals.items() if k != _COUNT]

    def _welford(self, x: Value) -> Block:
        """With ``d = x - mean``, the mean gains ``d / n``, and M2 ``d * (x - new mean)``."""
        mean, m2, count, residue = (load(*place) for place in self.places)
        named, copy, one = _Registers(), self.totals.get(_COUNT), number(1, x.dtype)
        n = named("n", apply("add", load(*copy) if copy else converted(count, x.dtype), one))
        near = named("near", _where(_test("equal", n, one), x, mean))
        offset = named("offset", self._less_carried(apply("subtract", x, near)))
        delta = named("delta", apply("subtract", offset, residue))
        # An infinite mean has no deviations. It stays, unless it meets its opposite.
        change = _where(_test("isfinite", apply("add", near, residue)), delta, x)
        divide = "quotient" if x.dtype.itemsize == 4 else "divide"
        moved = named("moved", apply("add", residue, apply(divide, change, n)))
        spread = apply("multiply", delta, apply("subtract", offset, moved))
        total = apply("add", count, number(1, count.dtype))
        updated = self._store(near, apply("add", m2, spread), total, moved)
        return (*named.block, *updated, *([Store(*copy, n)] if copy else []))

    def _welford_merge(self, *other: Value) -> Block:
        """With ``d`` between the means, and ``w`` the smaller group's share of the elements, the
        larger group's mean moves by ``d*w``, and M2 gains ``d*w * d`` for each of its elements."""
        mean, m2, count, residue = (load(*place) for place in self.places)
        named, dtype = _Registers(), mean.dtype
        total = named("count", apply("add", count, other[_COUNT]))
        fewer, more, whole = (
            converted(apply(function, *counts), dtype)
            for function, counts in (
                ("minimum", (count, other[_COUNT])),
                ("maximum", (count, other[_COUNT])),
                ("maximum", (total, number(1, total.dtype))),
            )
        )
        offset = named("offset", self._less_carried(other[_RESIDUE]))
        gaps = apply("subtract", other[_MEAN], mean), apply("subtract", offset, residue)
        delta = named("delta", apply("add", *gaps))
        step = named("step", apply("multiply", delta, apply("divide", fewer, whole)))
        between = apply("multiply", apply("multiply", step, more), delta)

        joins = named("joins", _test("less", count, other[_COUNT]))
        finite = (_test("isfinite", x) for x in (mean, other[_MEAN]))
        is_finite = named("is_finite", apply("logical_and", *finite))
        near = _where(joins, other[_MEAN], mean)
        moved = _where(joins, apply("subtract", offset, step), apply("add", residue, step))
        updated = self._store(
            _where(is_finite, near, apply("add", mean, other[_MEAN])),
            apply("add", m2, apply("add", between, other[_M2])),
            total,
            _where(is_finite, moved, number(0, dtype)),
        )
        return (*named.block, *updated, *_carry(self.places[_MEAN], self.places[_RESIDUE]))

    def _less_carried(self, value: Value) -> Value:
        """A value less the part of the residue that has been carried."""
        return apply("subtract", value, load(*self.totals[_RESIDUE])) if self.totals else value

    def _store(self, *values: Value) -> Block:
        return tuple(Store(*place, value) for place, value in zip(self.places, values, strict=True))


def _carry(high: Place, low: Place) -> Block:
    """Add ``low`` to ``high``, and leave in it what was rounded off: nothing, from an infinity."""
    named, before, rest = _Registers(), load(*high), load(*low)
    after = named("rounded", apply("add", before, rest))
    lost = named("lost", apply("subtract", rest, apply("subtract", after, before)))
    kept = _where(_test("isfinite", lost), lost, number(0, lost.dtype))
    return (*named.block, Store(*high, after), Store(*low, kept))


class _Registers:
    """Gives names to values, and collects in ``block`` the statements that do so."""

    def __init__(self) -> None:
        self.block: list[Statement] = []

    def __call__(self, name: str, value: Value) -> Value:
        register = local(name, value.dtype)
        self.block += Allocate(register), Store(register, S.Zero, value)
        return load(register)


def _test(function: str, *operands: Value) -> Value:
    return Apply(function, operands, np.dtype(np.bool_))


def _where(condition: Value, a: Value, b: Value) -> Value:
    return Apply("where", (condition, a, b), a.dtype)
