"""A schedule as text: the loop nest, with each operation where it is computed."""

from collections.abc import Iterable, Iterator
from typing import Any

from fusersym.analysis import ComputeAtMap
from fusersym.analysis.loops import Loop
from fusersym.errors import ScheduleError
from fusersym.ir import MemoryType, ParallelType, Tensor
from fusersym.ir.printing import signature, statement
from fusersym.schedule.state import State
from fusersym.symbolic import Context, formula


def describe(state: State) -> str:
    lines = [f"assume {formula(fact)}" for fact in state.facts]
    lines += [f"cluster {state._cluster}"] if state._cluster else []
    try:
        nest = _Nest(state)
        lines += nest.lines(nest.loops.nest.body)
    except ScheduleError as error:
        lines += [
            *(line for t in state.fusion.computed for line in _tensor(state, t)),
            f"# {error}",
        ]
    return "\n    ".join([f"schedule({signature(state.fusion)}):", *lines])


def known_sizes(state: State) -> Context:
    """What simplifies an extent."""
    strides = dict.fromkeys(sorted(state.fusion.stride_symbols, key=str), (None, None))
    return Context(strides, state.facts + state.fusion._nonempty)


class _Nest:
    """Blocks and threads last for the whole kernel, so adjacent loops over them print as one.

    Where there are any, a serial loop that runs once is left out.
    """

    def __init__(self, state: State) -> None:
        self.state, self.loops, sizes = state, ComputeAtMap(state), known_sizes(state)
        self.extents = {x: sizes.simplify(self.loops.extents[x]) for x in self.loops.nest}
        self.is_parallel = any(loop.parallel.is_hardware for loop in self.extents)

    def lines(self, body: Iterable[Loop | Tensor]) -> Iterator[str]:
        runs: list[list[Any]] = []
        for item in self._shown(body):
            if runs and self._continues(runs[-1], item):
                runs[-1].append(item)
            else:
                runs.append([item])
        for first, *rest in runs:
            if isinstance(first, Tensor):
                yield from _tensor(self.state, first)
                continue
            variable, kind = self.loops.variables[first], first.parallel
            note = "" if kind is ParallelType.Serial else f"  # {kind}"
            name = "_" if variable == 0 else formula(variable)
            yield f"for {name} in range({formula(self.extents[first])}):{note}"
            inner = (item for loop in (first, *rest) for item in loop.body)
            yield from (f"    {line}" for line in self.lines(inner))

    def _shown(self, body: Iterable[Loop | Tensor]) -> Iterator[Loop | Tensor]:
        for item in body:
            is_serial = isinstance(item, Loop) and item.parallel is ParallelType.Serial
            if (
                isinstance(item, Loop)
                and is_serial
                and self.is_parallel
                and self.extents[item] == 1
            ):
                yield from self._shown(item.body)
            else:
                yield item

    def _continues(self, run: list[Any], item: Loop | Tensor) -> bool:
        """Whether a loop is over the same blocks or threads, which need nothing from each other."""
        if not (isinstance(last := run[-1], Loop) and isinstance(item, Loop)):
            return False
        kind, domains = item.parallel, self.state.domains
        is_alike = kind is last.parallel and self.extents[item] == self.extents[last]
        folds = any(domains[t].leaves[last.depth].is_reduction for t in last.members)
        shares = any(self.state.memory_type(t) is MemoryType.Shared for t in last.members)
        return kind.is_hardware and is_alike and not folds and not (kind.is_thread and shares)


def _tensor(state: State, tensor: Tensor) -> list[str]:
    memory = state.memory_type(tensor)
    note = "" if memory is MemoryType.Local else f", {memory}"
    note += ", double-buffered" if tensor in state._double_buffered else ""
    note += ", compact" if tensor in state._compact else ""
    padded = state._padding.get(tensor, {})
    note += "".join(f", {leaf} padded by {by}" for leaf, by in padded.items())
    note += "".join(f", {swizzle}" for swizzle in state.domains[tensor].swizzles)
    note = f"  #{note[1:]}" if note else ""
    first, *recomputed = statement(state.fusion, state.fusion.definition(tensor)).splitlines()
    return [first + note, *recomputed]
