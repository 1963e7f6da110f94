"""Fuse a NumPy function, read its schedule and formulas, run it, and check it."""

import argparse
import textwrap
from typing import Any

import numpy as np

import fusersym as fs
from fusersym.backends import require_gpu

SHAPES = ((1024, 4096), (300, 1000), (37, 501))


def bias_relu(x: Any, b: Any) -> Any:
    return np.maximum(x + b, 0)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--device", choices=("cpu", "cuda"), help="by default the GPU, if kernels can run on it"
    )


def run(args: argparse.Namespace) -> int:
    device, why_not = (args.device, "") if args.device else _best_device()
    _section(
        "1. Plain NumPy: add a row to each row of a matrix, and clip at zero",
        "@fs.fuse\ndef bias_relu(x, b):\n    return np.maximum(x + b, 0)",
    )

    [kernel] = fs.fuse(bias_relu).kernels(*_inputs(*SHAPES[0]), device="cuda")
    _section("2. Its schedule for a GPU, with the sizes left symbolic", str(kernel.schedule))
    _section("3. Where each thread reads and writes, and when", _formulas(kernel))

    fused, lines, right = fs.fuse(bias_relu, device=device), [], True
    for shape in SHAPES:
        x, b = _inputs(*shape)
        equal = np.array_equal(fused(x, b), bias_relu(x, b))
        verdict = "equals NumPy" if equal else "DIFFERS from NumPy"
        lines.append(f"{shape!s:<14}{verdict}    kernels so far: {fused.compilations}")
        right &= equal
    where = "GPU" if device == "cuda" else "CPU, which gets a schedule of its own"
    _section(f"4. Run on the {where}", "\n".join(lines))
    if why_not:
        print(f"The GPU was not used. {why_not}")
    return 0 if right else 1


def _best_device() -> tuple[str, str]:
    """The GPU, or else the CPU and the reason."""
    try:
        require_gpu(0)
    except fs.FusersymError as error:
        return "cpu", str(error)
    return "cuda", ""


def _inputs(rows: int, columns: int) -> tuple[Any, Any]:
    random = np.random.default_rng(0)
    x = random.standard_normal((rows, columns), np.float32)
    return x, random.standard_normal(columns, np.float32)


def _formulas(kernel: fs.Kernel) -> str:
    """Each index and the guard, as the schedule gives them and as they run."""
    fusion, [y] = kernel.schedule.fusion, kernel.outputs
    questions = [
        (f"index of {fusion.names[t]}", kernel.index, t) for t in (*fusion.input_tensors, y)
    ]
    blocks = []
    for label, ask, tensor in [*questions, ("guard", kernel.predicate, y)]:
        raw, simplified = (fs.formula(ask(tensor, simplify=s)) for s in (False, True))
        derived = "" if raw == simplified else f"\n{'  from':<14}{raw}"
        blocks.append(f"{label:<14}{simplified}{derived}")
    return "\n\n".join(blocks)


def _section(title: str, body: str) -> None:
    print(f"{title}\n\n{textwrap.indent(body, '    ')}\n", flush=True)
