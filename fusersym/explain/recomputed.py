"""Answers about the tensors that a schedule recomputes, which have neither loops nor storage."""

from dataclasses import dataclass
from functools import reduce

from sympy import S

from fusersym.errors import ScheduleError
from fusersym.explain.report import Report, Table, joined
from fusersym.indexing.recipes import Evaluation
from fusersym.indexing.sites import Element, Site
from fusersym.ir import Tensor, TensorRef
from fusersym.lowering import Lowered
from fusersym.lowering.questions import Access, Question
from fusersym.symbolic import Expr, all_of


def evaluations(lowered: Lowered, tensor: TensorRef | None) -> list[tuple[Site, Evaluation]]:
    """Each place where a tensor is recomputed. There is none for a tensor of any other kind."""
    names, stored = lowered.buffers.names, lowered.schedule.fusion.names
    if isinstance(tensor, str) and tensor in stored.values():
        return []
    wanted = {x for x in names.keys() - stored.keys() if x is tensor or _is_name(tensor, names[x])}
    steps = ((site, x) for site, recipe in lowered.indexer.recipes.items() for x in recipe.steps)
    return [(site, step) for site, step in steps if step.result.tensor in wanted]


def _is_name(tensor: TensorRef | None, name: str) -> bool:
    return isinstance(tensor, str) and tensor == name


def hosts(lowered: Lowered, tensor: TensorRef) -> list[Tensor]:
    """The tensors in whose loops this one is recomputed."""
    return list({site.tensor: None for site, _ in evaluations(lowered, tensor)})


def stored(lowered: Lowered, tensor: TensorRef) -> Tensor:
    """The tensor, for a question about its memory or its loops."""
    if found := evaluations(lowered, tensor):
        names, (site, step) = lowered.buffers.names, found[0]
        raise ScheduleError(
            f"{names[step.result.tensor]} is recomputed in {names[site.tensor]}, so it has no "
            f"memory and no loops of its own. Ask about {names[site.tensor]}."
        )
    return lowered.schedule.fusion[tensor]


@dataclass(frozen=True)
class Uses(Question):
    """About the ``elements`` of a tensor. One that is recomputed is indexed as if row-major."""

    elements: tuple[Access, ...]

    def accesses(self) -> list[Access]:
        return list(self.elements)

    def offset(self, site: Site, element: Element | None) -> Expr:
        if element is None or self.tensor in self.indexer.fusion.names:
            return super().offset(site, element)
        pairs = zip(element.coordinates, self.tensor.extents, strict=True)
        return reduce(lambda number, pair: number * pair[1] + pair[0], pairs, S.Zero)


def question(lowered: Lowered, tensor: TensorRef, at: TensorRef | None) -> Question:
    """As ``lowered.question``, where the tensor or its reader may be recomputed."""
    own, readers = evaluations(lowered, tensor), evaluations(lowered, at)
    if not (own or readers):
        return lowered.question(tensor, at)
    fusion, names = lowered.schedule.fusion, lowered.buffers.names
    asked = own[0][1].result.tensor if own else fusion[tensor]
    reader = readers[0][1].result.tensor if readers else None if at is None else fusion[at]
    if reader is None or reader is asked:
        found = [(site, step.result) for site, step in own]
    elif readers:
        operands = ((site, x) for site, step in readers for x in step.operands if x is not None)
        found = [(site, x) for site, x in operands if x.tensor is asked]
    else:
        found = [(s, step.result) for s, step in own if s is lowered.indexer.sites.get(reader)]
    if reader is not None and not found:
        raise ScheduleError(
            f"{names[reader]} does not read {names[asked]}, so there is no such formula."
        )
    return Uses(lowered.indexer, lowered.buffers, asked, None, tuple(dict.fromkeys(found)))


def explain_recomputed(lowered: Lowered, tensor: TensorRef | None) -> Report | None:
    """Which element is computed where, if the tensor is recomputed."""
    if tensor is None or not (found := evaluations(lowered, tensor)):
        return None
    asked, names = question(lowered, tensor, None), lowered.buffers.names
    rows = [
        (
            names[site.tensor],
            (f"{asked.name}[", joined(map(site.context.simplify, step.result.coordinates)), "]"),
            site.context.simplify(all_of(*asked.tests(site, step.result))),
        )
        for site, step in found
    ]
    return Report(
        f"Tensor {asked.name}",
        f"{asked.name} is recomputed: each element is evaluated where it is needed, in the loops "
        "of another tensor. It takes no memory, so it has no address, vector or position.",
        Table(("in the loops of", "element", "guard"), rows),
    )
