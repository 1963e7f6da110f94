"""Which elements of its producers a tensor needs for one of its own."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from sympy import S, Symbol

from fusersym.errors import ScheduleError
from fusersym.indexing.guards import validity
from fusersym.indexing.sites import Element, LoadedIndex, Site
from fusersym.ir import (
    Composite,
    IterDomain,
    Merge,
    Operation,
    Put,
    Rearrange,
    Remap,
    Split,
    Take,
    Tensor,
)
from fusersym.ir.indexed import loaded
from fusersym.ir.remap import coordinate
from fusersym.symbolic import Condition, Context, Expr, all_of, conjuncts, negate
from fusersym.symbolic.bridge import read
from fusersym.symbolic.conditions import replaced
from fusersym.symbolic.limits import MAX_DEPTH

#: An index that views have made this long is simplified. One that stays so long is refused.
_LONG, _TOO_LONG = 1000, 200_000
_SEVERAL = 4


@dataclass(frozen=True)
class Evaluation:
    """``result`` is the operation applied to ``operands``, which has None for a number.

    A remap takes the first operand whose choice holds. A `Put` writes it to the ``place``.
    """

    operation: Operation
    result: Element
    operands: tuple[Element | None, ...]
    choices: tuple[Condition, ...] = ()
    place: Element | None = None


@dataclass(frozen=True)
class Recipe:
    """Read ``loads`` from memory, then evaluate ``steps``. The last is the site's own.

    Formulas may use the ``indices``, whose ranges the ``context`` knows.
    """

    loads: tuple[Element, ...]
    steps: tuple[Evaluation, ...]
    indices: Mapping[Symbol, LoadedIndex]
    context: Context

    @classmethod
    def of(cls, site: Site, operation: Operation, names: Iterator[Symbol]) -> Self:
        """`names` gives a symbol for each index that is loaded."""
        *inner, last = operation.body if isinstance(operation, Composite) else (operation,)
        loader, steps = _Loader(site.context, names), list[Evaluation]()
        needed: dict[Tensor, dict[Element, None]] = defaultdict(dict)

        def request(operation: Operation, result: Element, roots: Element) -> None:
            if isinstance(operation, Take):
                steps.append(loader.step(operation, result))
            else:
                steps.append(_step(operation, result, roots, loader.context))
            for element in steps[-1].operands:
                if element is not None:
                    needed[element.tensor][element] = None

        request(last, site.element(site.roots), site.element(site.roots))
        for operation in reversed(inner):
            for element in needed.pop(operation.outputs[0], ()):
                roots = _at_roots(operation, element, site)
                shortened = tuple(_shortened(i, loader.context) for i in roots.coordinates)
                request(operation, element, replace(roots, coordinates=shortened))
        loads = tuple(x for found in needed.values() for x in found)
        indices = {symbol: index for index, symbol in loader.symbols.items()}
        return cls(loads, tuple(reversed(steps)), indices, loader.context)


class _Loader:
    """Gives each index that a site loads a symbol."""

    def __init__(self, context: Context, names: Iterator[Symbol]) -> None:
        self.context, self._names, self.symbols = context, names, dict[LoadedIndex, Symbol]()

    def step(self, take: Take, result: Element) -> Evaluation:
        at = {coordinate(k): index for k, index in enumerate(result.coordinates)}
        operands: list[Any] = []
        for k, (operand, source) in enumerate(zip(take.operands, take.sources, strict=True)):
            is_tensor = isinstance(operand, Tensor)
            operands.append(_read(operand, source.coordinates, result, at) if is_tensor else None)
            if k < len(take.indices):
                extent = take.indexed.extents[take.indices[k].axis]
                at[loaded(k)] = self._symbol(
                    LoadedIndex(operands[k], extent, take.indices[k].wraps)
                )
        place = _read(take.target, take.place, result, at) if isinstance(take, Put) else None
        return Evaluation(take, result, tuple(operands), place=place)

    def _symbol(self, index: LoadedIndex) -> Symbol:
        if index not in self.symbols:
            self.symbols[index] = next(self._names)
            self.context = self.context.within(self.symbols[index], S.Zero, index.extent)
        return self.symbols[index]


def _shortened(index: Expr, context: Context) -> Expr:
    """Each recomputed view nests its formula in the last, though it often only undoes that."""
    if read(index).size > _LONG or read(index).depth > MAX_DEPTH // 2:
        index = context.simplify(index)
        if read(index).size > _TOO_LONG or read(index).depth > MAX_DEPTH // 2:
            raise ScheduleError(
                "So many views are recomputed in a row that their index formula is too long. "
                "Leave some of them out of recompute(), so that they are stored."
            )
    return index


def _at_roots(operation: Operation, element: Element, site: Site) -> Element:
    """The same element, by the axes that face its producers.

    Where the site splits an axis just as a reshape merged it, the parts need no division.
    """
    if not isinstance(operation, Rearrange):
        return element
    domain = element.tensor.domain
    index = dict.fromkeys(domain.root, S.Zero)
    index |= zip(domain.logical, element.coordinates, strict=True)
    axes = dict(zip(domain.logical, element.axes, strict=True))
    for step in reversed(domain.frozen):
        ours = axes.get(step.fused) if isinstance(step, Merge) else None
        split = ours and site.domain.use(ours)
        if type(split) is Split and split.inner.extent == step.inputs[1].extent:
            axes |= zip(step.inputs, split.outputs, strict=True)
            parts = tuple(site.index[axis] for axis in split.outputs)
        else:
            parts = step.backward(*(index[axis] for axis in step.outputs))
        index |= zip(step.inputs, parts, strict=True)
    coordinates = tuple(index[axis] for axis in domain.root)
    return replace(element, coordinates=coordinates, axes=tuple(map(axes.get, domain.root)))


def _step(operation: Operation, result: Element, roots: Element, context: Context) -> Evaluation:
    if not isinstance(operation, Remap):
        operands = (
            _masked(_placed(operation, x, roots)) if isinstance(x, Tensor) else None
            for x in operation.operands
        )
        return Evaluation(operation, result, tuple(operands))
    at = {coordinate(k): index for k, index in enumerate(roots.coordinates)}
    choices = tuple(context.simplify(replaced(s.condition, at)) for s in operation.sources)
    return Evaluation(
        operation, result, tuple(_remapped(operation, roots, at, choices, context)), choices
    )


def _placed(operation: Operation, producer: Tensor, result: Element) -> Element:
    """A producer's axis takes the index of the axis that it becomes, and a broadcast takes 0."""
    pairs = zip(producer.extents, operation.placement(producer), strict=True)
    places = [None if size == 1 else place for size, place in pairs]
    return Element(
        producer,
        tuple(S.Zero if k is None else result.coordinates[k] for k in places),
        tuple(None if k is None else result.axes[k] for k in places),
        result.valid,
    )


def _remapped(
    operation: Remap,
    result: Element,
    at: dict[Expr, Expr],
    choices: tuple[Condition, ...],
    context: Context,
) -> Iterator[Element | None]:
    """An operand is read only where it is the one that is chosen.

    One that is read in place is in bounds anyway. It takes no more conditions once it has several,
    or each of a long run of assignments would have to test all the later ones.
    """
    axes = _axes(result)
    for k, (operand, source) in enumerate(zip(operation.operands, operation.sources, strict=True)):
        if not isinstance(operand, Tensor):
            yield None
            continue
        pairs = zip(source.coordinates, operand.extents, strict=True)
        in_place = all(size == 1 or (index, size) in axes for index, size in pairs)
        valid = result.valid
        if not (in_place and len(conjuncts(valid)) >= _SEVERAL and k == len(choices) - 1):
            unchosen = map(negate, choices[operation.rivals(k)])
            valid = context.simplify(all_of(valid, choices[k], *unchosen))
        yield _read(operand, source.coordinates, replace(result, valid=valid), at)


def _axes(result: Element) -> dict[tuple[Expr, Expr], IterDomain | None]:
    """The site's axis for each coordinate of a remap's output, with its size."""
    return {(coordinate(k), n): result.axes[k] for k, n in enumerate(result.tensor.extents)}


def _read(tensor: Any, place: Sequence[Expr], result: Element, at: dict[Expr, Expr]) -> Element:
    """The element at a remap's coordinates, given what they stand for."""
    pairs, same = list(zip(place, tensor.extents, strict=True)), _axes(result)
    coordinates = (S.Zero if size == 1 else index.xreplace(at) for index, size in pairs)
    axes = (None if size == 1 else same.get((index, size)) for index, size in pairs)
    return _masked(Element(tensor, tuple(coordinates), tuple(axes), result.valid))


def _masked(element: Element) -> Element:
    """The invalid positions of a tensor read as zero."""
    pairs = zip(element.tensor.domain.shown, element.coordinates, strict=True)
    tests = [
        test for axis, index in pairs if not axis.is_reduction for test in validity(axis, index)
    ]
    return replace(element, valid=all_of(element.valid, *tests)) if tests else element
