"""The command line. A command is a module with ``add_arguments(parser)`` and ``run(args)``."""

import argparse
import re
import sys
from collections.abc import Sequence

from fusersym.cli import bench, check, demo, explain, heartbeat, prove, simplify
from fusersym.errors import FusersymError

COMMANDS = {
    "demo": demo,
    "simplify": simplify,
    "prove": prove,
    "check": check,
    "explain": explain,
    "bench": bench,
}


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command, and give its exit status."""
    parser = argparse.ArgumentParser(prog="fusersym", description="Symbolic tensor indexing.")
    commands = parser.add_subparsers(dest="command", required=True)
    for name, module in COMMANDS.items():
        about = module.__doc__
        module.add_arguments(commands.add_parser(name, help=about, description=about))
    args = parser.parse_args([_shielded(x) for x in (sys.argv[1:] if argv is None else argv)])
    try:
        with heartbeat.beating(f"fusersym {args.command}"):
            return COMMANDS[args.command].run(args)
    except FusersymError as error:
        print(f"fusersym {args.command}: {error}", file=sys.stderr)
        return 1


def _shielded(word: str) -> str:
    """argparse takes ``-i//4`` and ``-1e-5`` for options, unless a space comes first."""
    is_option = re.fullmatch(r"-h|--([a-z][a-z-]+(=.*)?)?", word, re.DOTALL)
    return f" {word}" if word.startswith("-") and not is_option else word
