"""Formulas for people to read: in Python, C, Triton and LaTeX."""

from collections.abc import Iterable, Mapping
from typing import Any

from fusersym.attaching import attach
from fusersym.errors import FormulaError
from fusersym.symbolic.bridge import read
from fusersym.symbolic.conditions import Condition
from fusersym.symbolic.functions import AwkwardSymbol, Expr, IntegerFunction
from fusersym.symbolic.limits import MAX_PRINTED
from fusersym.symbolic.machine_styles import CPrinter, TritonPrinter
from fusersym.symbolic.simplifier.context import Context
from fusersym.symbolic.simplifier.problem import pose
from fusersym.symbolic.text.latex import LatexPrinter
from fusersym.symbolic.text.naming import name_subexpressions
from fusersym.symbolic.text.printer import Printer

STYLES = ("python", "c", "triton", "latex")


def formula(
    expr: Any,
    style: str = "python",
    *,
    named: bool = False,
    ranges: Mapping[Any, Any] | None = None,
    facts: Iterable[Any] = (),
    language: str | None = None,
) -> str:
    """A formula as text, in the `style` ``python``, ``c``, ``triton`` or ``latex``.

    With `named`, each repeated subexpression is written once: ``t + t // N where t = 4*i + j``.
    The rest is as for `simplify`. Ranges tell which names are loop variables, and let C and Triton
    use their own divisions where those are proved to round down.
    """
    # With no ranges nothing is known, not even that a name is a size.
    value, context = pose(expr, ranges, facts, language=language, sizes=ranges is not None)
    return written(value, context, style, named=named)


def written(value: Expr | Condition, context: Context, style: str, *, named: bool) -> str:
    """`formula`, for a value whose context is at hand."""
    if style not in STYLES:
        raise FormulaError(f"Unknown style {style!r}; choose from {', '.join(STYLES)}.")
    loops = [v for v, bounds in context.ranges.items() if bounds != (None, None)] or None
    definitions, [short] = name_subexpressions([value], None, loops) if named else ([], [value])
    if read(short).size > MAX_PRINTED:
        raise FormulaError("The formula is too long to write out. Pass named=True.")
    loops = loops and loops + [name for name, _ in definitions]

    printer = LatexPrinter(loops) if style == "latex" else Printer(loops)
    if style in ("c", "triton"):
        printer = (CPrinter if style == "c" else TritonPrinter)(value, definitions, context, loops)
    text = printer.print(short)
    lines = [f"{printer.print(name)} = {printer.print(meaning)}" for name, meaning in definitions]
    if style == "c":
        return "".join(f"const long long {line};\n" for line in lines) + text
    if style == "triton":
        return "\n".join([*lines, text])
    where, comma = (r" \quad \text{where } ", r",\; ") if style == "latex" else (" where ", ", ")
    return text + where + comma.join(lines) if lines else text


@attach(AwkwardSymbol)
class _SympyName:
    def _sympystr(self, printer: Any) -> str:
        return formula(self)

    def _latex(self, printer: Any) -> str:
        return formula(self, "latex")


@attach(AwkwardSymbol, IntegerFunction)
class _SympyC:
    def _ccode(self, printer: Any) -> str:
        text = formula(self, "c")
        return text if isinstance(self, AwkwardSymbol) else f"({text})"

    _cxxcode = _ccode
