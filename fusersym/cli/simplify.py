"""Simplify an index or a guard from any compiler."""

import argparse
import re

from fusersym.cli.formulas import add_premises, ranges_of, text_of
from fusersym.symbolic import derivation_of
from fusersym.symbolic.machine_styles import C_HELPERS
from fusersym.symbolic.simplifier.problem import pose
from fusersym.symbolic.styles import STYLES, written


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("formula", help='such as "(4*i + j) // 4"; - reads standard input')
    add_premises(parser)
    parser.add_argument("--steps", action="store_true", help="show each rule, and missing facts")
    parser.add_argument("--style", choices=STYLES, default="python")
    parser.add_argument("--named", action="store_true", help="name repeated subexpressions")


def run(args: argparse.Namespace) -> int:
    expr, context = pose(text_of(args.formula), ranges_of(args), args.facts, language=args.language)
    if args.steps:
        print(derivation_of(expr, context).text(), end="\n\n")
    text = written(context.simplify(expr), context, args.style, named=args.named)
    if args.style == "c":
        for name, value in C_HELPERS.items():
            if re.search(rf"\b{name}\(", text):
                signature = f"long long {name}(long long a, long long b)"
                print(f"static inline {signature} {{ return {value}; }}")
    print(text)
    return 0
