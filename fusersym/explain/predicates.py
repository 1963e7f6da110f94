"""Why each test of a guard is there, or gone."""

from sympy import false, true

from fusersym.explain import phrases
from fusersym.explain.report import Line, Report, Table, joined
from fusersym.indexing import Indexer, guards
from fusersym.indexing.sites import Element, Site
from fusersym.ir import IterDomain
from fusersym.kernel_ir import Program, memory_accesses
from fusersym.lowering.questions import Question
from fusersym.symbolic import Condition, Context, all_of, conjuncts, derivation_of


def explain_predicate(question: Question, program: Program) -> list[Report]:
    """One report for each different guard, and then the branches that the kernel really has."""
    distinct = {all_of(*question.tests(*x)): x for x in reversed(question.accesses())}
    reports = [_one(question, *access) for access in reversed(distinct.values())]
    return reports + _branches(question, program)


def _one(question: Question, site: Site, element: Element | None) -> Report:
    context, tests = site.context, question.tests(site, element)
    guard = context.simplify(all_of(*tests))
    rows: list[tuple[Line, Line, Line]] = [
        (test, _purpose(purpose), _fate(test, guard, question.indexer, site))
        for test, purpose in tests.items()
        if test is not true
    ]
    rows += [
        (
            "none",
            (phrases.axis(split.source), " is split"),
            "gone: an earlier split's test covers it",
        )
        for split in guards.covered(site)
        if site.guard is None
    ]
    return Report(
        f"Guard of {phrases.access(question.indexer.fusion, question.tensor, site, element)}",
        Table(("test", "asked for because", "outcome"), rows),
        ("The guard is ", guard, ".") if conjuncts(guard) else "No guard is needed.",
        *(_result_guard(question, site) if element is None and site.folded else ()),
    )


def _result_guard(question: Question, site: Site) -> list[Line]:
    """A reduction's own guard is on what it folds in. Storing the result has another."""
    tests = guards.in_range(site, folded=False) | question.indexer.writes_once(question.tensor)
    stored = site.context.simplify(all_of(*tests))
    if not conjuncts(stored):
        return []
    return [("That is for folding an element in. The result is stored where ", stored, ".")]


def _purpose(purpose: guards.Purpose) -> Line:
    subject = purpose.axis
    gap = phrases.axis(subject) if isinstance(subject, IterDomain) else str(subject)
    return joined(purpose.text.split("{}"), gap)


def _fate(test: Condition, guard: Condition, indexer: Indexer, site: Site) -> Line:
    context = site.context
    derivation = derivation_of(test, context)
    if derivation.result is true:
        used = _facts_used(test, indexer, site)
        return "gone: the loops' ranges prove it", (", given ", joined(used, " and ")) * bool(used)
    if {*conjuncts(derivation.result)}.isdisjoint(conjuncts(guard)) and guard is not false:
        return "absorbed by the other tests"
    cures = [missing.fact for missing in derivation.missing if missing.result is true]
    cures = [fact for fact in cures if fact.free_symbols.isdisjoint(context.ranges)]
    return (
        "kept",
        (" as ", derivation.result) * (derivation.result != test),
        ("; it would go if you assume ", joined(cures, " or ")) * bool(cures),
    )


def _facts_used(test: Condition, indexer: Indexer, site: Site) -> list[Condition]:
    """The facts without which a test is not proved.

    With ``N % 4 == 0``, an extent ``ceildiv(N, 4)`` has become ``N // 4``, which would prove the
    test by itself. So the extents are first put back as they were.
    """
    ranges, needed = dict(site.context.ranges), list(site.context.facts)
    for loop, variable in zip(site.loops, site.variables, strict=True):
        if variable in ranges and ranges[variable][1] == indexer.extents[loop]:
            ranges[variable] = ranges[variable][0], indexer.loops.extents[loop]
    for fact in site.context.facts:
        others = [other for other in needed if other != fact]
        if Context(ranges, others).simplify(test) is true:
            needed = others
    return needed


def _branches(question: Question, program: Program) -> list[Report]:
    """Unswitching and vectors copy an access into several branches, each with its own tests."""
    writes = question.accesses()[0][1] is None
    buffers = question.buffers
    buffer = buffers.of(question.tensor) if writes else buffers.read_from(question.tensor)
    paths: dict[tuple[tuple[Line, ...], int], None] = {}
    for touch, space, _ in memory_accesses(program, buffer):
        if touch.writes == writes:
            taken = ("otherwise" if x in space.otherwise else ("if ", x) for x in space.conditions)
            paths[tuple(taken), touch.width] = None
    if len(paths) < 2:
        return []
    rows = [(joined(path, "; then ") or "always", str(width)) for path, width in paths]
    verb = "writes" if writes else "reads"
    return [
        Report(
            f"Branches in which the kernel {verb} {buffer.name}", Table(("taken", "width"), rows)
        )
    ]
