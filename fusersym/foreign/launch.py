"""What the user says of a launch: its grid and block, its buffers' lengths, and facts."""

from collections.abc import Callable, Iterable, Mapping

from fusersym.errors import DefinitionError, FormulaError
from fusersym.foreign.following.knowledge import Knowledge, atom_of
from fusersym.foreign.following.records import Path
from fusersym.foreign.formulas import extents_of, facts_of, shape_of
from fusersym.foreign.requests import Given, missing_values
from fusersym.foreign.sizes import sizes_meeting
from fusersym.kernel_ir import HARDWARE
from fusersym.symbolic import formula
from fusersym.symbolic.bridge import write, write_condition
from fusersym.symbolic.hardware import MOST_THREADS
from fusersym.symbolic.intervals import NumericIntervals
from fusersym.symbolic.reading.integers import Type
from fusersym.symbolic.terms import (
    ONE,
    TRUE,
    ZERO,
    Atom,
    Poly,
    apply,
    compare,
    constant,
    product,
    rewrite,
    transform,
    walk,
)

_EXTENTS = [f"{name}.{axis}" for name in ("gridDim", "blockDim") for axis in "xyz"]


class Launch:
    """The formulas are as given until `settle` has put the constants into them."""

    def __init__(self, given: Given) -> None:
        self.known, self.line = Knowledge(), given.line
        self.extents = (*extents_of(given.grid, "grid"), *extents_of(given.block, "block"))
        self.places: tuple[Poly, ...] = ()
        """A thread's block and its place in that. Along an axis of 1 it is 0."""
        self.hardware: list[Atom] = []
        self.shared_bytes = (
            shape_of(text, "shared memory")[0][0] if (text := given.shared_bytes) else None
        )
        shapes = {name: shape_of(length, name) for name, length in given.buffers.items()}
        self.buffers = {name: shape for name, (shape, _) in shapes.items()}
        self.itemsizes = {name: size for name, (_, size) in shapes.items() if size}
        self.stated = facts_of(given.facts)
        self.names: set[str] = set()
        """Those that `buffers` may have."""
        self.definitions: dict[Atom, Poly] = {}
        for fact in self.stated:
            if (found := _definition(fact)) and found[1].is_constant:
                self.definitions.setdefault(*found)
        self.mentioned = {x.key[1] for x in _symbols(*self._shapes(), *self.stated)}
        self.set_by_facts = {x.key[1] for x in _symbols(*self.stated)}
        self._taken: dict[Atom, None] = {}
        self._facts: list[Poly] = []

    def _shapes(self) -> list[Poly]:
        lengths = (x for shape in self.buffers.values() for x in shape)
        return [*self.extents, *lengths, *filter(None, [self.shared_bytes])]

    def numbers(self) -> dict[str, int]:
        """The names that facts set to a number."""
        return {x.key[1]: n.offset for x, n in self.definitions.items() if n.is_constant}

    def value(self, name: str) -> Poly | None:
        """What a name stands for, if the user has said anything of it."""
        atom = atom_of(name)
        return self.definitions.get(atom, atom.poly if name in self.mentioned else None)

    def parameter(self, name: str) -> Poly:
        return self._inlined(atom_of(name).poly)

    def axes(self, name: str) -> tuple[Poly, ...] | None:
        return self.buffers.get(name)

    def ask_for(self, names: Iterable[str]) -> None:
        if wanted := sorted(names):
            raise missing_values(wanted)

    def settle(
        self, parameters: Mapping[str, Type | None], constant_of: Callable[[str], Poly | None]
    ) -> None:
        """`parameters` are the kernel's integers. `constant_of` gives the source's constants."""
        constants = {x: constant_of(x) for x in sorted(self.mentioned - parameters.keys())}
        self.definitions = {
            atom_of(x): value for x, value in constants.items() if value is not None
        }
        for name, extent in zip(_EXTENTS, self.extents, strict=True):
            if name in self.mentioned and atom_of(name) not in walk(extent):
                self._define(atom_of(name), extent)
        for fact in self.stated:
            if found := _definition(transform(fact, self.definitions)):
                self._define(*found)
        facts = [self._inlined(x) for x in self.stated]
        facts = [
            x for x in facts if not (x.atom and x.atom.op == "==" and len({*x.atom.args}) == 1)
        ]
        shapes = [self._inlined(x) for x in self._shapes()]
        named = [atom_of(x) for x in parameters if atom_of(x) not in self.definitions]
        for atom in dict.fromkeys([*named, *_symbols(*shapes, *facts, *self.definitions.values())]):
            self._add_size(atom, parameters.get(atom.key[1]), facts, atom in walk(*shapes))
        for fact in facts:
            self.known.assume(self.floored(fact))
        self._facts = list(self.known.facts)

        def settled(x: Poly) -> Poly:
            return self.floored(self._inlined(x))

        self.extents = tuple(map(settled, self.extents))
        self.buffers = {name: tuple(map(settled, shape)) for name, shape in self.buffers.items()}
        self.shared_bytes = self.shared_bytes and settled(self.shared_bytes)
        self.definitions = {x: self.floored(value) for x, value in self.definitions.items()}
        self._add_hardware()
        self.known.example = self.example(1) or {}

    def _inlined(self, x: Poly) -> Poly:
        return transform(x, self.definitions)

    def _define(self, name: Atom, value: Poly) -> None:
        value = self._inlined(value)
        self.definitions = {x: transform(y, {name: value}) for x, y in self.definitions.items()}
        self.definitions[name] = value

    def _add_size(self, atom: Atom, kind: Type | None, facts: list[Poly], is_length: bool) -> None:
        """A name in a length, or with a capital, is at least 1 unless a fact gives its least."""
        tests = (x.atom for x in facts if _symbols(x) == [atom])
        gaps = [compare(x.op, *x.args).atoms[0].args[1] for x in tests if x and x.op[0] == "<"]
        least = NumericIntervals({atom: (None, None)}, gaps).of_atom(atom)[0]
        is_size = (is_length or atom.key[1][0].isupper()) and (kind is None or kind.bits > 1)
        if least is None and is_size:
            self._taken[atom], least = None, 1
        self.known.add_size(atom, kind, least is None or least < 1)
        if kind and not kind.signed and (least is None or least < 0):
            self.known.assume(apply("<=", ZERO, atom.poly))
        if kind and kind.bits < 32:
            self.known.assume(apply("<", atom.poly, constant(kind.end)))

    def _add_hardware(self) -> None:
        """A launch that CUDA would refuse runs nothing, so it is left out."""
        threads = product(self.extents[3:])
        limits = [apply("<=", ONE, extent) for extent in self.extents]
        for limit in (*limits, apply("<=", threads, constant(MOST_THREADS[0]))):
            if limit == ZERO:
                grid, block = (", ".join(formula(write(x)) for x in part) for part in self.shape)
                raise DefinitionError(
                    f"The grid ({grid}) and the block ({block}) cannot be launched. Each extent is "
                    f"at least 1, and a block has at most {MOST_THREADS[0]:,} threads."
                )
            if not self.known.proves(limit):
                self.known.assume(limit)
        for extent in self.extents[3:]:
            if not self.known.is_evident(limit := apply("<=", extent, constant(MOST_THREADS[0]))):
                self.known.assume(limit)
        for name, extent in zip(HARDWARE, self.extents, strict=True):
            self.hardware.append(self.known.unused(name))
            self.known.add_range(self.hardware[-1], extent)
        pairs = zip(self.hardware, self.extents, strict=True)
        self.places = tuple(ZERO if extent == ONE else atom.poly for atom, extent in pairs)

    @property
    def shape(self) -> tuple[tuple[Poly, ...], tuple[Poly, ...]]:
        return self.extents[:3], self.extents[3:]

    def floored(self, x: Poly, path: Path = ()) -> Poly:
        """A division that rounds towards zero rounds down, if its operands are not negative."""

        def change(atom: Atom) -> Poly | None:
            if atom.op == "//":
                return self.known.divided("//", *atom.args)
            if atom.op not in ("truncdiv", "truncmod"):
                return None
            if all(self.known.proves(apply("<=", ZERO, y), path) for y in atom.args):
                return self.known.divided("//" if atom.op == "truncdiv" else "%", *atom.args)
            return None

        return rewrite(x, change)

    def example(self, preferred: int) -> dict[Atom, int] | None:
        """Sizes that meet the facts, if any are found. If there are none, that is an error."""
        known = self.known
        try:
            return sizes_meeting(known.facts, list(known.sizes), known.signed, preferred)
        except FormulaError:
            facts = " and ".join(self.assumptions(known.sizes))
            raise DefinitionError(
                f"No sizes meet {facts}, with the constants of the source. Mend a fact."
            ) from None

    def assumptions(self, used: Iterable[Atom]) -> list[str]:
        """The bounds that were taken for granted, the facts, and those that the kernel asserts."""
        sizes = [f"{formula(x.source)} >= 1" for x in used if x in self._taken]
        others = [x for x in self.known.facts if x not in self._facts]
        facts = (formula(write_condition(x)) for x in (*self.stated, *others) if x != TRUE)
        return list(dict.fromkeys([*sizes, *(f"({x})" if " or " in x else x for x in facts)]))


def _symbols(*formulas: Poly) -> list[Atom]:
    return [atom for atom in walk(*formulas) if atom.op == "symbol"]


def _definition(fact: Poly) -> tuple[Atom, Poly] | None:
    """``N == 4*M`` defines ``N``."""
    if fact.atom and fact.atom.op == "==":
        for name, value in (fact.atom.args, fact.atom.args[::-1]):
            if name.atom and name.atom.op == "symbol" and name.atom not in walk(value):
                return name.atom, value
    return None
