"""What a function's bytecode names, and the constructs in it that matter to a trace."""

import dis
import functools
import itertools
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from types import CodeType
from typing import NamedTuple

#: The attributes that follow a name, as ``("linalg", "norm")`` in ``np.linalg.norm``.
Path = tuple[str, ...]

_GLOBAL = ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS", "STORE_GLOBAL", "DELETE_GLOBAL")
_CELL = ("LOAD_DEREF", "LOAD_CLASSDEREF", "LOAD_FROM_DICT_OR_DEREF", "STORE_DEREF", "DELETE_DEREF")
_LOOKUP = ("LOAD_ATTR", "LOAD_METHOD")
_ATTRIBUTE = (*_LOOKUP, "LOAD_SUPER_ATTR", "IMPORT_FROM", "STORE_ATTR", "DELETE_ATTR")
_REFLECTION = {"__dict__", "__class__", "__getattribute__", "format", "format_map", "_asdict"}


class Mentions(NamedTuple):
    """What some code mentions, with the functions, classes and comprehensions inside it.

    Attributes:
        globals, cells: each variable, with the paths that are taken from it.
        modules: those that it imports, with leading dots.
        reflects: whether it may read attributes that it does not name, as formatting does.
        catches: whether it has a handler for exceptions.
        identifies: whether it uses ``is`` on anything but a constant.
        types_numbers: whether it may compare a ``type()`` with ``int`` or ``float``.
        types_arrays: the line, if any, in which it compares one with ``ndarray``.
    """

    globals: Mapping[str, set[Path]]
    cells: Mapping[str, set[Path]]
    attributes: frozenset[str]
    modules: frozenset[str]
    reflects: bool
    catches: bool
    identifies: bool
    types_numbers: bool
    types_arrays: int | None


@functools.lru_cache(maxsize=1024)
def names_in(code: CodeType) -> Mentions:
    listings = map(dis.get_instructions, _parts(code))
    steps = [step for listing in listings for step in listing if step.opname != "EXTENDED_ARG"]
    pairs = {(a.opname, b.opname) for a, b in itertools.pairwise(steps)}
    attributes = frozenset(step.argval for step in steps if step.opname in _ATTRIBUTE)
    modules = frozenset(
        "." * level.argval + step.argval
        for level, step in zip(steps, steps[2:], strict=False)
        if step.opname == "IMPORT_NAME"
    )
    variables = _paths(steps, _GLOBAL)
    compared = (
        step.positions and step.positions.lineno
        for step, after in itertools.pairwise(steps)
        if step.argval == "ndarray" and after.opname in ("IS_OP", "COMPARE_OP")
    )
    return Mentions(
        variables,
        _paths(steps, _CELL),
        attributes,
        modules,
        reflects=bool(attributes & _REFLECTION) or any(map(_reflects, steps)),
        # A with statement has a handler too, but only its manager's __exit__ can end an exception.
        catches=code.co_name == "__exit__"
        or any(a == "PUSH_EXC_INFO" and b != "WITH_EXCEPT_START" for a, b in pairs),
        identifies=any(b == "IS_OP" and a != "LOAD_CONST" for a, b in pairs),
        types_numbers="type" in variables and not variables.keys().isdisjoint({"int", "float"}),
        types_arrays=next(compared, None) if "type" in variables else None,
    )


def _parts(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _parts(constant)


def _paths(steps: Sequence[dis.Instruction], kinds: Sequence[str]) -> dict[str, set[Path]]:
    found = defaultdict(set)
    for start, step in enumerate(steps):
        if step.opname in kinds:
            later = (steps[n] for n in range(start + 1, len(steps)))
            lookups = itertools.takewhile(lambda step: step.opname in _LOOKUP, later)
            found[step.argval].add(tuple(lookup.argval for lookup in lookups))
    return dict(found)


def _reflects(step: dis.Instruction) -> bool:
    if step.opname == "LOAD_CONST" and isinstance(step.argval, str):
        return any(field in step.argval for field in ("%s", "%r", "%a", "%("))
    return step.opname.startswith(("FORMAT_", "MATCH_CLASS"))
