"""Torch's ways of recording a program, none of which can see what a kernel does."""

import sys
from collections.abc import Callable
from typing import Any

from fusersym.errors import LaunchError


def refuse_recording() -> None:
    """A recording would keep the outputs of this one call, or their bare memory, for all inputs."""
    torch = sys.modules["torch"]
    if torch._C._is_tracing():
        raise LaunchError("torch.jit.trace cannot record a kernel. Trace the plain function.")
    modes = [
        *torch.utils._python_dispatch._get_current_dispatch_mode_stack(),
        *torch.overrides._get_current_function_mode_stack(),
    ]
    for kind in map(type, modes):
        if (kind.__module__, kind.__name__) != ("torch.utils._device", "DeviceContext"):
            raise LaunchError(
                f"Torch's operators are being intercepted by a {kind.__name__}, as under make_fx "
                "or torch.export, and it would miss a kernel. Call the fused function outside it, "
                "or wrap the call in torch.library.custom_op."
            )


def is_compiling() -> bool:
    """Whether ``torch.compile`` is reading this very code."""
    return "torch._dynamo" in sys.modules and sys.modules["torch"].compiler.is_dynamo_compiling()


def uncompiled(function: Callable[..., Any]) -> Callable[..., Any]:
    """The function as a break between two of ``torch.compile``'s graphs."""
    return sys.modules["torch"].compiler.disable(function)
