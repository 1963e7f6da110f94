"""A formula as a Python function that needs nothing of ours."""

import keyword
import re
from collections.abc import Callable, Iterable
from typing import Any

from sympy import Symbol

from fusersym.errors import FormulaError
from fusersym.symbolic import Code, Printer
from fusersym.symbolic.convert import to_formula


def python_function(
    expr: Any, parameters: str | Iterable[str] | None = None
) -> Callable[..., int | bool]:
    """A function of integers for an expression or a condition. Its ``source`` stands alone.

    ``parameters`` orders the names, as in ``"bx tx N"``. By default they are sorted. A character
    that Python does not allow in a name becomes ``_``.
    """
    value = to_formula(expr)
    used = sorted(s.name for s in value.free_symbols)
    if isinstance(parameters, str):
        parameters = parameters.replace(",", " ").split()
    names = used if parameters is None else list(map(str, parameters))
    if missing := [name for name in used if name not in names]:
        raise FormulaError(f"The formula also uses {', '.join(missing)}. Add that to parameters.")
    spelled = list(map(_identifier, names))
    if len(set(spelled)) < len(spelled):
        raise FormulaError(f"Two parameters have one name in {', '.join(spelled)}. Rename one.")
    source = f"def formula({', '.join(spelled)}):\n    return {_Standalone().print(value)}\n"
    namespace: dict[str, Any] = {}
    exec(source, namespace)  # It holds only numbers, operators and the identifiers above.
    namespace["formula"].source = source
    return namespace["formula"]


class _Standalone(Printer):
    def symbol(self, symbol: Symbol) -> str:
        return _identifier(symbol.name)

    def ceildiv(self, a: Code, b: Code) -> str:
        return f"(-(-{self.enclose(a)} // {self.enclose(b)}))"


def _identifier(name: str) -> str:
    name = re.sub(r"\W|^(?=\d)", "_", name, flags=0 if name.isidentifier() else re.ASCII)
    return f"{name}_" if keyword.iskeyword(name) or name in ("min", "max") else name
