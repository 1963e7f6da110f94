"""Which elements of its producers a tensor needs for one of its own."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Self

from sympy import S

from fusersym.indexing.sites import Element, Site, backward
from fusersym.ir import Composite, Operation, Tensor


@dataclass(frozen=True)
class Step:
    """``result`` is the operation applied to ``operands``, which has None for a number."""

    operation: Operation
    result: Element
    operands: tuple[Element | None, ...]


@dataclass(frozen=True)
class Recipe:
    """Read ``loads`` from memory, then evaluate ``steps``. The last is the site's own."""

    loads: tuple[Element, ...]
    steps: tuple[Step, ...]

    @classmethod
    def of(cls, site: Site, operation: Operation) -> Self:
        *inner, last = operation.body if isinstance(operation, Composite) else (operation,)
        own = site.element(site.roots)
        steps = [Step(last, own, _operands(last, own))]
        needed: dict[Tensor, dict[Element, None]] = defaultdict(dict)

        def request(step: Step) -> None:
            for element in filter(None, step.operands):
                needed[element.tensor][element] = None

        request(steps[0])
        for operation in reversed(inner):
            for element in needed.pop(operation.outputs[0], ()):
                steps.append(Step(operation, element, _operands(operation, _at_roots(element))))
                request(steps[-1])
        return cls(tuple(x for found in needed.values() for x in found), tuple(reversed(steps)))


def _at_roots(element: Element) -> Element:
    """The same element, by the axes that face its producers."""
    domain = element.tensor.domain
    if not domain.frozen:
        return element
    index = backward(domain, dict(zip(domain.logical, element.coordinates, strict=True)))
    axes = dict(zip(domain.logical, element.axes, strict=True))
    return Element(
        element.tensor, tuple(index[a] for a in domain.root), tuple(map(axes.get, domain.root))
    )


def _operands(operation: Operation, result: Element) -> tuple[Element | None, ...]:
    return tuple(
        _source(operation, operand, result) if isinstance(operand, Tensor) else None
        for operand in operation.operands
    )


def _source(operation: Operation, producer: Tensor, result: Element) -> Element:
    """A producer's axis takes the index of the axis that it becomes, and a broadcast takes 0."""
    pairs = zip(producer.extents, operation.placement(producer), strict=True)
    places = [None if size == 1 else place for size, place in pairs]
    return Element(
        producer,
        tuple(S.Zero if k is None else result.coordinates[k] for k in places),
        tuple(None if k is None else result.axes[k] for k in places),
    )
