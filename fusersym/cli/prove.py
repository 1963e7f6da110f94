"""Prove a claim about indices for all sizes, or find where it fails."""

import argparse

from fusersym.cli.formulas import add_premises, ranges_of, text_of
from fusersym.proving import prove


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "claim", help='such as "i // 4 < N", after any statements; - reads standard input'
    )
    add_premises(parser)


def run(args: argparse.Namespace) -> int:
    """The status is 0 only if the claim is proved."""
    proof = prove(text_of(args.claim), ranges_of(args), args.facts, language=args.language)
    print(proof)
    return int(not proof.ok)
