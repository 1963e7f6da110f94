"""``ForeignKernel``: a user's kernel, which can be proved, counted and drawn, but not run."""

from collections.abc import Mapping
from functools import cached_property
from numbers import Integral
from typing import Any

from numpy.typing import NDArray
from sympy import Symbol

from fusersym.errors import DefinitionError, LaunchError
from fusersym.explain import Picture, Report
from fusersym.explain.traffic import Traffic, traffic
from fusersym.foreign import pictures, table
from fusersym.foreign.claims import described, verification
from fusersym.foreign.following.values import Memory
from fusersym.foreign.program import Built
from fusersym.foreign.requests import listed
from fusersym.foreign.sites import Copy, sites
from fusersym.ir import MemoryType
from fusersym.kernel_ir import accesses
from fusersym.proving.report import Verification
from fusersym.symbolic import Condition, Expr, formula
from fusersym.symbolic.bridge import write, write_condition
from fusersym.symbolic.evaluation import value_of
from fusersym.symbolic.limits import brief

At = int | str | tuple[int, str] | None
"""Which accesses: those of a line, of a kind such as ``"read"``, or of both."""


class ForeignKernel:
    """In its formulas, ``bx`` to ``bz`` index a block, and ``tx`` to ``tz`` a thread."""

    def __init__(self, built: Built) -> None:
        self.name, self._built = built.followed.name, built

    def verify(self) -> Verification:
        """Prove, for all sizes, its bounds, its barriers, and that it has no race or stale read."""
        return self._proof

    @cached_property
    def _proof(self) -> Verification:
        return verification(self._built)

    def index(self, tensor: str, at: At = None, simplify: bool = True) -> Expr:
        """The offset of an access, in elements. `at` may be left out if all the accesses agree."""
        copies = self._copies(tensor, at)
        return self._only(
            "index", copies, [x.simple_index if simplify else x.touch.index for x in copies]
        )

    def predicate(self, tensor: str, at: At = None, simplify: bool = True) -> Condition:
        """The guard of an access. It leaves out any test on data."""
        copies = self._copies(tensor, at)
        return self._only(
            "guard", copies, [x.simple_guard if simplify else x.guard for x in copies]
        )

    def accesses(self, tensor: str, /, **sizes: int) -> NDArray[Any]:
        """Every access to a buffer at these sizes, as if each test on data let it through."""
        buffer = self._built.buffers[self._memory(tensor)]
        return accesses(self._built.program, buffer, self._bound(sizes))

    def traffic(self, tensor: str | None = None, /, **sizes: int) -> Traffic:
        """The sectors or bank conflicts of each access to a buffer, or to any, at these sizes."""
        for gap in self._built.gaps if tensor is None else ():
            if gap.memories != frozenset():
                raise DefinitionError(
                    f"Not all accesses are known: {described(self._built, gap)}. Name a buffer."
                )
        buffer = None if tensor is None else self._built.buffers[self._memory(tensor)]
        return traffic(self._built.program, buffer, self._bound(sizes))

    def explain(self, tensor: str | None = None) -> Report:
        """Each access with its line, its index and guard, its cost, and what is proved."""
        if not any(x.name == tensor for gap in self._built.gaps for x in gap.memories or ()):
            tensor = tensor and self._memory(tensor, False).name
        return table.explain(self._built, self._sites, self.verify(), tensor)

    def draw_threads(self, tensor: str, at: At = None, /, **sizes: int) -> Picture:
        """Which block and thread touches each element. By default it shows the writes, if any."""
        copies, bound = self._copies(tensor, at), self._bound(sizes)
        copies = [x for x in copies if at is None and x.touch.writes] or copies
        shape = self._shape(self._memory(tensor), bound)
        return pictures.thread_grids(self._built.program, copies, shape, bound).picture()

    def draw_banks(self, tensor: str, /, **sizes: int) -> Picture:
        """The bank of each element of a shared buffer."""
        if (memory := self._memory(tensor, False)).space is not MemoryType.Shared:
            raise DefinitionError(f"{tensor} is not in shared memory, so it has no banks.")
        buffer = self._built.buffers[memory]
        shape = self._shape(memory, self._bound(sizes, buffer.size.free_symbols))
        return pictures.bank_grids(buffer, shape).picture()

    def _repr_html_(self) -> str:
        return table.explain(self._built, self._sites, None).html()

    def __repr__(self) -> str:
        program = self._built.program
        grid, block = (", ".join(map(formula, x)) for x in (program.grid, program.block))
        buffers = ", ".join(buffer.name for buffer in program.buffers)
        return f"<ForeignKernel {self.name}({buffers}): grid ({grid}), block ({block})>"

    @cached_property
    def _sites(self) -> list[list[Copy]]:
        return sites(self._built)

    def _memory(self, name: str, whole: bool = True) -> Memory:
        """If the answer is to be about the `whole` of its accesses, each must be understood."""
        built = self._built
        for gap in built.gaps if whole else ():
            if gap.memories is None or any(x.name == name for x in gap.memories):
                raise DefinitionError(
                    f"Not all accesses to {name} are known: {described(built, gap)}."
                )
        found = sorted(
            (x for x in built.buffers if x.name == name), key=lambda x: x.space is MemoryType.Local
        )
        if not found:
            names = listed(dict.fromkeys(x.name for x in built.buffers) or ["none"])
            raise DefinitionError(f"{self.name} accesses no buffer {brief(name)}. It has {names}.")
        return found[0]

    def _copies(self, name: str, at: At) -> list[Copy]:
        buffer = self._built.buffers[self._memory(name, whole=at is None)]
        own = [x for copies in self._sites for x in copies if x.touch.buffer is buffer]
        found = [
            x
            for x in own
            if at in (None, x.access.line, x.access.kind, (x.access.line, x.access.kind))
        ]
        if not found:
            raise DefinitionError(f"{name} has no access at {brief(at)}. It has {_places(own)}.")
        return found

    def _only(self, what: str, copies: list[Copy], formulas: list[Any]) -> Any:
        if len(set(formulas)) > 1:
            raise DefinitionError(
                f"{copies[0].touch.buffer.name} has more than one {what}, at {_places(copies)}. "
                "Choose one with at=, or see them all with explain()."
            )
        return formulas[0]

    def _shape(self, memory: Memory, sizes: Mapping[Symbol, int]) -> list[int]:
        *rows, last = (int(value_of(write(x), sizes)) for x in memory.axes or ())
        return [*rows, last * memory.element.size // self._built.units[memory]]

    def _bound(self, given: Mapping[str, int], needed: Any = None) -> dict[Symbol, int]:
        """A size that a fact sets may be given too, if it agrees."""
        launch, program = self._built.launch, self._built.program
        names = {x.key[1]: x.source for x in (*launch.known.sizes, *launch.definitions)}
        for name, value in given.items():
            if name not in names:
                known = listed(program.sizes or ["none"])
                raise LaunchError(f"{self.name} has no size called {name}. It has {known}.")
            if not isinstance(value, Integral):
                raise LaunchError(f"A size is an integer, but {name} = {brief(value)}.")
            if value < 1 and names[name] in {*program.sizes} - self._built.signed:
                raise LaunchError(f"{name} was taken to be at least 1, but is {value}.")
        sizes = {names[name]: int(value) for name, value in given.items()}
        if missing := [
            x for x in program.sizes if x not in sizes and (needed is None or x in needed)
        ]:
            raise LaunchError(f"This needs a value for {listed(missing)}.")
        for fact in map(write_condition, (*launch.stated, *launch.known.facts)):
            if fact.free_symbols <= sizes.keys() and not value_of(fact, sizes):
                raise LaunchError(f"These sizes do not meet {formula(fact)}.")
        return sizes


def _places(copies: list[Copy]) -> str:
    return listed(dict.fromkeys(f"({x.access.line}, {x.access.kind!r})" for x in copies))
