"""A kernel's access to a tensor, as an index map."""

import functools

from fusersym.kernel_ir import launch_space
from fusersym.lowering import Lowered
from fusersym.lowering.questions import Question
from fusersym.maps.definition import Definition
from fusersym.maps.index_map import IndexMap
from fusersym.symbolic import conjuncts
from fusersym.symbolic.bridge import symbols_in
from fusersym.symbolic.reading.code import Reading
from fusersym.symbolic.simplifier.problem import state


def access_map(lowered: Lowered, question: Question) -> IndexMap:
    """Its inputs are the threads, the serial loops and the blocks. The guard restricts them."""
    index, guard = question.address(simplify=True), question.guard(simplify=True)
    launch = list(launch_space(lowered.program).loops.items())
    blocks, threads = (
        [i.name for i, extent in part if extent != 1] for part in (launch[:3], launch[3:])
    )
    used = [s.name for s in symbols_in(*question.loops(), index, guard)]
    names = dict.fromkeys([*threads, *(i.name for i in question.loops()), *blocks, *used])
    extents = lowered.ranges | {i.name: (0, extent) for i, extent in launch}
    ranges = {name: extents[name] for name in names if name in extents}
    reading = Reading(((question.name, index),))
    posed = functools.partial(state, [reading], ranges, [*lowered.facts, *conjuncts(guard)])
    return IndexMap(Definition(posed), threads)
