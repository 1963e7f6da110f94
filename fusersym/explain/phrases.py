"""How reports write axes, transforms and accesses."""

from collections.abc import Iterable

from fusersym.explain.report import Line, joined
from fusersym.indexing.sites import Element, Site
from fusersym.ir import Fusion, IterDomain, Merge, Split, Swizzle, Tensor, TensorDomain, Transform
from fusersym.symbolic import Context, Expr

_SIZES = Context({})


def extent(size: Expr) -> Expr:
    """With repeated splits folded into one."""
    return _SIZES.simplify(size)


def axis(a: IterDomain) -> Line:
    return f"{a.type.value}{{", extent(a.size), "}"


def axes(several: Iterable[IterDomain]) -> Line:
    return joined(map(axis, several))


def loops(domain: TensorDomain) -> Line:
    """The leaves with their parallel types, and a bar after those that consumers share."""
    shown = [
        (f"{domain.parallel[leaf]} " if leaf in domain.parallel else "", axis(leaf))
        for leaf in domain.leaves
    ]
    shared, own = joined(shown[: domain.position]), joined(shown[domain.position :])
    return "[", shared, (" | " if own else " |") if shared else "", own, "]"


def action(step: Transform) -> Line:
    """What a transform does, without its axes."""
    match step:
        case Split():
            return step.kind, " by ", step.factor
        case Swizzle():
            return f"{step.kind} swizzle of the {step.mode.value}"
    assert isinstance(step, Merge)
    return "merge"


def transform(step: Transform) -> Line:
    return action(step), ": ", axes(step.inputs), " \N{RIGHTWARDS ARROW} ", axes(step.outputs)


def access(fusion: Fusion, tensor: Tensor, site: Site, element: Element | None) -> str:
    name = fusion.names[tensor]
    return f"{name}, written" if element is None else f"{name}, read by {fusion.names[site.tensor]}"
