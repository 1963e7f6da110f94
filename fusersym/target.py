"""What a device offers, and what CUDA allows a launch to ask for.

A `Target` has what differs between devices. Schedulers, compilers and launches are given one. The
constants are the same on every supported GPU, and the CPU imitates them. Lowering and the counts
of traffic use only those, so one lowered kernel serves every target.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from math import prod
from typing import NamedTuple

from sympy import Mul, S

from fusersym.errors import LaunchError
from fusersym.symbolic import Condition, Expr, formula, less_equal
from fusersym.symbolic.hardware import MOST_BLOCKS, MOST_THREADS

WARP = 32
MAX_THREADS = 1024
MAX_GRID = MOST_BLOCKS
#: The widest access, and so the alignment of every local and shared buffer.
VECTOR_BYTES = 16
#: Global memory moves in sectors. Shared memory deals its words out to the banks in turn.
SECTOR_BYTES, BANKS, BANK_BYTES = 32, 32, 4
#: The shared memory that a block may have without asking for more.
DEFAULT_SHARED_BYTES = 48 << 10
#: The blocks of the largest cluster that every GPU with clusters can run.
MAX_CLUSTER = 8
_THREADS, _BLOCKS = ("TIDx", "TIDy", "TIDz"), ("BIDx", "BIDy", "BIDz")
_MAX_BLOCK = MOST_THREADS
_MAX_PARAMETER_BYTES = 32764

Capability = tuple[int, int]


@dataclass(frozen=True)
class Target:
    """One kind of device. ``capability`` is CUDA's compute capability, or (0, 0) for the CPU."""

    capability: Capability
    multiprocessors: int
    l2_bytes: int
    max_shared_bytes: int

    @property
    def is_gpu(self) -> bool:
        return any(self.capability)

    @property
    def is_ampere_or_later(self) -> bool:
        """Whether it has bfloat16, asynchronous copies, and the tensor cores that kernels use."""
        return self.capability >= (8, 0)

    @property
    def max_cluster(self) -> int:
        """How many blocks can reach each other's shared memory."""
        return 1 if self.is_gpu and self.capability < (9, 0) else MAX_CLUSTER


H100 = Target((9, 0), multiprocessors=132, l2_bytes=50 << 20, max_shared_bytes=227 << 10)
#: The CPU runs a GPU's schedules in the place of an H100, whose limits the checked mode enforces.
CPU = replace(H100, capability=(0, 0))


class BlockLimit(NamedTuple):
    """What the extents of a block must meet, and what to say if they do not."""

    condition: Condition
    message: str


def block_limits(block: Sequence[Expr]) -> Iterator[BlockLimit]:
    for kind, extent, limit in zip(_THREADS, block, _MAX_BLOCK, strict=True):
        yield BlockLimit(
            less_equal(extent, limit),
            f"The axis on {kind} has extent {formula(extent)}, but CUDA allows at most "
            f"{limit} threads along it. Split that axis by {limit} or less, and put only the inner "
            f"part on {kind}.",
        )
    axes = [f"{k} = {formula(n)}" for k, n in zip(_THREADS, block, strict=True) if n != 1]
    yield BlockLimit(
        less_equal(Mul(*block), MAX_THREADS),
        f"A block has {formula(Mul(*block))} threads ({', '.join(axes)}), but CUDA allows at most "
        f"{MAX_THREADS}. Split one of those axes, and leave its outer part serial or put it on "
        "blocks.",
    )


@lru_cache(maxsize=256)
def check_threads(block: tuple[int, ...]) -> None:
    for limit in block_limits([S(n) for n in block]):
        if limit.condition is S.false:
            raise LaunchError(limit.message)


def check_block(block: Sequence[int], shared_bytes: int, target: Target) -> None:
    """Refuses a block with too many threads, or with too much shared memory."""
    check_threads(tuple(block))
    if shared_bytes > target.max_shared_bytes:
        raise LaunchError(
            f"A block needs {shared_bytes} bytes of shared memory, but the GPU allows at most "
            f"{target.max_shared_bytes}. Use smaller tiles, or inline the shared tensors further."
        )


def check_whole_warps(block: Sequence[int]) -> None:
    if prod(block) % WARP:
        raise LaunchError(
            f"A block has {prod(block)} threads, but this kernel's threads work in warps of "
            f"{WARP}. Choose thread extents whose product is a multiple of {WARP}."
        )


def check_parameters(count: int) -> None:
    """Refuses a kernel whose addresses, scalars and sizes take more bytes than can be passed."""
    if count > _MAX_PARAMETER_BYTES:
        raise LaunchError(
            f"A kernel's parameters take {count} bytes, but CUDA allows at most "
            f"{_MAX_PARAMETER_BYTES}. Stack some of the arrays, or make several calls."
        )


def check_grid(grid: Sequence[int]) -> None:
    """Refuses a grid with too many blocks along an axis."""
    for kind, extent, limit in zip(_BLOCKS, grid, MAX_GRID, strict=True):
        if extent > limit:
            other = "" if kind == "BIDx" else "Put that axis on BIDx instead. "
            raise LaunchError(
                f"The axis on {kind} has extent {extent}, but CUDA allows at most {limit} "
                f"blocks along it. {other}An axis can also be split, with one part left serial."
            )
