"""Formulas for people: in Python, C and LaTeX."""

from typing import Any

from fusersym.symbolic.convert import to_formula
from fusersym.symbolic.printer import Printer


def formula(expr: Any, style: str = "python") -> str:
    """An expression or a condition as text."""
    return Printer().print(to_formula(expr))
