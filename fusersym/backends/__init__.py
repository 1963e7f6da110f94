"""Kernel IR to numba source for the GPU or the CPU; compiling and launching."""

from dataclasses import replace

from fusersym.backends.ahead import QUEUE
from fusersym.backends.cpu.checked import CheckedExecutable
from fusersym.backends.cpu.launch import CpuExecutable
from fusersym.backends.cuda import compiler
from fusersym.backends.cuda.launch import CudaExecutable
from fusersym.backends.cuda.properties import cuda_available, gpu_target, require_gpu
from fusersym.backends.executable import Executable, Signature
from fusersym.backends.printing.checked import CheckedWriter
from fusersym.backends.printing.clusters import gpu_writer
from fusersym.backends.printing.cpu import CpuWriter
from fusersym.backends.printing.writer import Listing
from fusersym.caches import cached_on_argument
from fusersym.errors import LaunchError
from fusersym.kernel_ir import Program
from fusersym.lowering.elements.folds import with_arithmetic
from fusersym.target import CPU, Target


def source(
    program: Program, device: str, checked: bool = False, target: Target | None = None
) -> str:
    """The numba source that is compiled for ``"cpu"`` or ``"cuda"``."""
    return _listing(_in_full(program), device, checked, target).text


def ptx(program: Program, target: Target | None = None) -> str:
    """The PTX for a GPU: by default the first, or an H100 where there is none."""
    return compiler.ptx(source(program, "cuda", False, target), target or gpu_target())


def signature(program: Program) -> Signature:
    """What the program's PTX takes. This needs no GPU."""
    program = _in_full(program)
    return Signature(program, _listing(program, "cuda", False, None))


@cached_on_argument
def load(program: Program, device: str, checked: bool = False, ordinal: int = 0) -> Executable:
    """Compiles a program, unless the same source was compiled lately. ``ordinal`` picks a GPU."""
    program = _in_full(program)
    listing = _listing_on(program, device, checked, ordinal)
    QUEUE.claim(listing.text)
    if device == "cuda":
        return CudaExecutable(program, listing, ordinal)
    return (CheckedExecutable if checked else CpuExecutable)(program, listing)


@cached_on_argument
def expect(program: Program, device: str, ordinal: int = 0) -> None:
    """Lets another process compile a program that will soon be loaded."""
    listing = _listing_on(_in_full(program), device, False, ordinal)
    QUEUE.add(listing.text, gpu_target(ordinal) if device == "cuda" else CPU)


def expect_many(gpu: int | None) -> None:
    """Lets those processes start while the programs are still to be made."""
    QUEUE.start(CPU if gpu is None else gpu_target(gpu))


@cached_on_argument
def _in_full(program: Program) -> Program:
    return replace(program, body=with_arithmetic(program.body))


def _listing_on(program: Program, device: str, checked: bool, ordinal: int) -> Listing:
    return _listing(program, device, checked, gpu_target(ordinal) if ordinal else None)


@cached_on_argument
def _listing(program: Program, device: str, checked: bool, target: Target | None) -> Listing:
    if device == "cpu":
        return (CheckedWriter if checked else CpuWriter)(program).listing()
    if device != "cuda":
        raise LaunchError(f'The device must be "cpu" or "cuda", not {device!r}.')
    if checked:
        raise LaunchError('Only the CPU has a checked mode: use device="cpu".')
    return gpu_writer(program, target or gpu_target()).listing()
