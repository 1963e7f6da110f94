"""Right kernels are proved, and no kernel with a planted slip is proved that misbehaves."""

import random
from collections import Counter, defaultdict
from dataclasses import dataclass, fields, is_dataclass, replace

from sympy import Basic

import fusersym as fs
from fusersym.errors import LaunchError, ScheduleError
from fusersym.kernel_ir import (
    Allocate,
    AsyncWait,
    Barrier,
    Buffer,
    Exchange,
    For,
    If,
    Let,
    Ticket,
    touched,
)
from fusersym.symbolic import all_of, conjuncts
from fusersym.symbolic.conditions import rebuilt
from tests import drawing
from tests.fuzz.schedules import Scheduled, agrees

MUTANTS = 4
INDICES = {"index", "offset", "source_index", "target_index"}


def slips(block, visible=()):
    """Each kind of slip, with the block that has it. Most are faults, and some are harmless."""
    for n, statement in enumerate(block):
        if isinstance(statement, Allocate):
            visible = (*visible, statement.buffer)
        for kind, new in _slips(statement, visible):
            yield kind, (*block[:n], *new, *block[n + 1 :])
        movable = [x for x in block[n : n + 2] if not isinstance(x, Allocate | Let | Ticket)]
        if len(movable) == 2:
            yield "swap two statements", (*block[:n], *movable[::-1], *block[n + 2 :])


def _slips(statement, visible):
    match statement:
        case Allocate():
            return
        case Barrier() | AsyncWait():
            yield "drop a barrier", ()
        case Let(value=value):
            yield from (("shift an index", [replace(statement, value=value + d)]) for d in (-1, 1))
        case If(condition):
            for test in conjuncts(condition):
                rest = [other for other in conjuncts(condition) if other is not test]
                yield "weaken a guard", [replace(statement, condition=all_of(*rest))]
                for kind, d in ("weaken a guard", -1), ("tighten a guard", 1):
                    if test.is_Relational:
                        moved = rebuilt(test, (test.lhs + d, test.rhs))
                        yield kind, [replace(statement, condition=all_of(*rest, moved))]
        case For(extent=extent):
            yield from (("change a loop", [replace(statement, extent=extent + d)]) for d in (-1, 1))
        case _:
            yield from ((kind, [new]) for kind, new in _in_parts(statement, visible))
            if not isinstance(statement, Ticket):
                yield "drop a statement", ()
                yield "repeat a statement", (statement, statement)
            if isinstance(statement, Exchange):
                yield "shift an index", [replace(statement, mask=statement.mask // 2 or 2)]
    for name in ("body", "otherwise"):
        for kind, block in slips(getattr(statement, name, ()), visible):
            yield kind, [replace(statement, **{name: block})]


def _in_parts(node, visible):
    if isinstance(node, tuple):
        for n, item in enumerate(node):
            yield from ((k, (*node[:n], x, *node[n + 1 :])) for k, x in _in_parts(item, visible))
    elif isinstance(node, Buffer):
        alike = (x for x in visible if (x.dtype, x.memory) == (node.dtype, node.memory))
        fitting = (x for x in alike if x.size == node.size or x.memory.name != "Local")
        yield from (("swap two buffers", x) for x in fitting if x is not node)
    elif is_dataclass(node):
        for name in (x.name for x in fields(node) if x.name not in ("fold", "scalar")):
            part = getattr(node, name)
            if name in INDICES and isinstance(part, Basic):
                yield from (("shift an index", replace(node, **{name: part + d})) for d in (-1, 1))
            yield from ((k, replace(node, **{name: x})) for k, x in _in_parts(part, visible))


def mutants(kernel, rng, count):
    """Some kernels with one slip each. Each kind of slip is as likely as any other."""
    program, by_kind = kernel._program, defaultdict(list)
    for kind, body in slips(program.body, program.buffers + program.workspaces):
        by_kind[kind].append(body)
    for _ in range(count):
        kind = rng.choice(sorted(by_kind))
        mutated = replace(program, body=rng.choice(by_kind[kind]))
        yield kind, fs.Kernel(replace(kernel._lowered, program=mutated))


def misbehaves(kernel, cases):
    """Whether checked mode objects, or gives other values than NumPy."""
    written, external = touched(kernel._program.body), kernel._lowered.buffers.external
    if any(written.get(external[x]) for x in kernel.schedule.fusion.input_tensors):
        return True  # To run it would spoil the cases.
    for case in cases:
        try:
            agrees(kernel, case, "cpu")
        except (AssertionError, LaunchError):
            return True
    return False


def verdicts(kernel, cases, rng, count):
    found = Counter()
    for kind, mutant in mutants(kernel, rng, count):
        report, is_wrong = mutant.verify(), misbehaves(mutant, cases)
        assert not (report.ok and is_wrong), f"This is proved, after '{kind}':\n{mutant.source()}"
        outcome = "misbehaves" if is_wrong else "runs right"
        found += Counter(["mutants", f"{outcome}, and is {report.status}", f"slip: {kind}"])
    return found


@dataclass(frozen=True)
class Mutated(Scheduled):
    count: int = MUTANTS

    def kernel(self):
        """The drawn schedule, with the repairs that it is told of. None if it is refused."""
        case, s = self.draw()
        for _ in range(2 * len(s.fusion.tensors) + 2):
            try:
                return case, fs.lower(drawing.FAMILIES[self.family].finish(s))
            except ScheduleError as error:
                if (s := drawing.advised(s, error)) is None:
                    break
        return case, None

    def check(self):
        case, kernel = self.kernel()
        if kernel is None:
            return Counter(["schedules refused"])
        report = kernel.verify()
        assert report.status != "refuted", report
        found = Counter(["schedules", "kernels proved" if report.ok else "kernels unproved"])
        if not (report.ok and self.count):
            return found
        rng, names = random.Random(self.seed), sorted(x.name for x in case.fusion.size_symbols)
        others = (case.at({x: rng.choice((1, 2, 6, 8, 17)) for x in names}) for _ in names[:1] * 2)
        cases = [x for x in (case, *others) if x and not misbehaves(kernel, [x])]
        return found + verdicts(kernel, cases, rng, self.count if cases else 0)


def draw(seed):
    families = list(drawing.FAMILIES)
    return [Mutated(families[seed % len(families)], seed)]
