"""A kernel at a glance, in full, and beside others."""

from collections.abc import Mapping, Sequence

from fusersym.autoschedule.problem import Decision
from fusersym.explain.derivations import explain_one_pass
from fusersym.explain.indices import explain_index
from fusersym.explain.predicates import explain_predicate
from fusersym.explain.report import CodeBlock, Line, Part, Report, Table, joined
from fusersym.explain.roles import roles
from fusersym.explain.views import explain_inlining
from fusersym.explain.widths import explain_vector_width
from fusersym.indexing.sites import Site
from fusersym.ir import MemoryType, Tensor
from fusersym.lowering import Lowered
from fusersym.symbolic import Condition, Expr, all_of, conjuncts


class Summary:
    """The launch, the formulas of each access to global or shared memory, and the buffers."""

    def __init__(self, kernel: Lowered) -> None:
        self._kernel, indexer = kernel, kernel.indexer
        self._accesses: dict[str, dict[tuple[Expr, Condition], Site]] = {}
        self._widths: dict[str, int] = {}
        fusion = indexer.fusion
        for tensor in fusion.tensors:
            if kernel.schedule.memory_type(tensor) is MemoryType.Local:
                continue
            question = kernel.question(tensor, None)
            reads = [] if fusion.is_output(tensor) else indexer.reads(tensor)
            writes = [] if fusion.is_input(tensor) else [(indexer.sites[tensor], None)]
            for site, element in (*writes, *reads):
                label = f"{'read' if element else 'write'} {fusion.names[tensor]}"
                raw = question.offset(site, element), all_of(*question.tests(site, element))
                address, guard = map(site.context.simplify, raw)
                self._accesses.setdefault(label, {})[address, guard] = site
                if element is None or fusion.is_input(tensor):
                    self._widths[label] = kernel.vector_width(tensor)

    def parts(self) -> list[Part]:
        rows = [
            (label, address, _guard(guard), str(self._widths.get(label, "")))
            for label, found in self._accesses.items()
            for address, guard in found
        ]
        grid, block, facts = self._launch().values()
        return [
            ("Grid ", grid, ", block ", block, ". Assumes ", facts, "."),
            Table(("access", "index", "guard", "width"), rows),
            Table(("buffer", "elements"), list(self._allocations().items())),
        ]

    def aspects(self) -> dict[str, dict[str, Line | CodeBlock]]:
        """The same by topic, for a comparison."""
        indices: dict[str, Line | CodeBlock] = {}
        guards: dict[str, Line | CodeBlock] = {}
        costs: dict[str, Line | CodeBlock] = {}
        for label, found in self._accesses.items():
            indices[label] = joined(dict.fromkeys(address for address, _ in found), "; ")
            guards[label] = joined(dict.fromkeys(_guard(guard) for _, guard in found), "; ")
            work = (s.context.simplifier.cost(address).work for (address, _), s in found.items())
            costs[label] = str(sum(work))
        return {
            "Loops": {"": CodeBlock(repr(self._kernel.schedule)), **self._launch()},
            "Indices": indices,
            "Index cost, in operations, a division counting as several": costs,
            "Vector widths": {label: str(width) for label, width in self._widths.items()},
            "Guards": guards,
            "Allocations, in elements": {**self._allocations()},
        }

    def _launch(self) -> dict[str, Line]:
        program = self._kernel.program
        return {
            "grid": ("(", joined(program.grid), ")"),
            "block": ("(", joined(program.block), ")"),
            "assumes": joined(self._kernel.facts, " and ") or "nothing",
        }

    def _allocations(self) -> dict[str, Line]:
        buffers = self._kernel.buffers.on_chip.values()
        return {f"{buffer.name}, {buffer.memory.value}": buffer.size for buffer in buffers}


def _guard(condition: Condition) -> Line:
    return condition if conjuncts(condition) else "none"


def explain_kernel(kernel: Lowered, decisions: Sequence[Decision]) -> Report:
    schedule, fusion, parts = kernel.schedule, kernel.schedule.fusion, Summary(kernel).parts()
    reasons = explain_one_pass(fusion)
    reasons += [explain_parameters(decisions)] if decisions else []
    reasons += [explain_inlining(schedule)] if any(map(fusion.consumers, fusion.computed)) else []
    return Report("Kernel", roles(kernel), CodeBlock(repr(schedule)), *parts, *reasons)


def explain_tensor(kernel: Lowered, tensor: Tensor) -> Report:
    question, fusion = kernel.question(tensor, None), kernel.schedule.fusion
    return Report(
        f"Tensor {fusion.name(tensor)}",
        *explain_index(question),
        *explain_predicate(question, kernel.program),
        explain_vector_width(kernel.indexer, tensor, kernel.vector_width(tensor)),
        *([] if fusion.is_input(tensor) else [explain_inlining(kernel.schedule, tensor)]),
    )


def explain_parameters(decisions: Sequence[Decision]) -> Report:
    rows = [(name, joined(values) or "none", why) for name, values, why in decisions]
    table = Table(("parameter", "value", "why"), rows)
    return Report("Scheduler's choices", table if rows else "This schedule was made by hand.")


def side_by_side(summaries: Mapping[str, Summary], seconds: Mapping[str, float]) -> Report:
    """A column for each named kernel, with its time if it was measured."""
    columns, sections = [summary.aspects() for summary in summaries.values()], []
    for topic in columns[0]:
        labels = dict.fromkeys(label for column in columns for label in column[topic])
        rows = [(x, *(column[topic].get(x, "") for column in columns)) for x in labels]
        sections += [Report(topic, Table(("", *summaries), rows))] if rows else []
    if seconds:
        best = min(seconds.values())
        rows = [
            ("median", *(f"{1e6 * time:,.1f} \N{MICRO SIGN}s" for time in seconds.values())),
            ("relative", *(f"{time / best:.2f}" for time in seconds.values())),
        ]
        sections.append(Report("Measured time of a call", Table(("", *summaries), rows)))
    return Report(" against ".join(summaries), *sections)
