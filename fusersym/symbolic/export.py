"""A formula as a Python function that needs nothing of ours."""

import functools
import inspect
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from sympy import Symbol

from fusersym.errors import FormulaError
from fusersym.symbolic.bridge import symbols_in
from fusersym.symbolic.convert import to_formula
from fusersym.symbolic.evaluation import evaluate
from fusersym.symbolic.functions import Expr
from fusersym.symbolic.names import is_identifier, split_names, unused_names
from fusersym.symbolic.text.printer import Code, Printer

_RESERVED = ("min", "max", "int", "__debug__")


def python_function(expr: Any, parameters: str | Iterable[str] | None = None) -> Callable[..., Any]:
    """A function of integers for an expression or a condition. Its ``source`` stands alone.

    The function also takes arrays, as `evaluate` does; the source takes only single integers.
    ``parameters`` orders the names, as in ``"bx tx N"``. By default they are sorted. A character
    that Python does not allow in a name becomes ``_``, and a number keeps equal results apart.
    """
    value = to_formula(expr)
    used = sorted({s.name for s in symbols_in(value)})
    if isinstance(parameters, str):
        parameters = split_names(parameters)
    names = used if parameters is None else list(map(_name, parameters))
    if missing := [name for name in used if name not in names]:
        raise FormulaError(f"The formula also uses {', '.join(missing)}. Add that to parameters.")
    if len(set(names)) < len(names):
        raise FormulaError(f"Two parameters have one name in {', '.join(names)}. List each once.")
    spelled = _identifiers(names)
    signature = ", ".join(spelled[name] for name in names)
    lines = [f"def formula({signature}):"]
    if names:  # NumPy's integers would wrap.
        lines.append(f"    {signature} = {', '.join(f'int({spelled[name]})' for name in names)}")
    source = "\n".join([*lines, f"    return {_Standalone(spelled).print(value)}\n"])
    namespace: dict[str, Any] = {}
    exec(source, namespace)  # It holds only numbers, operators and the identifiers above.
    plain = namespace["formula"]
    plain.source = source

    @functools.wraps(plain)
    def formula(*args: Any, **kwargs: Any) -> Any:
        if all(type(x) is int for x in (*args, *kwargs.values())):
            return plain(*args, **kwargs)
        given = inspect.signature(plain).bind(*args, **kwargs).arguments
        return evaluate(value, **{name: given[spelled[name]] for name in used})

    return formula


class _Standalone(Printer):
    def __init__(self, identifiers: Mapping[str, str]) -> None:
        super().__init__()
        self._identifiers = identifiers

    def symbol(self, symbol: Symbol) -> str:
        return self._identifiers[symbol.name]

    def ceildiv(self, a: Code, b: Code) -> str:
        return f"(-(-{self.enclose(a)} // {self.enclose(b)}))"

    def function(self, expr: Expr, args: Sequence[Code]) -> str:
        raise FormulaError(f"Cannot export {expr}: {expr.func} is not a known function.")


def _name(parameter: Any) -> str:
    named = parameter if isinstance(parameter, str) else to_formula(parameter)
    return str(getattr(named, "name", named))


def _identifiers(names: list[str]) -> dict[str, str]:
    """A name that Python allows stays as it is."""
    given = {name: name for name in names if _is_allowed(name)}
    for name in (name for name in names if name not in given):
        stem = re.sub(r"\W|^(?=\d)", "_", name, flags=re.ASCII)
        given[name] = next(unused_names(stem if _is_allowed(stem) else f"{stem}_", given.values()))
    return given


def _is_allowed(name: str) -> bool:
    return is_identifier(name) and name not in _RESERVED
