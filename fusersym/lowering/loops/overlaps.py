"""Lanes that come from vectors which are loaded anyway, as the neighbours in a stencil do."""

from collections.abc import Iterator, Mapping, Sequence

from sympy import Integer

from fusersym.indexing.sites import Element
from fusersym.kernel_ir import Allocate, Buffer, Statement, Store
from fusersym.lowering.memory.buffers import Place, load
from fusersym.lowering.memory.vectors import VectorAccess
from fusersym.symbolic.bridge import read

#: For some lanes of a read, another read that has the same element, and in which lane.
Loans = dict[int, tuple[Element, int]]


def overlaps(reads: Sequence[VectorAccess]) -> dict[Element, Loans]:
    """Those of some unguarded reads that whole aligned vectors cover by half or more."""
    if len({x.tensor for x in reads}) == len(reads):
        return {}
    runs = [x for x in reads if not (x.address - x.lane).has(x.lane)]
    aligned, found = [x for x in runs if x.proved_width() == x.lanes], dict[Element, Loans]()
    for access in (x for x in runs if x not in aligned):
        loans, lanes = Loans(), range(access.lanes)
        for other in (x for x in aligned if x.tensor is access.tensor):
            if (gap := read(access.address) - read(other.address)).is_constant:
                moved = ((i, i + gap.offset) for i in lanes)
                loans |= {i: (other.element, j) for i, j in moved if j in lanes}
        found |= {access.element: loans} if 2 * len(loans) >= access.lanes else {}
    return found


def borrowed(
    access: VectorAccess,
    lanes: Buffer,
    memory: Buffer,
    loans: Loans,
    staged: Mapping[Element, Place],
) -> Iterator[Statement]:
    """Fill the lanes from the registers of the other reads, and any that are left from memory."""
    yield Allocate(lanes)
    for i in range(access.lanes):
        lent = i in loans and (staged[loans[i][0]][0], Integer(loans[i][1]))
        yield Store(lanes, Integer(i), load(*lent or (memory, access.at_lane(i))))
