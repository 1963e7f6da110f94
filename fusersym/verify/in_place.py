"""That a kernel which writes to one of its inputs reads only the old values of that.

A call ensures that no two elements of such an input share an address. Each is written once. So if
every read is followed by the same thread's write to that address, there is no race, and no read
comes after a write.
"""

from collections.abc import Iterator, Sequence

from fusersym.verify.goals import NO_PROOF, Goal
from fusersym.verify.order import precedes, shared_steps, steps
from fusersym.verify.visits import Visit


def read_first(visits: Sequence[Visit]) -> Iterator[Goal]:
    """For the accesses to one buffer."""
    writes = [x for x in visits if x.touch.writes]
    for read in (x for x in visits if not x.touch.writes):
        if not any(_is_followed(read, write) for write in writes):
            yield NO_PROOF


def _is_followed(read: Visit, write: Visit) -> bool:
    a, b = read.space, write.space
    is_first = precedes(a, b) or a.time == b.time
    is_sure = steps(a) == steps(b) == shared_steps(a, b) and {*b.conditions} <= {*a.conditions}
    return read.touch[1:3] == write.touch[1:3] and is_first and is_sure and not b.loaded
