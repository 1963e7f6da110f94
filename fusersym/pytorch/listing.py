"""``torch_kernels``, which imports torch only when it is called."""

from typing import Any

from fusersym.pytorch.summary import TorchKernels
from fusersym.runtime.placement import checked_device


def torch_kernels(
    model: Any,
    /,
    *arguments: Any,
    device: str | None = None,
    backward: bool = False,
    **keywords: Any,
) -> TorchKernels:
    """The kernels that ``torch.compile(model, backend="fusersym", dynamic=True)`` runs for a call.

    With ``backward``, those of its gradients follow. ``device="cuda"`` needs no GPU.
    """
    from fusersym.pytorch.observing import observe

    return observe(model, arguments, keywords, checked_device(device), backward)
