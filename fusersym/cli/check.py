"""Prove the bounds, races and barriers of a CUDA or Triton kernel, and count its traffic."""

import argparse
from pathlib import Path

from fusersym.errors import DefinitionError
from fusersym.foreign import read_kernel
from fusersym.foreign.requests import Missing, Tuned


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", help="a .cu or .py file; it is parsed, and never run")
    parser.add_argument(
        "--name", help='of the kernel, if there are several; or "reduce<float, 256>"'
    )
    parser.add_argument(
        "--grid",
        help='such as "ceildiv(N, 32), ceildiv(M, 32)"; by default, the launch in the file is used',
    )
    parser.add_argument("--block", help='such as "32, 8"; not for Triton')
    parser.add_argument(
        "--buffer",
        action="append",
        default=[],
        dest="buffers",
        metavar="NAME=LENGTH",
        help='in elements, such as "x=M*N"; "x,y=n" serves both',
    )
    parser.add_argument(
        "--fact",
        action="append",
        default=[],
        dest="facts",
        metavar="FACT",
        help='such as "N %% 4 == 0"; "BLOCK == 128" sets a constexpr or a template argument',
    )


def run(args: argparse.Namespace) -> int:
    """The status is 0 only if every claim is proved."""
    buffers: dict[str, str] = {}
    for text in args.buffers:
        names, _, length = text.partition("=")
        if not names.strip() or not length.strip():
            raise DefinitionError(f"Cannot read {text!r} as a buffer. Write --buffer x=M*N.")
        buffers |= {name.strip(): length for name in names.split(",")}

    def check(facts: list[str]) -> bool:
        given = {"grid": args.grid, "block": args.block, "buffers": buffers}
        kernel = read_kernel(Path(args.file), args.name, **given, facts=[*args.facts, *facts])
        print(kernel.explain(), flush=True)
        return kernel.verify().ok

    try:
        try:
            return int(not check([]))
        except Tuned as tuned:
            choices = tuned.choices
        proved = 0
        for number, facts in enumerate(choices, 1):
            print(f"Configuration {number} of {len(choices)}: {', '.join(facts)}\n")
            proved += check(facts)
            print()
    except Missing as error:
        raise DefinitionError(f"{error.cause} Add {error.options}.") from None
    print(f"{proved} of {len(choices)} configurations are proved.")
    return int(proved < len(choices))
