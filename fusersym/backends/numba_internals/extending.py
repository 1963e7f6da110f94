"""What a new function of the kernel language needs beyond ``numba.extending``."""

from collections.abc import Callable
from typing import Any

from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AbstractTemplate, infer_global, signature

# Helpers that write LLVM.
alloca_once_value, make_anonymous_struct = cgutils.alloca_once_value, cgutils.make_anonymous_struct
memset, raw_memcpy = cgutils.memset, cgutils.raw_memcpy
get_or_insert_function = cgutils.get_or_insert_function


def declare(key: Any, typing: Callable[..., Any]) -> None:
    """Gives ``key`` the result type ``typing(*operand_types)``, wherever that is not None."""

    class Template(AbstractTemplate):
        prefer_literal = True

        def generic(self, operands: tuple[Any, ...], keywords: Any) -> Any:
            result = typing(*operands)
            return None if result is None else signature(result, *operands)

    # Numba tries a target's own templates before the dozens of generic ones that an operator has.
    for device in ("cpu", "cuda"):
        fields = {"key": staticmethod(key), "metadata": {"target": device}, "__module__": __name__}
        infer_global(key, types.Function(type("Template", (Template,), fields)))
