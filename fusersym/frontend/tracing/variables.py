"""Tensors take the names of the variables that held them."""

from collections.abc import Iterable
from types import FrameType

from fusersym.ir import Tensor
from fusersym.symbolic.names import unused_names


def name_after_variables(frames: Iterable[FrameType], taken: set[str]) -> None:
    """Frames keep their last values once they have returned."""
    held = [
        (name, value._tensor if hasattr(type(value), "_tensor") else value)
        for frame in frames
        for name, value in frame.f_locals.items()
        if name.isidentifier() and name != "_"
    ]
    tensors = [(name, x) for name, x in held if type(x) is Tensor and x._traced]
    taken = taken | {x.name for _, x in tensors if x.name}
    fresh = {name: unused_names(name, taken) for name, _ in tensors}
    for name, tensor in (pair for pair in tensors if pair[1].name is None):
        taken.add(tensor.named(next(x for x in fresh[name] if x not in taken)).name or "")
