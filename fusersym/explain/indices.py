"""Where an index comes from: loop variables, axes, coordinates, an address, and then the rules."""

from collections.abc import Iterator

from sympy import S

from fusersym.explain import phrases
from fusersym.explain.report import Line, Report, Table, is_short, joined
from fusersym.explain.views import improvements, simplification
from fusersym.indexing import Indexer
from fusersym.indexing.addresses import Lookup, contiguous_runs
from fusersym.indexing.sites import Element, Site
from fusersym.indexing.storage import Storage
from fusersym.ir import Swizzle
from fusersym.lowering.questions import Question
from fusersym.symbolic import Expr, derivation_of

#: A cause, what it gives the index of, and that index.
Row = tuple[Line, Line, Expr]
#: The longest index that is shown just as its transform made it. See `Poly.size`.
_STEP = 20


def explain_index(question: Question) -> list[Report]:
    """One report for each different address."""
    distinct = {question.offset(*access): access for access in reversed(question.accesses())}
    return [_one(question, *access, address) for address, access in reversed(distinct.items())]


def _one(question: Question, site: Site, element: Element | None, address: Expr) -> Report:
    indexer, fusion, tensor = question.indexer, question.indexer.fusion, question.tensor
    rows = [*_loops(indexer, site), *_backwards(site)]
    if fusion.is_input(tensor) or (element is None and fusion.is_output(tensor)):
        rows += _in_global(indexer, site, element or site.element(site.domain.shown), address)
    elif element is None:
        storage = indexer.storage.get(tensor) or question.buffers.accumulators[tensor][1]
        rows += _on_chip(indexer, storage, site.leaves, address)
    else:
        lookup = Lookup(indexer.sites[tensor], element, site)
        leaves = lookup.leaves()
        rows += [*_coordinates(indexer, site, element), *_forwards(indexer, lookup)]
        rows += _on_chip(indexer, indexer.storage[tensor], leaves, address)
    context, (*steps, last) = site.context, rows
    shown = [(*row, x if is_short(x, _STEP) else context.simplify(x)) for *row, x in steps]
    derivation = derivation_of(address, context)
    assumable = (x for x in derivation.missing if x.fact.free_symbols.isdisjoint(indexer.variables))
    return Report(
        f"Index of {phrases.access(fusion, tensor, site, element)}",
        Table(("cause", "of", "index"), [*shown, last]),
        "" if shown == steps else "The longer indices before the address are shown simplified.",
        *simplification(derivation),
        *improvements(assumable),
    )


def _loops(indexer: Indexer, site: Site) -> Iterator[Row]:
    swizzles = {loop: kind for pair, kind in indexer.loops.swizzles.items() for loop in pair}
    for leaf, loop in zip(site.domain.leaves, site.loops, strict=True):
        cause = f"loop {loop.depth}, {loop.parallel}"
        cause += f", {swizzles[loop]} swizzle" if loop in swizzles else ""
        cause += ", over a broadcast" if leaf.is_broadcast else ""
        yield cause, phrases.axis(leaf), site.index.get(leaf, S.Zero)


def _backwards(site: Site) -> Iterator[Row]:
    """Each transform, from the last, gives the indices of its inputs."""
    virtual = set(site.promoted.virtual)
    for step in reversed(site.domain.transforms):
        cause = phrases.action(step)
        if not virtual.isdisjoint(step.inputs):
            cause = cause, " with an axis that inlining added"
        elif step in site.promoted.tiles:
            cause = cause, ", in its consumers' tiles"
        elif step in site.domain.frozen:
            cause = cause, ", of a reshape"
        for n, source in enumerate(step.inputs):
            yield "" if n else cause, phrases.axis(source), site.index[source]


def _coordinates(indexer: Indexer, site: Site, element: Element) -> Iterator[Row]:
    names = indexer.fusion.names
    verb = "writes" if element.tensor is site.tensor else "reads"
    for k, index in enumerate(element.coordinates):
        cause = "" if k else f"{names[site.tensor]} {verb} the element"
        yield cause, f"axis {k} of {names[element.tensor]}", index


def _in_global(indexer: Indexer, site: Site, element: Element, address: Expr) -> Iterator[Row]:
    yield from _coordinates(indexer, site, element)
    for merged, run in contiguous_runs(indexer.fusion, element, site).items():
        covered = f"axes {', '.join(map(str, run))} at once"
        yield "contiguous merge, needs no division", covered, site.index[merged]
    yield ("strides (", joined(indexer.fusion.strides(element.tensor)), ")"), "address", address


def _forwards(indexer: Indexer, lookup: Lookup) -> Iterator[Row]:
    """The writer's transforms lead from the coordinates to the loops that made the element."""
    name = indexer.fusion.names[lookup.writer.tensor]
    for step in lookup.writer.domain.transforms:
        if step in lookup.writer.domain.frozen or isinstance(step, Swizzle):
            continue
        matched = all(axis in lookup.map for axis in step.outputs)
        cause = f"{name}'s ", phrases.action(step), ", same as the reader's" * matched
        for n, result in enumerate(step.outputs):
            yield "" if n else cause, phrases.axis(result), lookup.index[result]


def _on_chip(
    indexer: Indexer, storage: Storage, leaves: tuple[Expr, ...], address: Expr
) -> Iterator[Row]:
    axes = storage.site.domain.leaves
    for swizzle, x, y in storage.swizzles:
        before, leaves = leaves, storage.permuted(leaves, swizzle, x, y)
        moved = [k for k in storage.spanned if leaves[k] != before[k]]
        for k in moved:
            yield phrases.action(swizzle) if k == moved[0] else "", phrases.axis(axes[k]), leaves[k]
    memory = storage.memory.value
    cause: Line = f"{memory} buffer of one element"
    if storage.spanned:
        spanned = phrases.axes(storage.lengths)
        cause = f"{memory} buffer, row-major over [", spanned, "]"
    padded = "".join(f", axis {k} padded by {n}" for k, n in storage.padding.items())
    yield (cause, padded, ", doubled" * bool(storage.pipeline)), "address", address
