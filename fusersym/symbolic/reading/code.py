"""Index code, read: its outputs as formulas, and all that it says about its names."""

import ast
import functools
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from fusersym.errors import FormulaError
from fusersym.symbolic.bridge import read, substituted, write, write_condition
from fusersym.symbolic.conditions import Condition
from fusersym.symbolic.functions import Expr, is_size, symbol
from fusersym.symbolic.hardware import is_cuda_index, is_hardware_index
from fusersym.symbolic.limits import MAX_LENGTH, TOO_DEEP, excess
from fusersym.symbolic.reading.c_syntax import parse_c
from fusersym.symbolic.reading.integers import BOOL, Need, Value
from fusersym.symbolic.reading.interpreter import Interpreter
from fusersym.symbolic.reading.languages import Language, checked_language, guess
from fusersym.symbolic.reading.nodes import spelled
from fusersym.symbolic.reading.python_syntax import parse_python
from fusersym.symbolic.reading.source import Source, offset, placed
from fusersym.symbolic.reading.variables import Entry, Inner
from fusersym.symbolic.terms import (
    FALSE,
    TRUE,
    ZERO,
    Atom,
    Poly,
    apply,
    constant,
    opposite,
    rewrite,
    transform,
    walk,
)
from fusersym.symbolic.text.printer import Printer


@dataclass(frozen=True)
class Reading:
    """What some code computes."""

    outputs: tuple[tuple[str | None, Expr | Condition], ...]
    """Each with its name, if it has one."""
    needs: frozenset[Need] = frozenset()
    wraps: frozenset[Atom] = frozenset()
    """The remainders that stand for the wrapping of fixed-width integers."""
    facts: tuple[Poly, ...] = ()
    """The ranges of unsigned names, and the guards under which the outputs are reached."""
    lanes: Mapping[Atom, Poly] = field(default_factory=dict)
    """The extent of each ``tl.arange``."""
    aliases: Mapping[str, str] = field(default_factory=dict)
    """The hardware's name for some of the user's."""
    definitions: Mapping[Atom, Poly] = field(default_factory=dict)
    """What each name that the code assigns stands for, in a range or a fact."""
    language: str = "python"
    names: frozenset[str] = frozenset()
    """Those that the outputs were computed from, some of which may have cancelled out."""
    rivals: tuple[Poly, ...] = ()
    """For mixed text, the outputs as C would compute them."""

    def inlined(self, formula: Any) -> Any:
        """A formula with each name that the code defines replaced by its value."""
        return substituted(formula, self.definitions)

    def renamed(self, names: Mapping[Atom, Poly]) -> "Reading":
        if not names:
            return self
        return replace(
            self,
            outputs=tuple((name, substituted(x, names)) for name, x in self.outputs),
            needs=frozenset(
                x._replace(condition=transform(x.condition, names)) for x in self.needs
            ),
            wraps=frozenset(
                atom for wrap in self.wraps for atom in transform(wrap.poly, names).atoms
            ),
            facts=tuple(transform(x, names) for x in self.facts),
            definitions={name: transform(x, names) for name, x in self.definitions.items()},
        )

    def settle(self, nonnegative: Callable[[Poly], bool]) -> None:
        """Refuse mixed text, unless its readings agree. They do if nothing divided is negative."""

        def as_python(atom: Atom) -> Poly | None:
            if atom.op in ("truncdiv", "truncmod") and all(map(nonnegative, atom.args)):
                return apply("//" if atom.op == "truncdiv" else "%", *atom.args)
            is_wrap = atom.op == "%" and atom.args[1] == constant(2**32)
            return atom.args[0] if is_wrap and nonnegative(atom.args[0]) else None

        for (_, ours), rival in zip(self.outputs, self.rivals, strict=False):
            if rewrite(rival, as_python) != rewrite(read(ours), as_python):
                theirs = write_condition(rival) if rival.atom else write(rival)
                _refuse_both(Printer().print(ours), Printer().print(theirs))


def joined(readings: list[Reading]) -> Reading:
    """Several formulas as the outputs of one reading."""
    if len(readings) == 1:
        return readings[0]
    return Reading(
        tuple(output for x in readings for output in x.outputs),
        frozenset().union(*(x.needs for x in readings)),
        frozenset().union(*(x.wraps for x in readings)),
        tuple(fact for x in readings for fact in x.facts),
        {lane: extent for x in readings for lane, extent in x.lanes.items()},
        language=next((x.language for x in readings), "python"),
        names=frozenset().union(*(x.names for x in readings)),
        rivals=tuple(r for x in readings for r in x.rivals or (read(y) for _, y in x.outputs)),
    )


def _refuse_both(python: str, c: str) -> None:
    raise FormulaError(
        "This text can be read in two ways, whose values can differ. "
        f"In Python it is\n    {python}\nand in C it is\n    {c}\n"
        "Write it in one language, or name that with language=."
    )


@functools.lru_cache(maxsize=1024)
def read_code(
    text: str,
    language: str | None = None,
    inputs: frozenset[str] = frozenset(),
    outputs: tuple[str, ...] | None = None,
) -> Reading:
    """The `outputs` of some code: by default its final formula, or else the last name assigned.

    `inputs` are the names that have a range.
    """
    if len(text) > MAX_LENGTH:
        raise FormulaError(f"The text has {len(text):,} characters; the limit is {MAX_LENGTH:,}.")
    source = Source(text)
    found = checked_language(language) or guess(source)
    try:
        tree = parse_c(source, language is None) if found == "c" else parse_python(source)
        last = tree[-1] if tree and found != "c" and outputs is None else None
        if isinstance(last, ast.Expr) and _is_result(tree):
            value = last.value
            listed = (
                placed(ast.Tuple(value.elts), offset(value))
                if isinstance(value, ast.List)
                else value
            )
            tree[-1] = placed(ast.Return(listed), offset(last))
        if found != "mixed":
            return _reading(source, found, tree, inputs, outputs)
        _refuse_unclear_precedence(source, tree)
        ours, theirs = (_reading(source, x, tree, inputs, outputs) for x in ("python", "c"))
        return replace(ours, rivals=tuple(read(x) for _, x in theirs.outputs))
    except RecursionError:
        raise FormulaError(f"{TOO_DEEP}.") from None


def parse(text: str) -> Expr | Condition:
    """One formula in Python."""
    return read_code(text, "python").outputs[0][1]


def _is_result(tree: list[ast.stmt]) -> bool:
    """Whether the expression that ends the code is a formula, and not a call such as a store."""
    match tree:
        case [_, *_, ast.Expr(ast.Call(ast.Attribute(_, name)))]:
            return not name.startswith(("store", "atomic", "static", "device", "debug"))
        case [_, *_, ast.Expr(ast.Call(ast.Name("print")))]:
            return False
    return True


def _refuse_unclear_precedence(source: Source, tree: list[ast.stmt]) -> None:
    """``a & b == c`` is ``(a & b) == c`` in Python, and ``a & (b == c)`` in C."""
    for node in (x for statement in tree for x in ast.walk(statement)):
        if isinstance(node, ast.Compare):
            for side in (node.left, *node.comparators):
                if vars(side).get("is_bare"):
                    sign = source.text[offset(side)]
                    _refuse_both(f"(a {sign} b) == c", f"a {sign} (b == c)")


def _reading(
    source: Source,
    language: Language,
    tree: list[ast.stmt],
    inputs: frozenset[str],
    outputs: tuple[str, ...] | None,
) -> Reading:
    code = Interpreter(source, language, inputs)
    code.run(tree)
    named, guards = _outputs(code, outputs)
    values = [code.frame.ended, *(value for _, value in named)]
    renamed, aliases = _renamings(code, values)
    if problem := next(filter(None, (excess(x.formula) for x in values)), None):
        raise FormulaError(f"{problem}.")
    needs = frozenset().union(*(value.needs for value in values))
    for need in sorted((x for x in needs if x.condition == FALSE), key=lambda x: x.at):
        source.fail(need.at, need.fault.replace(source.place(need.at), "This"))

    names = frozenset().union(*(value.names for value in values)) - {*aliases.values()}
    for name in sorted(names - inputs):  # An unsigned name with no range has that of its type.
        x, kind = symbol(name), code.free[name]
        if not kind.signed and not is_cuda_index(name) and not is_size(x):
            guards += [apply("<=", ZERO, read(x)), apply("<", read(x), constant(kind.end))]
    return Reading(
        tuple(
            (name, (write_condition if x.type == BOOL else write)(x.formula)) for name, x in named
        ),
        needs,
        frozenset(code.arithmetic.wraps),
        tuple(x for x in guards if x != TRUE),
        code.blocks.extents,
        aliases,
        {
            read(symbol(name)).atoms[0]: value.number
            for name, entry in _by_spelling(code).items()
            if name and name not in (*code.free, *aliases, *inputs)
            if isinstance(value := entry.value if isinstance(entry, Inner) else entry, Value)
        },
        language,
        names,
    ).renamed(renamed)


def _by_spelling(code: Interpreter) -> dict[str, Entry]:
    """The variables by the user's names. Of several with one name, it is the outermost."""
    variables = code.frame.variables | code.escaped
    return {spelled(name): variables[name] for name in sorted(variables, reverse=True)}


def _outputs(
    code: Interpreter, names: tuple[str, ...] | None
) -> tuple[list[tuple[str | None, Value]], list[Poly]]:
    """The values that were asked for, and the conditions under which the code reaches them."""
    frame, variables = code.frame, _by_spelling(code)
    if names is None and frame.result is not None:
        results = frame.result if isinstance(frame.result, tuple) else (frame.result,)
        known = {id(entry): name for name, entry in variables.items()}
        return [(known.get(id(x)), x) for x in results], [
            frame.ended.formula,
            opposite(frame.empty),
        ]
    advice = ""
    if names is None:
        if code.last is None:
            raise FormulaError("The text has no formula, and assigns no integer.")
        names = (spelled(code.last),)
        variables[names[0]] = code.escaped.get(code.last) or frame.variables[code.last]
        advice = "\nThe last name assigned is the output, unless outputs= names others."
    values: list[tuple[str | None, Value]] = []
    guards = [opposite(frame.early)]
    for name in names:
        is_input = name not in variables and (name in code.inputs or name in code.free)
        entry = code.unknown(name) if is_input else variables.get(name)
        if entry is None:
            listed = ", ".join(sorted(filter(None, variables))) or "no names"
            raise FormulaError(f"The code does not assign {name}. It has {listed}.")
        if isinstance(entry, FormulaError):
            raise FormulaError(f"{name} cannot be read. {entry}{advice}")
        if isinstance(entry, Inner):
            guards.append(entry.where)
            entry = entry.value
        values += [(None, x) for x in entry] if isinstance(entry, tuple) else [(name, entry)]
    return values, guards


def _renamings(
    code: Interpreter, values: Iterable[Value]
) -> tuple[dict[Atom, Poly], dict[str, str]]:
    """``pid = tl.program_id(0)`` makes `pid` the name of that index, wherever else it is used.

    An input that the code assigns, as in ``i = 128*blockIdx.x + threadIdx.x``, takes the place of
    its formula. The outputs must then not use the indices in that formula by themselves.
    """
    names = {
        atom: name
        for atom, name in code.program_ids.items()
        if atom.key[1] not in code.inputs and name not in code.free
    }
    used = set(walk(*(value.formula for value in values)))
    for name, (formula, at) in code.replaced.items():
        indices = [
            x
            for x in walk(formula)
            if not x.args and (is_hardware_index(x.key[1]) or x.key[1] in code.inputs)
        ]
        if indices == [formula.atom] and indices[0].key[1] not in code.inputs:
            names[indices[0]] = name
        elif clash := next((x for x in indices if x in used or x.key[1] in code.inputs), None):
            code.source.fail(
                at,
                f"{name} has a range, so it is an input, but here it is computed from "
                f"{clash.key[1]}, which is one too. Give a range to only one of them",
            )
    aliases = {name: atom.key[1] for atom, name in names.items()}
    return {atom: read(symbol(name)) for atom, name in names.items()}, aliases
