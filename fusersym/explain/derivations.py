"""How sums that follow other reductions came to share their pass."""

from sympy import Add, Dummy, Expr, Float, Function, Mul
from sympy.printing.str import StrPrinter

from fusersym.explain.report import Part, Report, Table
from fusersym.ir import Fusion, Reduction
from fusersym.ir.separation import Derivation
from fusersym.symbolic.names import visible

_SUM = Function("sum")


def explain_one_pass(fusion: Fusion) -> list[Report]:
    """A report for each fold that was derived. The two stages of one share theirs."""
    cores = (operation.core for operation in fusion.operations)
    folds = (fold for core in cores if isinstance(core, Reduction) for fold in core.folds)
    return [*map(_report, dict.fromkeys(fold.derivation for fold in folds if fold.derivation))]


def _report(derivation: Derivation) -> Report:
    parts: list[Part] = [
        "Each summand F is a sum of products G*H, in which H is the same along a row. So the sums "
        "of the G's need not wait for the reductions that H has."
    ]
    where = "" if derivation.mask is None else f", where {_text(derivation.mask)} holds"
    for x in derivation.sums:
        parts.append(f"{visible(x.name)} takes the sum of F = {_text(x.summand)}{where}")
        parts.append(Table(("G", "H"), [(_text(g), _text(h)) for g, h in x.factors.items()]))
    meanings = [(_text(x), _text(meaning)) for x, meaning in derivation.meanings.items()]
    parts.append(Table(("symbol", "meaning"), meanings))
    moves = [f"{_text(u)} becomes {_text(new)}" for u, new in derivation.moves.items()]
    rescaling = [
        (_text(_SUM(g)), _text(Add(*(Mul(h, _SUM(old)) for old, h in factors.items()))))
        for g, factors in derivation.rescaling.items()
    ]
    if moves:
        parts.append(f"When a pivot moves, {' and '.join(moves)}, and the sums are rescaled.")
        parts.append(Table(("sum", "becomes"), rescaling))
    return Report("Sums in one pass", *parts)


class _Printer(StrPrinter):
    def _print_Dummy(self, symbol: Dummy) -> str:
        return visible(symbol.name)

    def _print_Float(self, number: Float) -> str:
        return f"{float(number):.7g}"


def _text(formula: Expr | str) -> str:
    return formula if isinstance(formula, str) else str(_Printer().doprint(formula))
