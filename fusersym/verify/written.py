"""That some write comes before a read, whichever is the last."""

from collections.abc import Mapping
from functools import partial

from sympy import Dummy, S, Symbol, false, true

from fusersym.kernel_ir import Buffer, IterationSpace
from fusersym.symbolic import Expr, all_of, equal, less
from fusersym.symbolic.conditions import any_of
from fusersym.verify.candidates import Candidate, Candidates, View
from fusersym.verify.goals import Fault, Goal, bound, joined, runs
from fusersym.verify.order import precedes, shared_steps, steps
from fusersym.verify.visits import Visit


def is_written(candidates: Candidates, visit: Visit) -> Goal:
    """Where the address leaves a writer open, the first thread and the reader itself are tried."""
    view, (buffer, address, *_) = View.own(visit.space), visit.touch
    ways = []
    for found in candidates.of(view, buffer, address):
        if not isinstance(found, Candidate) or not found.write.space.is_certain:
            continue
        tries, later = [found], true
        if loop := found.loop:  # What the first step wrote is still there.
            tries.append(found._replace(binding={**found.binding, loop: S.Zero}))
            later = less(0, loop)
        for candidate in tries:
            if (solved := candidates.solved(view.space, candidate, address)) is None:
                continue
            for default in {i: i for i in candidates.hardware}, {}:
                binding = {i: default.get(i, S.Zero) for i in candidate.own} | {**solved}
                meets = equal(bound(candidate.write.index, binding), address)
                tests = [later, meets, *candidate.runs(view, binding)]
                if (left := candidates.undecided(view.space, tests)) == []:
                    return Goal(view.space, true)
                ways += [] if left is None else [all_of(*left)]
    fault = too_early(candidates, view, buffer, address, visit.words(address))
    return Goal(view.space, any_of(*ways), fault, lines=visit.lines)


def too_early(
    candidates: Candidates, view: View, buffer: Buffer, address: Expr, words: tuple[object, ...]
) -> Fault:
    who = tuple(map(view.of_loop, candidates.hardware))
    is_real = partial(_is_unwritten, candidates, view, buffer, address)
    return Fault((*words, " before it is written"), buffer.name, address, who, is_real=is_real)


def _is_unwritten(
    candidates: Candidates, view: View, buffer: Buffer, address: Expr, point: Mapping[Symbol, int]
) -> bool:
    """By listing the earlier iterations of every write."""
    scope = candidates.scope.get(buffer, ())
    for write in candidates.writes[buffer]:
        own = [*candidates.sharers(buffer), *steps(write.space)[len(scope) :]]
        now = {i: view.of_loop(i) for i in write.space.loops}
        both, then = joined(view.space, write.space, own, now)
        earlier = true if precedes(write.space, view.place) else false
        for i in reversed(shared_steps(write.space, view.place)[len(scope) :]):
            earlier = any_of(less(then[i], now[i]), all_of(equal(then[i], now[i]), earlier))
        tests = earlier, equal(bound(write.index, then), address), *runs(write.space, then, ())
        loops = {i: n for i, n in both.loops.items() if i not in view.space.loops}
        if len(IterationSpace({Dummy(integer=True): S.One} | loops, tests).at(point)):
            return False
    return True
