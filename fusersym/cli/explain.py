"""Explain the kernels of a NumPy function in a file, for given shapes."""

import argparse
import re
import runpy
import sys
from pathlib import Path
from typing import Any

import numpy as np

from fusersym.errors import DefinitionError
from fusersym.fused import Fused, fuse

_ARRAY = re.compile(r"(?P<dtype>[a-z]\w*)?\[(?P<shape>[\d,\s]*)\]|(?P<bare>\d+(x\d+)+)")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("function", help="such as model.py:bias_relu; the file is run")
    parser.add_argument(
        "arguments",
        nargs="*",
        metavar="ARGUMENT",
        help='an array such as "float16[64,100]", "[100]" or 64x100 (float32), or a number',
    )
    parser.add_argument(
        "--tensor",
        action="append",
        dest="tensors",
        metavar="NAME",
        help="derive its index, guard and vector width; by default, each input's and output's",
    )
    parser.add_argument("--brief", action="store_true", help="leave out those derivations")
    parser.add_argument("--device", choices=("cuda", "cpu"), default="cuda", help="needs no GPU")
    parser.add_argument("--scheduler", choices=("auto", "classic"))


def run(args: argparse.Namespace) -> int:
    function = _load(args.function)
    if args.scheduler or not isinstance(function, Fused):
        plain = vars(function)["__wrapped__"] if isinstance(function, Fused) else function
        function = fuse(plain, scheduler=args.scheduler or "auto")
    kernels = function.kernels(*(_argument(x.strip()) for x in args.arguments), device=args.device)
    known = [name for kernel in kernels for name in kernel.schedule.fusion.names.values()]
    if unknown := [name for name in args.tensors or () if name not in known]:
        raise DefinitionError(
            f"No kernel has a tensor {unknown[0]!r}. They have {', '.join(known)}."
        )

    if not kernels:
        print("The outputs are empty, so no kernel runs.")
    for number, kernel in enumerate(kernels, 1):
        if len(kernels) > 1:
            print(f"Kernel {number} of {len(kernels)}: {kernel.reason}\n")
        print(kernel.explain(), end="\n\n", flush=True)
        fusion = kernel.schedule.fusion
        used = [*filter(fusion.consumers, fusion.input_tensors), *fusion.outputs]
        for name in () if args.brief else args.tensors or [fusion.names[t] for t in used]:
            if name in fusion.names.values():
                print(kernel.explain(name), end="\n\n", flush=True)
    return 0


def _load(reference: str) -> Any:
    file, _, name = reference.rpartition(":")
    if not file or not Path(file).is_file():
        raise DefinitionError(f"Cannot find {reference!r}. Name a file and a function: model.py:f.")
    sys.path.insert(0, folder := str(Path(file).parent))  # as when Python runs it
    try:
        function = runpy.run_path(file).get(name)
    finally:
        sys.path.remove(folder)
    if not callable(function):
        raise DefinitionError(f"{file} has no function called {name!r}.")
    return function


def _argument(text: str) -> Any:
    """An array's memory is never touched, so its size costs nothing."""
    try:
        if match := _ARRAY.fullmatch(text):
            shape = tuple(map(int, re.findall(r"\d+", match["shape"] or match["bare"] or "")))
            return np.empty(shape, match["dtype"] or np.float32)
        return int(text) if re.fullmatch(r"-?\d+", text) else float(text)
    except (TypeError, ValueError):
        raise DefinitionError(
            f"Cannot read {text!r} as an argument. Write an array as float32[64,100], or a number."
        ) from None
    except MemoryError:
        raise DefinitionError(f"An array {text} exceeds the address space. Use less.") from None
