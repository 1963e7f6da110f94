"""Cut a fusion into kernels that one scheduler can take."""

from fusersym.autoschedule.reference import Reference, real_rank
from fusersym.ir import Fusion, Tensor
from fusersym.schedule import Schedule


def segment(fusion: Fusion) -> tuple[Fusion, ...]:
    """Group the outputs under those whose axes cover them. Shared producers are recomputed."""
    groups, pending = [], sorted(fusion.outputs, key=real_rank, reverse=True)
    while pending:
        reference = Reference.of(Schedule(fusion), pending[0])
        group = [y for y in pending if y is pending[0] or reference.covers(y)]
        groups.append([y for y in fusion.outputs if y in group])
        pending = [y for y in pending if y not in group]
    if len(groups) == 1:
        return (fusion,)
    return tuple(_part(fusion, group) for group in groups)


def _part(fusion: Fusion, outputs: list[Tensor]) -> Fusion:
    needed = {*fusion.input_tensors, *fusion.upstream(*outputs)}
    operations = [op for op in fusion.operations if op.outputs[0] in needed]
    names = {tensor: name for tensor, name in fusion.names.items() if tensor in needed}
    return fusion.rewired(operations, outputs, names)
