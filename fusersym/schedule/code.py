"""A schedule as Python: its log of primitives, with a loop over tensors that are treated alike."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any

from sympy import Basic

from fusersym.schedule.log import Primitive, applied
from fusersym.schedule.state import State
from fusersym.symbolic import formula

_WIDTH = 88
#: The primitives that change only the tensor which is their first argument.
_OF_ONE_TENSOR = {"split", "merge", "reorder", "swizzle", "parallelize", "fragment", "memory"}

#: Successive calls, and the tensor that they change if there is just one.
Run = tuple[str | None, list[Primitive]]


def code(state: State, name: str = "schedule") -> str:
    lines = ["import fusersym as fs", ""]
    if (first := state._first_fusion).is_part:
        lines += [f"if fusion.outline != {first.outline!r}:", "    return None  # another kernel"]
    lines.append("s = fs.Schedule(fusion)")
    runs = [(x, list(run)) for x, run in groupby(applied(state._last_primitive), key=_subject)]
    for steps, alike in groupby(_together(state, runs), key=_steps):
        tensors, calls = zip(*alike, strict=True)
        if len(tensors) > 1:
            lines += _wrapped("for t in [", [*map(repr, tensors)], "]:")
            lines += (f"    {line}" for line in _chained(calls[0], steps))
        else:
            lines += _chained(calls[0], [_call(x) for x in calls[0]])
    body = (f"    {line}".rstrip() for line in (*lines, "return s"))
    return "\n".join([f"def {name}(fusion):", *body, ""])


def _steps(run: Run) -> list[list[str]]:
    return [_call(x, "t") for x in run[1]]


def _together(state: State, runs: list[Run]) -> Iterator[Run]:
    """Tensors that are treated alike come together, where the order makes no difference."""
    operations = {state.fusion.names[y]: x for x in state.fusion.operations for y in x.outputs}
    for _, group in groupby(runs, key=lambda run: run[0] is None):
        block = list(group)
        changed = {operations.get(tensor or "") for tensor, _ in block}
        if None not in changed and len(changed) == len(block):
            order = list(map(_steps, block))
            block.sort(key=lambda run: order.index(_steps(run)))
        yield from block


def _subject(call: Primitive) -> str | None:
    return call.arguments[0] if call.name in _OF_ONE_TENSOR and call.arguments else None


def _call(call: Primitive, variable: str = "") -> list[str]:
    """Its arguments, with a variable in the place of the tensor that it changes."""
    arguments = [_literal(x) for x in call.arguments]
    arguments[:1] = [variable] if variable and _subject(call) else arguments[:1]
    return [call.name, *arguments, *(f"{k}={_literal(x)}" for k, x in call.keywords.items())]


def _chained(calls: Sequence[Primitive], steps: Sequence[list[str]]) -> Iterator[str]:
    """A line for each call, but that a split keeps the type of its loop beside it."""
    lines, previous = list[str](), ""
    for call, (name, *arguments) in zip(calls, steps, strict=True):
        if (previous, name) == ("split", "parallelize") and _subject(call):
            lines[-1] += f".{name}({', '.join(arguments)})"
        else:
            lines += _wrapped(f"s = s.{name}(", arguments, ")")
        previous = name
    return iter(lines)


def _wrapped(head: str, items: Sequence[str], tail: str) -> list[str]:
    if len(line := head + ", ".join(items) + tail) <= _WIDTH:
        return [line]
    rows = [""]
    for item in items:
        rows += [""] * (bool(rows[-1]) and len(rows[-1]) + len(item) > _WIDTH - 8)
        rows[-1] += f" {item},"
    return [head, *(f"   {row}" for row in rows), tail]


def _literal(value: Any) -> str:
    """Formulas are given as text, so that the code needs no symbols in scope."""
    if isinstance(value, Basic):
        return repr(int(value) if value.is_Integer else formula(value))
    if isinstance(value, list):
        return f"[{', '.join(map(_literal, value))}]"
    if isinstance(value, dict):
        return f"{{{', '.join(f'{_literal(k)}: {_literal(x)}' for k, x in value.items())}}}"
    return repr(value)
