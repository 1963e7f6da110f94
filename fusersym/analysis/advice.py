"""A fix that several refusals have in common."""

from fusersym.ir import Fusion, Reduction, Tensor


def or_recompute(fusion: Fusion, tensor: Tensor) -> str:
    """The clause that suggests recomputing a tensor; empty if that cannot be done."""
    name = fusion.names[tensor]
    if isinstance(fusion.definition(tensor).core, Reduction) or not fusion.consumers(tensor):
        return ""
    first = f"cache_fork({name!r}, name) and " if fusion.is_output(tensor) else ""
    return f"; or use {first}recompute({name!r})"
