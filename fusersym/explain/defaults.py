"""The sizes that a kernel's questions take when it came from a call."""

from collections.abc import Mapping

from fusersym.errors import LaunchError
from fusersym.ir.sizes import Sizes
from fusersym.lowering import Lowered
from fusersym.schedule.launch import DIMENSIONS


def with_defaults(lowered: Lowered, call: Sizes, given: Mapping[str, int]) -> dict[str, int]:
    """The given sizes, and the call's for the rest. Its strides hold only for its own shapes."""
    if not call:
        return dict(given)
    own = lowered.program.sizes
    known = {size.name: value for size, value in call.items()}
    if unknown := given.keys() - known.keys() - {size.name for size in own}:
        names = ", ".join(size.name for size in own) or "none"
        raise LaunchError(f"The kernel has no size called {min(unknown)}. It has {names}.")
    strides = lowered.schedule.fusion.stride_symbols
    is_reshaped = any(given.get(s.name, n) != n for s, n in call.items() if s not in strides)
    dropped = {*DIMENSIONS.values(), *(strides if is_reshaped else ())}
    return {s.name: call[s] for s in own if s in call and s not in dropped} | dict(given)
