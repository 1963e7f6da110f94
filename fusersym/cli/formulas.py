"""The arguments that say what is known about a formula's names."""

import argparse
import sys

import sympy

from fusersym.errors import FormulaError
from fusersym.symbolic import Expr, conjuncts, to_condition
from fusersym.symbolic.reading.languages import LANGUAGES

Ranges = dict[sympy.Symbol, tuple[Expr | None, Expr | None]]


def add_premises(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--range",
        action="append",
        default=[],
        dest="ranges",
        metavar="RANGE",
        help='of one loop variable, such as "0 <= j < 4"; a name with no range is any integer, '
        "but a capitalised one or an upper bound is a size, which is at least 1",
    )
    parser.add_argument(
        "--fact",
        action="append",
        default=[],
        dest="facts",
        metavar="FACT",
        help='something known, such as "N %% 4 == 0"',
    )
    parser.add_argument("--language", choices=LANGUAGES, help="by default the syntax tells")


def text_of(argument: str) -> str:
    return sys.stdin.read() if argument.strip() == "-" else argument


def ranges_of(args: argparse.Namespace) -> Ranges:
    ranges: Ranges = {}
    for text in args.ranges:
        variable, bounds = _read_range(text)
        if ranges.setdefault(variable, bounds) != bounds:
            raise FormulaError(f"{variable} has two ranges. Give the second as a --fact.")
    return ranges


def _read_range(text: str) -> tuple[sympy.Symbol, tuple[Expr | None, Expr | None]]:
    """``0 <= j < 4`` as ``j, (0, 4)``. A single bound will do, if it is not a bare name."""
    parts = conjuncts(to_condition(text))
    if parts and all(part.is_Relational and part.rel_op in ("<", "<=") for part in parts):
        names = [s for s in parts[0].args if s.is_Symbol and all(s in p.args for p in parts)]
        if len(names) == 1:
            lows = [p.lhs + int(p.rel_op == "<") for p in parts if p.rhs == names[0]]
            highs = [p.rhs + int(p.rel_op == "<=") for p in parts if p.lhs == names[0]]
            if len(lows) <= 1 and len(highs) <= 1:
                return names[0], (next(iter(lows), None), next(iter(highs), None))
    raise FormulaError(
        f'Cannot read {text!r} as a range. Put one name between its bounds, as in "0 <= j < N", '
        f"with one --range for each name."
    )
