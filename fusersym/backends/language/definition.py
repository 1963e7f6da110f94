"""The decorator and the annotations with which a kernel's source says how to compile it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from fusersym.backends.language.builtin import Builtin
from fusersym.backends.language.types import DivisorType, IndexType, PointerType, number_type


class Index:
    """A size, a stride, or a formula in those."""


class Divisor:
    """An index that the kernel divides by. The host passes a multiplier and a shift with it."""


class Array:
    """An address: ``Array[float32]``, or ``Array[float32, 1]`` if only 1-byte aligned."""

    def __class_getitem__(cls, item: Any) -> PointerType:
        element, *alignment = item if isinstance(item, tuple) else (item,)
        return PointerType(element.dtype, *alignment)


@dataclass(frozen=True)
class Definition:
    function: Callable[..., None]
    index_bits: int
    max_threads: int | None
    cluster: tuple[int, ...]

    @property
    def parameter_types(self) -> tuple[Any, ...]:
        indices: dict[Any, Any] = {
            Index: IndexType(self.index_bits),
            Divisor: DivisorType(self.index_bits),
        }
        return tuple(
            number_type(kind.dtype) if isinstance(kind, Builtin) else indices.get(kind, kind)
            for kind in self.function.__annotations__.values()
        )


def kernel(
    index_bits: int, max_threads: int | None = None, cluster: tuple[int, ...] = ()
) -> Callable[..., Definition]:
    """Marks the kernel. On the GPU, it is given few enough registers for ``max_threads``."""
    return lambda function: Definition(function, index_bits, max_threads, cluster)


def read(source: str) -> Definition:
    """The kernel that generated source defines."""
    scope: dict[str, Any] = {"__name__": "fusersym.generated"}
    exec(compile(source, "<fusersym kernel>", "exec"), scope)
    return scope["fused"]
