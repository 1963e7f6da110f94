"""The names that CUDA and Triton give to a thread's place in a launch, and their ranges."""

import re
from collections.abc import Collection, Iterable, Mapping

import sympy

from fusersym.symbolic.conditions import Condition, equal, less, less_equal
from fusersym.symbolic.functions import Expr, is_size

#: The most threads of a block, and blocks of a grid, along x, y and z.
MOST_THREADS, MOST_BLOCKS = (1024, 1024, 64), (2**31 - 1, 65535, 65535)

#: Each index, with the name of its extent and the most that this can be.
_INDICES = {
    index: (extent, most)
    for n, axis in enumerate("xyz")
    for index, extent, most in (
        (f"threadIdx.{axis}", f"blockDim.{axis}", MOST_THREADS[n]),
        (f"blockIdx.{axis}", f"gridDim.{axis}", MOST_BLOCKS[n]),
        (f"tl.program_id({n})", f"tl.num_programs({n})", MOST_BLOCKS[n]),
    )
}
_EXTENTS = dict(_INDICES.values())


def is_cuda_index(name: str) -> bool:
    """Whether it is one of CUDA's own variables, which are unsigned."""
    return re.fullmatch(r"(threadIdx|blockIdx|blockDim|gridDim)\.[xyz]", name) is not None


def is_hardware_index(name: str) -> bool:
    return name in _INDICES


def hardware_bounds(
    symbols: Iterable[sympy.Symbol], ranged: Collection[sympy.Symbol], aliases: Mapping[str, str]
) -> tuple[dict[sympy.Symbol, tuple[Expr, Expr]], list[Condition]]:
    """Ranges for the indices among `symbols` that are not `ranged`, and facts about the extents.

    `aliases` gives the hardware's name for some of the user's.
    """
    named = {aliases.get(s.name, s.name): s for s in symbols if not is_size(s)}
    ranges, facts = {}, []
    for name, (extent, most) in _INDICES.items():
        if name in named and named[name] not in ranged:
            ranges[named[name]] = sympy.S.Zero, named.get(extent, sympy.Integer(most))
    for extent, most in _EXTENTS.items():
        if extent in named:
            facts += [less(0, named[extent]), less_equal(named[extent], most)]
    if "warpSize" in named:
        facts.append(equal(named["warpSize"], 32))
    return ranges, facts
