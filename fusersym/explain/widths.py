"""Why a tensor's accesses are as wide as they are."""

from collections.abc import Iterator

from fusersym.explain.report import Line, Part, Report, Table, joined
from fusersym.indexing import Indexer
from fusersym.indexing.lanes import Pattern
from fusersym.indexing.sites import Site
from fusersym.ir import Tensor
from fusersym.lowering.memory.vectors import VectorAccess, vector_accesses, vector_loop


def explain_vector_width(indexer: Indexer, tensor: Tensor, width: int) -> Report:
    """``width`` is that of the kernel's widest access."""
    fusion, parts, allowed = indexer.fusion, list[Part](), 1
    sites = [site for site, _ in indexer.reads(tensor)] if fusion.is_input(tensor) else []
    for site in dict.fromkeys(sites) if fusion.is_input(tensor) else [indexer.sites[tensor]]:
        accesses = list(vector_accesses(indexer, site))
        if fusion.is_input(tensor) or fusion.is_output(tensor):
            accesses = [access for access in accesses if access.tensor is tensor]
        parts += [part for access in accesses for part in _one(access)] or [_none(indexer, site)]
        allowed = max([allowed, *(access.proved_width() for access in accesses)])
    if allowed > width:
        parts.append("No one test shows that a guard holds in all the lanes, so they run in turn.")
    title = f"Vector width of {fusion.names[tensor]}: {width}"
    return Report(title, *(parts or ["Nothing reads it."]))


def _none(indexer: Indexer, site: Site) -> str:
    name = indexer.fusion.names[site.tensor]
    if isinstance(reason := vector_loop(indexer, site), str):
        return f"{name} has no vector loop: {reason}."
    if site.folded:
        return f"{name} is written after its vector loop, which only folds."
    return f"{name} touches only registers in its vector loop."


def _one(access: VectorAccess) -> Iterator[Part]:
    names = access.indexer.fusion.names
    what = "writes" if access.is_write else f"reads {names[access.tensor]}"
    yield (
        f"{names[access.site.tensor]} {what} at ",
        access.address,
        ", with lane ",
        access.lane,
        ".",
    )
    rows: list[tuple[Line, Line]] = [(f"at most {n}", why) for why, n in access.limits.items()]
    width = access.widest
    while width > 1 and width >= access.proved_width():
        rows.append((str(width), _verdict(access, width)))
        width //= 2
    yield Table(("width", "why"), rows)
    if access.is_shifted:
        yield "The lanes are adjacent, so a GPU cuts them out of two aligned vectors."


def _verdict(access: VectorAccess, width: int) -> Line:
    pattern, needs = access.analyse(width)
    if pattern is Pattern.SCATTERED:
        step = access.site.context.simplify(access.at_lane(1) - access.at_lane(0))
        if step != 1 and step.free_symbols.isdisjoint(access.indexer.ranges):
            return "no: from one lane to the next, the address moves by ", step
        return f"no: the lanes are not provably an aligned run of {width} adjacent elements"
    if pattern is Pattern.UNIFORM:
        proviso = (" if ", joined(needs, " and ")) * bool(needs)
        return "no: all the lanes have one element", proviso
    if needs:
        return "no: alignment needs ", joined(needs, " and "), ", which you could assume"
    return "yes: the lanes are adjacent, and the first is aligned"
