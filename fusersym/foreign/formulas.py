"""The formulas of a launch as users give them: text, numbers or sizes, alone or in tuples."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from fusersym.errors import DefinitionError, FormulaError
from fusersym.foreign.following.knowledge import atom_of
from fusersym.symbolic import to_condition, to_expr
from fusersym.symbolic.bridge import read
from fusersym.symbolic.limits import brief
from fusersym.symbolic.reading.code import read_code
from fusersym.symbolic.terms import ONE, Poly, operands_of, transform, walk

_TYPED = re.compile(r"\s*(?:b?float|u?int)(8|16|32|64)\[(.*)\]\s*", re.DOTALL)


def extents_of(value: Any, name: str) -> tuple[Poly, ...]:
    """The three of a grid or a block."""
    with _reading(f"the {name}"):
        axes = _formulas(1 if value is None else value, to_expr)
    if not 1 <= len(axes) <= 3:
        raise DefinitionError(f"A {name} has one to three extents, but this has {len(axes)}.")
    return (*axes, ONE, ONE)[:3]


def shape_of(value: Any, name: str) -> tuple[tuple[Poly, ...], int | None]:
    """A length or a shape, and the bytes of an element if it is written as ``float16[M, N]``."""
    match = _TYPED.fullmatch(value) if isinstance(value, str) else None
    with _reading(f"the length of {name}"):
        shape = _formulas(match[2] if match else value, to_expr)
    if not shape or any(x.is_constant and x.offset < 0 for x in shape):
        raise DefinitionError(f"The length of {name} is {brief(value)}. Give one of 0 or more.")
    return shape, match and int(match[1]) // 8


def facts_of(values: list[Any]) -> list[Poly]:
    with _reading("a fact"):
        return [part for x in _formulas(values, to_condition) for part in operands_of(x, "and")]


@contextmanager
def _reading(what: str) -> Iterator[None]:
    try:
        yield
    except FormulaError as error:
        raise FormulaError(f"Cannot read {what}. {error}") from None


def _formulas(value: Any, convert: Any) -> tuple[Poly, ...]:
    """The host's arithmetic is taken not to wrap. A symbol is known by its name alone."""
    found = []
    for item in value if isinstance(value, tuple | list) else [value]:
        reading = read_code(item) if isinstance(item, str) else None
        for given in [x for _, x in reading.outputs] if reading else [item]:
            x = read(convert(given))
            for wrap in [atom for atom in walk(x) if reading and atom in reading.wraps][::-1]:
                x = transform(x, {wrap: wrap.args[0]})
            names = {atom: atom_of(atom.key[1]).poly for atom in walk(x) if atom.op == "symbol"}
            found.append(transform(x, names))
    return tuple(found)
