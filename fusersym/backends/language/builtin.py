"""Teaches numba a function or an operator, for the CPU and the GPU at once.

A definition is a rule for the type of the result and a function that emits LLVM in line. An
``@overload`` would instead run numba's whole compiler once more for each function and type.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from numba import types
from numba.extending import lower_builtin

from fusersym.backends.language.types import unwrap
from fusersym.backends.numba_internals.extending import declare
from fusersym.ir import DType

Typing = Callable[..., Any]
Emitter = Callable[..., Any]


@dataclass(frozen=True, eq=False)
class Builtin:
    """A function that only compiled kernels can call. A conversion also names its ``dtype``."""

    name: str
    dtype: DType | None = None

    def __call__(self, *operands: Any) -> Any:
        raise TypeError(f"{self.name} can only be called from a compiled kernel.")


BUILTINS: dict[str, Builtin] = {}


def implement(key: Any, emit: Emitter, *pattern: Any) -> None:
    """Has ``emit`` write the code of ``key``, for operands of the type classes ``pattern``."""

    @lower_builtin(key, *pattern)
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        result = emit(
            *(unwrap(builder, *pair) for pair in zip(signature.args, values, strict=True))
        )
        return context.get_dummy_value() if result is None else result.value


def builtin(name: str, typing: Typing, dtype: DType | None = None) -> Builtin:
    """Adds a name to the language. It still needs its code, from `implement` or numba's own way."""
    BUILTINS[name] = function = Builtin(name, dtype)
    declare(function, typing)
    return function


def define(name: str, typing: Typing, emit: Emitter, dtype: DType | None = None) -> None:
    implement(builtin(name, typing, dtype), emit, types.VarArg(types.Any))


def function(typing: Typing) -> Callable[[Emitter], Emitter]:
    """Adds the decorated function to the language, under its own name."""

    def add(emit: Emitter) -> Emitter:
        define(emit.__name__, typing, emit)
        return emit

    return add


def first(*operands: types.Type) -> types.Type:
    """The typing of a function whose result is like its first operand."""
    return types.unliteral(operands[0])


def always(result: types.Type) -> Typing:
    return lambda *operands: result


def literal(operand: Any) -> int:
    """The value of an operand that the source wrote as an integer literal."""
    return operand.value.constant
