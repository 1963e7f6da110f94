"""The numba types of the language, and what a value of each looks like to the code it emits."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from llvmlite import ir
from numba import from_dtype, types
from numba.extending import models, register_model

from fusersym.backends.language.context import index_bits
from fusersym.backends.language.number import Number
from fusersym.ir import DType

BYTES, INT32 = ir.IntType(8).as_pointer(), ir.IntType(32)


class IndexType(types.Type):
    """A signed integer that keeps its width. Numba's own integers widen to 64 bits."""

    def __init__(self, bits: int) -> None:
        self.bits = bits
        super().__init__(f"Index{bits}")


class DivisorType(types.Type):
    """An index, with the multiplier and the shift that divide by it."""

    def __init__(self, bits: int) -> None:
        self.bits = bits
        super().__init__(f"Divisor{bits}")


class PointerType(types.Type):
    """The address of flat storage, whose elements lie at multiples of ``alignment`` bytes."""

    def __init__(self, dtype: DType, alignment: int | None = None) -> None:
        self.dtype = dtype
        self.alignment = alignment or dtype.itemsize
        super().__init__(f"Pointer_{dtype.name}_{self.alignment}")


@register_model(IndexType)
class _IndexModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: IndexType) -> None:
        super().__init__(manager, kind, ir.IntType(kind.bits))


@register_model(DivisorType)
class _DivisorModel(models.StructModel):
    def __init__(self, manager: Any, kind: DivisorType) -> None:
        fields = [(name, IndexType(kind.bits)) for name in ("value", "multiplier", "shift")]
        super().__init__(manager, kind, fields)


@register_model(PointerType)
class _PointerModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: PointerType) -> None:
        super().__init__(manager, kind, BYTES)


@dataclass(frozen=True, eq=False)
class DivisorValue(Number):
    multiplier: Number
    shift: Number


@dataclass(frozen=True)
class Pointer:
    value: ir.Value
    dtype: DType
    alignment: int


def index_type() -> IndexType:
    return IndexType(index_bits())


def index_dtype() -> DType:
    return np.dtype(f"int{index_bits()}")


def is_index(kind: types.Type) -> bool:
    return isinstance(kind, IndexType | DivisorType)


def number_type(dtype: Any) -> types.Type:
    return from_dtype(np.dtype(dtype))


def named_dtype(conversion: Any) -> DType:
    """The dtype that the name of a conversion stands for, as an operand."""
    return conversion.typing_key.dtype


def unwrap(builder: ir.IRBuilder, kind: types.Type, value: ir.Value) -> Any:
    """A numba value as a Number or a Pointer. The name of an element type gives its dtype."""
    match kind:
        case IndexType():
            return Number(builder, value, index_dtype())
        case DivisorType():
            parts = (builder.extract_value(value, n) for n in (0, 1, 2))
            d, multiplier, shift = (Number(builder, part, index_dtype()) for part in parts)
            return DivisorValue(builder, d.value, d.dtype, multiplier.bits, shift.bits)
        case PointerType():
            return Pointer(value, kind.dtype, kind.alignment)
        case types.Function():
            return named_dtype(kind)
        case types.IntegerLiteral():
            return Number(builder, value.type(kind.literal_value), np.dtype(kind.literal_type.name))
    return Number(builder, value, np.dtype(types.unliteral(kind).name))
